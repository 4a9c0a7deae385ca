//! Lines of TOML, laid out as a person would write them.

use serde_json::Value;

/// A table that is longer than this gets a line for each key.
const WIDTH: usize = 100;

pub(super) fn string(text: &str) -> String {
    // JSON's escapes are TOML's too, and TOML wants one more.
    Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}

pub(super) fn key(name: &str) -> String {
    let is_bare = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if is_bare && !name.is_empty() { name.into() } else { string(name) }
}

/// An entry that is `null` is left out, since TOML has no such value.
pub(super) fn inline(value: &Value) -> String {
    match value {
        Value::String(text) => string(text),
        Value::Array(items) => {
            let items = items.iter().filter(|item| !item.is_null());
            format!("[{}]", Vec::from_iter(items.map(inline)).join(", "))
        }
        Value::Object(entries) if entries.values().any(|value| !value.is_null()) => {
            let entries = entries.iter().filter(|(_, value)| !value.is_null());
            let pairs = entries.map(|(name, value)| format!("{} = {}", key(name), inline(value)));
            format!("{{ {} }}", Vec::from_iter(pairs).join(", "))
        }
        Value::Object(_) | Value::Null => "{}".into(),
        Value::Number(number) if number.is_u64() && !number.is_i64() => string(&number.to_string()),
        other => other.to_string(),
    }
}

/// `name` is written as it stands.
pub(super) fn line(name: &str, value: impl Into<Value>) -> String {
    let value = value.into();
    let whole = format!("{name} = {}\n", inline(&value));
    match &value {
        _ if whole.len() <= WIDTH => whole,
        Value::Object(entries) if !entries.is_empty() => {
            let entries = entries.iter().filter(|(_, value)| !value.is_null());
            entries.map(|(inner, it)| line(&format!("{name}.{}", key(inner)), it.clone())).collect()
        }
        Value::Array(items) if items.len() > 1 => {
            let items = items.iter().filter(|item| !item.is_null());
            let items = items.map(|item| format!("    {},\n", inline(item)));
            format!("{name} = [\n{}]\n", String::from_iter(items))
        }
        _ => whole,
    }
}

/// Puts a value into a table, under these keys. Where one is taken by another value, the first stays.
pub(super) fn insert(table: &mut Value, keys: &[String], value: Value) {
    match (keys.split_first(), table) {
        (None, place @ Value::Null) => *place = value,
        (Some(_), place @ Value::Null) => {
            *place = Value::Object(Default::default());
            insert(place, keys, value);
        }
        (Some((key, rest)), Value::Object(entries)) => {
            insert(entries.entry(key).or_insert(Value::Null), rest, value);
        }
        _ => {}
    }
}
