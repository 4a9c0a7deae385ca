//! Reads what a step returns into core's types, and bounds its size.
//!
//! An export's type depends on its handler's params, so no generated binding can do this.

use wasmtime::component::Val;
use writgate_core::{
    code::Code,
    observation::{Check, Expectation, Observation},
    plan::{HttpRequest, Mail, MailHeaders, Method, Plan, PlannedWrite, Receipt, SqlStatement},
    text::excerpt,
    value::{Failure, MAX_INTEGER, NamedValues, Value},
};

use super::{Returned, misbehaved};

/// Longer sentences from a guest are cut short.
pub(crate) const MESSAGE_CHARS: usize = 1000;
const CODE_CHARS: usize = 64;
const RECEIPT_BYTES: usize = 1024;
/// An observation is stored and sent with every answer about its proposal, so it must stay small.
const OBSERVATION_BYTES: usize = 128 * 1024;

type Lifted<T> = Result<T, Failure>;

/// The value of a step that succeeded, or the handler's own failure.
pub(super) fn ok(result: Val) -> Lifted<Val> {
    match result {
        Val::Result(Ok(Some(value))) => Ok(*value),
        Val::Result(Err(Some(failure))) => {
            let [code, message] = parts(*failure)?;
            Err(Failure::new(kebab_case(&text(code)?), sentence(message)?))
        }
        _ => Err(wrong_type()),
    }
}

pub(crate) fn targets(targets: Val) -> Lifted<Vec<String>> {
    list(targets, text)
}

pub(crate) fn plan(returned: Returned) -> Lifted<Plan> {
    let [summary, targets, writes, expect] = parts(returned.value)?;
    let mut plan = Plan {
        summary: text(summary)?,
        targets: list(targets, text)?,
        writes: list(writes, planned_write)?,
        expect: list(expect, expectation)?,
        ..Plan::default()
    };
    returned.additions.add_to(&mut plan).map(|()| plan)
}

pub(crate) fn receipt(receipt: Val) -> Lifted<Receipt> {
    let [id] = parts(receipt)?;
    match optional_text(id)? {
        Some(id) if id.len() > RECEIPT_BYTES => Err(too_large("its receipt", RECEIPT_BYTES)),
        id => Ok(Receipt { id }),
    }
}

pub(crate) fn observation(observation: Val) -> Lifted<Observation> {
    let (case, payload) = case(observation)?;
    Ok(match case.as_str() {
        "values" => {
            let values = named_values(payload)?;
            if !serde_json::to_vec(&values).is_ok_and(|json| json.len() <= OBSERVATION_BYTES) {
                return Err(too_large("its observation", OBSERVATION_BYTES));
            }
            Observation::Values(values)
        }
        "not-yet" => Observation::NotYet(sentence(payload)?),
        "rejected" => Observation::Rejected(sentence(payload)?),
        "cannot-check" => Observation::CannotCheck(sentence(payload)?),
        _ => return Err(wrong_type()),
    })
}

/// Refuses a name that is given twice, and an integer that JSON would round.
pub(super) fn distinct(values: impl IntoIterator<Item = (String, Value)>) -> Lifted<NamedValues> {
    let mut named = NamedValues::new();
    for (name, value) in values {
        let fault = match value {
            _ if named.contains_key(&name) => "two values",
            Value::Integer(n) if !(-MAX_INTEGER..=MAX_INTEGER).contains(&n) => {
                "an integer beyond ±2^53"
            }
            _ => {
                named.insert(name, value);
                continue;
            }
        };
        return Err(misbehaved(&format!("gave {fault} for `{}`", excerpt(&name, CODE_CHARS))));
    }
    Ok(named)
}

pub(crate) fn too_large(what: &str, limit: usize) -> Failure {
    let message = format!("The handler was stopped: {what} is over the limit of {limit} bytes.");
    Failure::new(Code::HandlerSizeLimit, message)
}

