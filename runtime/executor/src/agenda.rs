//! Finds the inspections and the runs that this executor can begin, and begins each in a job of its own.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};
use writgate_core::{
    keys::Role,
    lifecycle::Queue,
    names::ProposalId,
    proposal::{Kind, Proposal, Stage},
};
use writgate_store::{
    FaultLog, Handover, Lock, Read, Result, Snapshot, Step, Storage, StoreError, Transaction, Turn,
    Wanted, WorkItem,
};

use crate::{Executor, LOOK_AGAIN};

/// Each is authenticated as it is loaded, which must not keep a thread from other work for long.
const LOADED_AT_ONCE: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Work {
    Run,
    Inspection,
}

/// How the executor came to know of work.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    /// It lists no run that must wait.
    Agenda,
    /// The process that saved the proposal has named it. That spares a round trip to the store.
    Hint,
}

enum Taken {
    Done,
    /// It is still approved.
    MustWait,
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
        let (mut next_look, mut faults) = (Instant::now(), FaultLog::default());
        loop {
            let woken = timeout_at(next_look, self.store.wakers().work_for(Role::Executor));
            let work = woken.await.unwrap_or_default();
            self.take_handed(&work.handed);
            if work.needs_look || Instant::now() >= next_look {
                if let Err(error) = self.look_at_agenda().await {
                    if faults.is_due(&error) {
                        log_fault(&error);
                    }
                    tokio::time::sleep(LOOK_AGAIN).await;
                }
                self.own_reads.forget_stale();
                next_look = Instant::now() + LOOK_AGAIN;
            }
        }
    }

    fn take_handed(self: &Arc<Self>, handed: &[Handover]) {
        let setup = self.setup.load();
        let found = handed.iter().filter(|it| setup.may_serve(it)).map(|it| match it.queue {
            Queue::Approved => (Work::Run, it.id),
            _ => (Work::Inspection, it.id),
        });
        self.take_all(found.collect(), Source::Hint);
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
        self.take_all(look.await?, Source::Agenda);
        Ok(())
    }

    /// The agenda has halts first among the runs, and among the inspections.
    fn take_all(self: &Arc<Self>, mut found: Vec<(Work, ProposalId)>, source: Source) {
        found.retain(|each| self.taking.0.lock().insert(*each));
        if found.is_empty() {
            return;
        }
        let executor = self.clone();
        self.spawn(async move {
            for some in found.chunks(LOADED_AT_ONCE) {
                executor.claim_and_take(some, source).await;
            }
        });
    }

    async fn claim_and_take(self: &Arc<Self>, all: &[(Work, ProposalId)], source: Source) {
        let wanted = all.iter().map(|&(_, id)| Wanted { id, is_own: self.own_reads.has(id) });
        let claimed = self.store.claim(&self.node, wanted.collect(), |view, ids| {
            let loaded = ids.into_iter().map(|id| {
                let proposal = view.load_if_trusted(id)?;
                let known = proposal
                    .map(|it| Known { is_free: is_free_to_inspect(view, &it), proposal: it });
                Ok((id, known))
            });
            loaded.collect::<Result<BTreeMap<_, _>>>()
        });
        let mut claimed = claimed.await.inspect_err(log_fault).unwrap_or_default();
        // A hint can be out of date. What is wrong with a proposal is left to a look to report.
        let is_as_named =
            |work, known: &Option<Known>| match known.as_ref().map(|it| it.proposal.stage()) {
                Some(Stage::Approved { .. }) => work == Work::Run,
                Some(Stage::Inspecting { .. }) => work == Work::Inspection,
                _ => false,
            };
        let mut ours = Vec::new();
        // From the end, since a later hint about the same proposal outdates an earlier one.
        for &(work, id) in all.iter().rev() {
            match claimed
                .remove(&id)
                .filter(|known| source == Source::Agenda || is_as_named(work, known))
            {
                Some(known) => ours.push((work, id, known)),
                None => self.release(work, id),
            }
        }
        let (executor, ours) = (self.clone(), ours.into_iter().rev());
        self.spawn(async move {
            join_all(ours.map(|(work, id, known)| executor.take(work, id, known, source))).await;
        });
    }

    fn release(&self, work: Work, id: ProposalId) {
        self.taking.0.lock().remove(&(work, id));
    }

    async fn take(
        self: &Arc<Self>,
        work: Work,
        id: ProposalId,
        known: Option<Known>,
        source: Source,
    ) {
        let taken = match known {
            Some(Known { proposal, is_free: true })
                if work == Work::Inspection && self.store.has_claims() =>
            {
                self.inspect_at_once(proposal).await.map(|()| Taken::Done)
            }
            known => self.take_in_job(work, id, known.map(|known| known.proposal)).await,
        };
        self.release(work, id);
        match taken {
            // The run that it waits for may have ended meanwhile, and the look after that passed it over.
            Ok(Taken::MustWait) if source == Source::Hint => {
                self.store.wakers().ask_for_look(Role::Executor)
            }
            Ok(_) => {}
            Err(error) => {
                tracing::error!(proposal_id = %id, %error, "the executor cannot take a proposal up")
            }
        }
    }

    async fn take_in_job(
        self: &Arc<Self>,
        work: Work,
        id: ProposalId,
        known: Option<Proposal>,
    ) -> Result<Taken> {
        let steps: &[_] = if work == Work::Run { &[Step::Spend] } else { &[Step::Claim] };
        let turn = match &known {
            Some(known) => Turn::to_take(steps, known),
            None => Turn::ROUTINE.locking(Lock::Proposal(id)),
        };
        let executor = self.clone();
        let job = move |tx: &mut dyn Transaction| {
            let Some(mut proposal) = tx.refresh(id, known, Role::Executor)? else {
                return Ok(Taken::Done);
            };
            if work == Work::Inspection {
                return executor.claim_inspection(tx, proposal).map(|()| Taken::Done);
            }
            executor.start_run(tx, &mut proposal)?;
            Ok(if matches!(proposal.stage(), Stage::Approved { .. }) {
                Taken::MustWait
            } else {
                Taken::Done
            })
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
