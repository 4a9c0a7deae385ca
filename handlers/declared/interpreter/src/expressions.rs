//! Evaluates one expression with as little of MiniJinja as it needs.
//!
//! Every step has a fresh instance, and setting up all of MiniJinja's filters would cost more than
//! the rest of the step. Each way here gives what the whole language would.

use minijinja::{
    Environment, Error, ErrorKind, UndefinedBehavior, Value, filters as builtin, tests,
};

use crate::filters;

pub(crate) fn evaluate(
    source: &str,
    behavior: UndefinedBehavior,
    names: &Value,
) -> Result<Value, Error> {
    if let Some(keys) = plain_path(source) {
        return Ok(keys.iter().fold(names.clone(), |it, key| it.get_item(key).unwrap_or_default()));
    }
    let source = &*source.to_owned().leak();
    let evaluate_in = |mut environment: Environment<'static>| {
        environment.set_undefined_behavior(behavior);
        environment.compile_expression(source)?.eval(names)
    };
    match evaluate_in(with_common_names_in(source)) {
        Err(error) if is_unknown_name(&error) => evaluate_in(filters::environment()),
        value => value,
    }
}

fn is_unknown_name(error: &Error) -> bool {
    use ErrorKind::{UnknownFilter, UnknownFunction, UnknownTest};
    matches!(error.kind(), UnknownFilter | UnknownFunction | UnknownTest)
}

/// The keys of an expression such as `zone.rrsets[0].ttl`.
fn plain_path(source: &str) -> Option<Vec<Value>> {
    let mut keys = Vec::new();
    for part in source.trim_ascii().split('.') {
        let (name, index) = match part.strip_suffix(']') {
            Some(indexed) => indexed.split_once('[').map(|(name, index)| (name, Some(index)))?,
            None => (part, None),
        };
        let is_name = name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        keys.push(is_name.then(|| name.into())?);
        if let Some(index) = index {
            keys.push(index.parse::<u32>().ok()?.into());
        }
    }
    // A word alone can be a constant, such as `true`.
    (keys.len() > 1).then_some(keys)
}

fn with_common_names_in(source: &'static str) -> Environment<'static> {
    let mut it = Environment::empty();
    for word in source.split(|each: char| !each.is_ascii_alphabetic()) {
        match word {
            "" => {}
            "default" => it.add_filter(word, builtin::default),
            "join" => it.add_filter(word, builtin::join),
            "length" => it.add_filter(word, length),
            "list" => it.add_filter(word, builtin::list),
            "lower" => it.add_filter(word, builtin::lower),
            "map" => it.add_filter(word, builtin::map),
            "select" => it.add_filter(word, builtin::select),
            "split" => it.add_filter(word, builtin::split),
            "string" => it.add_filter(word, builtin::string),
            "trim" => it.add_filter(word, builtin::trim),
            "defined" => it.add_test(word, tests::is_defined),
            "in" => it.add_test(word, tests::is_in),
            "none" => it.add_test(word, tests::is_none),
            _ => filters::add_own(&mut it, word),
        }
    }
    it
}

/// MiniJinja does not export the `length` that knows what to make of an undefined value.
fn length(value: &Value) -> Result<usize, Error> {
    if value.is_undefined() { Err(ErrorKind::UnknownFilter.into()) } else { builtin::length(value) }
}
