//! Lets the reads that every proposal makes share a round trip, where the database is not local.
//!
//! Invariant (P5): a read joins only a round trip that has not begun, so it sees all that was committed
//! before it was asked for.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use writgate_core::{names::ProposalId, proposal::Proposal};

use crate::{Result, Step, Store, StoreError, View, writer::Priority};

/// What a read is about.
pub enum About {
    /// It loads the proposal.
    Proposal(ProposalId),
    /// It checks the stops before one of the proposal's writes.
    Stops(Box<Proposal>),
}

/// It is given the answers, or why there are none.
type Job = Box<dyn FnOnce(Result<&mut View>) + Send>;

#[derive(Default)]
pub(crate) struct SharedReads {
    waiting: Vec<(About, Job)>,
    has_reader: bool,
}

impl Store {
    pub(crate) async fn read_with_others<T: Send + 'static>(
        &self,
        about: About,
        job: impl FnOnce(&mut View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (caller, answer) = oneshot::channel();
        let job: Job = Box::new(|view| drop(caller.send(view.and_then(job))));
        {
            let mut reads = self.shared.reads.lock();
            reads.waiting.push((about, job));
            if !std::mem::replace(&mut reads.has_reader, true) {
                tokio::spawn(self.clone().serve_shared_reads());
            }
        }
        answer.await.map_err(|_| StoreError::Unavailable("a read was lost".into()))?
    }

    async fn serve_shared_reads(self) {
        loop {
            let (all, jobs): (Vec<_>, Vec<_>) = {
                let mut reads = self.shared.reads.lock();
                reads.has_reader = !reads.waiting.is_empty();
                reads.waiting.drain(..).unzip()
            };
            if jobs.is_empty() {
                return;
            }
            let jobs = Arc::new(Mutex::new(jobs));
            let left = jobs.clone();
            let read = self.blocking(Priority::Normal, move |shared| {
                shared.read_each(|view| {
                    view.read_ahead_about(&all)?;
                    jobs.lock().drain(..).for_each(|job| job(Ok(&mut *view)));
                    Ok(())
                })
            });
            if let Err(error) = read.await {
                left.lock().drain(..).for_each(|job| job(Err(error.clone())));
            }
        }
    }
}

impl View<'_> {
    pub(crate) fn read_ahead_about(&mut self, all: &[About]) -> Result<()> {
        self.fetch_all(|view| {
            all.iter().try_for_each(|about| match about {
                About::Proposal(id) => view.load(*id).map(drop),
                About::Stops(proposal) => view.note_reads(proposal, Step::Send),
            })
        })
    }
}
