//! Tells the interpreter the types of the params and facts.

use writgate_schema::{
    Decimal, DecimalBounds, Declared, DeclaredField, Format, Record, Shape, TextBounds,
    manifest::ConnectionKind,
};

use crate::{
    Contract,
    program::{EXACT_DIGITS, Field, Type},
};

type Typed<T> = Result<T, (String, &'static str)>;

pub(crate) fn of(contract: &Contract) -> Typed<(Type, Option<Type>)> {
    if !matches!(contract.manifest.connection, ConnectionKind::Http | ConnectionKind::Mcp) {
        let message =
            "a declared handler needs `connection = \"http\"` or `\"mcp\"` in handler.toml";
        return Err((message.into(), "for SQL or mail, use `writgate handler new --lang`"));
    }
    let facts = contract.schema.facts.as_ref().zip(contract.facts);
    let facts = facts.map(|(bounded, declared)| record(bounded, declared)).transpose()?;
    Ok((record(&contract.schema.params, contract.params)?, facts))
}

fn record(bounded: &Record, declared: &[DeclaredField]) -> Typed<Type> {
    let fields =
        bounded.fields.iter().zip(declared).map(|(field, DeclaredField { declared, .. })| {
            let ty = one(&field.name, &field.shape, declared)?;
            Ok(Field {
                name: field.name.clone(),
                ty,
                clears: matches!(field.shape, Shape::Clears(_)),
            })
        });
    fields.collect::<Typed<_>>().map(Type::Record)
}

fn one(name: &str, shape: &Shape, declared: &Declared) -> Typed<Type> {
    Ok(match (declared, shape) {
        (Declared::Option(inner), _) => Type::Optional(one(name, shape, inner)?.into()),
        (Declared::Bool, _) => Type::Flag,
        (Declared::Integer { min, max }, _) => {
            Type::Integer { bytes: max.count_ones().div_ceil(8) as usize, is_signed: *min < 0 }
        }
        (Declared::String, Shape::Decimal(bounds)) if digits(bounds) > EXACT_DIGITS => {
            let message = format!("in the WIT, `{name}` can have more than {EXACT_DIGITS} digits");
            return Err((message, "narrow its `@decimal`, or make it a text with a `@pattern`"));
        }
        (Declared::String, Shape::Decimal(_)) => Type::Decimal,
        (Declared::String, Shape::Text(TextBounds { format: Some(Format::DateTime), .. })) => {
            Type::DateTime
        }
        (Declared::String, _) => Type::Text,
        (Declared::Map(inner), Shape::Map(map)) => Type::Map(one(name, &map.value, inner)?.into()),
        (Declared::List(inner), Shape::Clears(_)) => Type::List(one(name, shape, inner)?.into()),
        (Declared::Enum(cases), _) => Type::Enum(cases.clone()),
        (Declared::List(inner), Shape::List { item, .. }) => {
            Type::List(one(name, item, inner)?.into())
        }
        (Declared::Record(fields), Shape::Record(bounded)) => record(bounded, fields)?,
        _ => {
            return Err((
                format!("`{name}` has a type that the interpreter lacks"),
                "use `--lang`",
            ));
        }
    })
}

fn digits(DecimalBounds { min, max, places }: &DecimalBounds) -> usize {
    let before_point = |end: &Decimal| {
        let text = end.to_string();
        text.trim_start_matches(['-', '0']).chars().take_while(char::is_ascii_digit).count()
    };
    before_point(min).max(before_point(max)) + *places as usize
}
