//! Shows amounts of money as a plan's summary spells them.
//!
//! Only the handler knows how many decimals its service counts, so the page works none out itself.

use writgate_core::intent::IntentContent;

use super::text::with_thousands;

/// How a summary writes a number of its `currency`'s smallest units.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Money {
    sign: String,
    /// Such as ` JPY`, where there is no sign.
    code: String,
    decimals: u32,
}

impl Money {
    /// `None` unless the summary spells this amount as money.
    pub(super) fn spelling(amount: i64, intent: &IntentContent) -> Option<Self> {
        let mut fields = intent.facts.iter().chain([&intent.params]);
        let currency =
            fields.find_map(|fields| fields.get("currency")?.as_str())?.to_ascii_uppercase();
        let words = intent.plan.as_ref()?.summary.split([' ', '(', ')']);
        let words: Vec<_> = words.map(|word| word.trim_end_matches([',', '.'])).collect();
        words.iter().enumerate().find_map(|(index, word)| {
            let number = word.trim_start_matches(['$', '€', '£']);
            let sign = word.strip_suffix(number)?.to_owned();
            let code = match words.get(index + 1) {
                _ if !sign.is_empty() => String::new(),
                Some(next) if *next == currency => format!(" {currency}"),
                _ => return None,
            };
            let decimals = number.split_once('.').map_or(0, |(_, fraction)| fraction.len());
            let decimals = u32::try_from(decimals).ok().filter(|decimals| *decimals < 10)?;
            (number.replace([',', '.'], "").parse() == Ok(amount)).then_some(Self {
                sign,
                code,
                decimals,
            })
        })
    }

    pub(super) fn show(&self, amount: i64) -> String {
        let (Self { sign, code, decimals }, unit) = (self, 10_u64.pow(self.decimals));
        let (whole, fraction) =
            (with_thousands(&(amount.unsigned_abs() / unit)), amount.unsigned_abs() % unit);
        let minus = if amount < 0 { "-" } else { "" };
        match *decimals as usize {
            0 => format!("{minus}{sign}{whole}{code}"),
            width => format!("{minus}{sign}{whole}.{fraction:0width$}{code}"),
        }
    }

    /// For another value of a param or a fact, such as what a read shows later.
    pub(super) fn of_field(name: &str, intent: &IntentContent) -> Option<Self> {
        let mut fields = intent.facts.iter().chain([&intent.params]);
        Self::spelling(fields.find_map(|fields| fields.get(name)?.as_i64())?, intent)
    }
}
