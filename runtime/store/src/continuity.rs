//! Notices that the store under a running process is no longer the one that it opened.
//!
//! Invariant (P3, P5): such a process neither reads nor writes again. What it would write to is a
//! store that no pause reaches, or one that has forgotten which grants were spent.

use std::sync::atomic::Ordering;

use crate::{Result, Shared, StoreError, Tx};

impl Shared {
    /// Runs `work` unless the store is lost, and remembers if `work` finds that it is.
    pub(crate) fn run_unless_replaced<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if let Some(error) = self.lost.get() {
            return Err(error.clone());
        }
        work().inspect_err(|error| {
            if matches!(error, StoreError::Lost(_) | StoreError::NewerSchema { .. }) {
                let _ = self.lost.set(error.clone());
            }
        })
    }

    /// The log only grows, so one that is shorter than before belongs to an earlier state.
    pub(crate) fn check_not_rolled_back(&self, tx: &mut Tx) -> Result<()> {
        let (seen, found) = (self.last_audit_id.load(Ordering::Acquire), tx.seen_end()?.id);
        if found >= seen {
            return Ok(());
        }
        Err(StoreError::Lost(format!(
            "its audit log had {seen} entries and now has {found}, as after a restore or a failover"
        )))
    }
}
