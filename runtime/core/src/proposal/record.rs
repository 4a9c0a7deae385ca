//! The gate's half of a proposal: what was asked, and what was decided.

use serde::{Deserialize, Serialize};

use crate::{
    action::Kind,
    digest::Digest,
    grant::Grant,
    identity::Person,
    outcome::sentence,
    ruling::{ADVISOR, Escalation},
    time::Timestamp,
    trace::Trace,
    value::Failure,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequestRecord {
    pub created_at: Timestamp,
    pub kind: Kind,
    pub request: Request,
    /// Stands for agent, action and params, in the form of the release that stored it.
    pub fingerprint: Digest,
    /// The fingerprint of the params as they were sent, where it differs. By it a retry is found
    /// even after the schema that typed them has changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub as_sent: Option<Digest>,
    /// Where policy may keep the target from the agent: what it is told in place of any refusal that
    /// rests on a read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mask: Option<Failure>,
    /// Goes up whenever the proposal is decided anew. Votes and grant belong to one round.
    pub round: u32,
    /// How often it was planned anew because the facts had changed.
    pub replans: u32,
    /// The policy rules that decided.
    pub rules: Vec<String>,
    /// What people are shown as the reasons why they must decide.
    pub escalations: Vec<Escalation>,
    pub votes: Vec<Vote>,
    pub grant: Option<Grant>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace: Option<Trace>,
}

/// What the agent said beside action and params. None of it is trusted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Said))]
pub struct Request {
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actor: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vote {
    pub person: Person,
    /// The voter's entry in the config at the time, if they had one. A change to it voids the vote.
    pub listed_as: Option<Person>,
    /// Of the key that it was cast with. Revoking that voids the vote, since a thief may have cast it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_id: Option<String>,
    pub at: Timestamp,
}

impl RequestRecord {
    /// How many more approvals this escalation needs.
    fn votes_missing(&self, escalation: &Escalation) -> usize {
        let given =
            self.votes.iter().filter(|vote| escalation.may_be_decided_by(&vote.person)).count();
        (escalation.quorum.max(1) as usize).saturating_sub(given)
    }

    pub fn has_quorum(&self) -> bool {
        self.escalations.iter().all(|escalation| self.votes_missing(escalation) == 0)
    }

    pub fn may_be_decided_by(&self, person: &Person) -> bool {
        self.escalations.iter().any(|escalation| escalation.may_be_decided_by(person))
    }

    /// In sentences. Several groups can be asked for one reason.
    pub(crate) fn reasons_to_ask(&self) -> String {
        let reasons = self.escalations.iter().map(|each| sentence(&each.reason));
        let mut reasons = Vec::from_iter(reasons);
        reasons.dedup();
        reasons.join(" ")
    }

    pub fn is_own_request_of(&self, person: &Person) -> bool {
        self.escalations.iter().any(|escalation| escalation.is_own_request_of(person))
    }

    /// The advisor is not asked again, so its objection must outlast a new round.
    pub(crate) fn advisors_objection(&self) -> impl Iterator<Item = Escalation> {
        self.escalations.iter().filter(|each| each.rule == ADVISOR).cloned()
    }

    pub fn approvers(&self) -> Vec<String> {
        self.votes.iter().map(|vote| vote.person.name.clone()).collect()
    }
}
