//! Logs when the writer's transactions begin to fail, and when they succeed again.

use crate::{FaultLog, StoreError, wake::Notices};

#[derive(Default)]
pub(super) struct Outage {
    faults: FaultLog,
    /// The last fault in the log, until its end is there too.
    logged: Option<Fault>,
}

enum Fault {
    /// Any transaction shows its end.
    Unreachable,
    /// Only one that stores something shows its end: a full disk lets the others pass.
    Refused,
}

impl Outage {
    pub(super) fn note_failure(&mut self, error: &StoreError, jobs: usize, had_begun: bool) {
        if self.faults.is_due(error) {
            tracing::error!(%error, jobs, "a transaction failed");
            self.logged = Some(if had_begun { Fault::Refused } else { Fault::Unreachable });
        }
    }

    pub(super) fn note_commit(&mut self, notices: &Notices) {
        let is_over = |fault: &mut Fault| matches!(fault, Fault::Unreachable) || notices.audit_grew;
        if self.logged.take_if(is_over).is_some() {
            tracing::info!("the store is back");
        }
    }
}
