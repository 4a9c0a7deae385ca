//! Which proposal last began a run on each target. A reread must know that what it sees is not
//! another's work (P4), and a write that it would not undo a later one.

use std::time::Duration;

use writgate_core::{
    digest::Digest,
    names::ProposalId,
    proposal::{Kind, Proposal},
};

use crate::{
    Result, Tx, View,
    sql::{Row, params},
};

/// A digest, since the row outlives a retention that erases the target's name.
fn key(target: &str) -> String {
    Digest::of(target).short()
}

impl View<'_> {
    /// A proposal that began a run on one of this one's targets after this one did.
    pub fn later_run(&mut self, proposal: &Proposal) -> Result<Option<ProposalId>> {
        self.find_last_run(proposal, |id| id != proposal.id())
    }

    /// For one that sets a state and has not run: a later proposal that has begun a run on one of
    /// its targets, and that it could undo.
    pub fn overtaken_by(&mut self, proposal: &Proposal) -> Result<Option<ProposalId>> {
        if proposal.record().kind != Kind::Repeatable {
            return Ok(None);
        }
        // An id from the future was made before the clock was set back, and so is not a later one.
        let future = ProposalId::first_at(self.now + Duration::from_millis(1));
        self.find_last_run(proposal, |id| proposal.id() < id && id < future)
    }

    fn find_last_run(
        &mut self,
        proposal: &Proposal,
        fits: impl Fn(ProposalId) -> bool,
    ) -> Result<Option<ProposalId>> {
        let sql = "SELECT proposal_id FROM last_runs WHERE target = ?1";
        for target in proposal.intent().targets() {
            let last = self.row(sql, params![key(&target)], Row::parsed::<ProposalId>)?;
            if last.is_some_and(&fits) {
                return Ok(last);
            }
        }
        Ok(None)
    }
}

impl Tx<'_> {
    pub(crate) fn record_run(&mut self, proposal: &Proposal) -> Result<()> {
        let sql = "INSERT INTO last_runs (target, proposal_id) VALUES (?1, ?2)
                   ON CONFLICT (target) DO UPDATE SET proposal_id = ?2";
        let targets = proposal.intent().targets();
        targets.iter().try_for_each(|target| self.execute(sql, params![key(target), proposal.id()]))
    }
}
