//! Takes a proposal's locks, verifies its grant and spends it.
//!
//! Invariant (P3): a run starts only after the commit that holds its spend.

use std::sync::Arc;

use writgate_core::{
    grant::{GrantError, Ledger, VerifiedGrant},
    keys::{Keyring, Role},
    proposal::{Proposal, Stage},
    value::Failure,
};
use writgate_store::{Queue, Result, Tx};

use crate::{Executor, apply::or_in_doubt, run::Run};

pub(crate) fn verified_grant(
    proposal: &Proposal,
    keys: &Keyring,
) -> Result<VerifiedGrant, GrantError> {
    let grant = proposal.record().grant.as_ref().ok_or(GrantError::Void)?;
    grant.verify(proposal.intent(), keys)
}

impl Executor {
    pub(crate) fn start_runnable(self: &Arc<Self>, tx: &mut Tx) -> Result<()> {
        // Read inside the transaction, so that losing a race to another executor is not taken for a replay.
        let runnable = tx.runnable()?;
        for appointment in self.setup.load().ready(tx, Queue::Approved, runnable)? {
            let Some(mut proposal) = tx.load_to_act(appointment.id, Role::Executor)? else {
                continue;
            };
            if matches!(proposal.stage(), Stage::Approved { .. }) {
                self.start_unless_stopped(tx, &mut proposal)?;
                continue;
            }
            if let Some(spent_at) = tx.spent_at(proposal.grant_id())? {
                report_refusal(tx, &proposal, &GrantError::Spent(spent_at))?;
            }
            tx.refile_if_misplaced(&proposal)?;
        }
        Ok(())
    }

    /// A stop may have come while it waited, and a run begins with a read of its target.
    fn start_unless_stopped(self: &Arc<Self>, tx: &mut Tx, proposal: &mut Proposal) -> Result<()> {
        let stop = self
            .setup
            .load()
            .writing
            .check()
            .err()
            .or(or_in_doubt(proposal, tx.stop_for(proposal)));
        match stop {
            // One whose grant is spent may have been sent, and is never called `denied` (P4).
            Some(stop) if tx.spent_at(proposal.grant_id())?.is_none() => {
                proposal.deny(Role::Executor, stop, tx.now())?;
                tx.save(proposal)
            }
            _ => self.try_to_start(tx, proposal).map(drop),
        }
    }

    /// Starts an approved proposal or ends it, and saves it. `false` if it is left as it was.
    pub(crate) fn try_to_start(
        self: &Arc<Self>,
        tx: &mut Tx,
        proposal: &mut Proposal,
    ) -> Result<bool> {
        let (setup, now) = (self.setup.load(), tx.now());
        let Some(served) = setup.serve_proposal(proposal) else { return Ok(false) };
        if self.draining.is_cancelled()
            || tx.must_wait(proposal)?
            || tx.is_surplus_halt(proposal, setup.caps.halts_per_agent)?
        {
            return Ok(false);
        }
        let spent = match verified_grant(proposal, tx.keys()) {
            Ok(grant) => grant.spend(tx, now)?,
            Err(refusal) => Err(refusal),
        };
        let grant = match spent {
            Ok(grant) => grant,
            // The gate says what becomes of it, since it may go back to a person.
            Err(GrantError::Expired(_)) => return Ok(false),
            Err(refusal) => {
                report_refusal(tx, proposal, &refusal)?;
                match refusal {
                    GrantError::Spent(at) => proposal.found_spent(Role::Executor, at, now)?,
                    refusal => proposal.deny(Role::Executor, Failure::from(refusal), now)?,
                }
                return tx.save(proposal).map(|()| true);
            }
        };
        let own_read = self.own_reads.take_untouched(tx, proposal)?;
        proposal.start_run(&self.node, now + setup.timing.lease.0, now)?;
        tx.save(proposal)?;
        let run = Run {
            _lease: self.leases.hold(proposal.id()),
            executor: self.clone(),
            served,
            proposal: proposal.clone(),
        };
        self.spawn_after_commit(tx, run.carry_out(grant, own_read));
        Ok(true)
    }
}

fn report_refusal(tx: &mut Tx, proposal: &Proposal, refusal: &GrantError) -> Result<()> {
    tracing::warn!(proposal_id = %proposal.id(), code = refusal.code().as_str(), "{refusal}");
    tx.audit(&proposal.grant_refused(Role::Executor, refusal)).map(drop)
}
