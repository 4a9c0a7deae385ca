//! Words a denial that follows a read, so that it tells an agent nothing about a target that policy
//! keeps from it. People are told the true cause.

use writgate_core::{
    proposal::{Proposal, Stage},
    ruling::Verdict,
    time::Timestamp,
    value::{Failure, Fields},
};

use crate::Setup;

impl Setup {
    /// For policy's own block of a proposal whose round is open.
    pub(crate) fn told_of_block(
        &self,
        proposal: &Proposal,
        cause: Failure,
        now: Timestamp,
    ) -> Failure {
        let Some(facts) = facts_of(proposal) else { return cause };
        match self.policies.outlook(proposal.intent(), Some(facts), now).cover {
            Some(cover) => first_cover(proposal, cover).covering(&cause),
            None => cause,
        }
    }

    /// For a handler's refusal to plan. Policy is asked first, with the facts and without a plan.
    pub(crate) fn told_of_refusal(
        &self,
        proposal: &Proposal,
        cause: Failure,
        now: Timestamp,
    ) -> Failure {
        let Some(facts) = facts_of(proposal) else { return cause };
        let outlook = self.policies.outlook(proposal.intent(), Some(facts), now);
        match (outlook.cover, outlook.ruling.map(|ruling| ruling.verdict)) {
            (Some(cover), _) => first_cover(proposal, cover).covering(&cause),
            (None, Some(Verdict::Block(block))) => block.covering(&cause),
            (None, _) => cause,
        }
    }

    /// Its targets are known and permitted now. A later read is covered only where other facts
    /// could still take them from the agent.
    pub(crate) fn narrow_cover(&self, proposal: &mut Proposal, now: Timestamp) {
        if proposal.record().cover.is_some() {
            proposal.set_cover(self.policies.outlook(proposal.intent(), None, now).cover);
        }
    }
}

/// `None` where nothing was read.
fn facts_of(proposal: &Proposal) -> Option<&Fields> {
    match proposal.stage() {
        Stage::Inspected { facts, .. } => Some(facts),
        _ => None,
    }
}

/// The one from before the read, whose words cannot depend on what the read showed.
fn first_cover(proposal: &Proposal, later: Failure) -> Failure {
    proposal.record().cover.clone().unwrap_or(later)
}
