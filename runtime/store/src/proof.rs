//! Gathers what the store holds about one proposal.

use writgate_core::{audit::StoredLink, names::ProposalId, proof::Proof, proposal::Proposal};

use crate::{Result, View, audit::stored_link, sql::params};

impl View<'_> {
    /// Its entries are not verified here.
    pub fn proof(&mut self, id: ProposalId) -> Result<Option<Proof>> {
        let (Some(proposal), Some((sealed, _))) = (self.load(id)?, self.sealed(id)?) else {
            return Ok(None);
        };
        let mut entries = self.filled_entries(&proposal)?;
        for id in proposal.timeline() {
            entries.extend(self.audit_entry(*id)?);
        }
        entries.sort_by_key(|entry| entry.id);
        Ok(Some(Proof::new(id, sealed, entries)))
    }

    fn filled_entries(&mut self, proposal: &Proposal) -> Result<Vec<StoredLink>> {
        let has_placeholders =
            proposal.intent().writes().iter().any(|it| !it.placeholders().is_empty());
        let Some(first) = proposal.timeline().first().filter(|_| has_placeholders) else {
            return Ok(Vec::new());
        };
        let last = proposal.timeline().last().filter(|_| proposal.stage().is_final());
        let sql = "SELECT id, link, detail, signature FROM audit
                   WHERE id > ?1 AND id < ?2 AND event = 'filled' AND link LIKE ?3";
        let own = format!("%\"proposal_id\":\"{}\"%", proposal.id());
        self.rows(sql, params![*first, last.copied().unwrap_or(u64::MAX), own], stored_link)
    }
}
