//! What people send and are shown. None of it goes to an agent.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use writgate_core::{
    audit::AuditId,
    digest::Digest,
    names::{ActionName, AgentName, ConnectionName, ProposalId},
    pause::Pause,
    plan::Plan,
    proposal::{self, Proposal, Request, Resolution, State},
    ruling::Escalation,
    time::Timestamp,
    value::{Fields, NamedValues},
};

use crate::agents::Answer;

/// A proposal as a person is shown it.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct View {
    #[serde(flatten)]
    pub answer: Answer,
    /// What people are told beside `message`, and the agent is not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private: Option<String>,
    pub agent: String,
    /// For whom it acts, as their token has shown. `actor` is only what the agent says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verified_actor: Option<String>,
    /// The person who asked for this undo, and wrote its `reason`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asked_for_by: Option<String>,
    #[schema(value_type = Object)]
    pub attributes: NamedValues,
    pub action: String,
    #[schema(value_type = Object)]
    pub params: Fields,
    #[serde(flatten)]
    pub request: Request,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    /// When a pending proposal ends undecided.
    #[schema(required)]
    pub expires_at: Option<Timestamp>,
    #[schema(value_type = Option<Object>, required)]
    pub facts: Option<Fields>,
    #[schema(required)]
    pub summary: Option<String>,
    pub targets: Vec<String>,
    #[schema(required)]
    pub plan: Option<Plan>,
    pub handler: Digest,
    /// The params and facts that the handler marks `@risk`, and the params that clear a field.
    pub risk: Vec<String>,
    /// Of a write that has a plan: why today's config could not undo it. Null if it could, once it is executed.
    #[schema(required)]
    pub cannot_undo: Option<String>,
    pub round: u32,
    pub rules: Vec<String>,
    pub escalations: Vec<Escalation>,
    /// While it is pending, only those that still count.
    pub votes: Vec<Vote>,
    #[schema(required)]
    pub resolution: Option<Resolution>,
    /// Where its run has ended against a person's finding: how, and what to do. Only the answer about
    /// one proposal or batch has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contradiction: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Vote {
    pub person: String,
    pub groups: Vec<String>,
    pub at: Timestamp,
}

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Listing {
    pub state: Option<State>,
    pub agent: Option<String>,
    pub action: Option<String>,
    /// Words to search for. One in double quotes must stand whole.
    pub q: Option<String>,
    /// The `next` of the page before.
    pub before: Option<ProposalId>,
    #[param(minimum = 1, maximum = 200, default = 50)]
    pub limit: Option<usize>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ProposalList {
    pub proposals: Vec<View>,
    /// For `before`. Null on the last page.
    #[schema(required)]
    pub next: Option<ProposalId>,
    /// Stored proposals that are not what Writgate signed, and so are not shown.
    pub tampered: Vec<ProposalId>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Approval {
    /// As it was shown.
    pub intent_hash: Digest,
    /// As it was shown. With it, a proposal that has been escalated anew since is not approved.
    /// Without it, one that has gained a reason since it was first shown is not.
    pub round: Option<u32>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Denial {
    /// The agent is given it.
    pub note: Option<String>,
    /// Taken so that one body serves both verbs. A denial holds whatever was shown.
    pub intent_hash: Option<Digest>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Finding {
    pub happened: bool,
    pub note: Option<String>,
    /// To replace a `resolution`: its `at`.
    pub corrects: Option<Timestamp>,
}

/// Without a name it is the pause of everything.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Pausing {
    #[schema(value_type = Option<String>)]
    pub agent: Option<AgentName>,
    #[schema(value_type = Option<String>)]
    pub action: Option<ActionName>,
    #[schema(value_type = Option<String>)]
    pub connection: Option<ConnectionName>,
    pub reason: Option<String>,
    /// For a resume: that of the pause as it was shown. With it, a newer pause is not lifted.
    #[schema(value_type = Option<i64>)]
    pub audit_id: Option<AuditId>,
}

#[derive(Serialize, ToSchema)]
pub struct PauseList {
    pub pauses: Vec<Pause>,
}

impl View {
    /// As it is stored. Only a config can tell which fields are a risk, which votes still count,
    /// and whether it can be undone.
    pub fn of(proposal: &Proposal) -> Self {
        let (intent, record) = (proposal.intent(), proposal.record());
        Self {
            answer: Answer {
                observed: proposal.observed().cloned(),
                intent_hash: proposal.intent_hash(),
                ..Answer::of(proposal)
            },
            private: proposal.private_message().map(Into::into),
            agent: intent.agent.name.to_string(),
            verified_actor: intent.agent.actor().map(|actor| actor.name.into()),
            asked_for_by: intent.asked_for_by().map(Into::into),
            attributes: intent.agent.attributes.clone(),
            action: intent.action.to_string(),
            params: intent.params.clone(),
            request: record.request.clone(),
            created_at: record.created_at,
            updated_at: proposal.updated_at(),
            expires_at: proposal.stage().due().filter(|_| proposal.state() == State::Pending),
            facts: intent.facts.clone(),
            summary: intent.plan.as_ref().map(|plan| plan.summary.clone()),
            targets: intent.targets(),
            plan: intent.plan.clone(),
            handler: intent.binding.handler,
            risk: Vec::new(),
            cannot_undo: None,
            round: record.round,
            rules: record.rules.clone(),
            escalations: record.escalations.clone(),
            votes: record.votes.iter().map(Vote::of).collect(),
            resolution: proposal.finding().cloned(),
            contradiction: None,
        }
    }
}

impl Vote {
    pub fn of(proposal::Vote { person, at, .. }: &proposal::Vote) -> Self {
        Self {
            person: person.name.clone(),
            groups: person.groups.iter().cloned().collect(),
            at: *at,
        }
    }
}
