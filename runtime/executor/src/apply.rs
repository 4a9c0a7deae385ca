//! Sends a plan's writes, one at a time, as the handler asks for them.
//!
//! Invariant (P2, P3, P5): the bytes come from the spent grant, each write is taken out of it once,
//! and the stops and guards are read anew before each. The host alone says what became of a write (P4).

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Mutex;
use writgate_core::{
    budget::CallMemory,
    code::Code,
    grant::{SpentGrant, WritePermit},
    outcome::{Delivery, Outcome},
    plan::{Fate, PlannedWrite, Receipt, Sent},
    proposal::{Denial, Proposal},
    value::Failure,
};
use writgate_egress::Socket;
use writgate_metrics::Phase;
use writgate_sandbox::Writes;
use writgate_store::StoreError;

use crate::{
    Served,
    observe::ReadBack,
    run::{Ending, Run},
};

struct Sender {
    run: Arc<Run>,
    progress: Mutex<Progress>,
}

struct Progress {
    grant: SpentGrant,
    /// One for each write that was tried.
    fates: Vec<Fate>,
}

impl Run {
    /// `Err` is how the run ends where nothing can have had an effect.
    pub(crate) async fn apply(
        self: &Arc<Self>,
        grant: SpentGrant,
    ) -> Result<(Delivery, Option<Receipt>), Ending> {
        let _timer = writgate_metrics::time(Phase::Apply);
        let intent = self.proposal.intent();
        let read_permit = grant.read_permit();
        let progress = Mutex::new(Progress { grant, fates: Vec::new() });
        let sender = Arc::new(Sender { run: self.clone(), progress });
        let applied = self.served.action.apply(intent, &intent.params, sender.clone()).await;
        let writes = intent.plan.as_ref().map_or(&[][..], |plan| &plan.writes);
        let fates = &sender.progress.lock().await.fates;
        match Delivery::of(writes, fates, applied.as_ref().err().cloned()) {
            Ok(delivery) => Ok((delivery, applied.ok())),
            Err(Outcome::Denied(cause)) => Err(Ending::Denied(Denial::from(cause))),
            Err(Outcome::Failed { cause, .. }) if matches!(writes, [PlannedWrite::Http(_)]) => {
                Err(self.after_refusal(&read_permit, cause).await)
            }
            Err(result) => Err(Ending::Concluded(
                ReadBack { result, retry_at: None },
                Delivery::Accepted,
                None,
            )),
        }
    }

    /// Returns the connection as it is set up now, so that a guard which a reload has added holds
    /// for the next write of a run that has begun.
    async fn may_send(&self, permit: &WritePermit) -> Result<Served, Failure> {
        self.check_stops().await?;
        let served = self.served_now()?;
        if served.connection.has_guards() {
            served.connection.check_guards(permit).await?;
            // A guard can take seconds to answer, and a pause must hold before the next write.
            self.check_stops().await?;
        }
        Ok(served)
    }

    fn served_now(&self) -> Result<Served, Failure> {
        let setup = self.executor.setup.load();
        setup.writing.check()?;
        setup.serve_proposal(&self.proposal).ok_or_else(Failure::action_changed)
    }

    async fn check_stops(&self) -> Result<(), Failure> {
        self.served_now()?;
        let (proposal, node) = (self.proposal.clone(), self.executor.node.clone());
        let refusal = self.executor.store.read_for(self.proposal.record().kind, move |view| {
            if !view.is_leased_to(proposal.id(), &node)? {
                let message = "Its executor was silent for so long that it was taken for crashed.";
                return Ok(Some(Failure::new(Code::LeaseLost, message)));
            }
            view.stop_for(&proposal)
        });
        or_in_doubt(&self.proposal, refusal.await).map_or(Ok(()), Err)
    }
}

/// A stop that cannot be read refuses too (P5).
pub(crate) fn or_in_doubt(
    proposal: &Proposal,
    stop: Result<Option<Failure>, StoreError>,
) -> Option<Failure> {
    stop.unwrap_or_else(|error| {
        tracing::error!(proposal_id = %proposal.id(), %error, "the pause flag cannot be read");
        let message = "Writgate could not read whether writes are paused.";
        Some(Failure::new(Code::StoreUnavailable, message))
    })
}

#[async_trait]
impl Writes for Sender {
    async fn send_next(&self, memory: &CallMemory) -> Result<Option<Sent>, Failure> {
        let Progress { grant, fates } = &mut *self.progress.lock().await;
        if let Some(stop) = fates.last().and_then(Fate::failure) {
            return Err(stop.clone());
        }
        let Some(permit) = grant.next_write() else { return Ok(None) };
        let Served { action, connection } = match self.run.may_send(&permit).await {
            Ok(served) => served,
            Err(refusal) => {
                fates.push(Fate::NotSent(refusal.clone()));
                return Err(refusal);
            }
        };
        // Should the guest's call be dropped mid-send, this is what stays on record.
        let cut_short =
            Failure::new(Code::ReplyLost, "The handler was stopped while a write was on its way.");
        let fate = fates.push_mut(Fate::Unknown(cut_short));
        let socket = if action.spec.halt { Socket::New } else { Socket::Pooled };
        let sent;
        (*fate, sent) = connection
            .send(permit, &action.handler.manifest().routes, socket, memory, || {
                self.run.check_stops()
            })
            .await;
        // `Ok(None)` would tell the handler that the whole plan has left.
        sent.map(Some).ok_or_else(|| fate.failure().cloned().unwrap_or_else(reply_unreadable))
    }
}

fn reply_unreadable() -> Failure {
    Failure::new(Code::ReplyLost, "The target accepted a write, and its reply could not be read.")
}
