//! Ends or moves on a proposal whose time has run out.
//!
//! Invariant: no proposal stays open for ever, with or without an executor.

use super::{Context, Effect, Queue, Stepped, deny};
use crate::{
    code::Code,
    grant::GrantError,
    keys::Role,
    proposal::{Doubt, FollowUp, HeldFor, Proposal, Stage},
    time::Timestamp,
    value::Failure,
};

pub(super) fn overdue(
    proposal: &mut Proposal,
    spent_at: Option<Timestamp>,
    must_wait: bool,
    cx: &Context,
) -> Stepped {
    let doubt = match (proposal.stage(), spent_at) {
        (Stage::Pending { .. }, _) => return deny(proposal, Failure::nobody_decided(), cx),
        (Stage::Approved { .. }, Some(spent_at)) => {
            let replay = proposal.grant_refused(Role::Gate, &GrantError::Spent(spent_at));
            proposal.found_spent(Role::Gate, spent_at, cx.now)?;
            return Ok(vec![Effect::Audit(replay.into())]);
        }
        (&Stage::Approved { deadline }, None) => {
            return grant_expired(proposal, deadline, must_wait, cx);
        }
        (Stage::Running { .. }, _) => {
            // It has not been read back at all, so the back-off by its age does not apply yet.
            let follow_up = match proposal.next_reread(cx.rules.timing(), cx.now) {
                FollowUp::Reread { until, .. } => FollowUp::Reread { at: cx.now, until },
                none => none,
            };
            Doubt::unknown(Failure::executor_lost(), follow_up)
        }
        (Stage::Unconfirmed(Doubt { follow_up: FollowUp::Reread { until, .. }, .. }), _)
            if cx.now < *until && proposal.can_be_read_back(cx.keys) =>
        {
            // No executor has taken it yet. At the front of its queue it would hide those behind it.
            return Ok(vec![Effect::Postpone(Queue::Rereading)]);
        }
        (Stage::Unconfirmed(doubt), _) => Doubt { follow_up: FollowUp::None, ..doubt.clone() },
        (Stage::Held { until: HeldFor::People, .. }, _) => {
            return deny(proposal, Failure::nobody_decided(), cx);
        }
        (Stage::Held { until: HeldFor::Turn, .. }, _) => {
            let message = "No gate went on with its batch in time. It will not run later.";
            return deny(proposal, Failure::new(Code::GrantExpired, message), cx);
        }
        _ => return deny(proposal, Failure::planning_timed_out(), cx),
    };
    proposal.end(Role::Gate, Stage::Unconfirmed(doubt), cx.now)?;
    Ok(Vec::new())
}

fn grant_expired(
    proposal: &mut Proposal,
    deadline: Timestamp,
    must_wait: bool,
    cx: &Context,
) -> Stepped {
    let record = proposal.record().clone();
    if record.votes.is_empty() || proposal.intent().batch.is_some() {
        let why = match must_wait {
            true => "It waited for an earlier write to the same target until",
            false => "No executor took it, or earlier writes to its target held it up, until",
        };
        let message = format!("{why} its grant expired at {deadline}. It will not run later.");
        return deny(proposal, Failure::new(Code::GrantExpired, message), cx);
    }
    // The target has had time to change since people looked, so they are asked again.
    proposal.reopen_round(record.rules);
    proposal.escalate(record.escalations, cx.now + cx.rules.timing().pending.0, cx.now)?;
    Ok(Vec::new())
}
