//! Drives one run, from its spent grant to its recorded outcome.

mod apply;
mod settle;

use std::{convert::Infallible, future::pending, sync::Arc, time::Duration};

use writgate_core::{
    grant::SpentGrant,
    lifecycle::{
        executor::Event,
        run::{Drift, Ending},
    },
    plan::Exchange,
    proposal::{Kind, Proposal, State},
    time::Timestamp,
};
use writgate_store::{FaultLog, Result, Step, Storage, StoreError, Transaction, Turn};

use crate::{Action, Executor, exchanges::noting, leases::Lease, own_reads::ReadStart};

const RECORD_AGAIN: Duration = Duration::from_millis(200);
const QUICK_READ_BACK: Duration = Duration::from_millis(500);

pub(crate) struct Run<S> {
    pub executor: Arc<Executor<S>>,
    /// As it was set up when the run began.
    pub action: Arc<dyn Action>,
    pub proposal: Proposal,
    _lease: Lease,
}

impl<S: Storage> Executor<S> {
    pub(crate) fn new_run(self: &Arc<Self>, action: Arc<dyn Action>, proposal: Proposal) -> Run<S> {
        Run {
            _lease: self.leases.hold(proposal.intent()),
            executor: self.clone(),
            action,
            proposal,
        }
    }

    /// Gives the proposal as it is saved, unless the ending came too late to count.
    pub(crate) fn record_ending(
        &self,
        tx: &mut dyn Transaction,
        ours: Proposal,
        ending: Ending,
        exchanges: Vec<Exchange>,
    ) -> Result<Option<Proposal>> {
        let (mut proposal, event) = if tx.is_current(&ours)? {
            (ours, Event::Ended(ending))
        } else {
            let Some(stored) = tx.load(ours.id())? else { return Ok(None) };
            (stored, Event::EndedLate(ours.grant_id(), ending))
        };
        let revision = proposal.revision();
        proposal.note_exchanges(exchanges);
        self.step_and_save(tx, &mut proposal, event)?;
        Ok(Some(proposal).filter(|saved| saved.revision() > revision))
    }
}

impl<S: Storage> Run<S> {
    pub(crate) async fn carry_out(self, grant: SpentGrant, own_read: Option<ReadStart>) {
        let (run, permit) = (Arc::new(self), grant.read_permit());
        let mut read_back_began = None;
        let ending = async {
            let is_fresh = own_read.is_some_and(ReadStart::is_fresh);
            let writes = match grant.check_drift(&run.proposal, is_fresh) {
                Drift::NoReadNeeded(writes) => writes,
                Drift::ReadNeeded(check) => {
                    let read = run.executor.read_facts(&*run.action, &run.proposal, permit.clone());
                    check.compare(read.await)?
                }
            };
            let delivered = run.apply(writes).await?;
            read_back_began = Some(run.executor.store.now());
            tokio::select! {
                biased;
                ending = run.settle(&permit, &delivered) => Ok(ending),
                never = run.make_room_for_halts() => match never {},
            }
        };
        let (Ok(ending) | Err(ending), exchanges) = noting(ending).await;
        run.record(ending, exchanges, read_back_began).await;
    }

    /// A halt whose target is slow to come to rest must not hold up its agent's next one (P9).
    async fn make_room_for_halts(&self) -> Infallible {
        if self.proposal.record().kind == Kind::Halt {
            tokio::time::sleep(QUICK_READ_BACK).await;
            let (store, id) = (&self.executor.store, self.proposal.id());
            let noted = store.transact(Turn::of(&self.proposal), move |tx| tx.note_halt_sent(id));
            if let Err(error) = noted.await {
                tracing::warn!(proposal_id = %id, %error, "further halts may wait for this one's read-back");
            }
        }
        pending().await
    }

    /// Only this run knows what it sent, so it keeps trying for as long as the store is away.
    async fn record(
        &self,
        ending: Ending,
        exchanges: Vec<Exchange>,
        read_back_began: Option<Timestamp>,
    ) {
        let (id, mut faults) = (self.proposal.id(), FaultLog::default());
        loop {
            let (executor, mut ours, ending) =
                (self.executor.clone(), self.proposal.clone(), ending.clone());
            ours.note_read_back(read_back_began);
            let exchanges = exchanges.clone();
            let record =
                move |tx: &mut dyn Transaction| executor.record_ending(tx, ours, ending, exchanges);
            match self
                .executor
                .store
                .transact(Turn::to_take(&[Step::Record], &self.proposal), record)
                .await
            {
                Ok(proposal) => return proposal.iter().for_each(log_outcome),
                Err(
                    error @ (StoreError::Unavailable(_)
                    | StoreError::InDoubt(_)
                    | StoreError::Overloaded),
                ) => {
                    if faults.is_due(&error) {
                        tracing::warn!(proposal_id = %id, %error, "an outcome waits for the store");
                    }
                    tokio::time::sleep(RECORD_AGAIN).await;
                }
                Err(error) => {
                    return tracing::error!(proposal_id = %id, %error, "an outcome cannot be recorded");
                }
            }
        }
    }
}

pub(crate) fn log_outcome(proposal: &Proposal) {
    let (proposal_id, intent, code) = (proposal.id(), proposal.intent(), proposal.code());
    let (agent, action, code) = (&*intent.agent.name, &*intent.action, code.as_str());
    match proposal.state() {
        State::Planning => {}
        state @ (State::Failed | State::Unconfirmed) => {
            tracing::warn!(%proposal_id, agent, action, code, "{state}");
        }
        state => tracing::info!(%proposal_id, agent, action, code, "{state}"),
    }
}
