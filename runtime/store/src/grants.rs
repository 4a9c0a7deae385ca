//! The ledger of write grants.
//!
//! Invariant (P3): a grant's row goes from unspent to spent once, and a spent row is never removed
//! or reset while its proposal is kept.

use writgate_core::{
    grant::{GrantId, Ledger},
    limits::Charge,
    time::Timestamp,
};

use crate::{
    Result, StoreError, Tx,
    sql::{Row, params},
};

impl Tx<'_> {
    pub fn record_grant(&mut self, id: GrantId, charges: &[(Charge, Timestamp)]) -> Result<()> {
        self.execute("INSERT INTO grants (id) VALUES (?1) ON CONFLICT DO NOTHING", params![id])?;
        charges.iter().try_for_each(|(charge, expires)| self.charge(id.proposal, charge, *expires))
    }

    /// Withdraws the proposal's unspent grants, up to this one.
    pub(crate) fn void_grants(&mut self, latest: GrantId) -> Result<()> {
        (1..=latest.round).try_for_each(|round| {
            self.execute(
                "DELETE FROM grants WHERE id = ?1 AND spent_at IS NULL",
                params![GrantId { round, ..latest }],
            )
        })
    }
}

impl Ledger for Tx<'_> {
    type Error = StoreError;

    fn mark_spent(&mut self, id: GrantId, now: Timestamp) -> Result<bool> {
        self.changes(
            "UPDATE grants SET spent_at = ?2 WHERE id = ?1 AND spent_at IS NULL",
            params![id, now],
        )
    }

    fn spent_at(&mut self, id: GrantId) -> Result<Option<Timestamp>> {
        self.row(
            "SELECT spent_at FROM grants WHERE id = ?1 AND spent_at IS NOT NULL",
            params![id],
            Row::time,
        )
    }

    fn after_commit(&mut self, action: Box<dyn FnOnce() + Send>) {
        self.notices.actions.push(action);
    }
}
