//! Splits a field's doc comment into its prose and its annotations.

mod choices;

use writgate_core::text::{excerpt, nearest, paragraph, suggest};

use super::{Decimal, DecimalBounds, Format, Pattern};

/// Each annotation's name, and how it is written.
const KNOWN: [(&str, &str); 15] = [
    ("range", "@range(1, 100)"),
    ("max-setting", "@max-setting(max_amount)"),
    ("decimal", "@decimal(0.01, 1000, 2)"),
    ("min-length", "@min-length(1)"),
    ("max-length", "@max-length(200)"),
    ("max-items", "@max-items(20)"),
    ("pattern", "@pattern([a-z]+)"),
    ("format", "@format(dns-name)"),
    ("key-max-length", "@key-max-length(63)"),
    ("key-pattern", "@key-pattern([a-z]+)"),
    ("one-of", "@one-of(OPEN, in_progress, \"on hold\")"),
    ("one-of-setting", "@one-of-setting(zones)"),
    ("example", "@example(192.0.2.1)"),
    ("clears", "@clears"),
    ("risk", "@risk"),
];

/// The annotations that take no argument.
const MARKS: [&str; 2] = ["clears", "risk"];

/// `Record::declare` takes out each bound that it applies, so any that stays was put on the wrong type.
#[derive(Debug, Default)]
pub(super) struct Annotations {
    pub description: String,
    pub risk: bool,
    pub clears: bool,
    pub decimal: Option<DecimalBounds>,
    pub range: Option<(i128, i128)>,
    pub max_setting: Option<String>,
    pub min_length: Option<usize>,
    pub max_length: Option<usize>,
    pub max_items: Option<usize>,
    pub pattern: Option<Pattern>,
    pub format: Option<Format>,
    pub key_max_length: Option<usize>,
    pub key_pattern: Option<Pattern>,
    pub one_of: Option<Vec<String>>,
    pub one_of_setting: Option<String>,
    pub example: Option<String>,
}

#[derive(Debug)]
pub(super) struct Mistake {
    pub message: String,
    pub remedy: String,
}

impl Mistake {
    pub(super) fn new(message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { message: message.into(), remedy: remedy.into() }
    }
}

impl Annotations {
    pub(super) fn parse(docs: &str) -> Result<Self, Vec<Mistake>> {
        let mut annotations = Self::default();
        let (mut prose, mut mistakes) = (Vec::new(), Vec::new());
        for mut line in docs.lines() {
            while let Some((before, name, after)) = next_annotation(line) {
                prose.push(before);
                let (argument, rest) = split_argument(name, after);
                mistakes.extend(annotations.add(name, argument).err());
                line = rest;
            }
            prose.push(line);
        }
        // Punctuation that only stood between annotations is no part of the description.
        prose.retain(|piece| !piece.chars().all(|c| c.is_whitespace() || ",;.".contains(c)));
        annotations.description = paragraph(&prose.join(" "));
        if mistakes.is_empty() { Ok(annotations) } else { Err(mistakes) }
    }

    /// The bounds that are still here, each with the type that it is for.
    pub(super) fn unused(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        [
            (self.range.is_some(), "range", "an integer"),
            (self.max_setting.is_some(), "max-setting", "an integer"),
            (self.min_length.is_some(), "min-length", "a string"),
            (self.max_length.is_some(), "max-length", "a string"),
            (self.max_items.is_some(), "max-items", "a list"),
            (self.pattern.is_some(), "pattern", "a string"),
            (self.format.is_some(), "format", "a string"),
            (self.decimal.is_some(), "decimal", "a string"),
            (self.key_max_length.is_some(), "key-max-length", "a `list<tuple<string, T>>`"),
            (self.key_pattern.is_some(), "key-pattern", "a `list<tuple<string, T>>`"),
            (self.one_of.is_some(), "one-of", "a string"),
            (self.one_of_setting.is_some(), "one-of-setting", "a string"),
            (self.example.is_some(), "example", "a string"),
        ]
        .into_iter()
        .filter_map(|(present, name, fits)| present.then_some((name, fits)))
    }