fn planned_write(write: Val) -> Lifted<PlannedWrite> {
    let (case, payload) = case(write)?;
    Ok(match case.as_str() {
        "http" => {
            let [verb, path, query, headers, body] = parts(payload)?;
            PlannedWrite::Http(HttpRequest {
                method: method(verb)?,
                path: list(path, text)?,
                query: list(query, pair)?,
                headers: list(headers, pair)?,
                body: optional_text(body)?.map(Into::into),
                placeholders: Vec::new(),
            })
        }
        "sql" => PlannedWrite::Sql(list(payload, |statement| match parts(statement)? {
            [Val::String(name), arguments, Val::U32(rows)] => {
                Ok(SqlStatement { name, arguments: named_values(arguments)?, rows })
            }
            _ => Err(wrong_type()),
        })?),
        "mail" => {
            let [sender, recipients, subject, body] = parts(payload)?;
            PlannedWrite::Mail(Mail {
                sender: text(sender)?,
                recipients: list(recipients, text)?,
                subject: text(subject)?,
                body: text(body)?,
                headers: MailHeaders::default(),
            })
        }
        _ => return Err(wrong_type()),
    })
}

fn method(method: Val) -> Lifted<Method> {
    use Method::{Delete, Get, Head, Patch, Post, Put};
    let Val::Enum(name) = method else { return Err(wrong_type()) };
    let mut methods = [Get, Head, Post, Put, Patch, Delete].into_iter();
    methods.find(|method| method.as_str().eq_ignore_ascii_case(&name)).ok_or_else(wrong_type)
}

fn expectation(expectation: Val) -> Lifted<Expectation> {
    let [name, check] = parts(expectation)?;
    let (case, payload) = case(check)?;
    let check = match case.as_str() {
        "equals" => Check::Equals(value(payload)?),
        "between" => match parts(payload)? {
            [Val::S64(low), Val::S64(high)] => Check::Between(low, high),
            _ => return Err(wrong_type()),
        },
        "one-of" => Check::OneOf(list(payload, value)?),
        "contains" => Check::Contains(text(payload)?),
        "absent" => Check::Absent,
        _ => return Err(wrong_type()),
    };
    Ok(Expectation { name: text(name)?, check })
}

fn named_values(values: Val) -> Lifted<NamedValues> {
    distinct(list(values, |named| {
        let [name, named] = parts(named)?;
        Ok((text(name)?, value(named)?))
    })?)
}

fn value(value: Val) -> Lifted<Value> {
    Ok(match case(value)?.1 {
        Val::Option(None) => Value::Nothing,
        Val::Bool(flag) => Value::Flag(flag),
        Val::S64(integer) => Value::Integer(integer),
        Val::String(text) => Value::Text(text),
        texts => Value::Texts(list(texts, text)?),
    })
}

/// A record's fields or a tuple's items, in their order.
fn parts<const N: usize>(whole: Val) -> Lifted<[Val; N]> {
    let parts = match whole {
        Val::Record(fields) => fields.into_iter().map(|(_, value)| value).collect(),
        Val::Tuple(items) => items,
        _ => Vec::new(),
    };
    parts.try_into().map_err(|_| wrong_type())
}

/// A variant's case and its payload, which is `none` where it has none.
fn case(variant: Val) -> Lifted<(String, Val)> {
    match variant {
        Val::Variant(case, payload) => {
            Ok((case, payload.map_or(Val::Option(None), |inner| *inner)))
        }
        _ => Err(wrong_type()),
    }
}

fn list<T>(list: Val, item: impl Fn(Val) -> Lifted<T>) -> Lifted<Vec<T>> {
    match list {
        Val::List(items) => items.into_iter().map(item).collect(),
        _ => Err(wrong_type()),
    }
}

fn pair(pair: Val) -> Lifted<(String, String)> {
    let [name, value] = parts(pair)?;
    Ok((text(name)?, text(value)?))
}

fn text(text: Val) -> Lifted<String> {
    match text {
        Val::String(text) => Ok(text),
        _ => Err(wrong_type()),
    }
}

fn optional_text(option: Val) -> Lifted<Option<String>> {
    match option {
        Val::Option(inner) => inner.map(|inner| text(*inner)).transpose(),
        _ => Err(wrong_type()),
    }
}

fn sentence(sentence: Val) -> Lifted<String> {
    Ok(excerpt(&text(sentence)?, MESSAGE_CHARS))
}

fn kebab_case(code: &str) -> Code {
    let code: String = code.chars().take(CODE_CHARS).collect();
    let words = code.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    match words.collect::<Vec<_>>().as_slice() {
        [] => Code::HandlerFailed,
        words => Code::parse(&words.join("-").to_ascii_lowercase()),
    }
}

/// Opening a package compares its types with the host's, so no handler that loads should get here.
fn wrong_type() -> Failure {
    misbehaved("returned a value that is not of the host package's types")
}
