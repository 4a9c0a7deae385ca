//! Remembers which writes have been undone.

use writgate_core::{names::ProposalId, proposal::Proposal};

use crate::{
    Result, Tx, View,
    sql::{Row, params},
};

impl Tx<'_> {
    /// From here on, to ask for `write` again is a new request, and no retry of it.
    pub(crate) fn note_undone(&mut self, write: ProposalId, by: ProposalId) -> Result<()> {
        self.execute("UPDATE proposals SET undid = ?1 WHERE id = ?2", params![write, by])?;
        let sql = "UPDATE agenda SET fingerprint = NULL, as_sent = NULL WHERE proposal_id = ?1";
        self.execute_by_key(&[], sql, params![write])
    }
}

impl View<'_> {
    pub fn executed_undos(&mut self, write: ProposalId) -> Result<Vec<Proposal>> {
        let sql = "SELECT id FROM proposals WHERE undid = ?1 ORDER BY id";
        let mut undos = Vec::new();
        for id in self.rows(sql, params![write], Row::parsed)? {
            // The column only says where to look (P7).
            undos.extend(self.load_if_trusted(id)?.filter(|it| it.has_undone() == Some(write)));
        }
        Ok(undos)
    }
}