    fn add(&mut self, name: &str, argument: Argument<'_>) -> Result<(), Mistake> {
        if let ("narrow", Argument::Given(why)) = (name, &argument) {
            return Err(Mistake::new(
                format!("this field must be narrowed first, since {}", excerpt(why, 100)),
                "import it again with `--fix`, `--setting` or `--choice` for this field, or write \
                 `@one-of` or a `@pattern` in place of `@narrow`",
            ));
        }
        let usage = usage(name).ok_or_else(|| unknown(name))?;
        let misuse = |message: String| Mistake::new(message, format!("write it like `{usage}`"));
        let text = match (name, argument) {
            (_, Argument::Absent) if MARKS.contains(&name) => "",
            _ if MARKS.contains(&name) => {
                return Err(misuse(format!("`@{name}` takes no argument")));
            }
            (_, Argument::Absent) => return Err(misuse(format!("`@{name}` needs an argument"))),
            (_, Argument::Unclosed) => {
                return Err(misuse(format!("`@{name}(` is not closed on its line")));
            }
            (_, Argument::Given(text)) => text,
        };
        let unreadable =
            |needs: &str| misuse(format!("`@{name}({})` needs {needs}", excerpt(text, 60)));
        let count = || {
            // The component model counts a string's bytes and a list's items in 32 bits.
            number::<u32>(text)
                .and_then(|count| count.try_into().ok())
                .ok_or_else(|| unreadable("a whole number from 0 to 4294967295"))
        };
        let repeated = match name {
            "range" => {
                let range =
                    text.split_once(',').and_then(|(min, max)| number(min).zip(number(max)));
                self.range.replace(range.ok_or_else(|| unreadable("two whole numbers"))?).is_some()
            }
            "max-setting" => self.max_setting.replace(text.trim().into()).is_some(),
            "min-length" => self.min_length.replace(count()?).is_some(),
            "max-length" => self.max_length.replace(count()?).is_some(),
            "max-items" => self.max_items.replace(count()?).is_some(),
            "pattern" => self.pattern.replace(pattern(text)?).is_some(),
            "format" => self.format.replace(format(text.trim())?).is_some(),
            "decimal" => {
                let bounds = decimal(text).map_err(|needs| unreadable(&needs))?;
                self.decimal.replace(bounds).is_some()
            }
            "key-max-length" => self.key_max_length.replace(count()?).is_some(),
            "key-pattern" => self.key_pattern.replace(pattern(text)?).is_some(),
            "one-of" => self.one_of.replace(choices::parse(text)?).is_some(),
            "clears" => std::mem::replace(&mut self.clears, true),
            "one-of-setting" => self.one_of_setting.replace(text.trim().into()).is_some(),
            "example" => self.example.replace(text.trim().into()).is_some(),
            _ => std::mem::replace(&mut self.risk, true),
        };
        if repeated {
            return Err(Mistake::new(format!("`@{name}` stands twice"), "keep one of them"));
        }
        Ok(())
    }
}

fn usage(name: &str) -> Option<&'static str> {
    KNOWN.into_iter().find(|(known, _)| *known == name).map(|(_, usage)| usage)
}

fn unknown(name: &str) -> Mistake {
    let names = KNOWN.map(|(name, _)| name);
    let remedy = match nearest(name, names) {
        Some(name) => format!("did you mean `@{name}`?"),
        None => format!("use one of `@{}`, or put prose in backticks", names.join("`, `@")),
    };
    Mistake::new(format!("`@{}` is not an annotation", excerpt(name, 60)), remedy)
}

fn number<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.trim().replace('_', "").parse().ok()
}

