//! Reads the target back until it shows the plan, or its time to settle has passed.

use std::time::Duration;

use tokio::time::Instant;
use writgate_core::{
    grant::ReadPermit,
    outcome::{Delivery, Outcome, Reading},
    plan::Receipt,
    value::Failure,
};
use writgate_store::Step;

use crate::{reads::TargetReads, run::Run};

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// What is left of the settle time after a halt: the target will not get there now.
const SETTLE_AFTER_HALT: Duration = Duration::from_secs(2);

impl Run {
    /// One call of `observe`, compared with the plan by the host (P4).
    pub(crate) async fn read_back(
        &self,
        permit: &ReadPermit,
        receipt: Option<&Receipt>,
    ) -> Reading {
        let intent = permit.intent();
        let reads = TargetReads::new(&self.served, permit);
        let action = &self.served.action;
        let observed =
            action.observe(intent.proposal_id, &intent.params, receipt, reads.clone()).await;
        let expect = intent.plan.as_ref().map_or(&[][..], |plan| &plan.expect);
        Reading::of(expect, observed, reads.had_good_read())
    }

    pub(crate) async fn settle(
        &self,
        permit: &ReadPermit,
        delivery: &Delivery,
        receipt: Option<&Receipt>,
    ) -> Outcome {
        let _timer = self.executor.store.metrics().time(Step::Observe);
        let mut deadline = Instant::now() + self.served.action.handler.manifest().settle;
        let (mut pause, mut halted) = (FIRST_PAUSE, false);
        loop {
            // Only a read that began after the settle time can show a failure.
            let settled = Instant::now() >= deadline;
            match delivery.conclude(self.read_back(permit, receipt).await, settled) {
                Some(Outcome::Failed { cause, observed }) if halted => {
                    let message = format!("A halt stopped it on its way. {}", cause.message);
                    return Outcome::Failed {
                        cause: Failure::new("superseded", message),
                        observed,
                    };
                }
                Some(outcome) => return outcome,
                None => {}
            }
            if !halted && self.was_halted().await {
                (halted, deadline) = (true, deadline.min(Instant::now() + SETTLE_AFTER_HALT));
            }
            tokio::time::sleep_until(deadline.min(Instant::now() + pause)).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// It only shortens a wait, so a store that cannot say counts as no.
    async fn was_halted(&self) -> bool {
        let proposal = self.proposal.clone();
        self.executor.store.read(move |view| view.is_superseded(&proposal)).await.unwrap_or(false)
    }
}
