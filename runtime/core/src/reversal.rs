//! What a plan and an intent hold about undoing. [`crate::undo`] has the rules.

use serde::{Deserialize, Serialize};

use crate::{names::ProposalId, observation::Expectation, ruling::Escalation, value::Fields};

/// What a handler says of reversing its plan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Undo {
    /// These, in their order. At least one.
    By(Vec<Reversal>),
    /// Why not.
    RuledOut(String),
}

/// One proposal that reverses a plan, or a part of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reversal {
    /// The name of the handler whose action it needs. `None` for the plan's own action.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handler: Option<String>,
    pub params: Fields,
    /// The param that takes the id from the write's receipt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id_param: Option<String>,
    /// What its facts must show, or the target has changed since. If empty, the plan's expectations.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unchanged: Vec<Expectation>,
}

/// In the intent of an undo, what it undoes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Undoing {
    pub proposal: ProposalId,
    /// Who asked for it, unless the agent did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub person: Option<String>,
    /// Each names a fact of the undo. At least one.
    pub(crate) unchanged: Vec<Expectation>,
    /// Whom it needs, whatever policy says. At least one.
    pub(crate) escalations: Vec<Escalation>,
}
