//! Reads the fields of a request as models write them, and collects what is wrong with them.

use std::borrow::Cow;

use serde_json::{Map, Value};
use writgate_core::{
    code::Code,
    identity::Agent,
    text::{QUOTED_CHARS, excerpt, suggest},
};
use writgate_identity::workload::own_idempotency_key;
use writgate_schema::{FieldError, is_placeholder};

const FIELDS: [&str; 11] = [
    "action",
    "params",
    "reason",
    "source",
    "session",
    "turn",
    "actor",
    "target",
    "agent_id",
    "idempotency_key",
    "state",
];
/// For an id or a name that the agent chooses.
const MAX_LABEL_CHARS: usize = 512;

#[derive(Clone, Copy)]
pub(crate) enum Size {
    Any,
    Label,
    /// With the key under `[caps]` that sets it.
    Chars(usize, &'static str),
    Bytes(usize, &'static str),
}

/// The request's fields under their own names, and what is wrong with them so far.
pub(crate) struct Form<'a> {
    fields: Vec<(&'static str, Cow<'a, Value>)>,
    pub errors: Vec<FieldError>,
}

/// `idempotencyKey` and `idempotency-key` are `idempotency_key`.
pub(crate) fn is_spelling_of(field: &str, written: &str) -> bool {
    let letters = |text| str::bytes(text).filter(|byte| !b"-_".contains(byte));
    letters(field).eq(letters(written).map(|byte| byte.to_ascii_lowercase()))
}

/// Removes the field, however it is spelt.
pub(crate) fn take_field(body: &mut Map<String, Value>, field: &str) -> Option<Value> {
    let written = body.keys().find(|written| is_spelling_of(field, written))?.clone();
    body.shift_remove(&written)
}

impl<'a> Form<'a> {
    pub(crate) fn of(body: &'a Map<String, Value>) -> Self {
        let mut form = Self { fields: Vec::new(), errors: Vec::new() };
        for (written, value) in body {
            match FIELDS.into_iter().find(|field| is_spelling_of(field, written)) {
                Some(field) if form.get(field).is_some() => {
                    form.refuse(
                        field,
                        Code::DuplicateKey,
                        "stands twice, in two spellings",
                        "sent once",
                    );
                }
                Some(field) => form.fields.push((field, Cow::Borrowed(value))),
                None if written == "steps" => {
                    let bound = "sent to `/v1/batches`";
                    form.refuse(written, Code::UnknownField, "is a field of a batch", bound);
                }
                None if form.errors.len() < FIELDS.len() => {
                    // `state` is taken, but never worth suggesting.
                    let hint = suggest(written, &FIELDS[..FIELDS.len() - 1]);
                    let fault = format!("is not a field of a proposal ({hint})");
                    let bound = "left out, or put inside `params` if it is the action's";
                    form.refuse(&excerpt(written, QUOTED_CHARS), Code::UnknownField, &fault, bound);
                }
                None => {}
            }
        }
        form
    }

    /// Empty where the body is not an object.
    pub(crate) fn of_any(body: &'a Value) -> Self {
        body.as_object().map_or(Self { fields: Vec::new(), errors: Vec::new() }, Self::of)
    }

    pub(crate) fn idempotency_key(&mut self, agent: &Agent) -> Option<String> {
        self.label("idempotency_key").map(|key| own_idempotency_key(agent, key))
    }

    pub(crate) fn get(&self, field: &str) -> Option<&Value> {
        self.fields.iter().find(|(name, _)| *name == field).map(|(_, value)| &**value)
    }

    pub(crate) fn put(&mut self, field: &'static str, text: &str) {
        self.fields.insert(0, (field, Cow::Owned(text.into())));
    }

    fn refuse(&mut self, field: &str, code: Code, fault: &str, bound: &str) {
        let message = format!("`{field}` {fault}. It must be {bound}.");
        let (field, bound) = (field.into(), bound.into());
        self.errors.push(FieldError { field, code, message, bound, example: None });
    }

    /// Models send `null` and `""` for what they mean to leave out, and numbers for ids.
    fn text(&mut self, field: &str, max: Size) -> Option<String> {
        let text = match self.get(field)? {
            Value::Null => return None,
            Value::String(text) if text.trim().is_empty() => return None,
            Value::String(text) => text.clone(),
            Value::Number(number) => number.to_string(),
            _ => {
                self.refuse(field, Code::WrongType, "is not a text", "a text");
                return None;
            }
        };
        let (size, max, unit, cap) = match max {
            Size::Any => return Some(text),
            Size::Label => (text.chars().count(), MAX_LABEL_CHARS, "characters", None),
            Size::Chars(max, cap) => (text.chars().count(), max, "characters", Some(cap)),
            Size::Bytes(max, cap) => (text.len(), max, "bytes", Some(cap)),
        };
        if size > max {
            let cap = cap.map(|cap| format!(" (`{cap}`)")).unwrap_or_default();
            let bound = format!("a text of at most {max} {unit}{cap}");
            self.refuse(field, Code::TooLong, &format!("has {size} {unit}"), &bound);
            return None;
        }
        Some(text)
    }

    /// They also send `"null"` or `"N/A"`. As a key, that would make one proposal of different ones.
    pub(crate) fn optional(&mut self, field: &str, max: Size) -> Option<String> {
        self.text(field, max).filter(|text| !is_placeholder(text))
    }

    pub(crate) fn label(&mut self, field: &str) -> Option<String> {
        let label = self.optional(field, Size::Label)?;
        // Labels are looked up in the store, and PostgreSQL's text cannot hold this character.
        if label.contains('\0') {
            self.refuse(field, Code::BadCharacter, "holds U+0000", "a text without that character");
            return None;
        }
        Some(label)
    }

    pub(crate) fn required(&mut self, field: &str, max: Size, what: &str) -> Option<String> {
        let earlier = self.errors.len();
        let text = self.text(field, max);
        if text.is_none() && self.errors.len() == earlier {
            self.refuse(field, Code::MissingField, "is missing", &format!("a text: {what}"));
        }
        text
    }
}
