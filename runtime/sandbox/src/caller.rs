//! For whom a handler is called.

use writgate_core::{
    intent::Intent,
    names::{AgentName, ProposalId},
};

#[derive(Clone)]
pub struct Caller {
    pub proposal: ProposalId,
    /// Whose share of instances and memory the call takes.
    pub agent: Option<AgentName>,
}

impl From<&Intent> for Caller {
    fn from(intent: &Intent) -> Self {
        Self { proposal: intent.proposal_id, agent: Some(intent.agent.name.clone()) }
    }
}

/// For a command such as `handler test`, which runs a handler without an agent.
impl From<ProposalId> for Caller {
    fn from(proposal: ProposalId) -> Self {
        Self { proposal, agent: None }
    }
}
