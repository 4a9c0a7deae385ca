//! What policy says of an intent.

use serde::{Deserialize, Serialize};

use crate::{
    actor::Requester,
    identity::{Agent, ONE_PERSON, Person},
    value::Failure,
};

/// The rule that the advisor's escalations carry. No policy rule can have this id.
pub const ADVISOR: &str = "advisor";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ruling {
    pub verdict: Verdict,
    /// The ids of the rules that decided.
    pub rules: Vec<String>,
}

/// What policy can say of a write while its targets or its facts are not known. It never allows.
#[derive(Debug, Default)]
pub struct Outlook {
    /// Policy's answer, where nothing that is still unknown can change it.
    pub ruling: Option<Ruling>,
    /// Where policy may keep a target from the agent: the one answer that stands for a block and
    /// for every refusal that rests on a read, so that the agent cannot tell them apart.
    pub mask: Option<Failure>,
}

impl Ruling {
    pub fn blocks(&self) -> bool {
        matches!(self.verdict, Verdict::Block(_))
    }

    /// Adds a reason to ask people. What is blocked stays blocked.
    pub fn escalate(&mut self, escalation: Escalation) {
        let rule = escalation.rule.clone();
        match &mut self.verdict {
            Verdict::Block(_) => return,
            Verdict::Allow => self.verdict = Verdict::Escalate(vec![escalation]),
            Verdict::Escalate(escalations) => escalations.push(escalation),
        }
        if !self.rules.contains(&rule) {
            self.rules.push(rule);
        }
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
    /// The id of a policy rule, `limit:NAME`, `undo:asked` or `advisor`.
    pub rule: String,
    pub reason: String,
    /// Null lets anyone decide, and `person:LOGIN` only that person.
    pub group: Option<String>,
    pub quorum: u32,
    /// The rule lets the verified actor's own approval count.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub actor_may_approve: bool,
    /// The verified actor, where their approval does not count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_by: Option<Requester>,
}

/// An approval answers only what the person was shown.
pub fn are_answered(needed: &[Escalation], shown: &[Escalation]) -> bool {
    needed.iter().all(|needed| shown.iter().any(|shown| shown.answers(needed)))
}

impl Escalation {
    /// Such as "2 of finance".
    pub fn approvers(&self) -> String {
        format!("{} of {}", self.quorum, self.group.as_deref().unwrap_or("anyone"))
    }

    /// One that a single approval answers.
    pub fn of_one(
        rule: impl Into<String>,
        reason: impl Into<String>,
        group: Option<String>,
    ) -> Self {
        let (rule, reason) = (rule.into(), reason.into());
        Self { rule, reason, group, quorum: 1, actor_may_approve: false, not_by: None }
    }

    /// As it is put to people for this agent's request.
    pub(crate) fn for_request_of(self, agent: &Agent) -> Self {
        let names_one = self.group.as_ref().is_some_and(|group| group.starts_with(ONE_PERSON));
        let actor = agent.actor().filter(|_| !self.actor_may_approve && !names_one);
        Self { not_by: actor.map(|actor| actor.as_requester()), ..self }
    }

    /// Whether approving this one also approves `other`. Only its wording may differ.
    pub fn answers(&self, other: &Self) -> bool {
        self.rule == other.rule
            && self.group == other.group
            && self.quorum >= other.quorum
            && self.actor_may_approve <= other.actor_may_approve
    }

    pub fn may_be_decided_by(&self, person: &Person) -> bool {
        self.group.as_ref().map_or(!person.is_guest, |group| person.is_in(group))
            && !self.is_own_request_of(person)
    }

    pub fn is_own_request_of(&self, person: &Person) -> bool {
        self.not_by.as_ref().is_some_and(|actor| actor.is(person))
    }
}
