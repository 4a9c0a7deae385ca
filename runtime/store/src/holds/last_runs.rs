//! Which proposal last began a run on each target. A reread must know that what it sees is not
//! another's work (P4), and a write that it would not undo a later one.

use writgate_core::{digest::Digest, names::ProposalId, proposal::Proposal};

use crate::{
    Result, Tx, View,
    sql::{Row, params},
};

/// A digest, since the row outlives a retention that erases the target's name.
fn key(target: &str) -> String {
    Digest::of(target).short()
}

impl View<'_> {
    pub fn last_runs(&mut self, proposal: &Proposal) -> Result<Vec<ProposalId>> {
        let (sql, targets) =
            ("SELECT proposal_id FROM last_runs WHERE target = ?1", proposal.intent().targets());
        let last = targets.iter().map(|target| self.row(sql, params![key(target)], Row::parsed));
        last.filter_map(Result::transpose).collect()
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
