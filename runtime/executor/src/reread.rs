//! Reads back a write whose outcome is open: after a crash, or while it is `unconfirmed`.
//!
//! Invariant (P3): nothing here holds a spent grant, so nothing here can write.

use std::sync::Arc;

use writgate_core::{
    grant::ReadPermit,
    keys::Role,
    names::ProposalId,
    outcome::{Delivery, Moment},
    proposal::Stage,
};
use writgate_store::{Queue, Result, Submitter, Tx};

use crate::{
    Executor,
    observe::ReadBack,
    run::{Ending, Run, log_outcome},
    spend::verified_grant,
};

impl Executor {
    /// Takes on a proposal that is overdue in `queue`, which is `Running` or `Rereading`.
    pub(crate) fn claim_reread(
        self: &Arc<Self>,
        tx: &mut Tx,
        queue: Queue,
        id: ProposalId,
    ) -> Result<()> {
        // A lease that ran out while the store was away does not mean that its run is dead.
        if self.leases.holds(id) {
            return Ok(());
        }
        let Some(proposal) = tx.load_to_act(id, Role::Executor)? else { return Ok(()) };
        if Queue::of(&proposal).is_none_or(|(belongs, _)| belongs != queue) {
            return tx.refile_if_misplaced(&proposal);
        }
        let setup = self.setup.load();
        let Some(served) = setup.serve_proposal(&proposal) else { return Ok(()) };
        let Ok(grant) = verified_grant(&proposal, tx.keys()) else { return Ok(()) };
        let Some(permit) = grant.into_read_back(tx)? else { return Ok(()) };
        let until = tx.now() + setup.timing.lease.0;
        if tx.take_over(id, queue, Some(&self.node), until)? {
            let run =
                Run { _lease: self.leases.hold(id), executor: self.clone(), served, proposal };
            self.spawn_after_commit(tx, run.reread(permit));
        }
        Ok(())
    }
}

impl Run {
    async fn reread(self, permit: ReadPermit) {
        let (delivery, receipt) = match self.proposal.stage() {
            Stage::Unconfirmed(doubt) => (doubt.delivery.clone(), doubt.receipt.clone()),
            _ => (Delivery::after_crash(), None),
        };
        let ReadBack { result: reading, retry_at } =
            self.read_back(&permit, receipt.as_ref()).await;
        let (proposal, timing) = (self.proposal.clone(), self.executor.setup.load().timing);
        let recorded = self.executor.store.write_for(Submitter::from(&proposal), move |tx| {
            // Asked after the read, so that a run which began during it counts too.
            let moment = Moment::Afterwards { later_run: tx.later_run(&proposal)? };
            let Some(result) = delivery.conclude(reading, proposal.record().kind, moment) else {
                return Ok(None);
            };
            let ending = Ending::Concluded(ReadBack { result, retry_at }, delivery, receipt);
            tx.is_current(&proposal)?.then(|| ending.record(tx, proposal, &timing)).transpose()
        });
        match recorded.await {
            Ok(Some(now)) if now.code() != self.proposal.code() => log_outcome(&now),
            Ok(_) => {}
            // Its lease runs out, and it is read again.
            Err(error) => {
                tracing::warn!(proposal_id = %self.proposal.id(), %error, "a read-back cannot be recorded");
            }
        }
    }
}
