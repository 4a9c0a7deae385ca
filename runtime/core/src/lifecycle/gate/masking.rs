//! Words a denial that follows a read, so that it tells an agent nothing about a target that policy
//! keeps from it. People are told the true cause.

use super::Context;
use crate::{proposal::Proposal, ruling::Verdict, value::Failure};

/// For policy's own block of a proposal whose round is open.
pub(super) fn of_block(proposal: &Proposal, cause: Failure, cx: &Context) -> Failure {
    let Some(facts) = proposal.new_facts() else { return cause };
    match cx.rules.outlook(proposal.intent(), Some(facts), cx.now).mask {
        Some(mask) => first_mask(proposal, mask).masking(&cause),
        None => cause,
    }
}

/// For a handler's refusal to plan. Policy is asked first, with the facts and without a plan.
pub(super) fn of_refusal(proposal: &Proposal, cause: Failure, cx: &Context) -> Failure {
    let Some(facts) = proposal.new_facts() else { return cause };
    let outlook = cx.rules.outlook(proposal.intent(), Some(facts), cx.now);
    match (outlook.mask, outlook.ruling.map(|ruling| ruling.verdict)) {
        (Some(mask), _) => first_mask(proposal, mask).masking(&cause),
        (None, Some(Verdict::Block(block))) => block.masking(&cause),
        (None, _) => cause,
    }
}

/// For a proposal whose targets are now known and permitted. A later read of them stays masked only
/// where other facts could still make policy keep them from the agent.
pub(super) fn narrow(proposal: &mut Proposal, cx: &Context) {
    if proposal.record().mask.is_some() {
        proposal.set_mask(cx.rules.outlook(proposal.intent(), None, cx.now).mask);
    }
}

/// Prefers the mask from before the read, whose words cannot depend on what the read showed.
fn first_mask(proposal: &Proposal, later: Failure) -> Failure {
    proposal.record().mask.clone().unwrap_or(later)
}
