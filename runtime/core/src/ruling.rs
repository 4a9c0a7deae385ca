//! What policy says of an intent.

use serde::{Deserialize, Serialize};

use crate::{identity::Person, value::Failure};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ruling {
    pub verdict: Verdict,
    /// The ids of the rules that decided.
    pub rules: Vec<String>,
}

impl Ruling {
    /// Adds a reason to ask people. What is blocked stays blocked.
    pub fn escalate(&mut self, escalation: Escalation) {
        let rule = escalation.rule.clone();
        match &mut self.verdict {
            Verdict::Block(_) => return,
            Verdict::Allow => self.verdict = Verdict::Escalate(vec![escalation]),
            Verdict::Escalate(escalations) => escalations.push(escalation),
        }
        self.rules.push(rule);
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Allow,
    /// Each of these needs its own quorum.
    Escalate(Vec<Escalation>),
    Block(Failure),
}

/// One reason why people must decide, and which people.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Escalation {
    /// The id of a policy rule, `limit:NAME` or `advisor`.
    pub rule: String,
    pub reason: String,
    /// Null lets anyone decide.
    pub group: Option<String>,
    pub quorum: u32,
}

impl Escalation {
    /// Whether approving this one also approves `other`. Only its wording may differ.
    pub fn answers(&self, other: &Self) -> bool {
        self.rule == other.rule && self.group == other.group && self.quorum >= other.quorum
    }

    pub fn may_be_decided_by(&self, person: &Person) -> bool {
        self.group.as_ref().map_or(!person.is_guest, |group| person.groups.contains(group))
    }
}
