//! Steps that the gate and the executor both take, and must take alike.

use writgate_core::{
    proposal::{Kind, Proposal},
    value::{Failure, Fields},
};

use crate::{Queue, Result, Store, Tx, View, sql::params};

impl Store {
    /// Like [`Self::write`], for a proposal of this kind: a halt does not queue (P9).
    pub async fn write_for<T: Send + 'static>(
        &self,
        kind: Kind,
        job: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if kind == Kind::Halt { self.write_urgently(job).await } else { self.write(job).await }
    }

    /// The same for [`Self::read`].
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
        let record = self.write_for(proposal.docket().kind, move |tx| {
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
