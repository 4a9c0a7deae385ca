//! Gathers what the store holds about one proposal.

use writgate_core::{
    audit::{AuditId, Event},
    names::ProposalId,
    proof::Proof,
    proposal::Proposal,
};

use crate::{Result, View};

impl View<'_> {
    /// An entry that is missing or changed is left out, so that the proof does not verify.
    pub fn proof(&mut self, id: ProposalId) -> Result<Option<Proof>> {
        let (Some(proposal), Some(row)) = (self.load(id)?, self.stored_proposal(id)?) else {
            return Ok(None);
        };
        let (mut ids, mut entries) = (Vec::new(), Vec::new());
        for entry in proposal.timeline() {
            ids.extend(self.id_of(entry)?);
        }
        ids.extend(self.filled_entries(&proposal, ids.first().copied())?);
        ids.extend(self.late_ends(&proposal)?.iter().map(|record| record.link.id));
        ids.sort_unstable();
        for id in ids {
            entries.extend(self.entries_with(id)?.and_then(|signed| signed.signed_entry(id)).ok());
        }
        Ok(Some(Proof::new(id, row.sealed, entries)))
    }

    fn filled_entries(
        &mut self,
        proposal: &Proposal,
        first: Option<AuditId>,
    ) -> Result<Vec<AuditId>> {
        let has_placeholders =
            proposal.intent().writes().iter().any(|it| !it.placeholders().is_empty());
        let Some(first) = first.filter(|_| has_placeholders) else { return Ok(Vec::new()) };
        let (last, mut ids) =
            (proposal.audit_id().filter(|_| proposal.stage().is_final()), Vec::new());
        self.visit_entries(
            &[Event::Filled],
            (first, last.unwrap_or(AuditId::MAX)),
            |_, record| {
                ids.extend(
                    (record.link.subject.proposal_id == Some(proposal.id()))
                        .then_some(record.link.id),
                );
                Ok(())
            },
        )?;
        Ok(ids)
    }
}
