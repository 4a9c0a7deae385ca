//! Limits over a series of actions: the config's `[[limits]]`, and what a proposal costs under them.

use std::{fmt, str::FromStr};

use serde::Deserialize;
use serde_json::Value as Json;

use crate::{
    digest::Digest,
    intent::IntentContent,
    names::ActionName,
    schema::{Field, Schema, Shape},
    text::nearest,
    time::Period,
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

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Per {
    All,
    Agent,
    Turn,
    Target,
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
            "turn" => Self::Turn,
            "target" => Self::Target,
            _ if text.starts_with("params.") => Self::Param(field_name(text)),
            _ => {
                let hint = did_you_mean(text, ["all", "agent", "turn", "target"]);
                return Err(format!(
                    "`per` is all, agent, turn, target or params.FIELD, not `{text}`{hint}"
                ));
            }
        })
    }
}

impl fmt::Display for Per {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.write_str("all"),
            Self::Agent => f.write_str("agent"),
            Self::Turn => f.write_str("turn"),
            Self::Target => f.write_str("target"),
            Self::Param(field) => write!(f, "params.{field}"),
        }
    }
}

crate::serde_as_text!(Per);

fn did_you_mean<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(typed, known).map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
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

impl Limit {
    /// `*` stands for any run of characters.
    pub fn covers(&self, action: &str) -> bool {
        self.actions.iter().any(|pattern| matches(pattern, action))
    }

    /// Refuses a limit that would count nothing, since its author believes that it does.
    /// `actions` are the pinned write actions that are not halts: limits count no others.
    pub fn check(&self, actions: &[(&ActionName, &Schema)]) -> Result<(), LimitError> {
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
            if !actions.iter().any(|(name, _)| matches(pattern, name)) {
                let hint = did_you_mean(pattern, actions.iter().map(|(name, _)| &***name));
                let message = format!(
                    "`{pattern}` matches no pinned action that writes (reads and halts are never limited){hint}"
                );
                return fault("actions", message);
            }
        }
        for (action, schema) in actions.iter().filter(|(name, _)| self.covers(name)) {
            if let Per::Param(name) = &self.per {
                param("per", name, action, schema)?;
            }
            match &self.measure {
                Measure::Actions => {}
                Measure::Distinct(name) => _ = param("distinct", name, action, schema)?,
                Measure::Sum(name) => {
                    let field = param("sum", name, action, schema)?;
                    if field.optional || !matches!(field.shape, Shape::Integer { min: 0.., .. }) {
                        let message = format!(
                            "`{name}` of `{action}` cannot be summed: \
                             it must be a required whole number that is never negative"
                        );
                        return fault("sum", message);
                    }
                }
            }
        }
        Ok(())
    }

    /// One charge, or with `per = "target"` one for each target.
    pub fn charges(&self, intent: &IntentContent, turn: Option<&str>) -> Vec<Charge> {
        let param = |name: &str| intent.params.get(name).unwrap_or(&Json::Null);
        let owners = match &self.per {
            Per::All => vec![String::new()],
            Per::Agent => vec![intent.agent.name.to_string()],
            Per::Turn => vec![format!("{} {}", intent.agent.name, turn.unwrap_or_default())],
            Per::Target => intent.targets(),
            Per::Param(name) => vec![param(name).to_string()],
        };
        let (measure, item, amount) = match &self.measure {
            Measure::Actions => (String::new(), None, 1),
            Measure::Distinct(name) => {
                (format!("distinct {name}"), Some(short(&[&param(name).to_string()])), 1)
            }
            // `check` rules out a value that is no whole number. Were there one, it must not pass.
            Measure::Sum(name) => {
                (format!("sum {name}"), None, param(name).as_u64().unwrap_or(self.max + 1))
            }
        };
        let per = self.per.to_string();
        let charge = |owner: String| Charge {
            bucket: short(&[&self.name, &per, &measure, &owner]),
            item: item.clone(),
            amount,
        };
        owners.into_iter().map(charge).collect()
    }
}

/// A key of fixed length that keeps no agent's text in the store.
fn short(parts: &[&str]) -> String {
    let parts: Vec<_> = parts.iter().map(|part| part.as_bytes()).collect();
    Digest::of_parts(&parts).short()
}

