//! Holds a request open until its batch has moved on.

use std::time::Duration;

use tokio::time::Instant;
use writgate_core::{
    batch::Batch,
    identity::Agent,
    names::BatchId,
    proposal::{Proposal, State},
};
use writgate_store::{Interest, Read, Storage};

use crate::{Config, Gate, Refusal};

impl<S: Storage, C: Config> Gate<S, C> {
    /// Only the agent's own (P6).
    pub async fn check_batch(
        &self,
        agent: &Agent,
        id: BatchId,
        wait: Duration,
    ) -> Result<Batch, Refusal> {
        let found = self.store.query(Read::Quick, move |view| view.load_batch(id)).await?;
        let own = found.filter(|batch| batch.first().intent().agent.is_same_holder(agent));
        let batch = own.ok_or_else(Refusal::no_such_batch)?;
        if wait.is_zero() || batch.is_final() {
            return Ok(batch);
        }
        let _waiting = self.begin_wait(&agent.name)?;
        Ok(self.await_change_of_batch(batch, wait).await)
    }

    /// Waits until the batch is final, or has come to rest in another state than it is in now.
    pub(super) async fn await_change_of_batch(&self, known: Batch, wait: Duration) -> Batch {
        let before = (known.state(), known.code());
        let goes_on =
            |now: &Batch| now.state().is_under_way() || (now.state(), now.code()) == before;
        self.wait_for_batch(known, Instant::now() + wait, goes_on).await
    }

    /// Waits for an outcome, or for a person's turn.
    pub(crate) async fn await_rest_of_batch(&self, known: Batch, wait: Duration) -> Batch {
        self.wait_for_batch(known, Instant::now() + wait, |now| now.state().is_under_way()).await
    }

    /// Returns the latest that it knows, which stays true where the store fails meanwhile.
    pub(crate) async fn wait_for_batch(
        &self,
        mut batch: Batch,
        deadline: Instant,
        goes_on: impl Fn(&Batch) -> bool,
    ) -> Batch {
        while goes_on(&batch) && Instant::now() < deadline {
            // Whatever changes the state of the batch also brings this step to rest, or moves it from there.
            let is_open =
                |step: &&Proposal| step.state().is_under_way() || step.state() == State::Pending;
            let open = batch.steps().iter().find(is_open);
            let Some(step) = open.or(batch.steps().iter().find(|it| !it.stage().is_final())) else {
                break;
            };
            let (revision, id) = (step.revision(), batch.id());
            let (follower, latest) = self.follow_stored(step.clone()).await;
            let is_same = |now: &Proposal| now.revision() == revision;
            let later =
                self.wait_while((&follower, Interest::AnyChange), latest, deadline, is_same).await;
            let Ok(Some(newer)) =
                self.store.query(Read::Quick, move |view| view.load_batch(id)).await
            else {
                break;
            };
            batch = newer;
            // The time is over, or the gate is closing.
            if later.revision() == revision {
                break;
            }
        }
        batch
    }
}
