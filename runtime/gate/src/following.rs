//! Lists an agent's own proposals, and follows their changes.
//!
//! Invariant (P6): a stream shows nothing that was read after its key had stopped being valid.

use std::{sync::Arc, time::Duration};

use tokio::time::{sleep, timeout};
use writgate_core::{
    budget::Share,
    code::Code,
    identity::Agent,
    names::{AgentName, ProposalId},
    proposal::State,
};
use writgate_store::{Change, OwnPage, Position, Result, Storage, View};

use crate::{Cause, Credentials, Gate, Refusal};

/// How many changes are held in memory for a reader that may be slow.
const BATCH: u32 = 16;
/// How long a stream goes without a look of its own at the store, and at its key.
const LOOK_AGAIN: Duration = Duration::from_secs(1);
/// After a wake-up, so that a busy agent's changes share a look.
const GATHER: Duration = Duration::from_millis(10);

/// One open stream. It counts as one of its agent's waits.
pub struct Following {
    gate: Arc<Gate>,
    agent: Agent,
    credentials: Credentials,
    position: Position,
    _waiting: Share<AgentName>,
}

impl Gate {
    pub async fn list_own(
        &self,
        agent: &Agent,
        state: Option<State>,
        before: Option<ProposalId>,
        limit: u32,
    ) -> Result<OwnPage, Refusal> {
        self.read_own(agent, move |view, agent| view.own_page(agent, state, before, limit)).await
    }

    /// Without `after`, it begins with the next change. `credentials` are what authenticated `agent`.
    pub async fn follow_own(
        self: Arc<Self>,
        agent: Agent,
        credentials: Credentials,
        after: Option<Position>,
    ) -> Result<Following, Refusal> {
        let _waiting = self.begin_wait(&agent.name)?;
        let position = self.read_own(&agent, move |view, agent| match after {
            Some(after) => Ok(view.has_reached(agent, after)?.then_some(after)),
            None => view.latest_position(agent).map(Some),
        });
        // To go on from there would skip changes without a word.
        let position = position.await?.ok_or_else(Refusal::bad_cursor)?;
        Ok(Following { gate: self, agent, credentials, position, _waiting })
    }

    async fn read_own<T: Send + 'static>(
        &self,
        agent: &Agent,
        job: impl FnOnce(&mut View, &Agent) -> Result<T> + Send + 'static,
    ) -> Result<T, Refusal> {
        let (turn, agent) = (self.budgets.begin_list(&agent.name).await, agent.clone());
        // The job holds the turn, since it goes on when its request is given up.
        let read = self.store.scan(move |view| {
            let _turn = turn;
            job(view, &agent)
        });
        Ok(read.await?)
    }
}

impl Following {
    /// Every change up to here has been handed out.
    pub fn position(&self) -> Position {
        self.position
    }

    /// Waits for at least one change. A refusal ends the stream.
    pub async fn next(&mut self) -> Result<Vec<Change>, Refusal> {
        let gate = &self.gate;
        while !gate.is_closing() {
            // Made before the look, so that it hears of whatever the look misses.
            let (news, after) = (gate.store.wakers().news_for(&self.agent.name), self.position);
            let read =
                move |view: &mut View, agent: &Agent| view.changes_after(agent, after, BATCH);
            let changes = gate.read_own(&self.agent, read).await?;
            gate.authenticate_again(&self.agent, &self.credentials).await?;
            if let Some(last) = changes.last() {
                self.position = last.position;
                return Ok(changes);
            }
            if let Some(Ok(())) = gate.closing.run_until_cancelled(timeout(LOOK_AGAIN, news)).await
            {
                sleep(GATHER).await;
            }
        }
        let message = "This gate is stopping. Connect again with the last cursor.";
        Err(Refusal::new(Cause::Unavailable, Code::Stopping, message))
    }
}
