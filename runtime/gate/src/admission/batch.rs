//! Takes a batch in: all its steps in one transaction, or none of them.

mod steps;

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use serde_json::Value;
use tokio::time::Instant;
use writgate_core::{
    batch::{Batch, Place},
    code::Code,
    identity::Agent,
    lifecycle::gate::{Context, Judgement, batch::Event, receive},
    names::{AgentName, BatchId},
    proposal::{Proposal, State},
    trace::TraceParent,
};
use writgate_store::{Lock, Result, Storage, StoreError, Transaction, Turn};

use super::{
    Answer,
    attempt::{Attempt, RetryKey},
    too_many_runs,
    typed::Typed,
};
use crate::{Cause, Config, Gate, Refusal, batches::PLANNED_AT_ONCE, deciding::GRACE};

/// What a retry of a batch is known by: one for each step. Only the first can have an idempotency key.
struct RetryKeys(Vec<RetryKey>);

impl<S: Storage, C: Config> Gate<S, C> {
    /// Waits up to `wait` for an outcome, or for a person's turn.
    pub async fn propose_batch(
        self: &Arc<Self>,
        agent: Agent,
        body: Value,
        turn: Option<&str>,
        parent: Option<TraceParent>,
        wait: Duration,
    ) -> Result<Answer<Batch>, Refusal> {
        let setup = self.setup();
        match steps::read(&*setup, &agent, body, turn, self.store.now()) {
            Ok(steps) => {
                let steps = steps.into_iter().map(|step| step.under(parent)).collect();
                self.propose_steps(setup, steps, wait).await
            }
            Err(refused) => {
                let steps::Refused { attempt, keys, refusal } = *refused;
                self.turn_batch_away(attempt, RetryKeys(keys), refusal).await
            }
        }
    }

    /// For at least one step, all of one agent.
    pub(crate) async fn propose_steps(
        self: &Arc<Self>,
        setup: Arc<C>,
        steps: Vec<Typed>,
        wait: Duration,
    ) -> Result<Answer<Batch>, Refusal> {
        let (started, agent) = (Instant::now(), steps[0].agent.name.clone());
        let max = setup.caps().runs_per_agent;
        let Some(admission) = self.admissions.begin((agent.clone(), false), max) else {
            let keys = RetryKeys(steps.iter().filter_map(Typed::retry_key).collect());
            return self.turn_batch_away(steps[0].attempt(), keys, too_many_runs(max)).await;
        };
        let gate = self.clone();
        let admitted = self.tasks.spawn(async move {
            let _held = admission;
            gate.admit_batch(setup, steps).await
        });
        let lost = |error| StoreError::Unavailable(format!("an admission was lost: {error}"));
        let Answer { proposal: batch, duplicate } = admitted.await.map_err(lost)??;
        let Ok(_waiting) = self.begin_wait(&agent) else {
            return Ok(Answer { proposal: batch, duplicate });
        };
        let is_planning = |batch: &Batch| wait < GRACE && batch.state() == State::Planning;
        let batch = self.wait_for_batch(batch, started + GRACE, is_planning).await;
        let left = wait.saturating_sub(started.elapsed());
        Ok(Answer { proposal: self.await_rest_of_batch(batch, left).await, duplicate })
    }

    /// Refuses the attempt, unless it repeats an earlier batch.
    async fn turn_batch_away(
        self: &Arc<Self>,
        attempt: Attempt,
        keys: RetryKeys,
        refusal: Refusal,
    ) -> Result<Answer<Batch>, Refusal> {
        let (gate, turn) = (self.clone(), Turn::of_agent(&attempt.agent));
        let answered = self.store.transact(turn, move |tx| {
            let earlier = keys.find(tx, &attempt.agent)?.and_then(Result::ok);
            gate.record_batch_answer(tx, &attempt, &keys, earlier.ok_or(refusal))
        });
        answered.await?
    }

    async fn admit_batch(
        self: &Arc<Self>,
        setup: Arc<C>,
        steps: Vec<Typed>,
    ) -> Result<Answer<Batch>, Refusal> {
        let naming =
            stream::iter(0..steps.len()).map(|index| self.name_targets(&setup, &steps[index]));
        let named: Vec<_> = naming.buffered(PLANNED_AT_ONCE).collect().await;
        let (id, count) = (BatchId::new(self.store.new_id()?), steps.len());
        let (mut proposals, mut judgements) = (Vec::new(), Vec::new());
        for (index, (typed, named)) in steps.into_iter().zip(named).enumerate() {
            let (place, needs_facts) =
                (Place { id, index, steps: count }, typed.submission.needs_facts);
            let (targets, parent) = (named.clone().unwrap_or_default(), typed.parent);
            let mut step = typed.into_proposal(id.step(index), Some(place), targets)?;
            self.sample(&mut step, parent);
            let cx = Context { now: self.store.now(), keys: &self.store.keys(), rules: &*setup };
            judgements.push(
                receive(&mut step, named.map(drop), needs_facts, &cx).map_err(StoreError::from)?,
            );
            proposals.push(step);
        }
        let batch =
            Batch::of(proposals).ok_or(StoreError::Invalid("a batch has no steps".into()))?;
        let turn = Turn::of_batch(&batch).locking(Lock::agent_of(batch.first()));
        let gate = self.clone();
        self.store.transact(turn, move |tx| gate.store_batch(tx, &setup, batch, judgements)).await?
    }

