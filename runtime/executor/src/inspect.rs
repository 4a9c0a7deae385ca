//! Reads a target under a `read` grant: the facts for a plan, or the answer to a read action.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use tokio::time::Instant;
use writgate_core::{
    code::Code,
    grant::ReadPermit,
    lifecycle::executor::{Context, Event, Inspected, step},
    proposal::{Kind, Proposal, Stage},
    value::{Failure, Fields},
};
use writgate_metrics::Phase;
use writgate_store::{Result, Step, Storage, Transaction, Turn};

use crate::{Action, Executor, Inspection, exchanges::noting, own_reads::ReadStart, stop_or_doubt};

const QUICK_READ: Duration = Duration::from_millis(300);

type Facts = Result<Fields, Failure>;

impl<S: Storage> Executor<S> {
    /// The first read of a proposal, unless it is not this executor's to do. It ends when its grant
    /// does, however slow the target is.
    pub fn inspect(self: &Arc<Self>, proposal: &Proposal) -> Option<BoxFuture<'static, Inspected>> {
        let action = self.setup.load().action_of(proposal)?;
        let (permit, now) = (self.permit_to_inspect(proposal), self.store.now());
        let time_left = proposal.stage().due().unwrap_or(now).since(now);
        let (executor, proposal) = (self.clone(), proposal.clone());
        Some(Box::pin(noting(async move {
            let read = executor.read_facts(&*action, &proposal, permit?);
            let message =
                "Its target was not read in time, so it was dropped. It will not run later.";
            let read = tokio::time::timeout(time_left, read).await;
            read.unwrap_or_else(|_| Err(Failure::new(Code::PlanningTimedOut, message)))
        })))
    }

    /// Takes what [`Self::inspect`] gave into a proposal, and leaves it to the caller to save.
    pub fn inspected(&self, proposal: &mut Proposal, (facts, exchanges): Inspected) -> Result<()> {
        let (keys, timing) = (&self.store.keys(), &self.setup.load().timing);
        let cx = Context { now: self.store.now(), keys, timing, node: &self.node };
        proposal.note_exchanges(exchanges);
        step(proposal, Event::Inspected(facts), &cx)?;
        Ok(())
    }

    /// Claims a stored proposal, and records what `inspection` gives, unless another executor has it.
    pub fn record_inspection(
        self: &Arc<Self>,
        tx: &mut dyn Transaction,
        proposal: Proposal,
        inspection: BoxFuture<'static, Inspected>,
    ) -> Result<()> {
        if tx.claim_inspection(proposal.id(), &self.node, self.setup.load().timing.lease.0)? {
            let (spawner, recorder) = (self.clone(), self.clone());
            let record = async move { recorder.record_facts(proposal, inspection.await).await };
            tx.after_commit(Box::new(move || spawner.spawn(record)));
        }
        Ok(())
    }

    async fn record_facts(self: &Arc<Self>, mut proposal: Proposal, (facts, exchanges): Inspected) {
        proposal.note_exchanges(exchanges);
        let (id, turn, executor) =
            (proposal.id(), Turn::to_take(&[Step::Record], &proposal), self.clone());
        let recorded = self.store.transact(turn, move |tx| match tx.is_current(&proposal)? {
            true => executor.step_and_save(tx, &mut proposal, Event::Inspected(facts)),
            false => Ok(()),
        });
        // Nothing was sent, so a read that is lost only lets the proposal run out of time.
        if let Err(error) = recorded.await {
            tracing::error!(proposal_id = %id, %error, "what was inspected cannot be recorded");
        }
    }

    /// For a proposal that no pause held a moment ago, and that other executors leave alone for now.
    /// Only a slow read is then worth a commit that reserves it.
    pub(crate) async fn inspect_at_once(self: &Arc<Self>, proposal: Proposal) -> Result<()> {
        let Some(mut inspection) = self.inspect(&proposal) else { return Ok(()) };
        if let Ok(facts) = tokio::time::timeout(QUICK_READ, &mut inspection).await {
            self.record_facts(proposal, facts).await;
            return Ok(());
        }
        let (executor, turn) = (self.clone(), Turn::to_take(&[Step::Claim], &proposal));
        self.store
            .transact(turn, move |tx| executor.record_inspection(tx, proposal, inspection))
            .await
    }

    pub(crate) fn claim_inspection(
        self: &Arc<Self>,
        tx: &mut dyn Transaction,
        mut proposal: Proposal,
    ) -> Result<()> {
        let Stage::Inspecting { deadline } = *proposal.stage() else {
            return tx.refile_if_misplaced(&proposal);
        };
        // One whose time has run out is the gate's to end.
        let Some(inspection) = self.inspect(&proposal).filter(|_| tx.now() < deadline) else {
            return Ok(());
        };
        if proposal.record().kind != Kind::Read
            && let Some(paused) = stop_or_doubt(&proposal, tx.pause_refusal(proposal.intent()))
        {
            let stopped = Event::Stopped { stop: paused, spent_at: None };
            return self.step_and_save(tx, &mut proposal, stopped);
        }
        self.record_inspection(tx, proposal, inspection)
    }

    fn permit_to_inspect(&self, proposal: &Proposal) -> Result<ReadPermit, Failure> {
        if proposal.record().kind != Kind::Read {
            self.setup.load().writing.check()?;
        }
        Ok(proposal.verified_grant(&self.store.keys())?.into_read_permit(self.store.now())?)
    }

    /// A refusal comes as the agent may hear it.
    pub(crate) async fn read_facts(
        &self,
        action: &dyn Action,
        proposal: &Proposal,
        permit: ReadPermit,
    ) -> Facts {
        let _timer = writgate_metrics::time(Phase::Inspect);
        let start = ReadStart { at: Instant::now(), audit_id: self.store.last_audit_id() };
        let Inspection { facts, has_heard } = action.inspect(&permit, self.store.clock()).await;
        let facts = facts
            .map_err(|cause| if has_heard { proposal.record().masked(cause) } else { cause })?;
        if !action.is_read() {
            self.own_reads.remember(proposal.id(), start, facts.clone());
        }
        Ok(facts)
    }
}
