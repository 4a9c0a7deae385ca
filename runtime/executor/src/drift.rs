//! Checks, just before the first write, that the facts of a plan still hold.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;
use writgate_core::{
    audit::AuditId,
    code::Code,
    grant::ReadPermit,
    names::ProposalId,
    proposal::{Denial, Kind, Proposal},
    value::{Failure, Fields},
};
use writgate_store::{Result, Store, View};

use crate::{Executor, Served, run::Ending};

/// How long facts that this executor read itself stand in for a further read.
const FRESH_FOR: Duration = Duration::from_secs(1);
const MAX_REPLANS: u32 = 3;

/// When a read began, by the clock and by the audit log.
#[derive(Clone, Copy)]
pub(crate) struct Began {
    at: Instant,
    audit_id: AuditId,
}

impl Began {
    fn is_fresh(self) -> bool {
        self.at.elapsed() < FRESH_FOR
    }
}

/// The facts that this executor read a moment ago.
#[derive(Default)]
pub(crate) struct OwnReads(Mutex<HashMap<ProposalId, (Began, Fields)>>);

impl OwnReads {
    pub(crate) fn begin(&self, store: &Store) -> Began {
        Began { at: Instant::now(), audit_id: store.last_audit_id() }
    }

    pub(crate) fn remember(&self, id: ProposalId, began: Began, facts: Fields) {
        self.0.lock().insert(id, (began, facts));
    }

    /// The read that gave the intent's facts, unless a run has touched its targets since. The
    /// caller takes the targets' locks in the same transaction, so none can from here on.
    pub(crate) fn take_untouched(
        &self,
        view: &mut View,
        proposal: &Proposal,
    ) -> Result<Option<Began>> {
        let Some((began, facts)) = self.0.lock().remove(&proposal.id()) else { return Ok(None) };
        let holds = proposal.intent().facts.as_ref() == Some(&facts)
            && !view.touched_since(proposal, began.audit_id)?;
        Ok(holds.then_some(began))
    }

    pub(crate) fn forget_stale(&self) {
        self.0.lock().retain(|_, (began, _)| began.is_fresh());
    }
}

impl Executor {
    /// `Err` is how the run ends, with nothing sent.
    pub(crate) async fn check_drift(
        &self,
        served: &Served,
        proposal: &Proposal,
        permit: ReadPermit,
        own_read: Option<Began>,
    ) -> Result<(), Ending> {
        let record = proposal.record();
        let Some(old) = &proposal.intent().facts else { return Ok(()) };
        // However quick a person was, what they approved is held against a read that follows their vote.
        let is_fresh = record.votes.is_empty() && own_read.is_some_and(Began::is_fresh);
        if record.kind == Kind::Halt || is_fresh {
            return Ok(());
        }
        let new = self.read_facts(served, record, permit).await;
        let new = new.map_err(|cause| Ending::Denied(cause.into()))?;
        if new == *old {
            return Ok(());
        }
        Err(if !record.votes.is_empty() {
            Ending::Denied(denial(
                "The target changed after a person had approved it",
                proposal,
                new,
            ))
        } else if record.replans >= MAX_REPLANS {
            Ending::Denied(denial(
                "The target kept changing while it was being planned",
                proposal,
                new,
            ))
        } else {
            Ending::Drifted(new)
        })
    }
}

pub(crate) fn denial(why: &str, proposal: &Proposal, new: Fields) -> Denial {
    let shown = match proposal.record().cover {
        Some(_) => "only people are shown how",
        None => "`observed` has the old facts and the new",
    };
    let message = format!("{why}; {shown}. Propose it again if it is still right.");
    let old = proposal.intent().facts.clone().unwrap_or_default();
    let both = [("old".into(), old.into()), ("new".into(), new.into())];
    Denial {
        observed: Some(both.into_iter().collect()),
        ..Failure::new(Code::Drift, message).into()
    }
}
