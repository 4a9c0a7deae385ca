//! Reads the target back until it shows the plan, or its time to settle has passed.

use std::time::Duration;

use tokio::time::Instant;
use writgate_core::{
    code::Code,
    grant::ReadPermit,
    outcome::{Delivery, Moment, Outcome, Reading},
    plan::Receipt,
    time::Timestamp,
    value::Failure,
};
use writgate_metrics::Phase;

use crate::{
    reads::TargetReads,
    run::{Ending, Run},
};

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// What is left of the settle time after a halt: the target will not get there now.
const SETTLE_AFTER_HALT: Duration = Duration::from_secs(2);

/// What a read-back gave, and when the target asked to be read again, if it did.
#[derive(Clone)]
pub(crate) struct ReadBack<T> {
    pub result: T,
    pub retry_at: Option<Timestamp>,
}

impl Run {
    /// One call of `observe`, compared with the plan by the host (P4).
    pub(crate) async fn read_back(
        &self,
        permit: &ReadPermit,
        receipt: Option<&Receipt>,
    ) -> ReadBack<Reading> {
        let intent = permit.intent();
        let reads = TargetReads::new(&self.served, permit, &self.executor.store);
        let action = &self.served.action;
        let observed = action.observe(intent, &intent.params, receipt, reads.clone()).await;
        let expect = intent.plan.as_ref().map_or(&[][..], |plan| &plan.expect);
        let names = action.handler.schema().fact_names();
        let facts = intent.facts.as_ref().map(|facts| (&names[..], facts));
        let log = reads.log();
        ReadBack { result: Reading::of(expect, facts, observed, &log), retry_at: log.retry_at() }
    }

    pub(crate) async fn settle(
        &self,
        permit: &ReadPermit,
        delivery: &Delivery,
        receipt: Option<&Receipt>,
    ) -> ReadBack<Outcome> {
        let (store, kind) = (&self.executor.store, self.proposal.record().kind);
        let _timer = writgate_metrics::time(Phase::Observe);
        let mut deadline = Instant::now() + self.served.action.handler.manifest().settle;
        let (mut pause, mut halted) = (FIRST_PAUSE, false);
        loop {
            // Only a read that began after the settle time can show a failure.
            let is_settled = Instant::now() >= deadline;
            let ReadBack { result: reading, retry_at } = self.read_back(permit, receipt).await;
            let asked_for = retry_at.map(|at| Instant::now() + at.since(store.now()));
            let moment = match asked_for {
                _ if is_settled => Moment::Settled,
                // The target's locks are not held for that long: a reread takes over.
                Some(then) if then > deadline => Moment::CutShort,
                _ => Moment::Settling,
            };
            if let Some(outcome) = delivery.conclude(reading, kind, moment) {
                let result = if halted { stopped_by_halt(outcome) } else { outcome };
                return ReadBack { result, retry_at };
            }
            if !halted && self.was_halted().await {
                (halted, deadline) = (true, deadline.min(Instant::now() + SETTLE_AFTER_HALT));
            }
            let next = deadline.min(Instant::now() + pause);
            tokio::time::sleep_until(asked_for.map_or(next, |then| then.max(next))).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// A target also refuses the second copy of a write that a proxy has sent twice, with "already
    /// refunded" and the like. So one read may still show that it happened.
    pub(crate) async fn after_refusal(&self, permit: &ReadPermit, cause: Failure) -> Ending {
        let delivery = Delivery::Declined(cause.clone());
        let reading = self.read_back(permit, None).await.result;
        let result = match delivery.conclude(reading, self.proposal.record().kind, Moment::Settled)
        {
            Some(executed @ Outcome::Executed { .. }) => executed,
            _ => Outcome::Failed { cause, observed: None },
        };
        Ending::Concluded(ReadBack { result, retry_at: None }, delivery, None)
    }

    /// It only shortens a wait, so a store that cannot say counts as no.
    async fn was_halted(&self) -> bool {
        let proposal = self.proposal.clone();
        self.executor.store.read(move |view| view.is_superseded(&proposal)).await.unwrap_or(false)
    }
}

/// The target is where the halt left it, so no later read will show the plan.
fn stopped_by_halt(outcome: Outcome) -> Outcome {
    let superseded = |cause: Failure| Failure {
        code: Code::Superseded,
        message: format!("A halt stopped it on its way. {}", cause.message),
        ..cause
    };
    match outcome {
        Outcome::Failed { cause, observed } => {
            Outcome::Failed { cause: superseded(cause), observed }
        }
        Outcome::Unconfirmed { cause, observed: observed @ Some(_), .. } => {
            Outcome::Unconfirmed { cause: superseded(cause), observed, reread_can_help: false }
        }
        other => other,
    }
}
