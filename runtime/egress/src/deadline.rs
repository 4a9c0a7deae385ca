//! How long a target has to answer.
//!
//! A process that was frozen wakes with its time over, and with the answer still unread in its
//! socket. That is no time-out of the target's, so it gets a moment to read what is there.

use std::{pin::pin, time::Duration};

use tokio::time::{Instant, error::Elapsed, timeout_at};

/// A timer that is this late shows that the process stood still.
const STALL: Duration = Duration::from_millis(250);
const CATCH_UP: Duration = Duration::from_millis(250);

pub(crate) struct Deadline {
    at: Instant,
    has_caught_up: bool,
}

impl Deadline {
    pub(crate) fn after(time: Duration) -> Self {
        Self { at: Instant::now() + time, has_caught_up: false }
    }

    pub(crate) fn put_off(&mut self, time: Duration) {
        self.at += time;
    }

    pub(crate) async fn wait_for<T>(
        &mut self,
        answer: impl Future<Output = T>,
    ) -> Result<T, Elapsed> {
        let mut answer = pin!(answer);
        match timeout_at(self.at, &mut answer).await {
            Err(_) if !self.has_caught_up && self.at.elapsed() >= STALL => {
                *self = Self { has_caught_up: true, ..Self::after(CATCH_UP) };
                timeout_at(self.at, answer).await
            }
            result => result,
        }
    }
}

/// For an answer that has a [`Deadline`] of its own.
pub(crate) async fn timeout<T>(
    time: Duration,
    answer: impl Future<Output = T>,
) -> Result<T, Elapsed> {
    Deadline::after(time).wait_for(answer).await
}

#[cfg(test)]
mod tests {
    use futures_util::future::join;
    use tokio::time::{advance, sleep};

    use super::*;

    const TIME: Duration = Duration::from_secs(4);

    /// Whether an answer counts that can be read so long after the process has stood still.
    async fn is_taken(stalled: Duration, read_after: Duration) -> bool {
        let (thawed, is_thawed) = tokio::sync::oneshot::channel();
        let answer = async {
            is_thawed.await.unwrap();
            sleep(read_after).await;
        };
        let stall = async {
            advance(stalled).await;
            let _ = thawed.send(());
        };
        join(timeout(TIME, answer), stall).await.0.is_ok()
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_process_that_stood_still_gets_a_moment_more() {
        let moment = Duration::from_millis(10);
        assert!(is_taken(2 * TIME, moment).await);
        assert!(!is_taken(2 * TIME, CATCH_UP + moment).await);
        assert!(!is_taken(Duration::ZERO, TIME + moment).await);
    }
}
