//! What a halt, another agent's write or a reload does to a proposal that has not begun to run.

use super::{Context, Stepped, deny, judging::decide};
use crate::{
    code::Code,
    proposal::{Kind, Proposal, Stage, State},
    ruling::{Ruling, Verdict, are_answered},
    time::Timestamp,
    value::Failure,
};

/// A run that has begun is not ended here. It finds the halt before its next write.
pub(super) fn halted(proposal: &mut Proposal, cx: &Context) -> Stepped {
    match proposal.state() {
        // Policy has not judged it yet, and may keep the target from its agent.
        State::Planning => deny(proposal, proposal.record().masked(Failure::superseded()), cx),
        State::Pending | State::Approved => deny(proposal, Failure::superseded(), cx),
        _ => Ok(Vec::new()),
    }
}

/// Writes to a target keep their order, so the other agent's cannot go first. The backlog gives way
/// instead, except for what a person has approved.
pub(super) fn crowding(
    proposal: &mut Proposal,
    spent_at: Option<Timestamp>,
    cx: &Context,
) -> Stepped {
    let is_waiting = proposal.state() == State::Approved && spent_at.is_none();
    if !is_waiting || !proposal.record().votes.is_empty() {
        return Ok(Vec::new());
    }
    let message = "It waited behind your own earlier writes to this target, and gave way to \
                   another agent's. Send fewer at once, and propose it again if it is still right.";
    deny(proposal, Failure::new(Code::TargetBusy, message), cx)
}

/// Nobody should be asked about what can no longer run, and nothing should run on a grant that
/// today's policy would not give.
pub(super) fn reloaded(
    proposal: &mut Proposal,
    spent_at: Option<Timestamp>,
    cx: &Context,
) -> Stepped {
    let is_granted = match proposal.stage() {
        Stage::Inspecting { .. } => proposal.record().kind == Kind::Read,
        Stage::Inspected { .. } | Stage::Pending { .. } | Stage::Held { .. } => false,
        Stage::Approved { .. } if spent_at.is_none() => true,
        _ => return Ok(Vec::new()),
    };
    if !cx.rules.serves(proposal.intent()) {
        return deny(proposal, Failure::action_changed(), cx);
    }
    // Any other has a decision ahead of it, which is made by the policy of that day.
    if !is_granted {
        return Ok(Vec::new());
    }
    if proposal.intent().batch.is_some() {
        return objection_to_step(proposal, cx).map_or(Ok(Vec::new()), |it| deny(proposal, it, cx));
    }
    if let Err(changed) = cx.rules.check_unchanged(proposal.intent()) {
        return deny(proposal, changed, cx);
    }
    let (Ruling { verdict, rules }, record) =
        (decide(cx.rules, proposal.intent(), cx.now), proposal.record());
    match verdict {
        Verdict::Block(cause) => return deny(proposal, cause, cx),
        Verdict::Escalate(mut needed)
            if record.votes.is_empty() || !are_answered(&needed, &record.escalations) =>
        {
            needed.extend(record.advisors_objection());
            proposal.reopen_round(rules);
            proposal.escalate(needed, cx.now + cx.rules.timing().pending.0, cx.now)?;
        }
        Verdict::Escalate(_) | Verdict::Allow => {}
    }
    Ok(Vec::new())
}

/// Why today's config would not let a step of an allowed batch run. People are not asked again: they
/// approved the whole, and a part of it may be done.
pub(super) fn objection_to_step(step: &Proposal, cx: &Context) -> Option<Failure> {
    if let Err(changed) = cx.rules.check_unchanged(step.intent()) {
        return Some(changed);
    }
    match decide(cx.rules, step.intent(), cx.now).verdict {
        Verdict::Block(cause) => Some(cause),
        Verdict::Escalate(needed) if !are_answered(&needed, &step.record().escalations) => {
            let message = "The policy has changed since its batch was decided, and now asks for an \
                           approval that it does not have. Propose it again if it is still right.";
            Some(Failure::new(Code::EscalatedAnew, message))
        }
        Verdict::Escalate(_) | Verdict::Allow => None,
    }
}
