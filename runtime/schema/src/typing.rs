//! Turns what an agent or a guest sent into a record's normal form.
//!
//! Invariant: forms with one meaning give one result, with its keys in the schema's order. Nothing
//! is rounded, truncated or defaulted.

mod clearing;
mod maps;
mod numbers;
mod text_bounds;

use std::{borrow::Cow, fmt};
use writgate_core::{
    caps::Caps,
    code::Code,
    text::{excerpt, suggest},
    value::Fields,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::{clearing::Clearing, text_bounds::not_a_choice};
use super::{Field, Record, Shape, highest, placeholder::Placeholder};
use crate::json;

/// Keeps the answer to a request that is nothing but mistakes small.
const MAX_ERRORS: usize = 64;
const EXCERPT_CHARS: usize = 60;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct FieldError {
    /// Such as `amount` or `lines[2].sku`.
    // For the whole record it is `params` or `facts`.
    pub field: String,
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub code: Code,
    /// Complete in itself: what was sent, the bound and an example.
    pub message: String,
    pub bound: String,
    /// A value that would be accepted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub example: Option<Value>,
}

impl Record {
    /// The normal form of what an agent sent: an object, or a string that holds one.
    pub fn type_params(
        &self,
        sent: &Value,
        settings: &Fields,
        caps: &Caps,
    ) -> Result<Fields, Vec<FieldError>> {
        self.typed("params", sent, settings, Strictness::Lenient { max_nesting: caps.nesting })
    }

    /// The normal form of a guest's facts. Formats are normalised; no other form is forgiven.
    pub fn check_facts(&self, facts: Fields, settings: &Fields) -> Result<Fields, Vec<FieldError>> {
        self.typed("facts", &facts.into(), settings, Strictness::Exact)
    }

    fn typed(
        &self,
        root: &str,
        sent: &Value,
        settings: &Fields,
        strictness: Strictness,
    ) -> Result<Fields, Vec<FieldError>> {
        let mut typing = Typing { settings, strictness, errors: Vec::new() };
        let place = Place::Root(root);
        match typing.record(self, sent, &place) {
            Ok(fields) if typing.errors.is_empty() => Ok(fields),
            Ok(_) => Err(typing.errors),
            Err(fault) => {
                let example = Some(self.example(settings).into());
                Err(vec![fault.explain(&place, Some(sent), self.describe(), example, "")])
            }
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Strictness {
    Exact,
    /// Also the other spellings of a value that models send.
    Lenient {
        max_nesting: usize,
    },
}

/// What is wrong with one value, as a clause that follows it.
pub(super) struct Fault {
    code: Code,
    clause: Cow<'static, str>,
}

impl Fault {
    pub(super) fn new(code: Code, clause: impl Into<Cow<'static, str>>) -> Self {
        Self { code, clause: clause.into() }
    }

    pub(super) fn is_too_long(&self) -> bool {
        self.code == Code::TooLong
    }

    fn wrong_type(expected: &str) -> Self {
        Self::new(Code::WrongType, format!("which is not {expected}"))
    }

    fn explain(
        self,
        place: &Place<'_>,
        sent: Option<&Value>,
        bound: String,
        example: Option<Value>,
        description: &str,
    ) -> FieldError {
        let sent = sent.map(|sent| format!("is {}, ", quote(sent))).unwrap_or_default();
        let such_as = example
            .as_ref()
            .map(|example| format!(", for example {}", excerpt(&example.to_string(), 400)))
            .unwrap_or_default();
        let mut message = format!("`{place}` {sent}{}. It must be {bound}{such_as}.", self.clause);
        if !description.is_empty() {
            message = format!("{message} About this field: {description}");
        }
        FieldError { field: place.to_string(), code: self.code, message, bound, example }
    }
}

fn quote(sent: &Value) -> String {
    match sent {
        Value::String(text) => format!("\"{}\"", excerpt(text, EXCERPT_CHARS)),
        other => excerpt(&other.to_string(), EXCERPT_CHARS),
    }
}

/// Where a value stands. It is put into words only when something is wrong there.
enum Place<'a> {
    Root(&'a str),
    Field(&'a Place<'a>, &'a str),
    Item(&'a Place<'a>, usize),
    Key(&'a Place<'a>, &'a str),
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root(name) | Self::Field(Self::Root(_), name) => f.write_str(name),
            Self::Field(record, name) => write!(f, "{record}.{name}"),
            Self::Item(list, index) => write!(f, "{list}[{index}]"),
            Self::Key(map, key) => write!(f, "{map}[\"{}\"]", excerpt(key, EXCERPT_CHARS)),
        }
    }
}

struct Typing<'a> {
    settings: &'a Fields,
    strictness: Strictness,
    /// Once there is one, the value that is being built has gaps and is thrown away.
    errors: Vec<FieldError>,
}

/// A value's place in the schema, and its field's words about it.
#[derive(Clone, Copy)]
struct Slot<'a> {
    shape: &'a Shape,
    place: &'a Place<'a>,
    description: &'a str,
}

impl Typing<'_> {
    fn is_lenient(&self) -> bool {
        matches!(self.strictness, Strictness::Lenient { .. })
    }

    fn report(&mut self, slot: Slot<'_>, sent: Option<&Value>, fault: Fault) {
        if self.errors.len() < MAX_ERRORS {
            let bound = slot.shape.describe(Some(self.settings));
            let example = slot.shape.example(self.settings);
            self.errors.push(fault.explain(slot.place, sent, bound, example, slot.description));
        }
    }

    fn value(&mut self, slot: Slot<'_>, sent: &Value) -> Option<Value> {
        let typed = match slot.shape {
            Shape::Flag => self.flag(sent).map(Value::from),
            Shape::Integer { min, max, max_setting } => {
                let max = highest(*max, max_setting.as_deref(), self.settings);
                self.integer(sent, *min, max).map(Value::from)
            }
            Shape::Decimal(bounds) => self.decimal(sent, bounds).map(|it| it.to_string().into()),
            Shape::Text(bounds) => self
                .text(sent)
                .and_then(|text| bounds.admit(&text, self.settings, self.strictness))
                .map(Value::from),
            Shape::Enum(cases) => self.case(cases, sent).map(Value::from),
            Shape::List { item, max_items } => {
                self.list(Slot { shape: item, ..slot }, *max_items, sent).map(Value::from)
            }
            Shape::Map(bounds) => self.map(slot, bounds, sent).map(Value::from),
            Shape::Clears(clearable) => self.cleared(clearable, sent).map(Value::from),
            Shape::Record(record) => self.record(record, sent, slot.place).map(Value::from),
        };
        typed.map_err(|fault| self.report(slot, Some(sent), fault)).ok()
    }

    fn flag(&self, sent: &Value) -> Result<bool, Fault> {
        let flag = match sent {
            Value::String(text) if self.is_lenient() => {
                text.trim().to_ascii_lowercase().parse().ok()
            }
            other => other.as_bool(),
        };
        flag.ok_or_else(|| Fault::new(Code::WrongType, "which is neither true nor false"))
    }

    fn text<'v>(&self, sent: &'v Value) -> Result<Cow<'v, str>, Fault> {
        match sent {
            Value::String(text) => Ok(text.into()),
            // An integer has one spelling. A float has lost its own: 1.10 would become "1.1".
            Value::Number(id) if self.is_lenient() && !id.is_f64() => Ok(id.to_string().into()),
            _ => Err(Fault::wrong_type("a string")),
        }
    }

    fn case<'c>(&self, cases: &'c [String], sent: &Value) -> Result<&'c str, Fault> {
        let text = sent.as_str().ok_or_else(|| Fault::wrong_type("a string"))?;
        let cases = cases.iter().map(String::as_str);
        let case = cases.clone().find(|case| self.names(text, case));
        case.ok_or_else(|| not_a_choice(text, cases))
    }

    fn list(
        &mut self,
        item: Slot<'_>,
        max_items: usize,
        sent: &Value,
    ) -> Result<Vec<Value>, Fault> {
        let unwrapped = self.unwrap_json(sent, '[')?;
        let items = match &*unwrapped {
            Value::Array(items) => items.as_slice(),
            lone if self.is_lenient() && is_one_item(item.shape, lone) => {
                std::slice::from_ref(lone)
            }
            _ => return Err(Fault::wrong_type("a list")),
        };
        if items.len() > max_items {
            return Err(Fault::new(Code::TooManyItems, format!("which has {} items", items.len())));
        }
        let typed = items.iter().enumerate().filter_map(|(index, sent)| {
            self.value(Slot { place: &Place::Item(item.place, index), ..item }, sent)
        });
        Ok(typed.collect())
    }

    fn record(&mut self, record: &Record, sent: &Value, at: &Place<'_>) -> Result<Fields, Fault> {
        let unwrapped = self.unwrap_json(sent, '{')?;
        let sent = unwrapped.as_object().ok_or_else(|| Fault::wrong_type("an object"))?;
        let mut typed = Fields::with_capacity(record.fields.len());
        let clearing = self.clearing(record, sent);
        let mut keys_used = 0;
        for field in &record.fields {
            let place = Place::Field(at, &field.name);
            let slot = Slot { shape: &field.shape, place: &place, description: &field.description };
            let mut spellings = sent.iter().filter(|(key, _)| self.names(key, &field.name));
            let (first, second) = (spellings.next(), spellings.next());
            keys_used += usize::from(first.is_some());
            match (first, second) {
                (Some((one, _)), Some((other, _))) => {
                    let [one, other] = [one, other].map(|key| excerpt(key, EXCERPT_CHARS));
                    let clause = format!("stands twice, as `{one}` and as `{other}`; send it once");
                    self.report(slot, None, Fault::new(Code::DuplicateKey, clause));
                }
                (None | Some((_, Value::Null)), _) if field.optional => {}
                (None, _) => self.report(slot, None, Fault::new(Code::MissingField, "is missing")),
                (Some((_, sent)), None) => {
                    let value = self.field(field, slot, sent, clearing.as_ref());
                    typed.extend(value.map(|value| (field.name.clone(), value)));
                }
            }
        }
        if keys_used < sent.len() {
            self.report_unknown_keys(record, sent, at);
        }
        Ok(typed)
    }

    /// `None` where the field is left out or refused.
    fn field(
        &mut self,
        field: &Field,
        slot: Slot<'_>,
        sent: &Value,
        clearing: Option<&Clearing<'_>>,
    ) -> Option<Value> {
        const NOT_A_VALUE: &str = "which may mean \"not set\" and is never taken as a value";
        let cleared_by = clearing.filter(|it| it.is_cleared(field)).map(|it| it.by);
        let how_to_clear = || clearing?.how_to_clear(field);
        let fault = match (self.placeholder(field, sent), cleared_by) {
            (None, None) => {
                // An empty list of fields to clear says the same as none.
                let is_idle = |value: &Value| {
                    matches!(field.shape, Shape::Clears(_)) && value.get(0).is_none()
                };
                return self.value(slot, sent).filter(|value| !is_idle(value));
            }
            (None, Some(by)) => Fault::new(
                Code::SetAndCleared,
                format!(
                    "but `{by}` names it too. To erase it, leave it out; to set it, take it out \
                     of `{by}`"
                ),
            ),
            (Some(_), Some(_)) => return None,
            (Some(placeholder), None) => Fault::new(
                Code::Placeholder,
                match (placeholder, how_to_clear()) {
                    (Placeholder::LeftOut, None) => return None,
                    (Placeholder::Ambiguous, None) => format!(
                        "{NOT_A_VALUE}. Leave the field out if you mean that, or send the real value"
                    ),
                    (_, Some(how)) => format!(
                        "{NOT_A_VALUE}. To erase what is there, send {how}; to keep it, leave the \
                         field out; or send the real value"
                    ),
                },
            ),
        };
        self.report(slot, Some(sent), fault);
        None
    }

    fn placeholder(&self, field: &Field, sent: &Value) -> Option<Placeholder> {
        let is_named = |shape: &Shape, text: &str| match shape {
            Shape::Enum(cases) => cases.iter().any(|case| self.names(text, case)),
            Shape::Clears(fields) => fields.iter().any(|field| self.names(text, &field.name)),
            Shape::Text(bounds) if bounds.one_of.is_some() => {
                bounds.admit(text, self.settings, self.strictness).is_ok()
            }
            Shape::Text(bounds) => bounds.spells_out(text),
            _ => false,
        };
        field.placeholder(sent, is_named).filter(|_| self.is_lenient())
    }

    fn report_unknown_keys(&mut self, record: &Record, sent: &Fields, at: &Place<'_>) {
        let known: Vec<_> = record.fields.iter().map(|field| field.name.as_str()).collect();
        for key in sent.keys() {
            if self.errors.len() < MAX_ERRORS && !known.iter().any(|name| self.names(key, name)) {
                let field = Place::Field(at, &excerpt(key, EXCERPT_CHARS)).to_string();
                self.errors.push(FieldError {
                    message: format!("`{field}` is not a field; {}", suggest(key, &known)),
                    field,
                    code: Code::UnknownField,
                    bound: record.describe(),
                    example: None,
                });
            }
        }
    }

    /// Models often send an object or a list as a string of JSON.
    fn unwrap_json<'v>(&self, sent: &'v Value, opening: char) -> Result<Cow<'v, Value>, Fault> {
        match (sent, self.strictness) {
            (Value::String(text), Strictness::Lenient { max_nesting })
                if text.trim_start_matches('\u{FEFF}').trim_start().starts_with(opening) =>
            {
                json::parse(text.as_bytes(), max_nesting)
                    .map(Cow::Owned)
                    .map_err(|error| Fault::new(error.code(), format!("in which {error}")))
            }
            _ => Ok(Cow::Borrowed(sent)),
        }
    }

    fn names(&self, sent: &str, name: &str) -> bool {
        sent == name || self.is_lenient() && is_spelling_of(sent.trim(), name)
    }
}

/// The same words, in any case, joined by `-`, `_`, a space or a capital letter.
fn is_spelling_of(sent: &str, name: &str) -> bool {
    let mut sent = sent.bytes().peekable();
    let same = name.bytes().all(|expected| match expected {
        b'-' | b'_' => {
            sent.next_if(|byte| b"-_ ".contains(byte)).is_some()
                || sent.peek().is_some_and(u8::is_ascii_uppercase)
        }
        _ => sent.next().is_some_and(|byte| byte.eq_ignore_ascii_case(&expected)),
    });
    same && sent.next().is_none()
}

/// Whether a value that is not a list can only mean a list of one. Free text cannot: "bug, urgent"
/// may be one item or two.
fn is_one_item(item: &Shape, sent: &Value) -> bool {
    match item {
        Shape::Text(bounds) if bounds.format.is_none() && bounds.one_of.is_none() => false,
        Shape::Record(_) => sent.is_object(),
        _ => !sent.is_null(),
    }
}
