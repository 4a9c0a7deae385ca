//! Reads the target back until it shows the plan, or its time to settle has passed.

use std::time::Duration;

use tokio::time::Instant;
use writgate_core::{
    grant::ReadPermit,
    lifecycle::run::{Delivered, Ending},
    outcome::Moment,
};
use writgate_metrics::Phase;
use writgate_store::{Read, Storage};

use super::Run;

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// What is left of the settle time after a halt: the target will not get there now.
const SETTLE_AFTER_HALT: Duration = Duration::from_secs(2);

impl<S: Storage> Run<S> {
    pub(super) async fn settle(&self, permit: &ReadPermit, delivered: &Delivered) -> Ending {
        let (store, _timer) = (&self.executor.store, writgate_metrics::time(Phase::Observe));
        let mut deadline = Instant::now() + self.action.settle();
        let (mut pause, mut is_halted) = (FIRST_PAUSE, false);
        loop {
            // Only a read that began after the settle time can show a failure.
            let is_settled = Instant::now() >= deadline;
            let read = self.action.observe(permit, delivered.receipt(), store.clock()).await;
            let asked_for = read.retry_at.map(|at| Instant::now() + at.since(store.now()));
            let moment = match asked_for {
                _ if is_settled => Moment::Settled,
                // The target's locks are not held for that long: a reread takes over.
                Some(then) if then > deadline => Moment::CutShort,
                _ => Moment::Settling,
            };
            if let Some(ending) = delivered.conclude(read, moment, is_halted) {
                return ending;
            }
            if !is_halted && self.was_halted().await {
                (is_halted, deadline) = (true, deadline.min(Instant::now() + SETTLE_AFTER_HALT));
            }
            let next = deadline.min(Instant::now() + pause);
            tokio::time::sleep_until(asked_for.map_or(next, |then| then.max(next))).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// It only shortens a wait, so a store that cannot say counts as no.
    async fn was_halted(&self) -> bool {
        let (store, proposal) = (&self.executor.store, self.proposal.clone());
        store.query(Read::Quick, move |view| view.is_superseded(&proposal)).await.unwrap_or(false)
    }
}
