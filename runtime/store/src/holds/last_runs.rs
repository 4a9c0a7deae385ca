//! Which proposal last began a run on each target, and whose writes can still land on it. A
//! read-back must know that what it sees is not another's work (P4), and a write that it would not
//! undo a later one.

use std::collections::BTreeSet;

use writgate_core::{digest::Digest, names::ProposalId, proposal::Proposal};

use crate::{
    Lock, Result, StoreError, Tx, View,
    answers::Topic,
    sql::{Row, params},
};

/// A digest, since the row outlives a retention that erases the target's name.
fn key(target: &str) -> String {
    Digest::of(target).short()
}

/// The same in half the room, for a table that has a row for every target there ever was.
fn key_bytes(target: &str) -> Vec<u8> {
    Digest::of(target).as_bytes()[..16].into()
}

impl View<'_> {
    pub fn last_runs(&mut self, proposal: &Proposal) -> Result<Vec<ProposalId>> {
        self.lock(|| Lock::targets_of(proposal))?;
        let (sql, targets) =
            ("SELECT proposal_id FROM last_runs WHERE target = ?1", proposal.intent().targets());
        let last = targets.iter().map(|target| {
            self.row_on(&[Topic::LastRun(target)], sql, params![key_bytes(target)], Row::id)
        });
        last.filter_map(Result::transpose).collect()
    }

    pub fn writes_in_doubt(&mut self, proposal: &Proposal) -> Result<Vec<Proposal>> {
        let sql = "SELECT id FROM writes_in_doubt JOIN proposals ON id = proposal_id
                   WHERE target = ?1 AND id <> ?2 AND state = 'unconfirmed'";
        self.lock(|| Lock::targets_of(proposal))?;
        let mut ids = BTreeSet::new();
        for target in proposal.intent().targets() {
            ids.extend(self.rows(
                sql,
                params![key(&target), proposal.id()],
                Row::parsed::<ProposalId>,
            )?);
        }
        let mut found = Vec::new();
        for id in ids {
            match self.load(id) {
                // A row that cannot be believed must not keep another's outcome from being recorded.
                Err(StoreError::Untrusted { .. }) => {}
                loaded => found.extend(loaded?.filter(|it| it.stage().can_still_land())),
            }
        }
        Ok(found)
    }
}

impl Tx<'_> {
    pub(crate) fn record_run(&mut self, proposal: &Proposal) -> Result<()> {
        let sql = "INSERT INTO last_runs (target, proposal_id) VALUES (?1, ?2)
                   ON CONFLICT (target) DO UPDATE SET proposal_id = excluded.proposal_id";
        proposal.intent().targets().iter().try_for_each(|target| {
            let row = params![key_bytes(target), proposal.id().to_bytes().to_vec()];
            self.execute_by_key(&[Topic::LastRun(target)], sql, row)
        })
    }

    pub(crate) fn record_doubt(&mut self, proposal: &Proposal) -> Result<()> {
        let sql = "INSERT INTO writes_in_doubt (target, proposal_id) VALUES (?1, ?2)
                   ON CONFLICT DO NOTHING";
        self.for_each_target(sql, proposal)
    }

    pub(crate) fn forget_doubt(&mut self, proposal: &Proposal) -> Result<()> {
        let sql = "DELETE FROM writes_in_doubt WHERE target = ?1 AND proposal_id = ?2";
        self.for_each_target(sql, proposal)
    }

    pub(crate) fn forget_doubts_of_erased(&mut self) -> Result<()> {
        let sql = "DELETE FROM writes_in_doubt
                   WHERE NOT EXISTS (SELECT 1 FROM proposals WHERE id = proposal_id)";
        self.execute(sql, &[])
    }

    fn for_each_target(&mut self, sql: &'static str, proposal: &Proposal) -> Result<()> {
        let targets = proposal.intent().targets();
        targets.iter().try_for_each(|target| {
            self.execute_by_key(&[], sql, params![key(target), proposal.id()])
        })
    }
}
