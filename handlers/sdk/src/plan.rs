//! Plans, sending what they hold, and the observations that they are compared with.

use crate::{
    Check, Mail, Observation, Plan, Reply, Request, Result, Statement, Value,
    host::{
        types::{Expectation, PlannedWrite},
        write::{Sent, send_next},
    },
    value::named,
};

impl Plan {
    /// `summary` is the one sentence that an approver reads first.
    pub fn new(summary: impl Into<String>) -> Self {
        let summary = summary.into();
        Self { summary, targets: Vec::new(), writes: Vec::new(), expect: Vec::new() }
    }

    /// Names something that the plan changes. Locks, limits, halts and policy match on this id, so
    /// give one thing one spelling.
    pub fn target(mut self, id: impl Into<String>) -> Self {
        self.targets.push(id.into());
        self
    }

    /// Adds a [`Request`], a [`Mail`], a [`Statement`] or a `Vec` of statements.
    pub fn write(mut self, write: impl Into<PlannedWrite>) -> Self {
        self.writes.push(write.into());
        self
    }

    /// Says what `observe` must report under `name` for the action to count as executed.
    pub fn expect(mut self, name: impl Into<String>, check: Check) -> Self {
        self.expect.push(Expectation { name: name.into(), check });
        self
    }
}

impl From<Request> for PlannedWrite {
    fn from(request: Request) -> Self {
        Self::Http(request)
    }
}

impl From<Mail> for PlannedWrite {
    fn from(mail: Mail) -> Self {
        Self::Mail(mail)
    }
}

impl From<Statement> for PlannedWrite {
    fn from(statement: Statement) -> Self {
        Self::Sql(vec![statement])
    }
}

impl From<Vec<Statement>> for PlannedWrite {
    fn from(transaction: Vec<Statement>) -> Self {
        Self::Sql(transaction)
    }
}

pub fn equals(value: impl Into<Value>) -> Check {
    Check::Equals(value.into())
}

/// An integer from `low` to `high`, both included.
pub fn between(low: impl Into<i64>, high: impl Into<i64>) -> Check {
    Check::Between((low.into(), high.into()))
}

pub fn one_of(values: impl IntoIterator<Item = impl Into<Value>>) -> Check {
    Check::OneOf(values.into_iter().map(Into::into).collect())
}

/// A text that holds this text, or a list that holds this item.
pub fn contains(part: impl Into<String>) -> Check {
    Check::Contains(part.into())
}

pub fn absent() -> Check {
    Check::Absent
}

/// What a read showed. Give a value for each expectation: [`Value::Nothing`] where it is not there.
pub fn observed(values: impl IntoIterator<Item = (impl Into<String>, Value)>) -> Observation {
    Observation::Values(named(values))
}

/// Sends the planned writes in order, from `apply`, and returns the last HTTP reply. Fails at the
/// first write that the target does not accept.
pub fn send_all() -> Result<Option<Reply>> {
    let mut last = None;
    while let Some(sent) = send_next()? {
        if let Sent::Http(reply) = sent {
            reply.check()?;
            last = Some(reply);
        }
    }
    Ok(last)
}