/// Or else what the argument needs.
fn decimal(text: &str) -> Result<DecimalBounds, String> {
    let [min, max, places] = text.split(',').collect::<Vec<_>>()[..] else {
        return Err("the lowest value, the highest, and how many decimal places it may have".into());
    };
    let places = number(places)
        .filter(|places| *places <= Decimal::MAX_PLACES)
        .ok_or_else(|| format!("from 0 to {} decimal places", Decimal::MAX_PLACES))?;
    let (min, max) = (number::<Decimal>(min).zip(number::<Decimal>(max)))
        .filter(|(min, max)| min.places().max(max.places()) <= places)
        .ok_or_else(|| {
            format!("ends with at most 20 digits before the point, and {places} after it")
        })?;
    if min > max {
        return Err("the lower bound first".into());
    }
    Ok(DecimalBounds { min, max, places })
}

fn pattern(source: &str) -> Result<Pattern, Mistake> {
    if source.len() > 2 && source.starts_with('"') && source.ends_with('"') {
        let remedy = "write it without them, or as `[\"]` where the value has a quote";
        return Err(Mistake::new("the pattern stands in quotes", remedy));
    }
    source.parse().map_err(|error: super::BadPattern| {
        let remedy = "write a short regular expression without look-around or back-references, \
                      and leave lengths to `@min-length` and `@max-length`";
        Mistake::new(error.to_string(), remedy)
    })
}

fn format(name: &str) -> Result<Format, Mistake> {
    Format::ALL.into_iter().find(|format| format.name() == name).ok_or_else(|| {
        let message = format!("`{}` is not a format", excerpt(name, 60));
        Mistake::new(message, suggest(name, &Format::ALL.map(Format::name)))
    })
}

/// The text before the line's first annotation, that annotation's name, and the text after it.
fn next_annotation(line: &str) -> Option<(&str, &str, &str)> {
    let mut code_ends = 0;
    for (at, sign) in line.match_indices(['@', '`']) {
        let (before, rest) = (&line[..at], &line[at + 1..]);
        if at < code_ends {
            continue;
        }
        if sign == "`" {
            code_ends = rest.find('`').map_or(0, |length| at + length + 2);
            continue;
        }
        let is_name = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        let (name, after) = rest.split_at(rest.find(|c| !is_name(c)).unwrap_or(rest.len()));
        let is_address = before.ends_with(char::is_alphanumeric)
            || after.strip_prefix('.').is_some_and(|rest| rest.starts_with(char::is_alphanumeric));
        let is_bound = after.starts_with('(') && usage(name).is_some();
        if is_bound || name.starts_with(char::is_alphabetic) && !is_address {
            return Some((before, name, after));
        }
    }
    None
}

enum Argument<'a> {
    Absent,
    Given(&'a str),
    Unclosed,
}

/// What stands in parentheses at the start of `after`, and the rest of the line.
fn split_argument<'a>(name: &str, after: &'a str) -> (Argument<'a>, &'a str) {
    // After `@risk` and a space, a parenthesis opens a remark.
    let start = if MARKS.contains(&name) { after } else { after.trim_start() };
    let Some(inside) = start.strip_prefix('(') else {
        return (Argument::Absent, after);
    };
    let end = match name {
        "one-of" => choices::closing_parenthesis(inside),
        _ => closing_parenthesis(inside),
    };
    match end {
        Some(end) => (Argument::Given(&inside[..end]), &inside[end + 1..]),
        None => (Argument::Unclosed, ""),
    }
}

/// Counts as a regular expression does: not what is escaped or stands in a character class.
fn closing_parenthesis(inside: &str) -> Option<usize> {
    let (mut groups, mut classes) = (0_usize, 0_usize);
    let mut chars = inside.char_indices().peekable();
    while let Some((at, c)) = chars.next() {
        match c {
            '\\' => _ = chars.next(),
            '[' => {
                classes += 1;
                chars.next_if(|(_, c)| *c == '^');
                // First in its class, a bracket stands for itself.
                chars.next_if(|(_, c)| *c == ']');
            }
            ']' => classes = classes.saturating_sub(1),
            _ if classes > 0 => {}
            '(' => groups += 1,
            ')' if groups == 0 => return Some(at),
            ')' => groups -= 1,
            _ => {}
        }
    }
    None
}
