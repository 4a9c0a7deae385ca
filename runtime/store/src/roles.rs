//! Steps that the gate and the executor both take, and must take alike.

use writgate_core::{
    names::AgentName,
    proposal::{Kind, Proposal},
    value::{Failure, Fields},
};

use crate::{Queue, Result, Store, Tx, View, sql::params, writer::Priority};

/// The agent in whose turn at the writer a job runs.
pub struct Submitter {
    agent: AgentName,
    priority: Priority,
}

impl From<&AgentName> for Submitter {
    fn from(agent: &AgentName) -> Self {
        Self { agent: agent.clone(), priority: Priority::Normal }
    }
}

/// A halt goes ahead of the queue (P9).
impl From<&Proposal> for Submitter {
    fn from(proposal: &Proposal) -> Self {
        let is_halt = proposal.record().kind == Kind::Halt;
        let priority = if is_halt { Priority::Urgent } else { Priority::Normal };
        Self { agent: proposal.intent().agent.name.clone(), priority }
    }
}

impl Store {
    /// Like [`Self::write`]. One agent's jobs keep their order, and hold up no other's.
    pub async fn write_for<T: Send + 'static>(
        &self,
        Submitter { agent, priority }: Submitter,
        job: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.writer.submit(priority, Some(agent), job).await
    }

    /// Like [`Self::read`], for a proposal of this kind: a halt does not queue (P9).
    pub async fn read_for<T: Send + 'static>(
        &self,
        kind: Kind,
        job: impl FnOnce(&mut View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if kind == Kind::Halt { self.read_urgently(job).await } else { self.read(job).await }
    }

    /// Saves what `inspect` gave, unless the proposal has ended meanwhile.
    pub async fn record_inspection(&self, mut proposal: Proposal, result: Result<Fields, Failure>) {
        let id = proposal.id();
        let record = self.write_for(Submitter::from(&proposal), move |tx| {
            if !tx.is_current(&proposal)? {
                return Ok(());
            }
            proposal.inspected(result, tx.now())?;
            tx.save(&mut proposal)
        });
        // Nothing was sent, so a read that is lost only lets the proposal run out of time.
        if let Err(error) = record.await {
            tracing::error!(proposal_id = %id, %error, "what was inspected cannot be recorded");
        }
    }
}

impl View<'_> {
    /// Why the proposal's writes may not leave now: a pause, or a later halt.
    pub fn stop_for(&mut self, proposal: &Proposal) -> Result<Option<Failure>> {
        match self.pause_refusal(proposal.intent())? {
            None => Ok(self.is_superseded(proposal)?.then(Failure::superseded)),
            paused => Ok(paused),
        }
    }
}

impl Tx<'_> {
    /// For a proposal that is not where the agenda said. Mostly another process has just moved it
    /// on, and its lease or claim must then stay as it is.
    pub fn refile_if_misplaced(&mut self, proposal: &Proposal) -> Result<()> {
        let sql = "SELECT queue FROM agenda WHERE proposal_id = ?1";
        let filed = self.row(sql, params![proposal.id()], |row| row.text())?;
        let belongs = Queue::of(proposal).map(|(queue, _)| queue.as_str());
        if filed.is_none() || filed.as_deref() == belongs { Ok(()) } else { self.refile(proposal) }
    }
}
