//! Writes an amount of money as an approver reads it.

use std::fmt;

/// An amount in a currency's smallest unit. It displays as `$1,250.00` or `1,250.00 CAD`.
#[derive(Clone, Copy, Debug)]
pub struct Money<'a> {
    pub amount: u64,
    pub currency: &'a str,
    /// Set it where a service departs from ISO 4217.
    pub decimals: u32,
}

impl<'a> Money<'a> {
    /// With the number of decimals that ISO 4217 gives the currency.
    pub fn new(amount: impl Into<u64>, currency: &'a str) -> Self {
        let decimals = match currency.to_ascii_uppercase().as_str() {
            "BIF" | "CLP" | "DJF" | "GNF" | "ISK" | "JPY" | "KMF" | "KRW" | "PYG" | "RWF"
            | "UGX" | "VND" | "VUV" | "XAF" | "XOF" | "XPF" => 0,
            "BHD" | "IQD" | "JOD" | "KWD" | "LYD" | "OMR" | "TND" => 3,
            _ => 2,
        };
        Self { amount: amount.into(), currency, decimals }
    }
}

impl fmt::Display for Money<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let currency = self.currency.to_ascii_uppercase();
        // Any other dollar or pound keeps its code, so that a sign has one meaning.
        let sign = match currency.as_str() {
            "USD" => "$",
            "EUR" => "€",
            "GBP" => "£",
            _ => "",
        };
        f.write_str(sign)?;
        let unit = 10_u64.pow(self.decimals);
        let whole = (self.amount / unit).to_string();
        for (index, digit) in whole.char_indices() {
            let starts_group = index > 0 && (whole.len() - index).is_multiple_of(3);
            write!(f, "{}{digit}", if starts_group { "," } else { "" })?;
        }
        if self.decimals > 0 {
            write!(f, ".{:01$}", self.amount % unit, self.decimals as usize)?;
        }
        if sign.is_empty() { write!(f, " {currency}") } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_is_shown_with_its_currencys_decimals() {
        for (amount, currency, shown) in [
            (5_u32, "usd", "$0.05"),
            (90_000, "usd", "$900.00"),
            (123_456_789, "EUR", "€1,234,567.89"),
            (100, "cad", "1.00 CAD"),
            (2000, "jpy", "2,000 JPY"),
            (5120, "kwd", "5.120 KWD"),
        ] {
            assert_eq!(Money::new(amount, currency).to_string(), shown);
        }
    }
}
