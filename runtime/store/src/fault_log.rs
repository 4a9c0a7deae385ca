//! Keeps a loop that retries several times a second from filling the log while the store is away.

use std::time::Duration;

use tokio::time::Instant;

use crate::StoreError;

const QUIET: Duration = Duration::from_secs(10);
/// A message can hold what differs at every try.
const MAX_FAULTS: usize = 3;

/// The faults that one loop has logged lately.
#[derive(Default)]
pub struct FaultLog(Vec<(String, Instant)>);

impl FaultLog {
    /// Whether to log this fault: when it is new, and then now and again.
    pub fn is_due(&mut self, fault: &StoreError) -> bool {
        let message = fault.to_string();
        self.0.retain(|(_, logged)| logged.elapsed() < QUIET);
        let is_due = self.0.len() < MAX_FAULTS && self.0.iter().all(|(known, _)| *known != message);
        if is_due {
            self.0.push((message, Instant::now()));
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_of_a_few_faults_is_logged_once_until_the_quiet_is_over() {
        let mut log = FaultLog::default();
        let mut is_due = |why: &str| log.is_due(&StoreError::Unavailable(why.into()));
        assert_eq!(
            ["a", "a", "b", "a", "c", "d"].map(&mut is_due),
            [true, false, true, false, true, false]
        );
        tokio::time::advance(QUIET).await;
        assert_eq!(["d", "a", "a"].map(&mut is_due), [true, true, false]);
    }
}
