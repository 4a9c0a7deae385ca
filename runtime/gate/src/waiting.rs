//! Holds a request open until its proposal has moved on.

use std::{pin::pin, time::Duration};

use tokio::time::{Instant, sleep, timeout_at};
use writgate_core::proposal::Proposal;
use writgate_store::{Follower, Interest, Read, Storage};

use crate::{Config, Gate};

/// How long a closing gate still waits for a run, so that most get their outcome.
const WHILE_CLOSING: Duration = Duration::from_secs(5);

impl<S: Storage, C: Config> Gate<S, C> {
    /// Returns the latest that it knows, which stays true where the store fails meanwhile.
    pub(crate) async fn wait_while(
        &self,
        (follower, interest): (&Follower, Interest),
        mut proposal: Proposal,
        deadline: Instant,
        goes_on: impl Fn(&Proposal) -> bool,
    ) -> Proposal {
        if !goes_on(&proposal) || Instant::now() >= deadline {
            return proposal;
        }
        let patience = if proposal.state().is_under_way() { WHILE_CLOSING } else { Duration::ZERO };
        let closed = async {
            self.closing.cancelled().await;
            sleep(patience).await
        };
        let mut over = pin!(timeout_at(deadline, closed));
        while goes_on(&proposal) {
            let next = tokio::select! {
                biased;
                next = follower.after(&self.store, &proposal, interest) => next.ok(),
                // It may have passed over a step on the way.
                _ = &mut over => return match follower.has_heard_beyond(&proposal) {
                    true => self.latest(proposal).await,
                    false => proposal,
                },
            };
            let Some(next) = next else { break };
            proposal = next;
        }
        proposal
    }

    async fn latest(&self, known: Proposal) -> Proposal {
        let id = known.id();
        let latest = self.store.query(Read::Quick, move |view| view.load(id)).await;
        latest.ok().flatten().unwrap_or(known)
    }

    /// Begins to follow a proposal that was loaded earlier, and catches up on it.
    pub(crate) async fn follow_stored(&self, known: Proposal) -> (Follower, Proposal) {
        (self.store.wakers().follow(known.id()), self.latest(known).await)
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
        self.wait_while((&follower, Interest::Rest), latest, Instant::now() + wait, goes_on).await
    }
}
