//! Finds the halts that are under way, so that the roles can keep a flood of them small (P9).

use writgate_core::{
    digest::Digest,
    lifecycle::Queue,
    names::{ActionName, AgentName, ProposalId},
};

use crate::{
    Lock, Result, Tx, View,
    sql::{Row, params},
};

#[derive(Debug, PartialEq, Eq)]
pub struct Halt {
    pub id: ProposalId,
    pub agent: AgentName,
    pub action: ActionName,
    /// In its short form. `None` once only the read-back is left.
    pub fingerprint: Option<String>,
}

impl View<'_> {
    pub fn halts_in(&mut self, [one, other]: [Queue; 2]) -> Result<Vec<Halt>> {
        let sql = "SELECT proposal_id, agent, action, fingerprint FROM agenda
                   WHERE queue IN (?1, ?2) AND kind = 'halt' ORDER BY node IS NULL, proposal_id";
        let mut rows = self.rows_on(&[], sql, params![one, other])?;
        let halts = rows.iter_mut().map(|row| {
            let (id, agent, action) = (row.parsed()?, row.parsed()?, row.parsed()?);
            Ok(Halt { id, agent, action, fingerprint: row.optional_text()? })
        });
        halts.collect()
    }

    pub fn equal_halts(&mut self, fingerprint: Digest, max: usize) -> Result<Vec<ProposalId>> {
        let sql = "SELECT proposal_id FROM agenda WHERE fingerprint = ?1 AND kind = 'halt'
                   ORDER BY queue = 'running', proposal_id DESC LIMIT ?2";
        self.rows(sql, params![fingerprint.short(), max as u64], Row::parsed)
    }
}

impl Tx<'_> {
    pub fn note_halt_sent(&mut self, id: ProposalId) -> Result<()> {
        self.lock(|| [Lock::Proposal(id)])?;
        self.notices.work_for_executor = true;
        self.execute("UPDATE agenda SET fingerprint = NULL WHERE proposal_id = ?1", params![id])
    }
}
