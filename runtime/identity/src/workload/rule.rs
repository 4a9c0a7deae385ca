//! `[agents.NAME.jwt]`: which tokens stand for an agent, and which of their claims it carries.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value as Json;
use writgate_core::{
    identity::TOKEN_ATTRIBUTES,
    limits::matches,
    value::{MAX_INTEGER, NamedValues, Value, ValueKind},
};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JwtRule {
    /// The name of one of the config's `[issuers]`.
    pub issuer: String,
    subject: Texts,
    /// Claims that must have these values.
    #[serde(default)]
    require: NamedValues,
    #[serde(default)]
    attributes: BTreeMap<String, Mapping>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "a text or a list of texts")]
pub(super) enum Texts {
    One(String),
    Several(Vec<String>),
}

impl Texts {
    pub(super) fn all(&self) -> &[String] {
        match self {
            Self::One(text) => std::slice::from_ref(text),
            Self::Several(texts) => texts,
        }
    }

    pub(super) fn is_blank(&self) -> bool {
        self.all().is_empty() || self.all().iter().any(|text| text.trim().is_empty())
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = r#"a claim's name, or { claim = "NAME", type = "text" } with text, texts, integer or flag"#
)]
enum Mapping {
    Text(String),
    Typed { claim: String, r#type: ValueKind },
}

/// A subject that is named in full wins over one that a pattern covers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    Pattern,
    Exact,
}

/// Names of claims hold dots and slashes, so only a leading slash makes a JSON Pointer.
fn claim<'a>(claims: &'a Json, name: &str) -> Option<&'a Json> {
    if name.starts_with('/') { claims.pointer(name) } else { claims.get(name) }
}

impl JwtRule {
    pub fn lacks_subject(&self) -> bool {
        self.subject.is_blank()
    }

    pub fn maps(&self, attribute: &str) -> bool {
        self.attributes.contains_key(attribute)
    }

    /// Every attribute that a token gives, with a value of its type, for policy to be checked against.
    pub fn typed_attributes(&self) -> NamedValues {
        let mapped = self.attributes.iter().map(|(name, mapping)| (&**name, mapping.parts().1));
        let all = mapped.chain(TOKEN_ATTRIBUTES.map(|name| (name, ValueKind::Text)));
        all.map(|(name, kind)| (name.into(), sample(kind))).collect()
    }

    pub(super) fn subject_fit(&self, subject: &str) -> Option<Fit> {
        let fitting = self.subject.all().iter().filter(|pattern| matches(pattern, subject));
        fitting.map(|pattern| if pattern.contains('*') { Fit::Pattern } else { Fit::Exact }).max()
    }

    pub(super) fn fit(&self, subject: &str, claims: &Json) -> Option<Fit> {
        let holds = |(name, required): (&String, &Value)| {
            let found = claim(claims, name).map_or(&[][..], items);
            let required = Json::from(required.clone());
            items(&required)
                .iter()
                .any(|one| found.iter().any(|it| it == one || unquoted(it) == *one))
        };
        self.subject_fit(subject).filter(|_| self.require.iter().all(holds))
    }

    /// A missing claim refuses the token, since a rule about its attribute could not hold.
    pub(super) fn attributes_of(&self, claims: &Json) -> Result<NamedValues, String> {
        let read = |(attribute, mapping): (&String, &Mapping)| {
            let (name, kind) = mapping.parts();
            let found = claim(claims, name).ok_or(format!("it lacks the claim `{name}`"))?;
            let value = read_as(kind, found);
            Ok((attribute.clone(), value.ok_or(format!("its claim `{name}` is not {kind}"))?))
        };
        self.attributes.iter().map(read).collect()
    }
}

/// Issuers write a list of one as the item alone.
fn items(value: &Json) -> &[Json] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// GitHub and GitLab write every claim as a text, also ids and flags: `"74"`, `"true"`.
fn unquoted(claim: &Json) -> Json {
    match claim.as_str().map(|text| (text, text.parse::<i64>())) {
        Some(("true", _)) => true.into(),
        Some(("false", _)) => false.into(),
        Some((text, Ok(integer))) if integer.to_string() == text => integer.into(),
        _ => claim.clone(),
    }
}

impl Mapping {
    fn parts(&self) -> (&str, ValueKind) {
        match self {
            Self::Text(claim) => (claim, ValueKind::Text),
            Self::Typed { claim, r#type } => (claim, *r#type),
        }
    }
}

fn read_as(kind: ValueKind, claim: &Json) -> Option<Value> {
    let text = |value: &Json| value.as_str().map(str::to_owned);
    match kind {
        ValueKind::Text => text(claim).map(Value::Text),
        ValueKind::Texts => {
            // Policy reads the list as a set, so sort it: otherwise a change of order would look
            // like a change of the agent's attributes.
            let mut texts = items(claim).iter().map(text).collect::<Option<Vec<_>>>()?;
            texts.sort();
            Some(Value::Texts(texts))
        }
        ValueKind::Integer => unquoted(claim)
            .as_i64()
            .filter(|integer| (-MAX_INTEGER..=MAX_INTEGER).contains(integer))
            .map(Value::Integer),
        ValueKind::Flag => unquoted(claim).as_bool().map(Value::Flag),
    }
}

fn sample(kind: ValueKind) -> Value {
    match kind {
        ValueKind::Text => Value::Text(String::new()),
        ValueKind::Texts => Value::Texts(Vec::new()),
        ValueKind::Integer => Value::Integer(0),
        ValueKind::Flag => Value::Flag(false),
    }
}
