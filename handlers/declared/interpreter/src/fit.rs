//! Fits what a target said to the type of a fact. The host then checks the bounds.

use minijinja::value::{Value, ValueKind};
use serde_json::{Map, Value as Json};
use writgate_sdk::{Result, failure};

use crate::{filters, program::Type, values};

/// `name` is the fact's, for the message.
pub(crate) fn fit(value: &Value, ty: &Type, name: &str) -> Result<Json> {
    let kind = value.kind();
    let is_missing = matches!(kind, ValueKind::Undefined | ValueKind::None);
    let is_list = matches!(kind, ValueKind::Seq | ValueKind::Iterable);
    let items = || value.try_iter().into_iter().flatten();
    let text = match kind {
        ValueKind::String => Some(value.to_string()),
        ValueKind::Number => Some(value.to_string().trim_end_matches(".0").into()),
        ValueKind::Bool => Some(value.is_true().to_string()),
        _ => None,
    };
    let fitted = match ty {
        Type::Optional(_) if is_missing => Some(Json::Null),
        // Many APIs write an empty text where they have no date or number.
        Type::Optional(inner) if value.as_str() == Some("") && !matches!(**inner, Type::Text) => {
            Some(Json::Null)
        }
        Type::Optional(inner) => Some(fit(value, inner, name)?),
        Type::Flag => text.and_then(|text| text.parse::<bool>().ok()).map(Json::from),
        Type::Integer { bytes, is_signed } => {
            let whole = text.and_then(|text| text.parse::<i64>().ok());
            let values = 1_i128 << (8 * bytes);
            let range = if *is_signed { -values / 2..values / 2 } else { 0..values };
            whole.filter(|whole| range.contains(&(*whole).into())).map(Json::from)
        }
        Type::Text => text.map(Json::from),
        Type::Decimal => text.and_then(|text| decimal(&text)).map(Json::from),
        Type::DateTime => text.and_then(|text| filters::utc(&text).ok()).map(Json::from),
        Type::Enum(cases) => text
            .and_then(|text| cases.iter().find(|case| is_same_name(case, &text)))
            .map(|case| case.as_str().into()),
        Type::List(item) if is_list || is_missing => {
            Some(items().map(|each| fit(&each, item, name)).collect::<Result<_>>()?)
        }
        Type::Map(item) if kind == ValueKind::Map || is_missing => {
            let entry = |key: Value| {
                Ok((key.to_string(), fit(&value.get_item(&key).unwrap_or_default(), item, name)?))
            };
            Some(Json::Object(items().map(entry).collect::<Result<_>>()?))
        }
        Type::Record(fields) if kind == ValueKind::Map => {
            let mut record = Map::new();
            for field in fields {
                let inner = format!("{name}.{}", field.name);
                let fitted = fit(&field_of(value, &field.name), &field.ty, &inner)?;
                record.insert(field.name.clone(), fitted);
            }
            Some(Json::Object(record))
        }
        Type::List(_) | Type::Map(_) | Type::Record(_) => None,
    };
    fitted.ok_or_else(|| {
        let found = if is_missing { "nothing".into() } else { format!("a {kind}") };
        failure!(
            "unexpected-reply",
            "The target's reply is not what the handler expects: `{name}` must be {}, and there is {found}",
            describe(ty)
        )
    })
}

fn field_of(object: &Value, name: &str) -> Value {
    let exact = object.get_attr(name).ok().filter(|value| !value.is_undefined());
    let alike = || {
        let key =
            object.try_iter().ok()?.find(|key| is_same_name(key.as_str().unwrap_or(""), name));
        object.get_item(&key?).ok()
    };
    exact.or_else(alike).unwrap_or_default()
}

fn is_same_name(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase())
    }
    letters(a).eq(letters(b))
}

/// The host's normal form, so that `"12.50"` and `12.5` are one value.
fn decimal(text: &str) -> Option<String> {
    let number = values::decimal(text);
    let normal = if text.contains('.') { text.trim_end_matches('0') } else { text };
    number.is_number().then(|| normal.trim_end_matches('.').into())
}

fn describe(ty: &Type) -> String {
    match ty {
        Type::Flag => "true or false".into(),
        Type::Integer { .. } => "a whole number that its WIT type can hold".into(),
        Type::Text => "a text".into(),
        Type::Decimal => "a decimal".into(),
        Type::DateTime => "a date and time with its offset".into(),
        Type::Enum(cases) => format!("one of {}", cases.join(", ")),
        Type::Optional(inner) => describe(inner),
        Type::List(_) => "a list".into(),
        Type::Map(_) | Type::Record(_) => "an object".into(),
    }
}
