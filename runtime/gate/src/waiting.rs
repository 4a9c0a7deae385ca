//! Holds a request open until its proposal has moved on.

use std::{pin::pin, time::Duration};

use tokio::time::{Instant, sleep, sleep_until};
use writgate_core::proposal::Proposal;
use writgate_store::{Follower, Read, Storage};

use crate::{Config, Gate};

/// How long a closing gate still waits for a run, so that most get their outcome.
const WHILE_CLOSING: Duration = Duration::from_secs(5);

impl<S: Storage, C: Config> Gate<S, C> {
    /// Returns the latest that it knows, which stays true where the store fails meanwhile.
    pub(crate) async fn wait_while(
        &self,
        follower: &Follower,
        mut proposal: Proposal,
        deadline: Instant,
        goes_on: impl Fn(&Proposal) -> bool,
    ) -> Proposal {
        if !goes_on(&proposal) || Instant::now() >= deadline {
            return proposal;
        }
        let patience = if proposal.state().is_under_way() { WHILE_CLOSING } else { Duration::ZERO };
        let mut over = pin!(async {
            tokio::select! {
            biased;
                            () = sleep_until(deadline) => {}
                            () = async { self.closing.cancelled().await; sleep(patience).await } => {}
                        }
        });
        while goes_on(&proposal) {
            let next = tokio::select! {
            biased;
                            next = follower.after(&self.store, &proposal) => next.ok(),
                            () = &mut over => None,
                        };
            let Some(next) = next else { break };
            proposal = next;
        }
        proposal
    }

    /// Begins to follow a proposal that was loaded earlier, and catches up on it.
    pub(crate) async fn follow_stored(&self, known: Proposal) -> (Follower, Proposal) {
        let id = known.id();
        let follower = self.store.wakers().follow(id);
        let latest = self.store.query(Read::Quick, move |view| view.load(id)).await;
        (follower, latest.ok().flatten().unwrap_or(known))
    }

    /// Waits until the proposal is final, or has come to rest in another state than it is in now.
    pub(crate) async fn await_change(&self, known: Proposal, wait: Duration) -> Proposal {
        if wait.is_zero() || known.stage().is_final() {
            return known;
        }
        let (state, code) = (known.state(), known.code());
        let (follower, latest) = self.follow_stored(known).await;
        let goes_on = |now: &Proposal| {
            let is_unchanged = now.state() == state && now.code() == code;
            !now.stage().is_final() && (now.state().is_under_way() || is_unchanged)
        };
        self.wait_while(&follower, latest, Instant::now() + wait, goes_on).await
    }
}
