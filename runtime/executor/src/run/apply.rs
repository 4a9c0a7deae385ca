//! Sends a plan's writes, one at a time, as the handler asks for them.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Mutex;
use writgate_core::{
    audit::Event,
    budget::CallMemory,
    code::Code,
    grant::ReadPermit,
    keys::Role,
    lifecycle::run::{Checks, Delivered, Ending, Undrifted},
    plan::{Filled, Sent},
    value::Failure,
};
use writgate_metrics::Phase;
use writgate_sandbox::Writes;
use writgate_store::{About, Read, Storage, Transaction, Turn};

use super::Run;
use crate::{Action, stop_for, stop_or_doubt};

struct Sender<S> {
    run: Arc<Run<S>>,
    writes: Mutex<Undrifted>,
}

/// The checks before one write.
struct FreshChecks<'a, S> {
    run: &'a Run<S>,
    /// As it was set up when its guards were read, so that one which a reload has added holds for
    /// the next write of a run that has begun.
    action: Arc<dyn Action>,
}

impl<S: Storage> Run<S> {
    /// `Err` is how the run ends where nothing can have had an effect.
    pub(super) async fn apply(self: &Arc<Self>, writes: Undrifted) -> Result<Delivered, Ending> {
        let _timer = writgate_metrics::time(Phase::Apply);
        let sender = Arc::new(Sender { run: self.clone(), writes: Mutex::new(writes) });
        let applied = self.action.apply(self.proposal.intent(), sender.clone()).await;
        sender.writes.lock().await.finish(applied)
    }

    fn action_now(&self) -> Result<Arc<dyn Action>, Failure> {
        let setup = self.executor.setup.load();
        setup.writing.check()?;
        setup.action_of(&self.proposal).ok_or_else(Failure::action_changed)
    }

    /// Before the write leaves, so that the log has its ids even after a crash (P8).
    async fn audit_ids(&self, index: usize, ids: &[Filled<'_>]) -> Result<(), Failure> {
        let entry = self.proposal.entry(Role::Executor, Event::Filled);
        let entry = entry.with("write", index).with("ids", ids);
        let audit = move |tx: &mut dyn Transaction| tx.audit(&entry).map(drop);
        self.executor.store.transact(Turn::of(&self.proposal), audit).await.map_err(|error| {
            tracing::error!(proposal_id = %self.proposal.id(), %error, "a write's ids cannot be audited");
            Failure::new(Code::StoreUnavailable, "Writgate could not log the ids of the next write.")
        })
    }

    async fn check_stops(&self) -> Result<(), Failure> {
        self.action_now()?;
        let (proposal, node) = (self.proposal.clone(), self.executor.node.clone());
        let about = || About::Stops(self.proposal.clone().into());
        let stop =
            self.executor.store.query_about(Read::on_way_of(&proposal), about, move |view| {
                if !view.is_leased_to(proposal.id(), &node)? {
                    let message =
                        "Its executor was silent for so long that it was taken for crashed.";
                    return Ok(Some(Failure::new(Code::LeaseLost, message)));
                }
                stop_for(view, &proposal)
            });
        stop_or_doubt(&self.proposal, stop.await).map_or(Ok(()), Err)
    }
}

impl<S: Storage> Checks for FreshChecks<'_, S> {
    async fn stops(&mut self) -> Result<(), Failure> {
        self.run.check_stops().await
    }

    async fn guards(&mut self, permit: &ReadPermit) -> Result<bool, Failure> {
        self.action = self.run.action_now()?;
        self.action.check_guards(permit).await
    }
}

#[async_trait]
impl<S: Storage> Writes for Sender<S> {
    async fn send_next(&self, memory: &CallMemory) -> Result<Option<Sent>, Failure> {
        let (run, mut writes) = (&*self.run, self.writes.lock().await);
        if let Some((index, ids)) = writes.next_ids() {
            run.audit_ids(index, &ids).await?;
        }
        let mut checks = FreshChecks { run, action: run.action.clone() };
        let Some(write) = writes.clear_next(&mut checks).await? else { return Ok(None) };
        let (fate, sent) = checks.action.send(write, memory, &|| Box::pin(run.check_stops())).await;
        // `Ok(None)` would tell the handler that the whole plan has left.
        let sent = sent.map(Some).ok_or_else(|| {
            let message = "The target accepted a write, and its reply could not be read.";
            fate.failure().cloned().unwrap_or_else(|| Failure::new(Code::ReplyLost, message))
        });
        writes.record(fate);
        if let Ok(Some(Sent::Http(reply))) = &sent {
            writes.take_ids(reply);
        }
        sent
    }
}
