//! What models write into an optional field that they mean to leave out.
//!
//! Invariant: such a placeholder is never a value. It is left out only where the field cannot say
//! what is written to, since a missing `device` may mean "all of them".

use std::borrow::Cow;

use serde_json::Value;
use writgate_core::text::visible;

use super::{Field, Shape, TextBounds};

const WORDS: [&str; 20] = [
    "null",
    "none",
    "nil",
    "undefined",
    "n/a",
    "n.a.",
    "unknown",
    "unset",
    "unspecified",
    "empty",
    "not set",
    "not given",
    "not provided",
    "not specified",
    "not available",
    "not applicable",
    "unchanged",
    "no change",
    // What tools print for a value that they do not have.
    "string",
    "object object",
];
/// A text that may be longer than this is prose, such as a comment, and not the name of anything.
const LONGEST_NAME: usize = 1000;
/// A number that can reach this may be an id or an amount, whose absence may mean "all".
const SMALLEST_ID_RANGE: i64 = 1_000_000;

/// Whether a text says no more than "not set": `""`, `"null"`, `"<None>"`, `"NOT_PROVIDED"`, ….
pub fn is_placeholder(text: &str) -> bool {
    let word = text.trim_matches(|c: char| c.is_whitespace() || "<>()[]\"'".contains(c));
    let letters = || word.bytes().map(|byte| if b"-_".contains(&byte) { b' ' } else { byte });
    let spells = |known: &str| letters().map(|byte| byte.to_ascii_lowercase()).eq(known.bytes());
    // Matched with its exact capitals, since Nan is a name.
    matches!(text.trim(), "" | "\"\"" | "''" | "NaN" | "-" | "--" | "—" | "..." | "…")
        || WORDS.into_iter().any(spells)
        || is_unfilled_template(text.trim())
        || text.chars().all(|c| c.is_whitespace() || is_invisible(c))
}

/// `<name>` or `{{phone_number}}`.
fn is_unfilled_template(text: &str) -> bool {
    let inside = |(open, close): (&str, &str)| text.strip_prefix(open)?.strip_suffix(close);
    let is_words = |name: &str| name.chars().all(|c| c.is_ascii_alphabetic() || " _-".contains(c));
    [("<", ">"), ("{{", "}}")].into_iter().filter_map(inside).any(is_words)
}

fn is_invisible(c: char) -> bool {
    matches!(visible(c.encode_utf8(&mut [0; 4])), Cow::Owned(_)) && !c.is_control()
}

pub(super) enum Placeholder {
    LeftOut,
    Ambiguous,
}

impl Field {
    /// `None` where `sent` is to be typed like any other value. `is_named` says whether the schema
    /// itself offers a text, as an enum with the case `none` does.
    pub(super) fn placeholder(
        &self,
        sent: &Value,
        is_named: impl Fn(&Shape, &str) -> bool,
    ) -> Option<Placeholder> {
        let shape = match &self.shape {
            Shape::List { item, .. } => &**item,
            shape => shape,
        };
        let is_list = matches!(self.shape, Shape::List { .. } | Shape::Clears(_));
        let text = match sent {
            Value::Array(items) if is_list && items.len() == 1 => items.first()?.as_str()?,
            other => other.as_str()?,
        };
        if !self.optional || !is_placeholder(text) || is_named(shape, text) {
            return None;
        }
        let is_blank = text.trim().is_empty();
        let is_harmless = match shape {
            Shape::Flag => !is_list,
            Shape::Integer { max, .. } => !is_list && *max < SMALLEST_ID_RANGE,
            // Free text is never taken for a list of one, but `["none"]` may name a real label.
            Shape::Text(bounds) if is_list => bounds.is_free() && (is_blank || sent.is_string()),
            // Where the bounds allow `""`, it may also mean "erase what is there".
            Shape::Text(bounds) => {
                let is_prose = bounds.is_free() && bounds.max_length > LONGEST_NAME;
                is_prose && is_blank && bounds.min_length > 0
            }
            // To clear nothing makes the write smaller.
            Shape::Clears(_) => true,
            // A decimal is most often an amount.
            Shape::Decimal(_) => false,
            Shape::Enum(_) | Shape::List { .. } | Shape::Map(_) | Shape::Record(_) => false,
        };
        Some(if is_harmless && !self.risk { Placeholder::LeftOut } else { Placeholder::Ambiguous })
    }
}

impl TextBounds {
    pub(super) fn is_free(&self) -> bool {
        self.pattern.is_none() && self.format.is_none() && self.one_of.is_none()
    }

    /// Whether the author wrote that this very text is a value: `@min-length(0)` for an empty one,
    /// its `@example`, or a pattern that spells it out.
    pub(super) fn spells_out(&self, text: &str) -> bool {
        match text.trim() {
            _ if self.example.as_deref() == Some(text) => true,
            "" => self.takes_empty,
            word => self.pattern.as_ref().is_some_and(|pattern| pattern.source.contains(word)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_tools_leave_in_an_empty_field_is_a_placeholder_and_names_are_not() {
        for text in [
            "Unchanged",
            "-",
            "<name>",
            "{{ first_name }}",
            "string",
            "NaN",
            "[object Object]",
            "\u{200b}",
        ] {
            assert!(is_placeholder(text), "{text}");
        }
        for text in ["Nan", "<id@example.com>", "String Lane 4", "-5", "A\u{200b}", "李"] {
            assert!(!is_placeholder(text), "{text}");
        }
    }
}
