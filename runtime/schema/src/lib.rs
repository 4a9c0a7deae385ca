//! What a handler declares, and the checks against it: the shape and bounds of its params and
//! facts, its manifest, and its routes. No I/O.
//!
//! One schema feeds validation, JSON Schema, the policy schema and the approval page.

mod annotations;
mod cut;
mod decimal;
mod declare;
mod describe;
mod edges;
mod example;
mod format;
pub mod graphql;
pub mod json;
mod json_schema;
mod limits;
pub mod mail;
pub mod manifest;
mod pattern;
mod placeholder;
pub mod routes;
mod typing;

use serde_json::Value;
use writgate_core::value::Fields;

pub use self::{
    decimal::{BadDecimal, Decimal, DecimalBounds},
    declare::{SchemaError, SettingNames},
    edges::Edge,
    format::{Format, Mailbox},
    limits::check_limit,
    pattern::{BadPattern, Pattern},
    placeholder::is_placeholder,
    typing::FieldError,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Schema {
    pub params: Record,
    /// `None` where the handler has no `inspect`.
    pub facts: Option<Record>,
}

impl Schema {
    pub fn fact_names(&self) -> Vec<&str> {
        self.facts.iter().flat_map(|facts| &facts.fields).map(|field| &*field.name).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub fields: Vec<Field>,
}

impl Record {
    /// The field of this snake_case name.
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    /// The record's `@clears` field, of which it has at most one, and the fields that it can name.
    pub fn clears(&self) -> Option<(&Field, &[Clearable])> {
        self.fields.iter().find_map(|field| match &field.shape {
            Shape::Clears(clearable) => Some((field, clearable.as_slice())),
            _ => None,
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    /// As JSON and Cedar spell it: snake_case.
    pub name: String,
    /// As the WIT spells it, without a leading `%`.
    pub wit_name: String,
    /// The doc comment without its annotations.
    pub description: String,
    /// The WIT type is an `option`.
    pub optional: bool,
    /// Marked `@risk`.
    pub risk: bool,
    pub shape: Shape,
}

impl Field {
    /// Whether an approver is shown this value prominently: it is marked `@risk`, or erases something.
    pub fn is_prominent(&self, value: &Value) -> bool {
        self.risk || self.shape.erases(value)
    }

    /// A required field that the host itself declares, and so has no WIT or doc comment.
    pub fn plain(name: &str, shape: Shape) -> Self {
        let (name, wit_name) = (name.into(), name.into());
        Self { name, wit_name, description: String::new(), optional: false, risk: false, shape }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    Flag,
    Integer {
        min: i64,
        max: i64,
        /// The setting that lowers `max` for one action.
        max_setting: Option<String>,
    },
    /// A WIT `string` that holds a [`Decimal`] in its normal form.
    Decimal(DecimalBounds),
    Text(TextBounds),
    /// The cases, as the WIT spells them.
    Enum(Vec<String>),
    List {
        item: Box<Shape>,
        max_items: usize,
    },
    /// A WIT `list<tuple<string, T>>`, and in JSON an object.
    Map(MapBounds),
    /// `@clears`: a WIT list of an enum's cases, each of which names an optional field of the same
    /// record that is to be erased. In JSON it lists those fields' JSON names.
    Clears(Vec<Clearable>),
    Record(Record),
}

#[derive(Clone, Debug, PartialEq)]
pub struct MapBounds {
    pub key: TextBounds,
    /// A flag, a number, a text or an enum.
    pub value: Box<Shape>,
    pub max_items: usize,
}

/// A field that can be cleared, by the names that it has as a [`Field`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Clearable {
    pub name: String,
    /// Also the case of the enum.
    pub wit_name: String,
}

impl Shape {
    pub fn integer(min: i64, max: i64) -> Self {
        Self::Integer { min, max, max_setting: None }
    }

    fn erases(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Clears(_), Value::Array(names)) => !names.is_empty(),
            (Self::List { item, .. }, Value::Array(items)) => {
                items.iter().any(|it| item.erases(it))
            }
            (Self::Record(record), _) => (record.fields.iter())
                .any(|field| value.get(&field.name).is_some_and(|it| field.shape.erases(it))),
            _ => false,
        }
    }
}

/// An integer's maximum under these settings. A setting can lower it, and never raise it.
fn highest(max: i64, max_setting: Option<&str>, settings: &Fields) -> i64 {
    let set = max_setting.and_then(|name| settings.get(name)?.as_i64());
    set.map_or(max, |set| set.min(max))
}

/// Lengths count characters. Lengths and pattern apply to a value's normal form.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TextBounds {
    pub min_length: usize,
    /// `@min-length(0)` is written out, so `""` is a value even in an optional field.
    pub takes_empty: bool,
    pub max_length: usize,
    pub pattern: Option<Pattern>,
    pub format: Option<Format>,
    pub one_of: Option<OneOf>,
    /// For a field that asks more of a value than its bounds can say.
    pub example: Option<String>,
}

/// The only values that a text may have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OneOf {
    /// `@one-of`.
    Fixed(Vec<String>),
    /// `@one-of-setting`: the items or keys of the setting with this name.
    Setting(String),
}

/// A field's WIT type, before its doc comment has given it bounds.
#[derive(Clone, Debug, PartialEq)]
pub enum Declared {
    Bool,
    /// With the range of the WIT type itself.
    Integer {
        min: i128,
        max: i128,
    },
    String,
    Enum(Vec<String>),
    Option(Box<Declared>),
    List(Box<Declared>),
    /// `list<tuple<string, T>>`, with its `T`.
    Map(Box<Declared>),
    Record(Vec<DeclaredField>),
    /// A type that params and facts cannot have, by its WIT name: `f64`, `variant`, `tuple`, ….
    Unsupported(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeclaredField {
    pub wit_name: String,
    pub docs: String,
    pub declared: Declared,
}

/// The settings of every property test: the same few cases on each run, and no files written.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

#[cfg(test)]
mod tests;
