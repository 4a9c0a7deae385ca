//! Has a proposal planned and judged, and commits the decision. A new proposal and a stored one take
//! the same way.

use std::{sync::Arc, time::Duration};

use writgate_core::{
    keys::Role,
    lifecycle::{
        Queue,
        gate::{Event, Judgement, charges_of},
    },
    names::ProposalId,
    proposal::{Kind, Proposal, Request, Stage},
    value::Failure,
};
use writgate_metrics::Phase;
use writgate_store::{Handover, Lock, Read, Result, Snapshot, Step, Storage, Transaction, Turn};

use crate::{
    Config, Gate,
    effects::{advance, log_state},
};

/// How long a request is held for its first decision, even without `wait`.
pub(crate) const GRACE: Duration = Duration::from_millis(500);
/// Each is authenticated as it is loaded, which must not keep a thread from other work for long.
pub(crate) const LOADED_AT_ONCE: usize = 64;

impl<S: Storage, C: Config> Gate<S, C> {
    /// Calls the handler, policy and the advisor. None of them touches the store. `said` is for the
    /// advisor.
    pub(crate) async fn judge(&self, setup: &C, proposal: &Proposal, said: &Request) -> Judgement {
        let (asked, record) = (proposal.intent(), proposal.record());
        let mut plan = None;
        if record.kind != Kind::Read {
            let _timer = writgate_metrics::time(Phase::Plan);
            // A guest's own limit does not count the time that it waits for its turn.
            let planning = setup.plan(asked, proposal.new_facts());
            plan = match tokio::time::timeout(setup.timing().planning.0, planning).await {
                Ok(Ok(plan)) => Some(plan),
                Ok(Err(refusal)) => return Judgement::Refused(refusal),
                Err(_) => return Judgement::Stopped(Failure::planning_timed_out()),
            };
        }
        let timer = writgate_metrics::time(Phase::Policy);
        let mut judgement = Judgement::of(proposal, plan, setup, self.store.now());
        drop(timer);
        if let Judgement::Ruled(ruled) = &mut judgement
            && setup.advisor_escalation(&asked.action, "").is_some()
            && ruled.is_for_advisor(record)
        {
            let _connection = self.budgets.begin_advice(&asked.agent.name).await;
            ruled.advice = Box::pin(setup.advise(ruled.intent(), said)).await;
        }
        judgement
    }

    /// Steps the proposal by the config that is in force now. The caller saves it.
    pub(crate) fn decide(
        &self,
        tx: &mut dyn Transaction,
        proposal: &mut Proposal,
        judgement: Judgement,
        judged_under: &Arc<C>,
    ) -> Result<()> {
        let (setup, pause) = (self.setup(), pause_of(tx, proposal)?);
        let is_outdated = !Arc::ptr_eq(&setup, judged_under);
        advance(tx, &*setup, proposal, Event::Judged { judgement, is_outdated, pause }).map(drop)
    }

    /// Saves a proposal that has been decided. An executor in this process may start it at once.
    pub(crate) fn start_or_save(
        &self,
        tx: &mut dyn Transaction,
        proposal: &mut Proposal,
    ) -> Result<()> {
        match (&self.executor, proposal.stage()) {
            _ if !proposal.has_moved() => Ok(()),
            (Some(executor), Stage::Approved { .. }) => executor.spend_and_save(tx, proposal),
            (_, Stage::Pending { .. } | Stage::Denied(_)) => {
                tx.save(proposal)?;
                log_state(tx, proposal);
                Ok(())
            }
            _ => tx.save(proposal),
        }
    }

    /// For a job that takes these steps, of which the last is the spend by an executor in this process.
    pub(crate) fn turn_to_decide(
        &self,
        steps: &'static [Step],
        proposal: &Proposal,
        judgement: &Judgement,
        setup: &C,
    ) -> Turn {
        let own_steps = steps.strip_suffix(&[Step::Spend]).filter(|_| self.executor.is_none());
        let turn = Turn::to_take(own_steps.unwrap_or(steps), proposal);
        let Judgement::Ruled(ruled) = judgement else { return turn };
        let charges = charges_of(ruled.intent(), proposal.record(), setup);
        let may_escalate = !judgement.allows() || !charges.is_empty();
        let turn = turn.granting(ruled.intent(), charges);
        if may_escalate { turn.locking(Lock::agent_of(proposal)) } else { turn }
    }

