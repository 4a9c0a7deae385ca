//! What is left where a program cuts a text in the middle of a character: half of a surrogate pair,
//! of a UTF-8 sequence or of an escape.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};
use serde_json::Value;
use writgate_core::text::fixed_regex;

const REPLACEMENT: &str = "\u{FFFD}";

/// The JSON with U+FFFD in the place of each broken character.
pub fn mend(bytes: &[u8]) -> String {
    // Whole escapes are matched too, so that `\\ud83d` is read as a backslash and five letters.
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        fixed_regex(
            r#"(?x) \\u[dD][89abAB][[:xdigit:]]{2} \\u[dD][c-fC-F][[:xdigit:]]{2}
                  | (?<half> \\u[dD][89a-fA-F][[:xdigit:]]{2} )
                  | (?<cut> \\u[[:xdigit:]]{0,3} " )
                  | \\."#,
        )
    });
    let replace = |found: &Captures| match (found.name("half"), found.name("cut")) {
        (Some(_), _) => Cow::Borrowed(REPLACEMENT),
        (_, Some(_)) => format!("{REPLACEMENT}\"").into(),
        _ => found[0].to_owned().into(),
    };
    ESCAPE.replace_all(&String::from_utf8_lossy(bytes), replace).into_owned()
}

/// The keys that lead to the first mended text, innermost first. Texts under the top-level keys
/// that `is_prose` picks do not count.
pub(super) fn mended_place(value: &Value, is_prose: fn(&str) -> bool) -> Option<Vec<String>> {
    match value {
        Value::String(text) => text.contains(REPLACEMENT).then(Vec::new),
        Value::Array(items) => items.iter().find_map(|item| mended_place(item, |_| false)),
        Value::Object(fields) => {
            fields.iter().filter(|(key, _)| !is_prose(key)).find_map(|(key, value)| {
                let in_key = key.contains(REPLACEMENT).then(Vec::new);
                let mut place = in_key.or_else(|| mended_place(value, |_| false))?;
                place.push(key.clone());
                Some(place)
            })
        }
        _ => None,
    }
}
