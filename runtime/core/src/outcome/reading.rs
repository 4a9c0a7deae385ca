//! One call of `observe`, held against the plan and against the facts from before the write.

use serde::Deserialize;
use serde_json::Value as Json;

use super::ReadLog;
use crate::{
    code::Code,
    observation::{Expectation, Observation},
    value::{Failure, Fields, NamedValues, Value},
};

/// Under this name a handler lists the parts of a write that its other values do not show.
const UNCHECKED: &str = "_unchecked";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reading {
    Values(Seen),
    NotYet(String),
    Rejected(String),
    CannotCheck(String),
    Unreadable(Failure),
}

/// A value for each of the plan's expectations.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seen {
    pub(super) observed: Fields,
    /// Which values are not as planned, and how. `None` where all are.
    pub(super) difference: Option<String>,
    /// Each value equals its fact, and one that has no fact is not there.
    pub(super) is_as_it_was: bool,
    /// Of some value, a fact says what it was before.
    pub(super) has_fact: bool,
    pub(super) has_value_without_fact: bool,
    /// Some value is no longer as its fact.
    pub(super) differs_from_facts: bool,
    /// Where these values show only a part of the write, which part they leave out.
    pub(super) unchecked: Option<String>,
    /// Some fact did not meet its expectation, so a match shows a change.
    pub(super) plan_changes_a_fact: bool,
    /// One of the reads behind it was answered "not found".
    pub(super) rests_on_absence: bool,
    /// That was a tool's own answer, which no proxy gives.
    pub(super) rests_on_tool_error: bool,
}

impl Reading {
    /// `facts` are the intent's, with the names that the handler declares. An optional fact that
    /// is not set has a name and no value.
    pub fn of(
        expect: &[Expectation],
        facts: Option<(&[&str], &Fields)>,
        observed: Result<Observation, Failure>,
        reads: &ReadLog,
    ) -> Self {
        match reads.unless_withheld(observed) {
            Err(failure) => Self::Unreadable(failure),
            Ok(_) if reads.has_foreign_absence => unreadable(
                "a read was answered \"not found\" in a form that may be a proxy's and not the target's",
            ),
            Ok(Observation::CannotCheck(why)) if reads.has_failure => unreadable(why),
            Ok(Observation::CannotCheck(why)) => Self::CannotCheck(why),
            Ok(_) if !reads.was_answered => {
                unreadable("the handler reported without a good read of the target")
            }
            Ok(Observation::NotYet(why)) => Self::NotYet(why),
            Ok(Observation::Rejected(why)) if reads.has_absence || reads.has_tool_error => {
                unreadable(why)
            }
            Ok(Observation::Rejected(why)) => Self::Rejected(why),
            Ok(Observation::Values(_)) if expect.is_empty() => {
                Self::CannotCheck("the plan names nothing that a read must show".into())
            }
            Ok(Observation::Values(values)) => {
                Seen::of(expect, facts, values, reads).map_or_else(unreadable, Self::Values)
            }
        }
    }
}

fn unreadable(why: impl Into<String>) -> Reading {
    Reading::Unreadable(Failure::new(Code::ReadBackFailed, why))
}

impl Seen {
    /// Silence never matches: each expectation needs an observed value of its own.
    fn of(
        expect: &[Expectation],
        facts: Option<(&[&str], &Fields)>,
        values: NamedValues,
        reads: &ReadLog,
    ) -> Result<Self, String> {
        let mut seen = Self {
            observed: Fields::new(),
            difference: None,
            is_as_it_was: true,
            has_fact: false,
            has_value_without_fact: false,
            differs_from_facts: false,
            unchecked: values.get(UNCHECKED).map(|parts| match parts {
                Value::Texts(names) => format!("no read shows `{}`", names.join("`, `")),
                other => format!("no read shows {other}"),
            }),
            plan_changes_a_fact: false,
            rests_on_absence: reads.has_absence || reads.has_tool_error,
            rests_on_tool_error: reads.has_tool_error,
        };
        let mut differences = Vec::new();
        for Expectation { name, check } in expect {
            let value =
                values.get(name).ok_or_else(|| format!("the handler did not report `{name}`"))?;
            let key = snake_case(name);
            let before = facts.filter(|(names, _)| names.contains(&&*key));
            let before = before.and_then(|(_, facts)| fact(facts, &key));
            let is_as_it_was = before.as_ref().map_or(is_not_there(value), |it| it.is_same(value));
            seen.is_as_it_was &= is_as_it_was;
            seen.has_fact |= before.is_some();
            seen.differs_from_facts |= before.is_some() && !is_as_it_was;
            seen.has_value_without_fact |= before.is_none();
            seen.plan_changes_a_fact |= before.as_ref().is_some_and(|it| !check.holds_for(it));
            if !check.holds_for(value) {
                let was = before.filter(|_| !is_as_it_was).map(|it| format!(" (it was {it})"));
                let was = was.unwrap_or_default();
                differences.push(match value {
                    Value::Nothing => {
                        format!("there is no `{name}`{was}, where {check} was planned")
                    }
                    _ => format!("`{name}` is {value}{was}, not {check}"),
                });
            }
        }
        seen.difference = (!differences.is_empty()).then(|| differences.join("; "));
        seen.observed =
            values.into_iter().map(|(name, value)| (snake_case(&name), value.into())).collect();
        Ok(seen)
    }
}

/// Whether a write with these expectations can have left what was observed: no value says otherwise.
pub fn could_leave(expect: &[Expectation], observed: &Fields) -> bool {
    expect.iter().all(|Expectation { name, check }| {
        let value = observed.get(&snake_case(name)).and_then(|it| Value::deserialize(it).ok());
        value.is_none_or(|value| check.holds_for(&value))
    })
}

/// For a fact that the handler has. `None` where it is of a kind that no observation can be.
pub(crate) fn fact(facts: &Fields, name: &str) -> Option<Value> {
    Value::deserialize(facts.get(name).unwrap_or(&Json::Null)).ok()
}

fn is_not_there(value: &Value) -> bool {
    match value {
        Value::Nothing | Value::Flag(false) => true,
        Value::Texts(texts) => texts.is_empty(),
        Value::Flag(true) | Value::Integer(_) | Value::Text(_) => false,
    }
}

pub(crate) fn snake_case(name: &str) -> String {
    name.replace('-', "_")
}
