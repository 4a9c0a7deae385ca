//! Reads JSON from outside so that it has one meaning.
//!
//! Invariant: no key stands twice, and no number is rounded into another.

mod cut_text;

use std::{fmt, sync::LazyLock};
use writgate_core::{
    code::Code,
    text::{excerpt, fixed_regex},
    value::MAX_INTEGER,
};

use regex::Regex;
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value, map::Entry};

pub use self::cut_text::mend;
use crate::decimal::Digits;

/// Just under the depth at which `serde_json` gives up with an error of its own.
const DEEPEST: usize = 126;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum JsonError {
    #[error("the JSON is malformed: {0}")]
    Malformed(String),
    #[error("the key `{}` stands twice in one object; send it once", excerpt(.0, 64))]
    DuplicateKey(String),
    #[error("the JSON is nested deeper than the limit of {0} levels")]
    TooDeep(usize),
}

impl JsonError {
    pub fn code(&self) -> Code {
        match self {
            Self::Malformed(_) => Code::MalformedJson,
            Self::DuplicateKey(_) => Code::DuplicateKey,
            Self::TooDeep(_) => Code::TooDeep,
        }
    }
}

/// Parses one JSON value, after a byte-order mark if there is one. `{}` and `[]` nest one level.
///
/// A number that a float would turn into another, such as `300.00000000000000001`, comes back as
/// a string of its digits. Typing then takes or refuses exactly that, under its field's name.
pub fn parse(bytes: &[u8], max_nesting: usize) -> Result<Value, JsonError> {
    parse_with_prose(bytes, max_nesting, |_| false)
}

/// Like [`parse`], but a character that was cut in two becomes U+FFFD under the top-level keys that
/// `is_prose` picks. Anywhere else it is refused, with its field's name.
pub fn parse_with_prose(
    bytes: &[u8],
    max_nesting: usize,
    is_prose: fn(&str) -> bool,
) -> Result<Value, JsonError> {
    match str::from_utf8(bytes).map(|text| read(text, max_nesting)) {
        Err(_) | Ok(Err(JsonError::Malformed(_))) => {}
        Ok(parsed) => return parsed,
    }
    let mended = read(&mend(bytes), max_nesting)?;
    // Model APIs hand over a tool's arguments as a string of JSON.
    let wrapped = mended.as_str().and_then(|text| read(text, max_nesting).ok());
    match cut_text::mended_place(wrapped.as_ref().unwrap_or(&mended), is_prose) {
        None => Ok(mended),
        Some(place) => Err(JsonError::Malformed(format!(
            "{} holds half a character, or bytes that are not UTF-8; send it whole",
            name_of(&place).unwrap_or_else(|| "a text".into())
        ))),
    }
}

fn read(text: &str, max_nesting: usize) -> Result<Value, JsonError> {
    let text = text.strip_prefix('\u{FEFF}').unwrap_or(text);
    let mut reader = Reader {
        max_nesting: max_nesting.min(DEEPEST),
        nesting: 0,
        unscanned: text,
        unscanned_integers: 0,
        refusal: None,
        failed_at: Vec::new(),
    };
    let mut json = serde_json::Deserializer::from_str(text);
    let parsed = reader.deserialize(&mut json).and_then(|value| json.end().map(|()| value));
    parsed.map_err(|error| {
        let place = name_of(&reader.failed_at).map(|name| format!(", in or after {name}"));
        let malformed = || JsonError::Malformed(format!("{error}{}", place.unwrap_or_default()));
        reader.refusal.unwrap_or_else(malformed)
    })
}

/// `keys` lead to a field, innermost first.
fn name_of(keys: &[String]) -> Option<String> {
    let keys: Vec<_> = keys.iter().rev().map(String::as_str).collect();
    (!keys.is_empty()).then(|| format!("`{}`", excerpt(&keys.join("."), 100)))
}

struct Reader<'a> {
    max_nesting: usize,
    nesting: usize,
    /// The text after the last float.
    unscanned: &'a str,
    /// How many integers have been read from that text.
    unscanned_integers: usize,
    /// Kept here because serde's errors carry only a message.
    refusal: Option<JsonError>,
    /// The keys around an error, innermost first.
    failed_at: Vec<String>,
}

