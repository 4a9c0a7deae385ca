//! What a halt, another agent's write or a reload does to a proposal that has not begun to run.

use super::{Context, Stepped, deny};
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
        Stage::Inspected { .. } | Stage::Pending { .. } => false,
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
    if let Err(changed) = cx.rules.check_unchanged(proposal.intent()) {
        return deny(proposal, changed, cx);
    }
    let (Ruling { verdict, rules }, record) =
        (cx.rules.decide(proposal.intent(), cx.now), proposal.record());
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
