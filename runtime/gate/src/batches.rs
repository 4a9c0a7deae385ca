//! Drives batches: has their steps planned together, and grants one after the other.

mod deciding;
mod waiting;

use std::sync::{Arc, atomic::Ordering};

use futures_util::{StreamExt, stream};
use writgate_core::{
    batch::{Batch, MAX_STEPS},
    lifecycle::gate::{
        self, Context, Judgement,
        batch::{Effect, Event, step},
        charges_of,
    },
    names::BatchId,
    proposal::Proposal,
    value::Failure,
};
use writgate_store::{Lock, OpenBatch, Read, Result, Storage, StoreError, Transaction, Turn};

use crate::{Config, Gate, effects::advance_stored};

/// So that one batch leaves instances for the agent's other proposals.
pub(crate) const PLANNED_AT_ONCE: usize = 8;

/// For a job that may count the batch's charges, or put it before people.
pub(crate) fn turn_to_decide<C: Config>(batch: &Batch, setup: &C) -> Turn {
    let steps = batch.steps().iter();
    let charges = steps.flat_map(|step| charges_of(step.intent(), step.record(), setup));
    let buckets = charges.map(|(_, charge)| Lock::Bucket(charge.bucket));
    buckets.fold(Turn::of_batch(batch), Turn::locking).locking(Lock::agent_of(batch.first()))
}

impl<S: Storage, C: Config> Gate<S, C> {
    /// Takes one step by the config that is in force now, and carries out its effects. The caller
    /// saves the batch. Gives the refusal, where the step refuses a person or an agent.
    pub(crate) fn advance_batch(
        &self,
        tx: &mut dyn Transaction,
        setup: &C,
        batch: &mut Batch,
        event: Event,
    ) -> Result<Option<Failure>> {
        let mut pauses = batch.next_steps().map(|step| tx.pause_refusal(step.intent()));
        let pause = pauses.find_map(Result::transpose).transpose()?;
        drop(pauses);
        let cx = Context { now: tx.now(), keys: tx.keys(), rules: setup };
        for effect in step(batch, event, pause, &cx)? {
            match effect {
                Effect::Check(permitted) => {
                    let conditions = tx.batch_conditions(batch, &permitted)?;
                    self.advance_batch(tx, setup, batch, Event::Checked(permitted, conditions))?;
                }
                Effect::Charge(id, charges) => tx.record_charges(id, &charges)?,
                Effect::RecordGrant(id) => tx.record_grant(id, &[])?,
                Effect::Refuse(refusal) => return Ok(Some(refusal)),
            }
        }
        Ok(None)
    }

    pub(crate) fn save_batch(&self, tx: &mut dyn Transaction, batch: &mut Batch) -> Result<()> {
        self.has_batches.store(true, Ordering::Relaxed);
        batch.steps_mut().iter_mut().try_for_each(|step| self.start_or_save(tx, step))
    }

    /// Begins to move on the batches that wait for a gate.
    pub(crate) async fn look_at_batches(self: &Arc<Self>) -> Result<()> {
        // Before the look, which can still list what is moved on meanwhile.
        let begun = self.planning.lock().clone();
        self.has_batches.store(false, Ordering::Relaxed);
        let found = self.store.query(Read::Quick, |view| view.open_batches()).await?;
        self.has_batches.fetch_or(!found.is_empty(), Ordering::Relaxed);
        for open in found {
            let (gate, first) = (self.clone(), open.id.step(0));
            if open.is_at_work || begun.contains(&first) {
                continue;
            }
            self.planning.lock().insert(first);
            self.tasks.spawn(async move {
                if let Err(error) = gate.move_on(open).await {
                    tracing::error!(batch_id = %open.id, %error, "a batch cannot be moved on");
                }
                gate.planning.lock().remove(&first);
            });
        }
        Ok(())
    }

    async fn move_on(self: &Arc<Self>, OpenBatch { id, steps, .. }: OpenBatch) -> Result<()> {
        let loaded = match self.store.query(Read::Quick, move |view| view.load_batch(id)).await {
            Err(error) if error.is_for_other_processes() => return Ok(()),
            Err(StoreError::Untrusted { .. }) => None,
            loaded => loaded?,
        };
        let Some(mut batch) = loaded else { return self.end_broken(id, steps).await };
        let (judged_under, mut turn) = (self.setup(), Turn::of_batch(&batch));
        let mut judgements = None;
        if batch.needs_plans() {
            // Another gate may still have the config that it was admitted under.
            if !batch.steps().iter().all(|it| !it.needs_plan() || judged_under.serves(it.intent()))
            {
                return Ok(());
            }
            let all = self.judge_steps(&judged_under, &batch).await;
            turn = turn_to_decide(&batch, &*judged_under);
            for (step, judgement) in batch.steps().iter().zip(&all) {
                if let Some(Judgement::Ruled(ruled)) = judgement {
                    let charges = charges_of(ruled.intent(), step.record(), &*judged_under);
                    let buckets = charges.into_iter().map(|(_, it)| Lock::Bucket(it.bucket));
                    let targets = ruled.intent().targets().into_iter().map(Lock::Target);
                    turn = buckets.chain(targets).fold(turn, Turn::locking);
                }
            }
            judgements = Some(all);
        }
        let gate = self.clone();
        let moved = self.store.transact(turn, move |tx| {
            // Gates do not claim this work: it has no effect until one of them saves it.
            for step in batch.steps() {
                if !tx.is_current(step)? {
                    return Ok(());
                }
            }
            let setup = gate.setup();
            let is_outdated = !Arc::ptr_eq(&setup, &judged_under);
            let event = judgements
                .map_or(Event::Moved, |judgements| Event::Judged { judgements, is_outdated });
            gate.advance_batch(tx, &setup, &mut batch, event)?;
            // The agenda is not signed, and may have had a step in the wrong queue.
            if !batch.steps().iter().any(Proposal::has_moved) {
                return batch.steps().iter().try_for_each(|step| tx.refile_if_misplaced(step));
            }
            gate.save_batch(tx, &mut batch)
        });
        moved.await
    }

    async fn judge_steps(&self, setup: &C, batch: &Batch) -> Vec<Option<Judgement>> {
        let request = &batch.first().record().request;
        let judging = stream::iter(0..batch.steps().len()).map(|index| async move {
            let step = Some(&batch.steps()[index]).filter(|step| step.needs_plan())?;
            Some(match setup.check_unchanged(step.intent()) {
                Ok(()) => self.judge(setup, step, request).await,
                Err(changed) => Judgement::Stopped(changed),
            })
        });
        judging.buffered(PLANNED_AT_ONCE).collect().await
    }

    /// Loading a step that was tampered with reports it.
    async fn end_broken(&self, id: BatchId, steps: usize) -> Result<()> {
        let ids = Vec::from_iter((0..steps.min(MAX_STEPS)).map(|index| id.step(index)));
        let turn = ids.iter().copied().map(Lock::Proposal).fold(Turn::ROUTINE, Turn::locking);
        let setup = self.setup();
        let ended = self.store.transact(turn, move |tx| {
            let end = |id| advance_stored(tx, &*setup, id, |_| gate::Event::BatchBroken);
            ids.into_iter().try_for_each(end)
        });
        ended.await
    }
}
