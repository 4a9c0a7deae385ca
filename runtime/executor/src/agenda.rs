//! Finds the inspections and the runs that this executor can begin, and begins each in a job of its own.

use std::{collections::BTreeSet, sync::Arc};

use futures_util::future::join_all;
use parking_lot::Mutex;
use writgate_core::{keys::Role, lifecycle::Queue, names::ProposalId, proposal::Proposal};
use writgate_store::{Read, Result, Step, Storage, Transaction, Turn, WorkItem};

use crate::{Executor, LOOK_AGAIN};

/// Each is authenticated as it is loaded, which must not keep a thread from other work for long.
const LOADED_AT_ONCE: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Work {
    Run,
    Inspection,
}

/// The work whose jobs the store has not answered yet.
#[derive(Default)]
pub(crate) struct Taking(Mutex<BTreeSet<(Work, ProposalId)>>);

impl<S: Storage> Executor<S> {
    pub(crate) async fn take_work(self: &Arc<Self>) {
        loop {
            if let Err(error) = self.look_at_agenda().await {
                tracing::error!(%error, "the executor cannot look for work");
                tokio::time::sleep(LOOK_AGAIN).await;
            }
            self.own_reads.forget_stale();
            let woken = self.store.wakers().work_for(Role::Executor);
            let _ = tokio::time::timeout(LOOK_AGAIN, woken).await;
        }
    }

    async fn look_at_agenda(self: &Arc<Self>) -> Result<()> {
        let found = self.find_work().await?;
        for some in found.chunks(LOADED_AT_ONCE) {
            let ids = Vec::from_iter(some.iter().map(|(_, id)| *id));
            let loaded = self.store.query(Read::Urgent, move |view| view.load_all(&ids)).await?;
            self.taking.0.lock().extend(some);
            let (executor, all) = (self.clone(), some.to_vec().into_iter().zip(loaded));
            self.spawn(async move {
                join_all(all.map(|((work, id), known)| executor.take(work, id, known))).await;
            });
        }
        Ok(())
    }

    /// Halts come first among the runs, and among the inspections.
    async fn find_work(&self) -> Result<Vec<(Work, ProposalId)>> {
        // Before the look, which can still list what a job takes meanwhile.
        let (setup, node, taking) = (self.setup(), self.node.clone(), self.taking.0.lock().clone());
        let look = self.store.query(Read::Urgent, move |view| {
            let (runnable, inspections) = (view.runnable()?, view.inspections_for(&node)?);
            let runnable = setup.ready(view, Queue::Approved, runnable)?;
            let inspections = setup.ready(view, Queue::Inspecting, inspections)?;
            let all =
                |work, items: Vec<WorkItem>| items.into_iter().map(move |item| (work, item.id));
            let found = all(Work::Run, runnable).chain(all(Work::Inspection, inspections));
            Ok(Vec::from_iter(found.filter(|each| !taking.contains(each))))
        });
        let found = look.await?;
        // What it has just inspected is still its own.
        let (mut ours, others): (Vec<_>, _) =
            found.iter().map(|(_, id)| *id).partition(|id| self.own_reads.has(*id));
        ours.extend(self.store.claim(&self.node, others).await?);
        let ours = BTreeSet::from_iter(ours);
        Ok(found.into_iter().filter(|(_, id)| ours.contains(id)).collect())
    }

    /// `known` is the proposal as it was just loaded, if it could be.
    async fn take(self: &Arc<Self>, work: Work, id: ProposalId, known: Option<Proposal>) {
        let steps: &[_] = if work == Work::Run { &[Step::Spend] } else { &[Step::Claim] };
        let turn = known.as_ref().map_or(Turn::ROUTINE, |known| Turn::to_take(steps, known));
        let executor = self.clone();
        let job = move |tx: &mut dyn Transaction| {
            let Some(proposal) = tx.refresh(id, known, Role::Executor)? else { return Ok(()) };
            match work {
                Work::Run => executor.start_run(tx, proposal),
                Work::Inspection => executor.claim_inspection(tx, proposal),
            }
        };
        if let Err(error) = self.store.transact(turn, job).await {
            tracing::error!(proposal_id = %id, %error, "the executor cannot take a proposal up");
        }
        self.taking.0.lock().remove(&(work, id));
    }
}
