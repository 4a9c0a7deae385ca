//! What becomes of a proposal that was unfinished when a backup was made.
//!
//! Invariant (P3, P4): its writes may have left after the backup, and the record of that is lost. So
//! it neither runs by itself nor ends `denied` for want of time.

use super::{Doubt, FollowUp, Kind, Moved, Proposal, Stage};
use crate::{
    audit::Event, code::Code, keys::Role, outcome::Delivery, ruling::Escalation, time::Timestamp,
    value::Failure,
};

const WARNING: &str = "The store was restored from a backup, so this may have been approved and \
                       carried out already; check the target first";

impl Proposal {
    /// Says whether it changed. A spent run is left to be read back, as after a crash.
    pub fn restored(&mut self, now: Timestamp) -> Result<bool, super::IllegalMove> {
        let cause = Failure::new(
            Code::Restored,
            "The store was restored from a backup that was made before this had ended.",
        );
        match *self.stage() {
            _ if self.record.kind == Kind::Read => return Ok(false),
            Stage::Inspecting { .. } | Stage::Inspected { .. } => {
                self.put_in_doubt(cause, FollowUp::None, now)
            }
            Stage::Approved { .. } => {
                self.put_in_doubt(cause, FollowUp::Reread { at: now, until: now }, now)
            }
            Stage::Pending { deadline } => self.warn_approvers(deadline, now)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// No role can make this move while it serves, so it does not go through `enter`.
    pub(super) fn put_in_doubt(&mut self, cause: Failure, follow_up: FollowUp, now: Timestamp) {
        let delivery = Delivery::Unknown(cause.clone());
        let doubt = Doubt { cause, observed: None, delivery, receipt: None, follow_up };
        (self.status.stage, self.status.by, self.status.at) =
            (Stage::Unconfirmed(doubt), Role::Gate, now);
        self.report(Event::Unconfirmed, None);
    }

    /// Nobody who voted has seen the warning, so a new round begins.
    fn warn_approvers(&mut self, deadline: Timestamp, now: Timestamp) -> Moved {
        let mut escalations = self.record.escalations.clone();
        escalations.retain(|escalation| escalation.rule != Code::Restored.as_str());
        let group = escalations.first().and_then(|first| first.group.clone());
        escalations.push(Escalation {
            rule: Code::Restored.to_string(),
            reason: WARNING.into(),
            group,
            quorum: 1,
        });
        self.open_round(self.intent.clone(), self.record.rules.clone());
        self.escalate(escalations, deadline, now)
    }
}
