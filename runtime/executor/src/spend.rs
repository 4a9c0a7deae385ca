//! Takes an approved proposal's locks, and spends its grant.
//!
//! Invariant (P3): a run starts only after the commit that holds its spend.

use std::sync::Arc;

use writgate_core::{
    grant::GrantError,
    keys::Role,
    lifecycle::{Queue, executor::Event},
    proposal::{Proposal, Stage},
};
use writgate_store::{Result, Step, Storage, Transaction};

use crate::{Executor, advance, halts, report_refusal, stop_for, stop_or_doubt};

impl<S: Storage> Executor<S> {
    pub(crate) fn start_runnable(self: &Arc<Self>, tx: &mut dyn Transaction) -> Result<()> {
        // Read inside the transaction, so that losing a race to another executor is not taken for a replay.
        let (setup, runnable) = (self.setup.load(), tx.runnable()?);
        let ids =
            Vec::from_iter(setup.ready(tx, Queue::Approved, runnable)?.iter().map(|it| it.id));
        tx.load_ahead(&ids)?;
        let loaded = ids.iter().filter_map(|id| tx.load_to_act(*id, Role::Executor).transpose());
        let proposals = loaded.collect::<Result<Vec<_>>>()?;
        tx.read_ahead(&proposals, Step::Spend)?;
        for mut proposal in proposals {
            if !matches!(proposal.stage(), Stage::Approved { .. }) {
                if let Some(replay) = tx.spent_at(proposal.grant_id())?.map(GrantError::Spent) {
                    report_refusal(tx, &replay, &proposal.grant_refused(Role::Executor, &replay))?;
                }
                tx.refile_if_misplaced(&proposal)?;
                continue;
            }
            // A stop may have come while it waited, and a run begins with a read of its target.
            match setup.writing.check().err().or(stop_or_doubt(&proposal, stop_for(tx, &proposal)))
            {
                Some(stop) => {
                    let spent_at = tx.spent_at(proposal.grant_id())?;
                    self.step_and_save(tx, &mut proposal, Event::Stopped { stop, spent_at })?;
                }
                None => self.spend_and_save(tx, &mut proposal)?,
            }
        }
        Ok(())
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
}
