//! Tells other processes, through the store, that this one's runs are still alive.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc};

use parking_lot::Mutex;
use writgate_core::{intent::Intent, names::ProposalId};
use writgate_store::{FaultLog, Storage, Turn};

use crate::Executor;

/// Counted, since a proposal that was planned anew can start again before its first run is gone.
#[derive(Clone, Default)]
pub(crate) struct Leases(Arc<Mutex<BTreeMap<ProposalId, (u32, Intent)>>>);

/// The proposal's lease is renewed for as long as this lives.
pub(crate) struct Lease {
    leases: Leases,
    id: ProposalId,
}

impl Leases {
    pub(crate) fn hold(&self, intent: &Intent) -> Lease {
        let id = intent.proposal_id;
        self.0.lock().entry(id).or_insert_with(|| (0, intent.clone())).0 += 1;
        Lease { leases: self.clone(), id }
    }

    pub(crate) fn holds(&self, id: ProposalId) -> bool {
        self.0.lock().contains_key(&id)
    }

    /// The other proposals with a run here that ask for the same.
    pub(crate) fn like(&self, intent: &Intent) -> Vec<ProposalId> {
        let held = self.0.lock();
        let same = held.iter().filter(|(_, (_, its))| its.asks_the_same_as(intent));
        same.map(|(id, _)| *id).filter(|id| *id != intent.proposal_id).collect()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut held = self.leases.0.lock();
        match held.get_mut(&self.id) {
            Some((count, _)) if *count > 1 => *count -= 1,
            _ => drop(held.remove(&self.id)),
        }
    }
}

impl<S: Storage> Executor<S> {
    pub(crate) async fn renew_leases(&self) -> Infallible {
        let mut faults = FaultLog::default();
        loop {
            let lease = self.setup.load().timing.lease.0;
            // Two renewals in a row can fail before a run is taken for crashed.
            tokio::time::sleep(lease / 3).await;
            let held: Vec<_> = self.leases.0.lock().keys().copied().collect();
            if held.is_empty() {
                continue;
            }
            let node = self.node.clone();
            let renewal = self.store.transact(Turn::URGENT, move |tx| {
                let until = tx.now() + lease;
                held.into_iter().try_for_each(|id| tx.renew_lease(id, &node, until))
            });
            if let Err(error) = renewal.await
                && faults.is_due(&error)
            {
                tracing::error!(%error, "the leases of running proposals cannot be renewed");
            }
        }
    }
}
