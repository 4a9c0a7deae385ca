//! Carries the expressions' values to and from JSON, text and the host's `value`.

use std::collections::BTreeMap;

use minijinja::value::{Value, ValueKind};
use serde_json::Value as Json;
use writgate_sdk::{Result, fail};

use crate::program::{EXACT_DIGITS, Field};

/// A field that was left out has no entry, and one that is cleared is `none`.
pub(crate) fn record(fields: &[Field], values: impl Iterator<Item = Value>) -> Value {
    let mut entries = BTreeMap::new();
    for (field, value) in fields.iter().zip(values).filter(|(_, value)| !value.is_undefined()) {
        if field.clears {
            for name in value.try_iter().into_iter().flatten() {
                entries.insert(name.to_string().replace('-', "_"), Value::from(()));
            }
        }
        entries.insert(field.name.clone(), value);
    }
    Value::from_pairs(entries)
}

/// From the host's normal form. The build allows no more digits than a float keeps.
pub(crate) fn decimal(text: &str) -> Value {
    let whole = text.parse::<i64>().map(Value::from);
    whole.or_else(|_| text.parse::<f64>().map(Value::from)).unwrap_or_default()
}

/// `None` for an undefined value, which is also left out of a list or an object.
pub(crate) fn json(value: &Value) -> Result<Option<Json>> {
    let items = || value.try_iter().into_iter().flatten();
    Ok(Some(match value.kind() {
        ValueKind::Undefined => return Ok(None),
        ValueKind::None => Json::Null,
        ValueKind::Bool => value.is_true().into(),
        ValueKind::Number => number(value)?,
        ValueKind::Seq | ValueKind::Iterable => {
            items().filter_map(|item| json(&item).transpose()).collect::<Result<_>>()?
        }
        ValueKind::Map => {
            let entry = |key: Value| {
                let item = json(&value.get_item(&key).unwrap_or_default()).transpose()?;
                Some(item.map(|item| (key.to_string(), item)))
            };
            Json::Object(items().filter_map(entry).collect::<Result<_>>()?)
        }
        ValueKind::String => value.to_string().into(),
        _ => fail!("expression-failed", "{value} is no value that a request can hold"),
    }))
}

fn number(value: &Value) -> Result<Json> {
    if let Some(whole) = value.as_i64().filter(|_| value.is_integer()) {
        return Ok(whole.into());
    }
    let text = value.to_string();
    let digits = text.replace(['-', '.'], "");
    match text.trim_end_matches(".0").parse() {
        Ok(number) if value.is_integer() || digits.trim_matches('0').len() <= EXACT_DIGITS => {
            Ok(Json::Number(number))
        }
        _ => fail!("expression-failed", "{text} is not an exact decimal; `round` it"),
    }
}

/// As it stands in a sentence, a path, a query or a form.
pub(crate) fn text(value: &Json) -> String {
    match value {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        // JSON would write a small one with an exponent.
        Json::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        other => other.to_string(),
    }
}

/// What the host can compare. The order of a list's items, or of an object's keys, plays no part.
pub(crate) fn comparable(value: &Json) -> writgate_sdk::Value {
    use writgate_sdk::Value::{Flag, Integer, Nothing, Text, Texts};
    match value {
        Json::Null => Nothing,
        Json::Bool(flag) => Flag(*flag),
        Json::Array(items) => Texts(items.iter().map(text).collect()),
        Json::Object(entries) => {
            Texts(entries.iter().map(|(key, value)| format!("{key:?}: {value}")).collect())
        }
        _ => (value.as_i64().filter(|whole| whole.unsigned_abs() <= 1 << 53))
            .map_or_else(|| Text(text(value)), Integer),
    }
}
