//! Limits over a series of actions: the config's `[[limits]]`, and what a proposal costs under them.

use std::{fmt, str::FromStr};

use serde::Deserialize;
use serde_json::Value as Json;

use crate::{
    digest::Digest,
    intent::IntentContent,
    names::ActionName,
    text::did_you_mean,
    time::{Period, Timestamp},
};

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Table")]
pub struct Limit {
    pub name: String,
    actions: Vec<String>,
    pub per: Per,
    pub max: u64,
    pub measure: Measure,
    pub window: Period,
    pub on_exceed: OnExceed,
}

#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub enum Per {
    All,
    Agent,
    Actor,
    Turn,
    Target,
    #[display("params.{_0}")]
    Param(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Measure {
    Actions,
    Distinct(String),
    Sum(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OnExceed {
    Deny,
    Escalate { approvers: Option<String> },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    name: String,
    actions: Vec<String>,
    per: Per,
    max: u64,
    distinct: Option<String>,
    sum: Option<String>,
    window: Period,
    #[serde(default)]
    on_exceed: Response,
    approvers: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Response {
    #[default]
    Deny,
    Escalate,
}

impl TryFrom<Table> for Limit {
    type Error = &'static str;

    fn try_from(table: Table) -> Result<Self, &'static str> {
        let measure = match (table.distinct, table.sum) {
            (None, None) => Measure::Actions,
            (Some(field), None) => Measure::Distinct(field_name(&field)),
            (None, Some(field)) => Measure::Sum(field_name(&field)),
            (Some(_), Some(_)) => {
                return Err("a limit takes `distinct` or `sum`, not both; write two limits");
            }
        };
        let on_exceed = match (table.on_exceed, table.approvers) {
            (Response::Deny, None) => OnExceed::Deny,
            (Response::Escalate, approvers) => OnExceed::Escalate { approvers },
            (Response::Deny, Some(_)) => {
                return Err("`approvers` needs `on_exceed = \"escalate\"`");
            }
        };
        let Table { name, actions, per, max, window, .. } = table;
        Ok(Self { name, actions, per, max, measure, window, on_exceed })
    }
}

fn field_name(written: &str) -> String {
    written.strip_prefix("params.").unwrap_or(written).replace('-', "_")
}

impl FromStr for Per {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(match text {
            "all" => Self::All,
            "agent" => Self::Agent,
            "actor" => Self::Actor,
            "turn" => Self::Turn,
            "target" => Self::Target,
            _ if text.starts_with("params.") => Self::Param(field_name(text)),
            _ => {
                let hint = hint(text, ["all", "agent", "actor", "turn", "target"]);
                return Err(format!(
                    "`per` is all, agent, actor, turn, target or params.FIELD, not `{text}`{hint}"
                ));
            }
        })
    }
}

crate::serde_as_text!(Per);

/// "; did you mean …?", or nothing.
pub fn hint<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    did_you_mean(typed, known).map(|question| format!("; {question}")).unwrap_or_default()
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct LimitError {
    /// The key of the limit's table that is at fault.
    pub key: &'static str,
    pub message: String,
}

/// What one proposal adds to one running total.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Charge {
    pub bucket: String,
    /// Under a `distinct` limit, the value: charges that share it count once.
    pub item: Option<String>,
    pub amount: u64,
}

/// Whether a charge fits into its bucket. Ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Quota {
    Enough,
    /// Not before then.
    Later(Timestamp),
    /// The charge alone is over the limit.
    Never,
}

impl Limit {
    /// What its escalations have in place of a policy rule's id.
    pub fn rule(&self) -> String {
        format!("limit:{}", self.name)
    }

    /// `*` stands for any run of characters.
    pub fn covers(&self, action: &str) -> bool {
        self.actions.iter().any(|pattern| matches(pattern, action))
    }

