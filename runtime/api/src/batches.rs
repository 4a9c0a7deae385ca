//! A batch as an agent sends it, and as agents and people are told of it.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;
use writgate_core::{
    batch::{Batch, Proposed},
    ruling::Escalation,
    time::Timestamp,
    undo::Undone,
};

use crate::{
    agents::Answer,
    people::{View, Vote},
};

/// Writes that are decided together and run in order. It is no transaction: the first step that
/// is not `executed` or `accepted` ends it, and what was done stays done.
#[derive(Serialize, ToSchema)]
pub struct BatchSubmission {
    /// A refusal's `fields` count them from 0, as in `steps[1].amount`. Messages count from 1.
    #[schema(value_type = Vec<Step>, min_items = 1, max_items = 100)]
    pub steps: Value,
    #[schema(min_length = 1, example = "Move the shop to its new host")]
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[schema(max_length = 512)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    #[schema(max_length = 512)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<String>,
    #[schema(max_length = 512)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actor: Option<String>,
    /// The same key with the same steps returns the same batch.
    #[schema(max_length = 512)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
}

/// Each field is as in a proposal.
#[derive(Serialize, ToSchema)]
pub struct Step {
    #[schema(min_length = 1, example = "billing.refund.issue")]
    pub action: String,
    #[schema(value_type = Object, example = json!({ "charge": "ch_123", "amount": 2000 }))]
    pub params: Value,
    pub target: Option<String>,
    /// It is added to the batch's.
    pub reason: Option<String>,
}

/// Where a batch stands. Its `proposal_id` is null; each step has one.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct BatchAnswer {
    #[serde(flatten)]
    pub answer: Answer,
    pub steps: Vec<Answer>,
}

/// A batch as a person is shown it. Approve it with its own `intent_hash`, which covers all steps.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct BatchView {
    #[serde(flatten)]
    pub answer: Answer,
    pub agent: String,
    pub round: u32,
    #[schema(required)]
    pub expires_at: Option<Timestamp>,
    pub escalations: Vec<Escalation>,
    pub votes: Vec<Vote>,
    pub steps: Vec<View>,
}

/// A request to undo a write or a batch.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Undoing {
    pub reason: Option<String>,
    #[schema(max_length = 512)]
    pub idempotency_key: Option<String>,
}

/// The answer about a proposal, or with `steps` about a batch.
#[derive(Serialize, ToSchema)]
pub struct AnyAnswer {
    #[serde(flatten)]
    pub answer: Answer,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steps: Option<Vec<Answer>>,
}

impl AnyAnswer {
    pub fn of(proposed: &Proposed, undone: &Undone) -> Self {
        let mut told = match proposed {
            Proposed::One(proposal) => Self { answer: Answer::of(proposal), steps: None },
            Proposed::Batch(batch) => {
                let BatchAnswer { answer, steps } = BatchAnswer::of(batch);
                Self { answer, steps: Some(steps) }
            }
        };
        let all = told.steps.iter_mut().flatten().chain([&mut told.answer]);
        all.for_each(|answer| answer.note_undos(proposed, undone));
        told
    }
}

impl BatchAnswer {
    pub fn of(batch: &Batch) -> Self {
        Self {
            answer: Answer::of_batch(batch),
            steps: batch.steps().iter().map(Answer::of).collect(),
        }
    }
}