    /// Begins to decide the stored proposals whose facts have come.
    pub(crate) async fn decide_inspected(self: &Arc<Self>) -> Result<()> {
        // Before the look, which can still list what is decided meanwhile.
        let (setup, begun) = (self.setup(), self.planning.lock().clone());
        let found = self.store.query(Read::Quick, |view| view.unclaimed(Queue::Inspected)).await?;
        let ours = found.iter().filter(|item| {
            // Another gate may still have the config that it was admitted under.
            setup.action(&item.action).is_some_and(|spec| item.is_bound_to(spec))
                && !begun.contains(&item.id)
        });
        self.decide_all(&setup, ours.map(|item| item.id).collect()).await
    }

    /// The same for those that an executor has named.
    pub(crate) async fn decide_handed(self: &Arc<Self>, handed: &[Handover]) -> Result<()> {
        let mut ids = Vec::from_iter(handed.iter().map(|handover| handover.id));
        ids.retain(|id| !self.planning.lock().contains(id));
        self.decide_all(&self.setup(), ids).await
    }

    async fn decide_all(self: &Arc<Self>, setup: &Arc<C>, mut all: Vec<ProposalId>) -> Result<()> {
        all.retain(|id| !self.is_left_to_its_gate(*id));
        for ids in all.chunks(LOADED_AT_ONCE) {
            let wanted = ids.to_vec();
            let loaded = self.store.query(Read::Quick, move |view| view.load_all(&wanted)).await?;
            self.planning.lock().extend(ids);
            for (&id, known) in ids.iter().zip(loaded) {
                let (gate, setup) = (self.clone(), setup.clone());
                self.tasks.spawn(async move {
                    if let Err(error) = gate.decide_stored(setup, id, known).await {
                        tracing::error!(proposal_id = %id, %error, "a proposal cannot be planned");
                    }
                    gate.planning.lock().remove(&id);
                });
            }
        }
        Ok(())
    }

    /// A new proposal's request is still held by the gate that took it, so the others need not plan it too.
    fn is_left_to_its_gate(&self, id: ProposalId) -> bool {
        let now = self.store.now();
        (now - GRACE..=now + GRACE).contains(&id.made_at()) && !self.store.wakers().is_followed(id)
    }

    async fn decide_stored(
        self: &Arc<Self>,
        setup: Arc<C>,
        id: ProposalId,
        known: Option<Proposal>,
    ) -> Result<()> {
        let Some(mut proposal) = known else {
            let report = move |tx: &mut dyn Transaction| tx.load_to_act(id, Role::Gate);
            return self
                .store
                .transact(Turn::ROUTINE.locking(Lock::Proposal(id)), report)
                .await
                .map(drop);
        };
        // One that is in the wrong queue is put right when it is overdue. A step is decided with its batch.
        if !matches!(Queue::of(&proposal), Some((Queue::Inspected, _)))
            || !setup.serves(proposal.intent())
        {
            return Ok(());
        }
        let judgement = match setup.check_unchanged(proposal.intent()) {
            Ok(()) => self.judge(&setup, &proposal, &proposal.record().request).await,
            Err(changed) => Judgement::Stopped(changed),
        };
        let gate = self.clone();
        let turn = self.turn_to_decide(&[Step::Decide, Step::Spend], &proposal, &judgement, &setup);
        let decided = self.store.transact(turn, move |tx| {
            // Gates do not claim this work: it has no effect until one of them saves it.
            if tx.is_current(&proposal)? {
                gate.decide(tx, &mut proposal, judgement, &setup)?;
            }
            gate.start_or_save(tx, &mut proposal)
        });
        decided.await
    }
}

/// No pause holds a read action, so one goes on even where the pause flag cannot be read (P9).
pub(crate) fn pause_of(view: &mut dyn Snapshot, proposal: &Proposal) -> Result<Option<Failure>> {
    match proposal.record().kind {
        Kind::Read => Ok(None),
        _ => view.pause_refusal(proposal.intent()),
    }
}