impl<'a> Reader<'a> {
    fn refuse<E: de::Error>(&mut self, refusal: JsonError) -> E {
        E::custom(self.refusal.insert(refusal))
    }

    fn descend<E: de::Error>(&mut self) -> Result<(), E> {
        if self.nesting == self.max_nesting {
            return Err(self.refuse(JsonError::TooDeep(self.max_nesting)));
        }
        self.nesting += 1;
        Ok(())
    }

    /// The float that was just read, as it was written: serde hands over only its rounded value.
    fn float_literal(&mut self) -> Option<&'a str> {
        static STRING_OR_NUMBER: LazyLock<Regex> =
            LazyLock::new(|| fixed_regex(r#""(?:[^"\\]|\\.)*"|-?[0-9][0-9eE.+-]*"#));
        let literal = STRING_OR_NUMBER
            .find_iter(self.unscanned)
            .filter(|token| !token.as_str().starts_with('"'))
            .nth(std::mem::take(&mut self.unscanned_integers))?;
        self.unscanned = &self.unscanned[literal.end()..];
        Some(literal.as_str())
    }
}

impl<'de> DeserializeSeed<'de> for &mut Reader<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, json: D) -> Result<Value, D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Reader<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_i64<E>(self, integer: i64) -> Result<Value, E> {
        self.unscanned_integers += 1;
        Ok(integer.into())
    }

    fn visit_u64<E>(self, integer: u64) -> Result<Value, E> {
        self.unscanned_integers += 1;
        Ok(integer.into())
    }

    fn visit_f64<E: de::Error>(self, rounded: f64) -> Result<Value, E> {
        let literal = self.float_literal().ok_or_else(|| E::custom("invalid number"))?;
        Ok(match whole_number(literal) {
            // Kept as it is spelt, which typing needs in order to refuse it.
            _ if is_spelt_as_price(literal) => literal.into(),
            Ok(whole) if whole.abs() < MAX_INTEGER => (whole as f64).into(),
            _ if rounded.fract() == 0.0 || !Digits::survive_a_float(literal) => literal.into(),
            // serde_json's own float can be one step off.
            _ => literal.parse().unwrap_or(rounded).into(),
        })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        self.descend()?;
        let mut array = Vec::new();
        while let Some(item) = items.next_element_seed(&mut *self)? {
            array.push(item);
        }
        self.nesting -= 1;
        Ok(array.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        self.descend()?;
        let mut object = Map::new();
        loop {
            // A stray quote ends a text early, and shows only when the next key is due.
            let key = entries.next_key::<String>();
            let key =
                key.inspect_err(|_| self.failed_at.extend(object.keys().next_back().cloned()));
            let Some(key) = key? else { break };
            match object.entry(key) {
                Entry::Vacant(slot) => {
                    let value = entries.next_value_seed(&mut *self);
                    let value = value.inspect_err(|_| self.failed_at.push(slot.key().clone()))?;
                    slot.insert(value)
                }
                Entry::Occupied(taken) => {
                    return Err(self.refuse(JsonError::DuplicateKey(taken.key().clone())));
                }
            };
        }
        self.nesting -= 1;
        Ok(object.into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NotWhole {
    NotANumber,
    Fraction,
    /// Beyond ±2^53.
    TooLarge,
}

/// A program writes a whole number as `20` or `20.0`. Whoever writes `20.00` is thinking of dollars,
/// where the field may count cents.
pub(crate) fn is_spelt_as_price(literal: &str) -> bool {
    literal.ends_with(".00") && whole_number(literal).is_ok_and(|whole| whole != 0)
}

/// The exact value of a number in JSON's notation, worked out on its digits.
pub(crate) fn whole_number(literal: &str) -> Result<i64, NotWhole> {
    let Digits { sign, significant, exponent: zeros } =
        Digits::of(literal).ok_or(NotWhole::NotANumber)?;
    if significant.is_empty() {
        return Ok(0);
    }
    if zeros < 0 {
        return Err(NotWhole::Fraction);
    }
    let scale = u32::try_from(zeros).ok().and_then(|zeros| 10_i64.checked_pow(zeros));
    let size = scale.and_then(|scale| significant.parse::<i64>().ok()?.checked_mul(scale));
    size.filter(|size| *size <= MAX_INTEGER).map(|size| sign * size).ok_or(NotWhole::TooLarge)
}

#[cfg(test)]
mod tests;
