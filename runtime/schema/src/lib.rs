//! What a handler declares, and the checks against it: the shape and bounds of its params and
//! facts, its manifest, and its routes. No I/O.
//!
//! One schema feeds validation, JSON Schema, the policy schema and the approval page.

mod annotations;
mod declare;
mod describe;
mod edges;
mod example;
mod format;
pub mod json;
mod json_schema;
mod limits;
pub mod mail;
pub mod manifest;
mod pattern;
mod placeholder;
pub mod routes;
mod typing;

use writgate_core::value::Fields;

pub use self::{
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
    Text(TextBounds),
    /// The cases, as the WIT spells them.
    Enum(Vec<String>),
    List {
        item: Box<Shape>,
        max_items: usize,
    },
    Record(Record),
}

impl Shape {
    pub fn integer(min: i64, max: i64) -> Self {
        Self::Integer { min, max, max_setting: None }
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
    /// The setting whose items or keys are the only values allowed.
    pub one_of_setting: Option<String>,
    /// For a field that asks more of a value than its bounds can say.
    pub example: Option<String>,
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
