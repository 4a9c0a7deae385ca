//! The values that pass between host, handler and policy.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use crate::code::Code;

/// The largest integer that JSON carries exactly.
pub const MAX_INTEGER: i64 = 1 << 53;

/// Params, facts or settings in their normal form: snake_case names, and no entry for an absent option.
pub type Fields = serde_json::Map<String, serde_json::Value>;

/// In a read action's answer, lists the fields that were cut. No field's own name starts with `_`.
pub const CUT: &str = "_cut";

/// An observation, a row, a statement's arguments or an agent's attributes.
pub type NamedValues = BTreeMap<String, Value>;

/// The host package's `value`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a text, a whole number, true, false or a list of texts")]
pub enum Value {
    Nothing,
    Flag(bool),
    Integer(i64),
    Text(String),
    Texts(Vec<String>),
}

/// The type that a config gives to a statement's parameter or to a token's claim, or that an
/// agent's attribute has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "kebab-case")]
pub enum ValueKind {
    #[display("a text")]
    Text,
    #[display("a whole number")]
    Integer,
    #[display("true or false")]
    Flag,
    #[display("a list of texts")]
    Texts,
}

impl Value {
    pub fn kind(&self) -> Option<ValueKind> {
        match self {
            Self::Nothing => None,
            Self::Flag(_) => Some(ValueKind::Flag),
            Self::Integer(_) => Some(ValueKind::Integer),
            Self::Text(_) => Some(ValueKind::Text),
            Self::Texts(_) => Some(ValueKind::Texts),
        }
    }

    /// Lists are compared without regard to order.
    pub fn is_same(&self, other: &Self) -> bool {
        fn sorted(texts: &[String]) -> Vec<&String> {
            let mut texts: Vec<_> = texts.iter().collect();
            texts.sort();
            texts
        }
        match (self, other) {
            (Self::Texts(a), Self::Texts(b)) => sorted(a) == sorted(b),
            _ => self == other,
        }
    }
}

impl From<Value> for serde_json::Value {
    fn from(value: Value) -> Self {
        match value {
            Value::Nothing => Self::Null,
            Value::Flag(flag) => flag.into(),
            Value::Integer(integer) => integer.into(),
            Value::Text(text) => text.into(),
            Value::Texts(texts) => texts.into(),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nothing => f.write_str("nothing"),
            other => serde_json::Value::from(other.clone()).fmt(f),
        }
    }
}

/// Why a step could not be done: the host package's `failure`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub code: Code,
    pub message: String,
    /// What people are told beside the message. It is stored and audited, and never reaches an agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub private: Option<String>,
}

impl Failure {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), private: None }
    }

    pub fn with_private(self, for_people: impl Into<String>) -> Self {
        Self { private: Some(for_people.into()), ..self }
    }

    /// The message, and what only people are told.
    pub fn for_people(&self) -> String {
        match &self.private {
            Some(more) => format!("{} {more}", crate::outcome::sentence(&self.message)),
            None => self.message.clone(),
        }
    }

    /// For a reply that held the credential. Only people are told why: an agent that learnt the cause
    /// could search a target's data for the credential.
    pub fn withheld_reply(connection: &str) -> Self {
        let message = format!("the reply from `{connection}` cannot be used");
        Self::new(Code::ReplyUnreadable, message).with_private(format!(
            "The reply from `{connection}` held the connection's own credential, so none of it was \
             passed on. If the credential is a word that the target's data can hold, replace it \
             with a long random one."
        ))
    }

    pub fn is_withheld_reply(&self) -> bool {
        self.code == Code::ReplyUnreadable && self.private.is_some()
    }

    pub fn action_changed() -> Self {
        let message = "The action's handler, settings or connection changed after this was proposed. \
                       Propose it again if it is still right.";
        Self::new(Code::ActionChanged, message)
    }

    pub fn executor_lost() -> Self {
        Self::new(Code::ExecutorLost, "The executor stopped before it recorded what it had sent.")
    }

    pub fn planning_timed_out() -> Self {
        let message = "It was not planned in time, so it was dropped: no executor is running, or the \
                       target or the handler is too slow. It will not run later.";
        Self::new(Code::PlanningTimedOut, message)
    }

    pub fn nobody_decided() -> Self {
        Self::new(Code::Expired, "Nobody decided it in time.")
    }

    pub fn superseded() -> Self {
        Self::new(Code::Superseded, "Its target was halted after this was proposed.")
    }
}
