//! Keeps a loop that retries several times a second from filling the log while the store is away.

use std::time::Duration;

use tokio::time::Instant;

const QUIET: Duration = Duration::from_secs(10);

/// When one loop last logged a fault.
#[derive(Default)]
pub struct FaultLog(Option<Instant>);

impl FaultLog {
    /// Whether to log this fault: the first, and then one now and again.
    pub fn is_due(&mut self) -> bool {
        let is_due = self.0.is_none_or(|logged| logged.elapsed() >= QUIET);
        if is_due {
            self.0 = Some(Instant::now());
        }
        is_due
    }
}