fn param<'a>(
    key: &'static str,
    name: &str,
    action: &str,
    schema: &'a Schema,
) -> Result<&'a Field, LimitError> {
    let fields = &schema.params.fields;
    fields.iter().find(|field| field.name == name).ok_or_else(|| {
        let hint = did_you_mean(name, fields.iter().map(|field| field.name.as_str()));
        LimitError {
            key,
            message: format!("the action `{action}` has no parameter `{name}`{hint}"),
        }
    })
}

/// Whether `name` fits a pattern in which `*` stands for any run of characters.
pub fn matches(pattern: &str, name: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(first).and_then(|tail| tail.strip_suffix(last));
    let after = |text: &'_ str, part| text.find(part).map(|at: usize| at + str::len(part));
    between
        .and_then(|text| {
            middle.split('*').try_fold(text, |text, part| text.get(after(text, part)?..))
        })
        .is_some()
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
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{proposal::samples, schema::Record};

    fn limit(keys: &str) -> Result<Limit, String> {
        let text = format!("name = 'l'\nmax = 4\nwindow = '2m'\n{keys}");
        toml::from_str(&text).map_err(|error| error.message().into())
    }

    #[test]
    fn a_star_stands_for_any_run_of_characters() {
        for (pattern, name, fits) in [
            ("home.*", "home.light.set", true),
            ("home.*", "homes.light", false),
            ("*", "x", true),
            ("*.set", "home.light.set", true),
            ("home.*.set", "home.set", false),
            ("a*b*c", "a-b-c", true),
            ("a*b*c", "a-c-c", false),
            ("home.light", "home.light.set", false),
        ] {
            assert_eq!(matches(pattern, name), fits, "{pattern} on {name}");
        }
    }

    #[test]
    fn a_limit_that_would_count_nothing_is_refused_with_the_remedy() {
        let field = |name: &str, shape| Field {
            name: name.into(),
            wit_name: name.into(),
            description: String::new(),
            optional: false,
            risk: false,
            shape,
        };
        let fields = vec![
            field("amount", Shape::Integer { min: 1, max: 9 }),
            field("delta", Shape::Integer { min: -9, max: 9 }),
        ];
        let schema = Schema { params: Record { fields }, facts: None };
        let action = "pay.refund".parse().unwrap();
        for (keys, complaint) in [
            ("actions = ['pay.*']\nper = 'agent'\nsum = 'params.amount'", None),
            ("actions = ['pay.refnud']\nper = 'all'", Some("did you mean `pay.refund`")),
            ("actions = ['pay.*', 'dns.*']\nper = 'all'", Some("`dns.*` matches no")),
            ("actions = []\nper = 'all'", Some("at least one action")),
            ("actions = ['*']\nper = 'agnet'", Some("did you mean `agent`")),
            ("actions = ['*']\nper = 'params.amont'", Some("did you mean `amount`")),
            ("actions = ['*']\nper = 'all'\ndistinct = 'room'", Some("no parameter `room`")),
            ("actions = ['*']\nper = 'all'\nsum = 'delta'", Some("never negative")),
            ("actions = ['*']\nper = 'all'\nsum = 'a'\ndistinct = 'b'", Some("not both")),
            ("actions = ['*']\nper = 'all'\napprovers = 'ops'", Some("needs `on_exceed")),
        ] {
            let found = limit(keys)
                .and_then(|limit| limit.check(&[(&action, &schema)]).map_err(|e| e.message));
            match complaint {
                None => assert_eq!(found, Ok(())),
                Some(part) => {
                    assert!(found.as_ref().unwrap_err().contains(part), "{keys}: {found:?}")
                }
            }
        }
    }

    #[test]
    fn proposals_share_a_bucket_only_when_they_share_what_the_limit_is_per() {
        let base = samples::content("bot", json!({"room": "hall", "amount": 7}), &["a"]);
        let other_agent = samples::content("other", json!({"room": "hall", "amount": 7}), &["a"]);
        let other_room = samples::content("bot", json!({"room": "den", "amount": 7}), &["b"]);
        for (per, shared) in [
            ("all", [true, true, true]),
            ("agent", [false, true, true]),
            ("turn", [false, true, false]),
            ("target", [true, false, true]),
            ("params.room", [true, false, true]),
        ] {
            let limit = limit(&format!("actions = ['*']\nper = '{per}'\nsum = 'amount'")).unwrap();
            let first = limit.charges(&base, None);
            assert_eq!(first[0].amount, 7);
            let others = [(&other_agent, None), (&other_room, None), (&base, Some("t2"))];
            assert_eq!(
                others.map(|(intent, turn)| limit.charges(intent, turn) == first),
                shared,
                "{per}"
            );
        }
    }
}
