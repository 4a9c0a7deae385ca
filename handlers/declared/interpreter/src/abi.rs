//! The component model's canonical ABI, for types that only the program knows.
//!
//! An instance serves one call, so nothing here is ever freed.

use std::{cell::RefCell, ptr, slice};

use minijinja::Value;
use serde_json::{Value as Json, json};
use writgate_sdk::{Result, failure};

use crate::{
    program::{Field, Program, Type},
    values,
};

/// With more core values than this, a call's arguments are passed in memory.
const MAX_FLAT_PARAMS: usize = 16;
const POINTER: usize = 4;

thread_local! {
    static PROGRAM: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    static ARGUMENTS: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) };
}

/// Where the handler's own module is to copy its program.
#[unsafe(no_mangle)]
extern "C" fn program(length: usize) -> *mut u8 {
    PROGRAM.with_borrow_mut(|bytes| {
        bytes.resize(length, 0);
        bytes.as_mut_ptr()
    })
}

/// Called once for each core value of the step's arguments.
#[unsafe(no_mangle)]
extern "C" fn argument(value: u64) {
    ARGUMENTS.with_borrow_mut(|arguments| arguments.push(value));
}

pub(crate) struct Call {
    pub(crate) program: &'static Program,
    flat: Vec<u64>,
}

impl Call {
    pub(crate) fn take() -> Result<Self> {
        writgate_sdk::glue::report_panics();
        let program = PROGRAM.with_borrow(|bytes| postcard::from_bytes(bytes));
        let program = program
            .map_err(|error| failure!("handler-failed", "The program is damaged: {error}"))?;
        Ok(Self { program: Box::leak(program), flat: ARGUMENTS.take() })
    }

    /// The params, and the step's second argument if it has one of this type.
    pub(crate) fn arguments(&self, second: Option<&Type>) -> (Value, Value) {
        let types = || [&self.program.params].into_iter().chain(second);
        let mut flat = self.flat.iter().copied();
        let values: Vec<_> = if types().map(flat_count).sum::<usize>() > MAX_FLAT_PARAMS {
            let start = flat.next().unwrap_or_default() as usize;
            offsets(types()).map(|(ty, offset)| load(ty, start + offset)).collect()
        } else {
            types().map(|ty| lift(ty, &mut flat)).collect()
        };
        let mut values = values.into_iter();
        (values.next().unwrap_or_default(), values.next().unwrap_or_default())
    }
}

/// The host package's `option<receipt>`.
pub(crate) fn receipt() -> Type {
    Type::Optional(Box::new(record([("id", Type::Optional(Box::new(Type::Text)))])))
}

/// Writes a `result<FACTS, failure>`, and returns its address. The facts have been fitted to their type.
pub(crate) fn result(facts: &Type, result: Result<Json>) -> usize {
    let failure = record([("code", Type::Text), ("message", Type::Text)]);
    let offset = align(facts).max(POINTER);
    let start = allocate(offset + size(facts).max(size(&failure)));
    write(start, 1, result.is_err().into());
    match result {
        Ok(value) => store(facts, &value, start + offset),
        Err(it) => {
            store(&failure, &json!({ "code": it.code, "message": it.message }), start + offset)
        }
    }
    start
}

fn record<const N: usize>(fields: [(&str, Type); N]) -> Type {
    Type::Record(fields.map(|(name, ty)| Field { name: name.into(), ty, clears: false }).into())
}

/// A map is a list of these.
fn entry(value: &Type) -> Type {
    record([("key", Type::Text), ("value", value.clone())])
}

fn types_of(fields: &[Field]) -> impl Iterator<Item = &Type> {
    fields.iter().map(|field| &field.ty)
}

fn flat_count(ty: &Type) -> usize {
    match ty {
        Type::Flag | Type::Integer { .. } | Type::Enum(_) => 1,
        Type::Text | Type::Decimal | Type::DateTime | Type::List(_) | Type::Map(_) => 2,
        Type::Optional(inner) => 1 + flat_count(inner),
        Type::Record(fields) => types_of(fields).map(flat_count).sum(),
    }
}

fn align(ty: &Type) -> usize {
    match ty {
        Type::Flag | Type::Integer { .. } | Type::Enum(_) => size(ty),
        Type::Text | Type::Decimal | Type::DateTime | Type::List(_) | Type::Map(_) => POINTER,
        Type::Optional(inner) => align(inner),
        Type::Record(fields) => types_of(fields).map(align).max().unwrap_or(1),
    }
}

fn size(ty: &Type) -> usize {
    match ty {
        Type::Flag => 1,
        Type::Integer { bytes, .. } => *bytes,
        Type::Enum(cases) if cases.len() <= 1 << 8 => 1,
        Type::Enum(cases) if cases.len() <= 1 << 16 => 2,
        Type::Enum(_) => 4,
        Type::Text | Type::Decimal | Type::DateTime | Type::List(_) | Type::Map(_) => 2 * POINTER,
        Type::Optional(inner) => align(inner) + size(inner),
        Type::Record(fields) => {
            let last = offsets(types_of(fields)).last();
            last.map_or(0, |(ty, offset)| offset + size(ty)).next_multiple_of(align(ty))
        }
    }
}

