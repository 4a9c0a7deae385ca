//! The values that go into a request: which there are, what they are called, and who gives each.

mod collect;
pub(crate) mod danger;
mod narrow;
pub(crate) mod types;

use serde_json::Value;

pub(crate) use self::{
    collect::{Request, collect},
    narrow::narrow,
    types::{Member, Text, Type},
};
use crate::{
    description::{Operation, Place},
    names::{among, literal, template},
};

/// The host allows a file's name 255 bytes.
const FILE_NAME_LENGTH: usize = 120;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Giver {
    Agent,
    /// The setting of the input's name.
    Operator,
    Fixed(Value),
    /// It is not sent, for this reason.
    Nobody(&'static str),
    /// It repeats the input at this index, as a body repeats the name in its path.
    SameAs(usize),
}

/// One value of a request. Nested objects are taken apart, so that an agent sees flat fields.
#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub member: Member,
    pub place: Place,
    /// The API's keys that lead to it. Empty for a body that is one value.
    pub path: Vec<String>,
    pub giver: Giver,
    /// If the object that this many keys lead to is sent, this must be in it.
    pub needed_from: usize,
    /// The user asked for it by name.
    pub is_named: bool,
    pub is_clearable: bool,
    /// In a path, it may hold slashes.
    pub has_slashes: bool,
    /// In a query, what joins a list's items.
    pub separator: Option<char>,
    /// In a multipart body, it is a file.
    pub is_file: bool,
    /// Its description says that the target does not always act on it.
    pub may_be_ignored: bool,
}

impl Input {
    pub(crate) fn new(member: Member, place: Place, path: &[&str]) -> Self {
        Self {
            needed_from: if member.is_optional { path.len() } else { 0 },
            member,
            place,
            path: path.iter().map(ToString::to_string).collect(),
            giver: Giver::Agent,
            is_named: false,
            is_clearable: false,
            has_slashes: false,
            separator: None,
            is_file: false,
            may_be_ignored: false,
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.member.name
    }

    pub(crate) fn is_sent(&self) -> bool {
        !matches!(self.giver, Giver::Nobody(_))
    }

    /// The description allows it only one value, so it says nothing about the change.
    pub(crate) fn is_constant(&self) -> bool {
        matches!(self.giver, Giver::Fixed(_)) && !self.is_named
    }

    /// In a multipart body, it also names the file.
    pub(crate) fn is_file_name(&self) -> bool {
        let is_text = matches!(self.member.ty, Type::Text(_)) && self.member.ty.format().is_none();
        is_text && self.place != Place::Path && among(self.name(), "name file_name filename")
    }

    /// Whether every request has it.
    pub(crate) fn is_always_sent(&self) -> bool {
        self.is_sent() && !(self.giver == Giver::Agent && self.member.is_optional)
    }
}

/// A value, as `action.toml` computes it and as the cases give it.
#[derive(Clone, Debug)]
pub(crate) struct Bound {
    pub expression: String,
    pub sample: Value,
    /// It is the same in every request.
    pub is_fixed: bool,
    pub has_slashes: bool,
}

impl Bound {
    pub(crate) fn new(expression: impl Into<String>, sample: Value) -> Self {
        Self { expression: expression.into(), sample, is_fixed: false, has_slashes: false }
    }

    /// For where the spelling of its keys plays no part.
    pub(crate) fn without_renames(&self) -> &str {
        let named = self.expression.split_once(" | rename(").filter(|_| !self.is_fixed);
        named.map_or(&self.expression, |(value, _)| value)
    }

    /// As it is written in a table of `action.toml`.
    pub(crate) fn written(&self) -> Value {
        if self.is_fixed { constant(&self.sample) } else { template(&self.expression).into() }
    }
}

/// TOML has no `null`, and a brace in a text could open an expression.
pub(crate) fn constant(value: &Value) -> Value {
    match value {
        Value::Null => template("none").into(),
        Value::String(text) if text.contains('{') => template(&literal(text)).into(),
        Value::Array(items) => items.iter().map(constant).collect(),
        Value::Object(entries) => entries.iter().map(|(k, value)| (k, constant(value))).collect(),
        other => other.clone(),
    }
}

fn expression(value: &Value) -> String {
    match value {
        Value::Null => "none".into(),
        Value::String(text) => literal(text),
        Value::Array(all) => format!("[{}]", Vec::from_iter(all.iter().map(expression)).join(", ")),
        Value::Object(entries) => {
            let pairs = entries.iter().map(|(k, it)| format!("{}: {}", literal(k), expression(it)));
            format!("{{ {} }}", Vec::from_iter(pairs).join(", "))
        }
        other => other.to_string(),
    }
}

pub(crate) struct Inputs(pub Vec<Input>);

impl Inputs {
    pub(crate) fn sent(&self) -> impl Iterator<Item = &Input> {
        self.0.iter().filter(|input| input.is_sent())
    }

    /// What says more than which thing is meant.
    pub(crate) fn changes(&self) -> impl Iterator<Item = &Input> {
        let is_change = |it: &&Input| matches!(it.place, Place::Body | Place::Query);
        self.sent().filter(is_change).filter(|input| !matches!(input.giver, Giver::SameAs(_)))
    }

    /// A multipart body cannot be empty, so its file, or else its first part, becomes required.
    pub(crate) fn fit_to_parts(&mut self) {
        for input in self.0.iter_mut().filter(|input| input.is_file_name()) {
            if let Type::Text(text) = &mut input.member.ty {
                text.max = text.max.min(FILE_NAME_LENGTH.max(text.min));
            }
        }
        let parts = self.0.iter_mut().filter(|it| it.place == Place::Body && it.is_sent());
        if let Some(part) = parts.min_by_key(|part| (!part.is_always_sent(), !part.is_file)) {
            part.member.is_optional = false;
        }
    }

    pub(crate) fn in_path(&self, name: &str) -> Option<&Input> {
        self.0.iter().find(|input| input.place == Place::Path && input.path == [name])
    }

    /// One for each parameter of the path, in their order.
    pub(crate) fn path_values(&self, operation: &Operation) -> Vec<Bound> {
        let names = operation.path_names().into_iter();
        names.filter_map(|name| Some(self.bound(self.in_path(name)?))).collect()
    }

    /// The value as the API spells it.
    pub(crate) fn bound(&self, input: &Input) -> Bound {
        let (name, ty) = (input.name(), &input.member.ty);
        let sample = ty.sample(name, |member| &member.api_name);
        let bound = match &input.giver {
            Giver::SameAs(index) => return self.bound(&self.0[*index]),
            Giver::Fixed(it) => Bound { is_fixed: true, ..Bound::new(expression(it), it.clone()) },
            Giver::Operator => Bound::new(format!("settings.{name}"), sample),
            Giver::Agent | Giver::Nobody(_) => {
                let mut renames = Vec::new();
                spellings(ty, &mut renames);
                let filter = format!(" | rename({})", renames.join(", "));
                let filter = if renames.is_empty() { "" } else { &filter };
                Bound::new(format!("params.{name}{filter}"), sample)
            }
        };
        Bound { has_slashes: input.has_slashes, ..bound }
    }
}

fn spellings(ty: &Type, renames: &mut Vec<String>) {
    for Member { name, api_name, ty, .. } in ty.members() {
        if name != api_name && !renames.iter().any(|it| it.starts_with(&format!("{name}="))) {
            renames.push(format!("{name}={}", literal(api_name)));
        }
        spellings(ty, renames);
    }
}
