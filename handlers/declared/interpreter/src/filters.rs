//! The expression language: MiniJinja, and two filters for the ways in which APIs spell things.
//! `handler build` compiles this file too, to know the filters' names.

use minijinja::{
    Environment, Error, ErrorKind,
    value::{Kwargs, Value, ValueKind},
};

pub(crate) fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.add_filter("rename", |value: Value, names: Kwargs| rename(&value, &names));
    environment.add_filter("utc", |value: Value| match value.as_str() {
        Some(text) => utc(text).map(Value::from),
        None => Ok(value),
    });
    environment
}

/// A date and time in the host's normal form.
pub(crate) fn utc(text: &str) -> Result<String, Error> {
    let moment = text.parse::<jiff::Timestamp>();
    let invalid = |_| Error::new(ErrorKind::InvalidOperation, "not a date and time with an offset");
    Ok(moment.map_err(invalid)?.to_string())
}

fn rename(value: &Value, names: &Kwargs) -> Value {
    let items = value.try_iter().into_iter().flatten();
    match value.kind() {
        ValueKind::Seq | ValueKind::Iterable => items.map(|item| rename(&item, names)).collect(),
        ValueKind::Map => Value::from_pairs(items.map(|key| {
            let item = rename(&value.get_item(&key).unwrap_or_default(), names);
            let name = key.as_str().and_then(|key| names.peek::<Value>(key).ok());
            (name.filter(|name| !name.is_undefined()).unwrap_or(key), item)
        })),
        _ => value.clone(),
    }
}
