//! Ends or moves on the proposals whose time has run out.
//!
//! Invariant: no proposal stays open for ever, with or without an executor.

use writgate_core::{
    code::Code,
    grant::{GrantError, Ledger},
    keys::Role,
    names::ProposalId,
    outcome::Delivery,
    proposal::{Doubt, FollowUp, Proposal, Stage},
    time::Timestamp,
    value::Failure,
};
use writgate_store::{Queue, Result, Tx};

use crate::{Gate, Setup, decision::planning_timed_out};

const QUEUES: [Queue; 6] = [
    Queue::Inspecting,
    Queue::Inspected,
    Queue::Pending,
    Queue::Approved,
    Queue::Running,
    Queue::Rereading,
];
/// Keeps one transaction short, however many proposals a reload outdates.
pub(crate) const ENDED_AT_ONCE: usize = 128;

pub(crate) fn nobody_decided() -> Failure {
    Failure::new(Code::Expired, "Nobody decided it in time.")
}

impl Gate {
    pub(crate) async fn expire_overdue(&self) -> Result<()> {
        let (setup, looking) = (self.setup(), self.setup());
        let overdue = self.store.read(move |view| {
            let mut overdue = Vec::new();
            for queue in QUEUES {
                let by = looking.overdue_by(queue, view.now());
                overdue.extend(view.overdue(queue, by)?.into_iter().map(|each| (queue, each.id)));
            }
            Ok(overdue)
        });
        let overdue = overdue.await?;
        if overdue.is_empty() {
            return Ok(());
        }
        let expire = move |tx: &mut Tx| {
            overdue.into_iter().try_for_each(|(queue, id)| setup.expire(tx, queue, id))
        };
        self.store.write(expire).await
    }

    pub(crate) async fn end_retired(&self) -> Result<()> {
        let keys = self.store.keys().retired_ids();
        if keys.is_empty() {
            return Ok(());
        }
        let ids = self.store.scan(move |view| view.unfinished_signed_with(&keys)).await?;
        for some in ids.chunks(ENDED_AT_ONCE).map(<[_]>::to_vec) {
            let end = |tx: &mut Tx| {
                some.into_iter().try_for_each(|id| tx.load_to_act(id, Role::Gate).map(drop))
            };
            self.store.write(end).await?;
        }
        Ok(())
    }
}

impl Setup {
    /// Executors get a further lease to take on a run or a reread, since only they can read it back.
    fn overdue_by(&self, queue: Queue, now: Timestamp) -> Timestamp {
        match queue {
            Queue::Running | Queue::Rereading => now - self.timing.lease.0,
            _ => now,
        }
    }

    fn expire(&self, tx: &mut Tx, queue: Queue, id: ProposalId) -> Result<()> {
        let now = tx.now();
        if !tx.is_overdue(id, queue, self.overdue_by(queue, now))? {
            return Ok(());
        }
        let Some(mut proposal) = tx.load_to_act(id, Role::Gate)? else { return Ok(()) };
        // The agenda is not signed, so it is the proposal that must be overdue.
        if Queue::of(&proposal).is_none_or(|(belongs, due)| belongs != queue || due > now) {
            if queue == Queue::Approved
                && let Some(at) = tx.spent_at(proposal.grant_id())?
            {
                tx.audit(&proposal.grant_refused(Role::Gate, &GrantError::Spent(at)))?;
            }
            return tx.refile(&proposal);
        }
        match proposal.stage().clone() {
            Stage::Pending { .. } => proposal.deny(Role::Gate, nobody_decided(), now)?,
            Stage::Approved { deadline } => self.expire_grant(tx, &mut proposal, deadline)?,
            Stage::Running { .. } => {
                // It has not been read back at all, so the back-off by its age does not apply yet.
                let follow_up = match proposal.next_reread(&self.timing, now) {
                    FollowUp::Reread { until, .. } => FollowUp::Reread { at: now, until },
                    none => none,
                };
                let doubt = Doubt {
                    cause: Failure::executor_lost(),
                    observed: None,
                    delivery: Delivery::after_crash(),
                    receipt: None,
                    follow_up,
                };
                proposal.end(Role::Gate, Stage::Unconfirmed(doubt), now)?;
            }
            Stage::Unconfirmed(Doubt { follow_up: FollowUp::Reread { until, .. }, .. })
                if now < until && proposal.can_be_read_back(tx.keys()) =>
            {
                // To the back of the queue, so that it hides nothing behind it.
                return tx.take_over(id, queue, None, now).map(drop);
            }
            Stage::Unconfirmed(doubt) => {
                let doubt = Doubt { follow_up: FollowUp::None, ..doubt };
                proposal.end(Role::Gate, Stage::Unconfirmed(doubt), now)?;
            }
            _ => proposal.deny(Role::Gate, planning_timed_out(), now)?,
        }
        tx.save(&mut proposal)
    }

    fn expire_grant(
        &self,
        tx: &mut Tx,
        proposal: &mut Proposal,
        deadline: Timestamp,
    ) -> Result<()> {
        let now = tx.now();
        if let Some(at) = tx.spent_at(proposal.grant_id())? {
            tx.audit(&proposal.grant_refused(Role::Gate, &GrantError::Spent(at)))?;
            return Ok(proposal.found_spent(Role::Gate, at, now)?);
        }
        let record = proposal.record().clone();
        if record.votes.is_empty() {
            let why = match tx.must_wait(proposal)? {
                true => "It waited for an earlier write to the same target until",
                false => "No executor took it, or earlier writes to its target held it up, until",
            };
            let message = format!("{why} its grant expired at {deadline}. It will not run later.");
            let cause = Failure::new(Code::GrantExpired, message);
            return Ok(proposal.deny(Role::Gate, cause, now)?);
        }
        // The world has had time to change since they looked, so people are asked again.
        proposal.open_round(proposal.intent().clone(), record.rules);
        Ok(proposal.escalate(record.escalations, now + self.timing.pending.0, now)?)
    }
}
