//! How long a command waits for an outcome.

use std::{str::FromStr, time::Duration};

use writgate_core::time::{BadPeriod, Period};

/// Well inside the server's default cap and the idle time-out of most proxies.
const MAX_SECONDS_A_REQUEST: u64 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wait(Duration);

impl Wait {
    pub const NONE: Self = Self(Duration::ZERO);

    pub(super) fn less(self, elapsed: Duration) -> Self {
        Self(self.0.saturating_sub(elapsed))
    }

    pub(super) fn is_over(self) -> bool {
        self.0.is_zero()
    }

    pub(super) fn seconds_for_one_request(self) -> u64 {
        self.0.as_secs().min(MAX_SECONDS_A_REQUEST)
    }
}

/// Seconds, as the API takes them, or a length of time with its unit.
impl FromStr for Wait {
    type Err = BadPeriod;

    fn from_str(text: &str) -> Result<Self, BadPeriod> {
        let Period(period) =
            text.parse().or_else(|error| format!("{text}s").parse().map_err(|_| error))?;
        Ok(Self(period))
    }
}
