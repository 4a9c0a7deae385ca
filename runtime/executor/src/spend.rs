//! Takes an approved proposal's locks, and spends its grant.
//!
//! Invariant (P3): a run starts only after the commit that holds its spend.

use std::sync::Arc;

use writgate_core::{
    grant::GrantError,
    keys::Role,
    lifecycle::{Queue, executor::Event},
    proposal::{Kind, Proposal, Stage},
    time::Timestamp,
};
use writgate_store::{Result, Snapshot, Storage, Transaction};

use crate::{Executor, advance, halts, report_refusal, stop_for, stop_or_doubt};

impl<S: Storage> Executor<S> {
    /// For a proposal that the agenda had as approved.
    pub(crate) fn start_run(
        self: &Arc<Self>,
        tx: &mut dyn Transaction,
        proposal: &mut Proposal,
    ) -> Result<()> {
        if !matches!(proposal.stage(), Stage::Approved { .. }) {
            // Asked again under its lock, so that losing a race to another executor is not taken for a replay.
            if tx.is_overdue(proposal.id(), Queue::Approved, Timestamp::from_millis(i64::MAX))?
                && let Some(replay) = tx.spent_at(proposal.grant_id())?.map(GrantError::Spent)
            {
                report_refusal(tx, &replay, &proposal.grant_refused(Role::Executor, &replay))?;
            }
            return tx.refile_if_misplaced(proposal);
        }
        let setup = self.setup.load();
        if setup.action_of(proposal).is_none() {
            return Ok(());
        }
        // A stop may have come while it waited, and a run begins with a read of its target.
        match setup.writing.check().err().or(stop_or_doubt(proposal, stop_for(tx, proposal))) {
            Some(stop) => {
                let spent_at = tx.spent_at(proposal.grant_id())?;
                self.step_and_save(tx, proposal, Event::Stopped { stop, spent_at })
            }
            None => self.spend_and_save(tx, proposal),
        }
    }

    /// For an approved proposal whose stops were read in this transaction. If it cannot begin now,
    /// it is saved as it stands.
    pub fn spend_and_save(
        self: &Arc<Self>,
        tx: &mut dyn Transaction,
        proposal: &mut Proposal,
    ) -> Result<()> {
        let setup = self.setup.load();
        let Some(action) = setup.action_of(proposal) else { return tx.save(proposal) };
        if self.draining.is_cancelled()
            || tx.must_wait(proposal)?
            || self.repeats_own_late_run(tx, proposal)?
            || halts::is_surplus(tx, proposal, setup.caps.halts_per_agent)?
        {
            return tx.save(proposal);
        }
        let Some(spend) = advance(tx, proposal, Event::Ready, (&self.node, &setup.timing))? else {
            return tx.save(proposal);
        };
        let own_read = self.own_reads.take_untouched(tx, proposal)?;
        tx.save(proposal)?;
        let (executor, run) = (self.clone(), self.new_run(action, proposal.clone()));
        spend.after_commit(tx, move |grant| executor.spawn(run.carry_out(grant, own_read)));
        Ok(())
    }

    /// A run that was taken for crashed has let go of its targets, and a finding has invited the
    /// repeat. But this process knows that the run is alive, and may yet show that it did happen.
    fn repeats_own_late_run(&self, view: &mut dyn Snapshot, proposal: &Proposal) -> Result<bool> {
        if !matches!(proposal.record().kind, Kind::Once { .. }) {
            return Ok(false);
        }
        for id in self.leases.like(proposal.intent()) {
            let first = view.load_if_trusted(id)?;
            if first.as_ref().and_then(Proposal::finding).is_some_and(|found| !found.happened) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
