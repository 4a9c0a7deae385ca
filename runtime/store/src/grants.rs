//! The ledger of write grants.
//!
//! Invariant (P3): a grant's row goes from unspent to spent once, and a spent row is never removed
//! or reset while its proposal is kept.

use writgate_core::{
    grant::{GrantId, Ledger},
    limits::Charge,
    names::ProposalId,
    time::Timestamp,
};

use crate::{
    Lock, Result, StoreError, Tx, View,
    answers::Topic,
    sql::{Cell, Row, params},
};

const SPENT_AT: &str = "SELECT spent_at FROM grants WHERE id = ?1";

fn unspent() -> Vec<Row> {
    vec![Row::new(vec![Cell::Null])]
}

impl View<'_> {
    pub(crate) fn known_grant(&mut self, id: GrantId) -> Result<Option<Vec<Row>>> {
        self.known(&[Topic::Grant(id.proposal)], SPENT_AT, params![id])
    }
}

impl Tx<'_> {
    pub fn record_grant(&mut self, id: GrantId, charges: &[(Charge, Timestamp)]) -> Result<()> {
        self.lock(|| [Lock::Proposal(id.proposal)])?;
        // What an earlier round gave back must be gone before it is charged again.
        if id.round > 1 {
            charges.iter().try_for_each(|(charge, _)| self.settle_returns(&charge.bucket))?;
        }
        let is_new = self.known_grant(id)?.is_some_and(|rows| rows.is_empty());
        let sql = "INSERT INTO grants (id) VALUES (?1) ON CONFLICT DO NOTHING";
        self.execute_by_key(&[Topic::Grant(id.proposal)], sql, params![id])?;
        if is_new {
            self.ahead.learn(SPENT_AT, params![id], unspent());
        }
        self.record_charges(id.proposal, charges)
    }

    pub fn record_charges(
        &mut self,
        id: ProposalId,
        charges: &[(Charge, Timestamp)],
    ) -> Result<()> {
        self.lock(|| [Lock::Proposal(id)])?;
        charges.iter().try_for_each(|(charge, expires)| self.charge(id, charge, *expires))
    }

    /// Withdraws the proposal's unspent grants, up to this one.
    pub(crate) fn void_grants(&mut self, latest: GrantId) -> Result<()> {
        (1..=latest.round).try_for_each(|round| {
            self.execute_by_key(
                &[Topic::Grant(latest.proposal)],
                "DELETE FROM grants WHERE id = ?1 AND spent_at IS NULL",
                params![GrantId { round, ..latest }],
            )
        })
    }
}

impl Ledger for Tx<'_> {
    type Error = StoreError;

    fn mark_spent(&mut self, id: GrantId, now: Timestamp) -> Result<bool> {
        self.lock(|| [Lock::Proposal(id.proposal)])?;
        let is_unspent = self.known_grant(id)? == Some(unspent());
        self.changes_on(
            &[Topic::Grant(id.proposal)],
            is_unspent,
            "UPDATE grants SET spent_at = ?2 WHERE id = ?1 AND spent_at IS NULL",
            params![id, now],
        )
    }

    fn spent_at(&mut self, id: GrantId) -> Result<Option<Timestamp>> {
        self.lock(|| [Lock::Proposal(id.proposal)])?;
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
