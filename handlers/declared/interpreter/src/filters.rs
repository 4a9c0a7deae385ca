//! The expression language: MiniJinja, and filters for the ways in which APIs spell and show things.
//! `handler build` compiles this file too, to know the filters' names.

use minijinja::{
    Environment, Error, ErrorKind,
    value::{Kwargs, Value, ValueKind},
};

pub(crate) fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    for name in ["rename", "utc", "pluck", "find", "only"] {
        add_own(&mut environment, name);
    }
    environment
}

/// Does nothing for a name that is none of these filters.
pub(crate) fn add_own(environment: &mut Environment<'static>, name: &'static str) {
    match name {
        "rename" => {
            environment.add_filter(name, |value: Value, names: Kwargs| rename(&value, &names));
        }
        "utc" => environment.add_filter(name, |value: Value| match value.as_str() {
            Some(text) => utc(text).map(Value::from),
            None => Ok(value),
        }),
        "pluck" => environment.add_filter(name, |list: Value, path: &str| -> Value {
            items(&list).map(|item| at(item, path)).filter(|it| !is_missing(it)).collect()
        }),
        "find" => environment.add_filter(name, |list: Value, path: &str, wanted: Value| {
            let is_it = |item: &Value| {
                let found = at(item.clone(), path);
                !is_missing(&found) && found.to_string() == wanted.to_string()
            };
            items(&list).find(is_it).unwrap_or(Value::from(()))
        }),
        "only" => environment.add_filter(name, |value: Value, sent: Value| only(&value, &sent)),
        _ => {}
    }
}

fn is_missing(value: &Value) -> bool {
    value.is_undefined() || value.is_none()
}

/// A list's items, or an object's keys.
fn items(value: &Value) -> impl Iterator<Item = Value> + use<> {
    value.try_iter().into_iter().flatten()
}

/// `path` has dots between its keys.
fn at(value: Value, path: &str) -> Value {
    path.split('.').fold(value, |value, key| value.get_attr(key).unwrap_or_default())
}

/// `value` without the keys that `sent` lacks, at any depth, so that what a target adds to an object
/// is no difference. A list keeps all its items.
fn only(value: &Value, sent: &Value) -> Value {
    let is_list = |it: &Value| matches!(it.kind(), ValueKind::Seq | ValueKind::Iterable);
    let get = |from: &Value, key: &Value| from.get_item(key).unwrap_or_default();
    if sent.is_undefined() {
        Value::UNDEFINED
    } else if sent.kind() == ValueKind::Map && (value.kind() == ValueKind::Map || is_missing(value))
    {
        let entries =
            items(sent).map(|key| (key.clone(), only(&get(value, &key), &get(sent, &key))));
        Value::from_pairs(entries.filter(|(_, item)| !item.is_undefined()))
    } else if is_list(sent) && (is_list(value) || is_missing(value)) {
        let mut unmatched: Vec<_> = items(sent).collect();
        let matched = |item: Value| match unmatched.iter().position(|it| only(&item, it) == *it) {
            Some(place) => unmatched.remove(place),
            None => item,
        };
        items(value).map(matched).collect::<Vec<_>>().into()
    } else {
        value.clone()
    }
}

/// A date and time in the host's normal form.
pub(crate) fn utc(text: &str) -> Result<String, Error> {
    let moment = text.parse::<jiff::Timestamp>();
    let invalid = |_| Error::new(ErrorKind::InvalidOperation, "not a date and time with an offset");
    Ok(moment.map_err(invalid)?.to_string())
}

fn rename(value: &Value, names: &Kwargs) -> Value {
    let items = items(value);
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
