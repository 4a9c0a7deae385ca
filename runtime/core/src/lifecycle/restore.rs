//! What becomes of a proposal that was unfinished when a backup was made.
//!
//! Invariant (P3, P4): its writes may have left after the backup, and the record of that is lost. So
//! it neither runs by itself nor ends `denied` for want of time.

use crate::{
    code::Code,
    proposal::{FollowUp, HeldFor, IllegalMove, Kind, Proposal, Stage},
    ruling::Escalation,
    time::Timestamp,
    value::Failure,
};

const RULE: &str = "restored";
const WARNING: &str = "The store was restored from a backup, so this may have been approved and \
                       carried out already; check the target first";

/// A run that had begun is left to be read back, as after a crash.
pub fn after_restore(proposal: &mut Proposal, now: Timestamp) -> Result<(), IllegalMove> {
    let cause = Failure::new(
        Code::Restored,
        "The store was restored from a backup that was made before this had ended.",
    );
    match *proposal.stage() {
        _ if proposal.record().kind == Kind::Read => {}
        Stage::Inspecting { .. }
        | Stage::Inspected { .. }
        | Stage::Held { until: HeldFor::Plans | HeldFor::Turn, .. } => {
            proposal.put_in_doubt(cause, FollowUp::None, now);
        }
        Stage::Approved { .. } => {
            proposal.put_in_doubt(cause, FollowUp::Reread { at: now, until: now }, now);
        }
        Stage::Pending { deadline } => {
            let mut escalations = proposal.record().escalations.clone();
            escalations.retain(|escalation| escalation.rule != RULE);
            let group = escalations.first().and_then(|first| first.group.clone());
            escalations.push(Escalation::of_one(RULE, WARNING, group));
            // Nobody who has voted saw the warning, so their votes go with the old round.
            proposal.reopen_round(proposal.record().rules.clone());
            proposal.escalate(escalations, deadline, now)?;
        }
        _ => {}
    }
    Ok(())
}
