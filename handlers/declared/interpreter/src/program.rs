//! A checked `action.toml`, as `handler build` hands it to the interpreter. Both compile this file.
//!
//! A component holds the interpreter that its program was made for, so this is no stored format.

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

/// A decimal with more digits could change on its way through a float.
pub const EXACT_DIGITS: usize = 15;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    pub params: Type,
    pub facts: Option<Type>,
    pub reads: Vec<Read>,
    /// One for each field of `facts`, in their order.
    pub fact_values: Vec<Template>,
    /// `None` for a read action.
    pub change: Option<Change>,
}

/// A WIT type of the params or facts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Type {
    Flag,
    Integer {
        bytes: usize,
        is_signed: bool,
    },
    Text,
    Decimal,
    DateTime,
    Enum(Vec<String>),
    Optional(Box<Type>),
    List(Box<Type>),
    /// With the type of its values.
    Map(Box<Type>),
    Record(Vec<Field>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub ty: Type,
    /// It lists the fields beside it that are to be cleared.
    pub clears: bool,
}

impl Type {
    /// Empty for all but a record.
    pub fn fields(&self) -> &[Field] {
        match self {
            Self::Record(fields) => fields,
            _ => &[],
        }
    }
}

/// A value of the file, with expressions in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Template {
    Constant(#[serde(with = "as_text")] Json),
    Expression(String),
    /// The texts of constants and expressions, joined.
    Text(Vec<Template>),
    List(Vec<Template>),
    Table(Entries),
    /// The id from an earlier write's reply, which the host fills in.
    Id,
}

pub type Entries = Vec<(String, Template)>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub method: String,
    pub path: Vec<Template>,
    pub query: Entries,
    pub headers: Entries,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolCall {
    pub name: String,
    pub arguments: Entries,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Read {
    pub name: String,
    pub when: Option<Template>,
    pub source: Source,
    pub pages: Option<Pages>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Source {
    Http {
        request: Request,
        may_be_missing: bool,
        /// The manifest's name for it, and its variables.
        document: Option<(String, Entries)>,
    },
    Tool {
        call: ToolCall,
        /// An error that holds one of these, in lower case, says that the thing is not there.
        missing_if: Vec<String>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pages {
    pub items: Template,
    pub next: Entries,
    pub stop_after: Option<usize>,
}

/// What only a write action has.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub summary: Template,
    pub targets: Vec<Template>,
    pub refusals: Vec<Refusal>,
    pub writes: Vec<Write>,
    pub expectations: Vec<Expectation>,
    /// The params whose effect no read shows.
    pub unchecked: Vec<String>,
    /// Other parts of the write that no read shows, each with the condition on which that is so.
    pub unchecked_when: Entries,
    pub undo: Option<Undo>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Undo {
    pub when: Option<Template>,
    pub handler: Option<String>,
    pub params: Entries,
    pub id_param: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refusal {
    pub when: Template,
    pub code: String,
    pub message: Template,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Write {
    pub when: Option<Template>,
    pub effect: Effect,
    pub id: Option<Template>,
    /// Where later writes use the id: its JSON pointer in the reply, and the pattern that it must match.
    pub id_source: Option<(String, String)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Effect {
    Http(Request, Option<Body>),
    Tool(ToolCall),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Body {
    Json(Template),
    Form(Template),
    Raw(Content),
    Parts(Vec<Part>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Content {
    Text(Template),
    Base64(Template),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    pub name: String,
    pub file_name: Option<Template>,
    pub content_type: Option<Template>,
    pub content: Content,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Expectation {
    pub name: String,
    pub shows: Template,
    /// That of the fact of this name, so that the values before and after can be compared.
    pub ty: Option<Type>,
    pub check: Check,
    /// `observe` has no facts, so it cannot tell whether such a check was planned.
    pub uses_facts: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Check {
    Equals(Template),
    Contains(Template),
    OneOf(Template),
    Between(Template),
    Absent,
}

/// A program's encoding does not say what type a value has, so a JSON value is kept as a text, with
/// a flag for one that is a string already.
mod as_text {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
    use serde_json::Value as Json;

    pub fn serialize<S: Serializer>(json: &Json, to: S) -> Result<S::Ok, S::Error> {
        match json {
            Json::String(text) => (true, text).serialize(to),
            other => (false, other.to_string()).serialize(to),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Json, D::Error> {
        match <(bool, &str)>::deserialize(from)? {
            (true, text) => Ok(text.into()),
            (false, other) => serde_json::from_str(other).map_err(D::Error::custom),
        }
    }
}
