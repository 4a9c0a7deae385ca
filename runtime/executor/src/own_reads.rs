//! The facts that this executor read a moment ago, which spare the check for drift a second read.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;
use writgate_core::{audit::AuditId, names::ProposalId, proposal::Proposal, value::Fields};
use writgate_store::{Result, Snapshot};

const FRESH_FOR: Duration = Duration::from_secs(1);

/// When a read began, by the clock and by the audit log.
#[derive(Clone, Copy)]
pub(crate) struct ReadStart {
    pub at: Instant,
    pub audit_id: AuditId,
}

impl ReadStart {
    pub(crate) fn is_fresh(self) -> bool {
        self.at.elapsed() < FRESH_FOR
    }
}

#[derive(Default)]
pub(crate) struct OwnReads(Mutex<HashMap<ProposalId, (ReadStart, Fields)>>);

impl OwnReads {
    pub(crate) fn remember(&self, id: ProposalId, start: ReadStart, facts: Fields) {
        self.0.lock().insert(id, (start, facts));
    }

    pub(crate) fn has(&self, id: ProposalId) -> bool {
        self.0.lock().contains_key(&id)
    }

    /// The read that gave the intent's facts, unless a run has touched its targets since. The
    /// caller takes the targets' locks in the same transaction, so none can from here on.
    pub(crate) fn take_untouched(
        &self,
        view: &mut dyn Snapshot,
        proposal: &Proposal,
    ) -> Result<Option<ReadStart>> {
        let Some((start, facts)) = self.0.lock().remove(&proposal.id()) else { return Ok(None) };
        let holds = proposal.intent().facts.as_ref() == Some(&facts)
            && !view.touched_since(proposal, start.audit_id)?;
        Ok(holds.then_some(start))
    }

    pub(crate) fn forget_stale(&self) {
        self.0.lock().retain(|_, (start, _)| start.is_fresh());
    }
}
