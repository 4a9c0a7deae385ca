//! Reads WIT types: their structure, for comparing them, and their fields, for the schema.

use std::collections::BTreeMap;

use wit_parser::{Field, Function, Resolve, Type, TypeDefKind};
use writgate_schema::{Declared, DeclaredField};

/// Doc comments by the path of their field, such as `params.address.city`.
pub(super) type DocComments = BTreeMap<String, String>;

/// Follows `use` and `type` aliases. `None` for a primitive.
pub(super) fn kind_of(resolve: &Resolve, ty: Type) -> Option<&TypeDefKind> {
    match unaliased(resolve, ty) {
        Type::Id(id) => Some(&resolve.types[id].kind),
        _ => None,
    }
}

fn unaliased(resolve: &Resolve, mut ty: Type) -> Type {
    while let Type::Id(id) = ty
        && let TypeDefKind::Type(aliased) = resolve.types[id].kind
    {
        ty = aliased;
    }
    ty
}

/// A type as text, with every name resolved. Two types are the same if their texts are equal.
pub(super) fn structure(resolve: &Resolve, ty: Type) -> String {
    let of = |ty: &Type| structure(resolve, *ty);
    let maybe = |ty: &Option<Type>| ty.as_ref().map_or_else(|| "_".into(), of);
    let Some(kind) = kind_of(resolve, ty) else {
        return format!("{:?}", unaliased(resolve, ty)).to_lowercase();
    };
    let parts: Vec<String> = match kind {
        TypeDefKind::Record(record) => {
            record.fields.iter().map(|field| format!("{}:{}", field.name, of(&field.ty))).collect()
        }
        TypeDefKind::Variant(variant) => {
            variant.cases.iter().map(|case| format!("{}:{}", case.name, maybe(&case.ty))).collect()
        }
        TypeDefKind::Enum(cases) => cases.cases.iter().map(|case| case.name.clone()).collect(),
        TypeDefKind::Tuple(tuple) => tuple.types.iter().map(of).collect(),
        TypeDefKind::Option(inner) | TypeDefKind::List(inner) => vec![of(inner)],
        TypeDefKind::Result(result) => vec![maybe(&result.ok), maybe(&result.err)],
        // Neither the host package nor a schema has any other kind, so its name alone tells it apart.
        _ => Vec::new(),
    };
    format!("{}<{}>", kind.as_str(), parts.join(","))
}

/// Like [`structure`], for a function. The names of its parameters play no part.
pub(super) fn signature(resolve: &Resolve, function: &Function) -> String {
    let params: Vec<_> = function.params.iter().map(|param| structure(resolve, param.ty)).collect();
    let result = function.result.map(|ty| structure(resolve, ty)).unwrap_or_default();
    let prefix = if function.kind.is_async() { "async " } else { "" };
    format!("{prefix}{}({}){result}", function.name, params.join(","))
}

/// Every field in and below a type, by its path.
pub(super) fn fields_below<'a>(
    resolve: &'a Resolve,
    ty: Type,
    path: &str,
    found: &mut BTreeMap<String, &'a Field>,
) {
    match kind_of(resolve, ty) {
        Some(TypeDefKind::Option(inner) | TypeDefKind::List(inner)) => {
            fields_below(resolve, *inner, path, found);
        }
        Some(TypeDefKind::Record(record)) => {
            for field in &record.fields {
                let path = format!("{path}.{}", field.name);
                fields_below(resolve, field.ty, &path, found);
                found.insert(path, field);
            }
        }
        _ => {}
    }
}

/// The `T` of a `tuple<string, T>`.
fn map_value(resolve: &Resolve, entry: Type) -> Option<Type> {
    let TypeDefKind::Tuple(tuple) = kind_of(resolve, entry)? else { return None };
    let [key, value] = tuple.types[..] else { return None };
    (unaliased(resolve, key) == Type::String).then_some(value)
}

pub(super) fn declared(resolve: &Resolve, ty: Type, path: &str, docs: &DocComments) -> Declared {
    fn integer<T: Into<i128>>(min: T, max: T) -> Declared {
        Declared::Integer { min: min.into(), max: max.into() }
    }
    let boxed = |inner: &Type| Box::new(declared(resolve, *inner, path, docs));
    match unaliased(resolve, ty) {
        Type::Bool => Declared::Bool,
        Type::String => Declared::String,
        Type::U8 => integer(u8::MIN, u8::MAX),
        Type::U16 => integer(u16::MIN, u16::MAX),
        Type::U32 => integer(u32::MIN, u32::MAX),
        Type::U64 => integer(u64::MIN, u64::MAX),
        Type::S8 => integer(i8::MIN, i8::MAX),
        Type::S16 => integer(i16::MIN, i16::MAX),
        Type::S32 => integer(i32::MIN, i32::MAX),
        Type::S64 => integer(i64::MIN, i64::MAX),
        Type::F32 | Type::F64 | Type::Char | Type::ErrorContext => {
            Declared::Unsupported(structure(resolve, ty))
        }
        Type::Id(id) => match &resolve.types[id].kind {
            TypeDefKind::Enum(cases) => {
                Declared::Enum(cases.cases.iter().map(|case| case.name.clone()).collect())
            }
            TypeDefKind::Option(inner) => Declared::Option(boxed(inner)),
            TypeDefKind::List(inner) => match map_value(resolve, *inner) {
                Some(value) => Declared::Map(boxed(&value)),
                None => Declared::List(boxed(inner)),
            },
            TypeDefKind::Record(record) => {
                let declare = |field: &Field| {
                    let path = format!("{path}.{}", field.name);
                    DeclaredField {
                        wit_name: field.name.clone(),
                        docs: docs.get(&path).cloned().unwrap_or_default(),
                        declared: declared(resolve, field.ty, &path, docs),
                    }
                };
                Declared::Record(record.fields.iter().map(declare).collect())
            }
            other => Declared::Unsupported(other.as_str().into()),
        },
    }
}
