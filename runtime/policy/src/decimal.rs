//! Cedar's `decimal`, with all the places and the whole range that a field can have.
//!
//! Cedar's own has four places in 64 bits. This one takes its place when rules are evaluated, under
//! the same names, so that no value is rounded before it is compared.

#![allow(clippy::result_large_err, reason = "Cedar fixes the type of these functions")]

use std::{cmp::Ordering, sync::Arc};

use cedar_policy_core::{
    ast::{
        CallStyle, Extension, ExtensionFunction, ExtensionOutputValue, ExtensionValue, Literal,
        Name, PartialValue, RepresentableExtensionValue, RestrictedExpr, Unknown, Value, ValueKind,
    },
    entities::SchemaType,
    evaluator::EvaluationError,
    extensions::Extensions,
};
use writgate_schema::Decimal;

pub(crate) const DECIMAL: &str = "decimal";
pub(crate) const LESS: &str = "lessThan";
pub(crate) const LESS_OR_EQUAL: &str = "lessThanOrEqual";
pub(crate) const COMPARISONS: [(&str, Holds); 4] = [
    (LESS, Ordering::is_lt),
    (LESS_OR_EQUAL, Ordering::is_le),
    ("greaterThan", Ordering::is_gt),
    ("greaterThanOrEqual", Ordering::is_ge),
];

type Holds = fn(Ordering) -> bool;
type Answer = Result<ExtensionOutputValue, EvaluationError>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Exact {
    number: Decimal,
    type_name: Name,
}

impl ExtensionValue for Exact {
    fn typename(&self) -> Name {
        self.type_name.clone()
    }

    fn supports_operator_overloading(&self) -> bool {
        false
    }

    fn canonical_repr(&self) -> (Name, Vec<RestrictedExpr>) {
        (self.typename(), vec![RestrictedExpr::val(self.number.to_string())])
    }
}

pub(crate) fn extension() -> Option<Extension> {
    let name = Name::parse_unqualified_name(DECIMAL).ok()?;
    let decimal = SchemaType::Extension { name: name.clone() };
    let type_name = name.clone();
    let mut functions = vec![ExtensionFunction::unary(
        name.clone(),
        CallStyle::FunctionStyle,
        Box::new(move |argument| construct(&type_name, argument)),
        decimal.clone(),
        SchemaType::String,
    )];
    for (method, holds) in COMPARISONS {
        let method = Name::parse_unqualified_name(method).ok()?;
        functions.push(ExtensionFunction::binary(
            method.clone(),
            CallStyle::MethodStyle,
            Box::new(move |left, right| match number(left).zip(number(right)) {
                Some((left, right)) => Ok(holds(left.cmp(&right)).into()),
                None => ask_cedar(&method, &[left.clone(), right.clone()]),
            }),
            SchemaType::Bool,
            (decimal.clone(), decimal.clone()),
        ));
    }
    Some(Extension::new(name, functions, []))
}

/// Also takes a whole number, which is how a rule's comparison with one is made.
fn construct(type_name: &Name, argument: &Value) -> Answer {
    let number = match argument.value_kind() {
        ValueKind::Lit(Literal::Long(whole)) => Some(Decimal::from(*whole)),
        ValueKind::Lit(Literal::String(text)) => text.parse().ok(),
        _ => None,
    };
    let Some(number) = number else { return ask_cedar(type_name, std::slice::from_ref(argument)) };
    let exact = Exact { number, type_name: type_name.clone() };
    let (function, arguments) = exact.canonical_repr();
    let value = RepresentableExtensionValue::new(Arc::new(exact), function, arguments);
    Ok(Value { value: ValueKind::ExtensionValue(Arc::new(value)), loc: None }.into())
}

fn number(value: &Value) -> Option<Decimal> {
    let ValueKind::ExtensionValue(value) = value.value_kind() else { return None };
    value.value().as_any().downcast_ref::<Exact>().map(|exact| exact.number)
}

/// For arguments that are no decimals. Only Cedar's own function can make the error that says so.
fn ask_cedar(function: &Name, arguments: &[Value]) -> Answer {
    let cedars = Extensions::all_available();
    match cedars.func(function)?.call(arguments)? {
        PartialValue::Value(value) => Ok(value.into()),
        PartialValue::Residual(_) => {
            Ok(ExtensionOutputValue::Unknown(Unknown::new_untyped(DECIMAL)))
        }
    }
}