    /// Stores a new batch, unless an earlier one answers for it or its agent is past a cap.
    fn store_batch(
        &self,
        tx: &mut dyn Transaction,
        setup: &Arc<C>,
        mut batch: Batch,
        judgements: Vec<Option<Judgement>>,
    ) -> Result<Result<Answer<Batch>, Refusal>> {
        let keys = RetryKeys(batch.steps().iter().filter_map(RetryKey::of_proposal).collect());
        let (first, max) = (batch.first(), setup.caps().runs_per_agent);
        let (agent, kind) = (&first.intent().agent.name, first.record().kind);
        let without_storing = match keys.find(tx, agent)? {
            None if self.budgets.has_no_run_left(tx, agent, kind, max)? => {
                Some(Err(too_many_runs(max)))
            }
            None => self.check_batch_budget(tx, agent)?.err().map(Err),
            earlier => earlier,
        };
        if let Some(answer) = without_storing {
            return self.record_batch_answer(tx, &Attempt::of_proposal(first), &keys, answer);
        }
        let today = self.setup();
        let is_outdated = !Arc::ptr_eq(&today, setup);
        self.advance_batch(tx, &today, &mut batch, Event::Queued { judgements, is_outdated })?;
        self.save_batch(tx, &mut batch)?;
        Ok(Ok(Answer { proposal: batch, duplicate: None }))
    }

    fn record_batch_answer(
        &self,
        tx: &mut dyn Transaction,
        attempt: &Attempt,
        keys: &RetryKeys,
        answer: Result<Batch, Refusal>,
    ) -> Result<Result<Answer<Batch>, Refusal>> {
        Ok(match answer {
            Ok(earlier) => {
                let duplicate =
                    self.record_duplicate(tx, attempt, earlier.first(), keys.key().is_some())?;
                Ok(Answer { proposal: earlier, duplicate: Some(duplicate) })
            }
            Err(refusal) => Err(self.record_refusal(tx, attempt, refusal)?),
        })
    }
}

impl RetryKeys {
    fn key(&self) -> Option<&str> {
        self.0.first()?.key.as_deref()
    }

    /// The earlier batch, or why this one cannot be taken beside an earlier proposal.
    fn find(
        &self,
        tx: &mut dyn Transaction,
        agent: &AgentName,
    ) -> Result<Option<Result<Batch, Refusal>>> {
        if let Some(key) = self.key() {
            let Some(earlier) = tx.find_by_key(agent, key)? else { return Ok(None) };
            return Ok(Some(
                self.batch_of(tx, &earlier)?.ok_or_else(|| RetryKey::reused(&earlier)),
            ));
        }
        let (mut refusal, mut looked_at) = (None, None);
        for (number, step) in (1..).zip(&self.0) {
            let Some(earlier) = tx.find_duplicate(agent, step.fingerprints())? else { continue };
            let its_batch = earlier.intent().batch.map(|place| place.id);
            if std::mem::replace(&mut looked_at, its_batch) != its_batch
                && let Some(same) = self.batch_of(tx, &earlier)?
            {
                return Ok(Some(Ok(same)));
            }
            // It would otherwise be done a second time (P3).
            refusal.get_or_insert_with(|| {
                let message = format!(
                    "Nothing was taken: step {number} repeats your proposal {}, which is {}. Leave \
                     that step out. Only if it is meant to be done twice, send an `idempotency_key`.",
                    earlier.id(),
                    earlier.state()
                );
                Refusal::new(Cause::Conflict, Code::StepRepeated, message)
            });
        }
        Ok(refusal.map(Err))
    }

    /// The batch of this step, if it has the same steps.
    fn batch_of(&self, tx: &mut dyn Transaction, step: &Proposal) -> Result<Option<Batch>> {
        let Some(place) = step.intent().batch.filter(|place| place.steps == self.0.len()) else {
            return Ok(None);
        };
        Ok(tx.load_batch(place.id)?.filter(|batch| {
            batch.steps().iter().zip(&self.0).all(|(step, key)| step.asks_for(key.fingerprints()))
        }))
    }
}
