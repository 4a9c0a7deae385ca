//! Points in time and lengths of time. Nothing here reads a clock.

use std::{ops, str::FromStr, time::Duration};

use derive_more::Display;
use jiff::{SignedDuration, Span, SpanRelativeTo};

/// Milliseconds since 1970, written in RFC 3339.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
#[display("{:.3}", jiff::Timestamp::from_millisecond(*_0).unwrap_or(jiff::Timestamp::MAX))]
pub struct Timestamp(i64);

impl Timestamp {
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    pub const fn millis(self) -> i64 {
        self.0
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

impl ops::Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(millis(duration)))
    }
}

impl ops::Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(millis(duration)))
    }
}

impl From<std::time::SystemTime> for Timestamp {
    fn from(time: std::time::SystemTime) -> Self {
        Self::default() + time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a time; write it like 2030-01-31T12:00:00Z")]
pub struct BadTimestamp(String);

impl FromStr for Timestamp {
    type Err = BadTimestamp;

    fn from_str(text: &str) -> Result<Self, BadTimestamp> {
        let time: jiff::Timestamp = text.parse().map_err(|_| BadTimestamp(text.into()))?;
        Ok(Self(time.as_millisecond()))
    }
}

crate::serde_as_text!(Timestamp);

/// A length of time as people write it: `500ms`, `2m`, `1h 30m`, `1 day`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Display)]
#[display("{:#}", SignedDuration::from_millis(millis(*_0)))]
pub struct Period(pub Duration);

impl Period {
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "`{0}` is not a length of time; write a number and a unit, like \"500ms\", \"30s\", \"2m\", \"24h\" or \"7d\""
)]
pub struct BadPeriod(String);

impl FromStr for Period {
    type Err = BadPeriod;

    fn from_str(text: &str) -> Result<Self, BadPeriod> {
        let span = text.trim().parse::<Span>().ok();
        span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
            .and_then(|duration| duration.try_into().ok())
            .map(Self)
            .ok_or_else(|| BadPeriod(text.into()))
    }
}

crate::serde_as_text!(Period);
