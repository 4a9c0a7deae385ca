//! Reads back a write whose outcome is open: after a crash, or while it is `unconfirmed`.
//!
//! Invariant (P3): nothing here holds a spent grant, so nothing here can write.

mod turns;

use std::sync::Arc;

use writgate_core::{
    grant::ReadPermit,
    keys::Role,
    lifecycle::{Queue, run::Delivered},
    names::ProposalId,
    outcome::Moment,
};
use writgate_store::{Result, Storage, Transaction, Turn};

use crate::{
    Executor,
    exchanges::noting,
    run::{Run, log_outcome},
};

impl<S: Storage> Executor<S> {
    /// Takes on a proposal that is overdue in `queue`, which is `Running` or `Rereading`.
    fn claim_reread(
        self: &Arc<Self>,
        tx: &mut dyn Transaction,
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
        let Some(action) = setup.action_of(&proposal) else { return Ok(()) };
        let Ok(grant) = proposal.verified_grant(tx.keys()) else { return Ok(()) };
        let Some(permit) = grant.into_read_back(tx)? else { return Ok(()) };
        let until = tx.now() + setup.timing.lease.0;
        if tx.take_over(id, queue, Some(&self.node), until)? {
            let (executor, run) = (self.clone(), self.new_run(action, proposal));
            tx.after_commit(Box::new(move || executor.spawn(run.reread(permit))));
        }
        Ok(())
    }
}

impl<S: Storage> Run<S> {
    async fn reread(self, permit: ReadPermit) {
        let (store, delivered) = (&self.executor.store, Delivered::of_earlier_run(&self.proposal));
        let (read, exchanges) =
            noting(self.action.observe(&permit, delivered.receipt(), store.clock())).await;
        let (executor, proposal) = (self.executor.clone(), self.proposal.clone());
        let recorded = store.transact(Turn::of(&proposal), move |tx| {
            // Asked after the read, so that a run which began during it counts too.
            let later_run = tx.last_runs(&proposal)?.into_iter().find(|id| *id != proposal.id());
            match delivered.conclude(read, Moment::Afterwards { later_run }, false) {
                // An effect that was seen stays true, whatever was saved during the read.
                Some(ending) if ending.shows_effect() || tx.is_current(&proposal)? => {
                    executor.record_ending(tx, proposal, ending, exchanges)
                }
                _ => Ok(None),
            }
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
