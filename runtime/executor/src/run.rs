//! One run, from its spent grant to its recorded outcome.

use std::{convert::Infallible, future::pending, sync::Arc, time::Duration};

use writgate_core::{
    caps::Timing,
    grant::SpentGrant,
    keys::Role,
    outcome::{Delivery, Outcome},
    plan::Receipt,
    proposal::{Denial, Doubt, FollowUp, Kind, Proposal, Stage, State},
    value::Fields,
};
use writgate_store::{Result, StoreError, Submitter, Tx};

use crate::{Executor, Served, drift, leases::Lease, observe::ReadBack};

const RECORD_AGAIN: Duration = Duration::from_millis(200);
const QUICK_READ_BACK: Duration = Duration::from_millis(500);

pub(crate) struct Run {
    pub executor: Arc<Executor>,
    pub served: Served,
    pub proposal: Proposal,
    pub _lease: Lease,
}

#[derive(Clone)]
pub(crate) enum Ending {
    Denied(Denial),
    /// Nothing was sent, and the gate must plan anew with these facts.
    Drifted(Fields),
    /// What a read-back allows, or what was certain without one.
    Concluded(ReadBack<Outcome>, Delivery, Option<Receipt>),
}

impl Run {
    pub(crate) async fn carry_out(self, grant: SpentGrant, own_read: Option<drift::Began>) {
        let run = Arc::new(self);
        let permit = grant.read_permit();
        let ending = async {
            run.executor.check_drift(&run.served, &run.proposal, permit.clone(), own_read).await?;
            let (delivery, receipt) = run.apply(grant).await?;
            let outcome = tokio::select! {
                biased;
                outcome = run.settle(&permit, &delivery, receipt.as_ref()) => outcome,
                never = run.make_room_for_halts() => match never {},
            };
            Ok(Ending::Concluded(outcome, delivery, receipt))
        };
        let (Ok(ending) | Err(ending)) = ending.await;
        run.record(ending).await;
    }

    /// A halt whose target is slow to come to rest must not hold up its agent's next one (P9).
    async fn make_room_for_halts(&self) -> Infallible {
        if self.proposal.record().kind == Kind::Halt {
            tokio::time::sleep(QUICK_READ_BACK).await;
            let (store, id) = (&self.executor.store, self.proposal.id());
            let noted =
                store.write_for(Submitter::from(&self.proposal), move |tx| tx.note_halt_sent(id));
            if let Err(error) = noted.await {
                tracing::warn!(proposal_id = %id, %error, "further halts may wait for this one's read-back");
            }
        }
        pending().await
    }

    /// Only this run knows what it sent, so it keeps trying for as long as the store is away.
    async fn record(&self, ending: Ending) {
        let id = self.proposal.id();
        loop {
            let (proposal, ending) = (self.proposal.clone(), ending.clone());
            let timing = self.executor.setup.load().timing;
            let recorded = self.executor.store.write_for(Submitter::from(&proposal), move |tx| {
                let Some(proposal) = still_open(tx, proposal)? else { return Ok(None) };
                ending.record(tx, proposal, &timing).map(Some)
            });
            match recorded.await {
                Ok(proposal) => return proposal.iter().for_each(log_outcome),
                Err(
                    error @ (StoreError::Unavailable(_)
                    | StoreError::InDoubt(_)
                    | StoreError::Overloaded),
                ) => {
                    tracing::warn!(proposal_id = %id, %error, "an outcome waits for the store");
                    tokio::time::sleep(RECORD_AGAIN).await;
                }
                Err(error) => {
                    return tracing::error!(proposal_id = %id, %error, "an outcome cannot be recorded");
                }
            }
        }
    }
}

/// The proposal as it is stored, if it still lacks the outcome of this run. Whoever took the run
/// for crashed knew less than the run itself does.
fn still_open(tx: &mut Tx, ours: Proposal) -> Result<Option<Proposal>> {
    if tx.is_current(&ours)? {
        return Ok(Some(ours));
    }
    let stored = tx.load(ours.id())?.filter(|stored| stored.grant_id() == ours.grant_id());
    Ok(stored.filter(|stored| match stored.stage() {
        Stage::Unconfirmed(doubt) => !matches!(doubt.follow_up, FollowUp::Resolved(_)),
        _ => false,
    }))
}

impl Ending {
    pub(crate) fn record(
        self,
        tx: &mut Tx,
        mut proposal: Proposal,
        timing: &Timing,
    ) -> Result<Proposal> {
        let now = tx.now();
        let stage = match self {
            Self::Drifted(facts) if proposal.state() == State::Running => {
                proposal.drifted(facts, now + timing.planning.0, now)?;
                return tx.save(&mut proposal).map(|()| proposal);
            }
            Self::Drifted(new) => {
                Stage::Denied(drift::denial("The target changed before the write", &proposal, new))
            }
            Self::Denied(denial) => Stage::Denied(denial),
            Self::Concluded(ReadBack { result, retry_at }, delivery, receipt) => match result {
                Outcome::Denied(cause) => Stage::Denied(cause.into()),
                Outcome::Executed { observed } => Stage::Executed { observed },
                Outcome::Accepted(why) => Stage::Accepted { why },
                Outcome::Failed { cause, observed } => Stage::Failed { cause, observed },
                Outcome::Unconfirmed { cause, observed, reread_can_help } => {
                    let follow_up = match reread_can_help {
                        true => proposal.next_reread(timing, now).not_before(retry_at),
                        false => FollowUp::None,
                    };
                    Stage::Unconfirmed(Doubt { cause, observed, delivery, receipt, follow_up })
                }
            },
        };
        proposal.end(Role::Executor, stage, now)?;
        tx.save(&mut proposal).map(|()| proposal)
    }
}

pub(crate) fn log_outcome(proposal: &Proposal) {
    let (proposal_id, intent) = (proposal.id(), proposal.intent());
    let (agent, action, code) = (&*intent.agent.name, &*intent.action, proposal.code());
    match proposal.state() {
        State::Planning => {}
        state @ (State::Failed | State::Unconfirmed) => {
            tracing::warn!(%proposal_id, agent, action, code = code.as_str(), "{state}");
        }
        state => tracing::info!(%proposal_id, agent, action, code = code.as_str(), "{state}"),
    }
}
