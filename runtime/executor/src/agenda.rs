//! Finds the inspections and the runs that this executor can begin, and begins each in a job of its own.

use std::{collections::BTreeSet, sync::Arc};

use futures_util::future::{join, join_all};
use parking_lot::Mutex;
use writgate_core::{
    keys::Role,
    lifecycle::Queue,
    names::ProposalId,
    proposal::{Kind, Proposal, Stage},
};
use writgate_store::{
    Lock, Read, Result, Snapshot, Step, Storage, StoreError, Transaction, Turn, WorkItem,
};

use crate::{Executor, LOOK_AGAIN};

/// Each is authenticated as it is loaded, which must not keep a thread from other work for long.
const LOADED_AT_ONCE: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Work {
    Run,
    Inspection,
}

/// The work that was found, until the store has answered its job.
#[derive(Default)]
pub(crate) struct Taking(Mutex<BTreeSet<(Work, ProposalId)>>);

/// A proposal as it was just loaded.
struct Known {
    proposal: Proposal,
    /// Its target may be read at once.
    is_free: bool,
}

fn log_fault(error: &StoreError) {
    tracing::error!(%error, "the executor cannot look for work");
}

impl<S: Storage> Executor<S> {
    pub(crate) async fn take_work(self: &Arc<Self>) {
        loop {
            if let Err(error) = self.look_at_agenda().await {
                log_fault(&error);
                tokio::time::sleep(LOOK_AGAIN).await;
            }
            self.own_reads.forget_stale();
            let woken = self.store.wakers().work_for(Role::Executor);
            let _ = tokio::time::timeout(LOOK_AGAIN, woken).await;
        }
    }

    /// It leaves all but the look to a task, so that the next look need not wait.
    async fn look_at_agenda(self: &Arc<Self>) -> Result<()> {
        // Before the look, which can still list what a job takes meanwhile.
        let (setup, node, taking) = (self.setup(), self.node.clone(), self.taking.0.lock().clone());
        let look = self.store.query(Read::Urgent, move |view| {
            view.read_work_ahead(&node)?;
            let (runnable, inspections) = (view.runnable()?, view.inspections_for(&node)?);
            let runnable = setup.ready(view, Queue::Approved, runnable)?;
            let inspections = setup.ready(view, Queue::Inspecting, inspections)?;
            let all =
                |work, items: Vec<WorkItem>| items.into_iter().map(move |item| (work, item.id));
            let found = all(Work::Run, runnable).chain(all(Work::Inspection, inspections));
            Ok(Vec::from_iter(found.filter(|each| !taking.contains(each))))
        });
        let found = look.await?;
        if !found.is_empty() {
            self.taking.0.lock().extend(&found);
            self.spawn(self.clone().take_all(found));
        }
        Ok(())
    }

    /// Halts come first among the runs, and among the inspections.
    async fn take_all(self: Arc<Self>, found: Vec<(Work, ProposalId)>) {
        // What it has just inspected is still its own.
        let (own, others): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|(_, id)| self.own_reads.has(*id));
        let claim_others = async {
            let claimed =
                self.store.claim(&self.node, others.iter().map(|(_, id)| *id).collect()).await;
            let claimed = BTreeSet::from_iter(claimed.inspect_err(log_fault).unwrap_or_default());
            let (ours, theirs): (_, Vec<_>) =
                others.iter().partition(|(_, id)| claimed.contains(id));
            self.release(&theirs);
            self.load_and_take(ours).await
        };
        join(self.load_and_take(own), claim_others).await;
    }

    async fn load_and_take(self: &Arc<Self>, all: Vec<(Work, ProposalId)>) {
        for some in all.chunks(LOADED_AT_ONCE) {
            let ids = Vec::from_iter(some.iter().map(|(_, id)| *id));
            let load = self.store.query(Read::Urgent, move |view| {
                let loaded = view.load_all(&ids)?.into_iter();
                let with_pauses = loaded.map(|known| {
                    known.map(|proposal| Known {
                        is_free: is_free_to_inspect(view, &proposal),
                        proposal,
                    })
                });
                Ok(Vec::from_iter(with_pauses))
            });
            let loaded = load.await;
            let Ok(loaded) = loaded.inspect_err(log_fault) else {
                self.release(some);
                continue;
            };
            let (executor, all) = (self.clone(), Vec::from_iter(some.iter().copied().zip(loaded)));
            self.spawn(async move {
                join_all(all.into_iter().map(|((work, id), known)| executor.take(work, id, known)))
                    .await;
            });
        }
    }

    fn release(&self, all: &[(Work, ProposalId)]) {
        let mut taking = self.taking.0.lock();
        all.iter().for_each(|each| _ = taking.remove(each));
    }

    async fn take(self: &Arc<Self>, work: Work, id: ProposalId, known: Option<Known>) {
        let taken = match known {
            Some(Known { proposal, is_free: true })
                if work == Work::Inspection && self.store.has_claims() =>
            {
                self.inspect_at_once(proposal).await
            }
            known => self.take_in_job(work, id, known.map(|known| known.proposal)).await,
        };
        if let Err(error) = taken {
            tracing::error!(proposal_id = %id, %error, "the executor cannot take a proposal up");
        }
        self.release(&[(work, id)]);
    }

    async fn take_in_job(
        self: &Arc<Self>,
        work: Work,
        id: ProposalId,
        known: Option<Proposal>,
    ) -> Result<()> {
        let steps: &[_] = if work == Work::Run { &[Step::Spend] } else { &[Step::Claim] };
        let turn = match &known {
            Some(known) => Turn::to_take(steps, known),
            None => Turn::ROUTINE.locking(Lock::Proposal(id)),
        };
        let executor = self.clone();
        let job = move |tx: &mut dyn Transaction| {
            let Some(proposal) = tx.refresh(id, known, Role::Executor)? else { return Ok(()) };
            match work {
                Work::Run => executor.start_run(tx, proposal),
                Work::Inspection => executor.claim_inspection(tx, proposal),
            }
        };
        self.store.transact(turn, job).await
    }
}

/// A halt is not, since its claim is what counts it among its agent's that are under way.
fn is_free_to_inspect(view: &mut dyn Snapshot, proposal: &Proposal) -> bool {
    matches!(proposal.stage(), Stage::Inspecting { deadline } if view.now() < *deadline)
        && match proposal.record().kind {
            Kind::Halt => false,
            Kind::Read => true,
            _ => matches!(view.pause_refusal(proposal.intent()), Ok(None)),
        }
}