    /// Refuses a limit that would count nothing, since its author believes that it does.
    /// `actions` are the pinned write actions that are not halts: limits count no others.
    /// `writgate_schema::check_limit` calls this, and also checks the params that the limit names.
    pub fn check(&self, actions: &[&str]) -> Result<(), LimitError> {
        let fault = |key, message: String| Err(LimitError { key, message });
        if self.name.parse::<ActionName>().is_err() {
            return fault(
                "name",
                "name the limit with ASCII letters, digits, `.`, `-` or `_`".into(),
            );
        }
        if self.window.0.is_zero() {
            return fault(
                "window",
                "a window of no length counts nothing; write one like \"2m\"".into(),
            );
        }
        if self.max > crate::value::MAX_INTEGER.unsigned_abs() {
            return fault("max", "`max` can be 2^53 at most".into());
        }
        if self.actions.is_empty() {
            return fault("actions", "list at least one action, or \"*\" for all".into());
        }
        for pattern in &self.actions {
            if !actions.iter().any(|name| matches(pattern, name)) {
                let hint = hint(pattern, actions.iter().copied());
                let message = format!(
                    "`{pattern}` matches no pinned action that writes (reads and halts are never limited){hint}"
                );
                return fault("actions", message);
            }
        }
        Ok(())
    }

    pub fn actions(&self) -> &[String] {
        &self.actions
    }

    /// For whom or what the intent is counted: one, or with `per = "target"` each target.
    pub fn owners(&self, intent: &IntentContent, turn: Option<&str>) -> Vec<String> {
        match &self.per {
            Per::All => vec![String::new()],
            Per::Agent => vec![intent.agent.name.to_string()],
            // One person has one total across agents. An agent has one for all that it does for nobody.
            Per::Actor => vec![match intent.agent.actor() {
                Some(actor) => format!("{} at {}", actor.subject, actor.issuer),
                None => intent.agent.name.to_string(),
            }],
            Per::Turn => vec![format!("{} {}", intent.agent.name, turn.unwrap_or_default())],
            Per::Target => intent.targets(),
            Per::Param(name) => vec![intent.params.get(name).unwrap_or(&Json::Null).to_string()],
        }
    }

    /// The name of an owner's running total.
    pub fn bucket(&self, owner: &str) -> String {
        let measure = match &self.measure {
            Measure::Actions => String::new(),
            Measure::Distinct(name) => format!("distinct {name}"),
            Measure::Sum(name) => format!("sum {name}"),
        };
        short(&[&self.name, &self.per.to_string(), &measure, owner])
    }

    /// One for each of its [`Self::owners`].
    pub fn charges(&self, intent: &IntentContent, turn: Option<&str>) -> Vec<Charge> {
        let param = |name: &str| intent.params.get(name).unwrap_or(&Json::Null);
        let (item, amount) = match &self.measure {
            Measure::Actions => (None, 1),
            Measure::Distinct(name) => (Some(short(&[&param(name).to_string()])), 1),
            // Loading the config rules out a value that is no whole number. Were there one, it
            // must exceed the limit.
            Measure::Sum(name) => (None, param(name).as_u64().unwrap_or(self.max + 1)),
        };
        let charge =
            |owner: String| Charge { bucket: self.bucket(&owner), item: item.clone(), amount };
        self.owners(intent, turn).into_iter().map(charge).collect()
    }
}

/// A key of fixed length that keeps no agent's text in the store.
fn short(parts: &[&str]) -> String {
    let parts: Vec<_> = parts.iter().map(|part| part.as_bytes()).collect();
    Digest::of_parts(&parts).short()
}

/// Whether `name` fits a pattern in which `*` stands for any run of characters.
pub fn matches(pattern: &str, name: &str) -> bool {
    // The library wants a second wildcard, for a single character. No name holds a NUL.
    wildmatch::WildMatchPattern::<'*', '\0'>::new(pattern).matches(name)
}

/// The limit in words: "at most 4 actions per target in 2m".
impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let max = self.max;
        match &self.measure {
            Measure::Actions if max == 1 => f.write_str("at most 1 action"),
            Measure::Actions => write!(f, "at most {max} actions"),
            Measure::Distinct(field) => write!(f, "at most {max} different values of `{field}`"),
            Measure::Sum(field) => write!(f, "a total `{field}` of at most {max}"),
        }?;
        match &self.per {
            Per::All => Ok(()),
            Per::Param(field) => write!(f, " per `{field}`"),
            per => write!(f, " per {per}"),
        }?;
        write!(f, " in {}", self.window)
    }
}

#[cfg(test)]
mod tests;
