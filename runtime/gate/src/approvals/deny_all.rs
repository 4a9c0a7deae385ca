//! Denies many proposals of one agent at once.
//!
//! Invariant: it denies only those that were counted for the person, never one that came later.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::future::join_all;
use writgate_core::{
    audit::{AuditId, Event},
    identity::Person,
    proposal::{Proposal, State},
};
use writgate_store::Filter;

use crate::{Cause, Gate, Refusal, access::decided_by, status::MAX_PENDING_COUNTED};

const DENIED_AT_ONCE: usize = 100;

/// How many pending proposals of each agent a person may decide.
pub struct Counted {
    pub by_agent: BTreeMap<String, u32>,
    /// The audit log's last entry at the time of the count.
    pub through: AuditId,
}

impl Gate {
    pub async fn count_to_decide(&self, person: &Person) -> Result<Counted, Refusal> {
        let theirs = decided_by(person, false);
        let counted = self.store.scan(move |view| {
            let (by_agent, _) = view.pending_by_agent(&theirs, MAX_PENDING_COUNTED)?;
            Ok(Counted { by_agent, through: view.audit_end()?.id })
        });
        Ok(counted.await?)
    }

    /// Denies those of the `count` that [`Self::count_to_decide`] found at the entry `through`
    /// which still wait as they did then, and says how many that were.
    pub async fn deny_all(
        self: &Arc<Self>,
        person: &Person,
        agent: &str,
        (count, through): (usize, AuditId),
        note: Option<String>,
    ) -> Result<usize, Refusal> {
        let note = self.check_note(note)?;
        let (mut counted, mut after) = (Vec::new(), None);
        while counted.len() < count {
            let filter = |_| Filter {
                state: Some(State::Pending),
                agent: Some(agent.into()),
                oldest_first: true,
                one_for_each_batch: true,
                after,
                ..Filter::of(decided_by(person, false), DENIED_AT_ONCE)
            };
            let page = self.list(person, filter).await?;
            for each in page.proposals.iter().filter(|each| *each.intent().agent.name == *agent) {
                if counted.len() < count && self.has_waited_since(each, through).await? {
                    counted.push((each.id(), each.intent().batch));
                }
            }
            after = page.next;
            if after.is_none() {
                break;
            }
        }
        let mut denied = 0;
        for some in counted.chunks(DENIED_AT_ONCE) {
            let denials: Vec<_> = some
                .iter()
                .map(|(id, place)| async {
                    match *place {
                        Some(place) => {
                            self.deny_batch(person, place.id, note.clone()).await.map(drop)
                        }
                        None => self.deny(person, *id, note.clone()).await.map(drop),
                    }
                })
                .collect();
            for denial in join_all(denials).await {
                match denial {
                    Ok(()) => denied += 1,
                    // Someone else has decided it meanwhile.
                    Err(refusal) if refusal.cause == Cause::Conflict => {}
                    Err(refusal) => return Err(refusal),
                }
            }
        }
        Ok(denied)
    }

    /// Whether it was put before people by that audit entry. Its id cannot tell, since a proposal
    /// that was made earlier can be escalated later.
    async fn has_waited_since(&self, pending: &Proposal, entry: AuditId) -> Result<bool, Refusal> {
        if pending.audit_id().is_some_and(|last| last <= entry) {
            return Ok(true);
        }
        let records = self.timeline(pending).await?;
        let asked = records.iter().rfind(|record| record.link.event == Event::Escalated);
        Ok(asked.is_some_and(|record| record.link.id <= entry))
    }
}