fn offsets<'a>(types: impl Iterator<Item = &'a Type>) -> impl Iterator<Item = (&'a Type, usize)> {
    types.scan(0_usize, |end, ty| {
        let offset = end.next_multiple_of(align(ty));
        *end = offset + size(ty);
        Some((ty, offset))
    })
}

fn lift(ty: &Type, flat: &mut dyn Iterator<Item = u64>) -> Value {
    let mut next = || flat.next().unwrap_or_default();
    match ty {
        Type::Flag | Type::Integer { .. } | Type::Enum(_) => scalar(ty, next()),
        Type::Optional(inner) if next() == 0 => {
            flat.take(flat_count(inner)).for_each(drop);
            Value::UNDEFINED
        }
        Type::Optional(inner) => lift(inner, flat),
        Type::Record(fields) => values::record(fields, types_of(fields).map(|ty| lift(ty, flat))),
        _ => sequence(ty, next() as usize, next() as usize),
    }
}

fn load(ty: &Type, at: usize) -> Value {
    match ty {
        Type::Flag | Type::Integer { .. } | Type::Enum(_) => scalar(ty, read(at, size(ty))),
        Type::Optional(_) if read(at, 1) == 0 => Value::UNDEFINED,
        Type::Optional(inner) => load(inner, at + align(inner)),
        Type::Record(fields) => {
            values::record(fields, offsets(types_of(fields)).map(|(ty, by)| load(ty, at + by)))
        }
        _ => sequence(ty, read(at, POINTER) as usize, read(at + POINTER, POINTER) as usize),
    }
}

fn scalar(ty: &Type, bits: u64) -> Value {
    match ty {
        Type::Integer { bytes, is_signed: true } => {
            let unused = 64 - 8 * bytes;
            Value::from((bits << unused).cast_signed() >> unused)
        }
        Type::Enum(cases) => cases.get(bits as usize).map_or(Value::UNDEFINED, Value::from),
        Type::Flag => Value::from(bits != 0),
        _ => Value::from(bits),
    }
}

fn sequence(ty: &Type, start: usize, length: usize) -> Value {
    let items = |item: &Type| -> Vec<_> {
        let stride = size(item);
        (0..length).map(|index| load(item, start + index * stride)).collect()
    };
    match ty {
        Type::List(item) => items(item).into(),
        Type::Map(value) => Value::from_pairs(items(&entry(value)).iter().map(|entry| {
            let part = |name| entry.get_attr(name).unwrap_or_default();
            (part("key"), part("value"))
        })),
        Type::Decimal => values::decimal(&String::from_utf8_lossy(bytes(start, length))),
        _ => String::from_utf8_lossy(bytes(start, length)).into(),
    }
}

fn store(ty: &Type, value: &Json, at: usize) {
    let store_slice = |start: usize, length: usize| {
        write(at, POINTER, start as u64);
        write(at + POINTER, POINTER, length as u64);
    };
    let store_items = |item: &Type, items: &[Json]| {
        let stride = size(item);
        let start = allocate(stride * items.len());
        items.iter().enumerate().for_each(|(index, it)| store(item, it, start + index * stride));
        store_slice(start, items.len());
    };
    match (ty, value) {
        (Type::Optional(_), Json::Null) => {}
        (Type::Optional(inner), _) => {
            write(at, 1, 1);
            store(inner, value, at + align(inner));
        }
        (Type::Enum(cases), _) => {
            write(at, size(ty), cases.iter().position(|case| value == case).unwrap_or(0) as u64);
        }
        (Type::List(item), Json::Array(items)) => store_items(item, items),
        (Type::Map(item), Json::Object(entries)) => {
            let entries = entries.iter().map(|(key, value)| json!({ "key": key, "value": value }));
            store_items(&entry(item), &entries.collect::<Vec<_>>());
        }
        (Type::Record(fields), _) => {
            for (field, (ty, offset)) in fields.iter().zip(offsets(types_of(fields))) {
                store(ty, &value[&field.name], at + offset);
            }
        }
        (_, Json::String(text)) => {
            let text = text.clone().leak();
            store_slice(text.as_ptr().expose_provenance(), text.len());
        }
        (_, Json::Bool(flag)) => write(at, 1, (*flag).into()),
        _ => write(at, size(ty), value.as_i64().unwrap_or_default().cast_unsigned()),
    }
}

/// Zeroed, and aligned for every type.
fn allocate(length: usize) -> usize {
    vec![0_u64; length.div_ceil(8)].leak().as_mut_ptr().expose_provenance()
}

fn bytes(start: usize, length: usize) -> &'static [u8] {
    if length == 0 {
        return &[];
    }
    // SAFETY: the host allocated and filled this range for an argument, and nothing frees it.
    unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(start), length) }
}

fn read(at: usize, length: usize) -> u64 {
    bytes(at, length).iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte))
}

fn write(at: usize, length: usize, bits: u64) {
    let bytes = &bits.to_le_bytes()[..length];
    // SAFETY: every caller writes within a block that `allocate` made for the type's size.
    unsafe {
        ptr::copy_nonoverlapping(bytes.as_ptr(), ptr::with_exposed_provenance_mut(at), length)
    }
}
