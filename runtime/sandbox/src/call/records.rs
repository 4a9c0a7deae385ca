//! Carries params and facts between their normal form and the handler's own WIT records.

use std::collections::BTreeMap;

use serde_json::Value as Json;
use wasmtime::component::Val;
use writgate_core::value::Fields;
use writgate_schema::{Declared, DeclaredField, Record, Shape};

/// `record` has the fields' JSON names, and `declared`, in the same order, their WIT types.
/// `None` where `fields` is not a value of that record.
pub(crate) fn lower(record: &Record, declared: &[DeclaredField], fields: &Fields) -> Option<Val> {
    let lowered =
        record.fields.iter().zip(declared).map(|(field, DeclaredField { declared, .. })| {
            let value = fields.get(&field.name).unwrap_or(&Json::Null);
            Some((field.wit_name.clone(), lower_value(&field.shape, declared, value)?))
        });
    lowered.collect::<Option<_>>().map(Val::Record)
}

fn lower_value(shape: &Shape, declared: &Declared, value: &Json) -> Option<Val> {
    Some(match (declared, shape) {
        (Declared::Option(_), _) if value.is_null() => Val::Option(None),
        (Declared::Option(inner), _) => {
            Val::Option(Some(Box::new(lower_value(shape, inner, value)?)))
        }
        (Declared::Bool, _) => Val::Bool(value.as_bool()?),
        (Declared::Integer { max, .. }, _) => lower_integer(*max, value.as_i64()?)?,
        (Declared::String, _) => Val::String(value.as_str()?.into()),
        (Declared::Enum(_), _) => Val::Enum(value.as_str()?.into()),
        (Declared::List(declared), Shape::List { item, .. }) => {
            let items = value.as_array()?.iter().map(|each| lower_value(item, declared, each));
            Val::List(items.collect::<Option<_>>()?)
        }
        (Declared::Map(declared), Shape::Map(map)) => {
            // A stored intent sorts keys in another way, and every step must see one order.
            let entries: BTreeMap<_, _> = value.as_object()?.iter().collect();
            let pairs = entries.into_iter().map(|(key, value)| {
                let value = lower_value(&map.value, declared, value)?;
                Some(Val::Tuple(vec![Val::String(key.clone()), value]))
            });
            Val::List(pairs.collect::<Option<_>>()?)
        }
        (Declared::List(_), Shape::Clears(clearable)) => {
            let cases = value.as_array()?.iter().map(|name| {
                let field = clearable.iter().find(|field| *name == field.name)?;
                Some(Val::Enum(field.wit_name.clone()))
            });
            Val::List(cases.collect::<Option<_>>()?)
        }
        (Declared::Record(fields), Shape::Record(record)) => {
            lower(record, fields, value.as_object()?)?
        }
        _ => return None,
    })
}

/// Each integer type has a different number of bits in its largest value.
fn lower_integer(type_max: i128, integer: i64) -> Option<Val> {
    match type_max.count_ones() {
        7 => integer.try_into().map(Val::S8).ok(),
        8 => integer.try_into().map(Val::U8).ok(),
        15 => integer.try_into().map(Val::S16).ok(),
        16 => integer.try_into().map(Val::U16).ok(),
        31 => integer.try_into().map(Val::S32).ok(),
        32 => integer.try_into().map(Val::U32).ok(),
        63 => Some(Val::S64(integer)),
        _ => integer.try_into().map(Val::U64).ok(),
    }
}

/// Leaves out absent options. The bounds are not checked here, and a map stays a list of pairs, so
/// that the check finds a key that stands twice.
pub(crate) fn lift(record: &Record, value: Val) -> Fields {
    let Val::Record(values) = value else { return Fields::new() };
    let lifted = record.fields.iter().zip(values).filter_map(|(field, (_, value))| {
        Some((field.name.clone(), lift_value(&field.shape, value)?))
    });
    lifted.collect()
}

fn lift_value(shape: &Shape, value: Val) -> Option<Json> {
    Some(match (value, shape) {
        (Val::Option(inner), _) => lift_value(shape, *inner?)?,
        (Val::Bool(flag), _) => flag.into(),
        (Val::S8(integer), _) => integer.into(),
        (Val::U8(integer), _) => integer.into(),
        (Val::S16(integer), _) => integer.into(),
        (Val::U16(integer), _) => integer.into(),
        (Val::S32(integer), _) => integer.into(),
        (Val::U32(integer), _) => integer.into(),
        (Val::S64(integer), _) => integer.into(),
        (Val::U64(integer), _) => integer.into(),
        (Val::String(text) | Val::Enum(text), _) => text.into(),
        (Val::List(items), Shape::List { item, .. }) => {
            items.into_iter().map(|each| lift_value(item, each)).collect::<Option<_>>()?
        }
        (Val::List(pairs), Shape::Map(map)) => {
            pairs.into_iter().map(|pair| lift_value(&map.value, pair)).collect::<Option<_>>()?
        }
        (Val::Tuple(pair), _) => {
            pair.into_iter().map(|half| lift_value(shape, half)).collect::<Option<_>>()?
        }
        (Val::List(cases), Shape::Clears(clearable)) => {
            let is_named = |name: &String| cases.contains(&Val::Enum(name.clone()));
            clearable.iter().filter(|it| is_named(&it.wit_name)).map(|it| &*it.name).collect()
        }
        (value, Shape::Record(record)) => lift(record, value).into(),
        _ => return None,
    })
}
