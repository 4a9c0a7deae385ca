//! The database's clock, which every node shares, followed without asking it each time.

use std::{
    sync::atomic::{AtomicI64, Ordering},
    time::Instant,
};

use writgate_core::time::Timestamp;

pub(super) struct DatabaseClock {
    /// The machine's own date plays no part.
    origin: Instant,
    /// What the database's clock showed at the origin, in microseconds.
    offset: AtomicI64,
}

impl DatabaseClock {
    /// It tells the time once it has had a reading.
    pub(super) fn new() -> Self {
        Self { origin: Instant::now(), offset: AtomicI64::new(0) }
    }

    fn micros(&self, at: Instant) -> i64 {
        at.duration_since(self.origin).as_micros().try_into().unwrap_or(i64::MAX)
    }

    pub(super) fn now(&self) -> Timestamp {
        self.at(Instant::now())
    }

    fn at(&self, at: Instant) -> Timestamp {
        Timestamp::from_millis((self.offset.load(Ordering::Relaxed) + self.micros(at)) / 1000)
    }

    /// The database showed `micros` at some moment between the two. The offset moves only as far as
    /// that proves it wrong, so a slow reply does not set the clock back.
    pub(super) fn correct(&self, micros: i64, asked: Instant, answered: Instant) {
        self.offset.fetch_min(micros - self.micros(asked), Ordering::Relaxed);
        self.offset.fetch_max(micros - self.micros(answered), Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn it_follows_the_database_both_ways_and_ignores_a_slow_reply() {
        let clock = DatabaseClock::new();
        let at = |millis| clock.origin + Duration::from_millis(millis);
        for (shown, asked, answered, expected) in [
            (50_001, 0, 2, 50_001),
            (50_101, 100, 900, 50_899),
            (91_000, 1000, 1001, 91_000),
            (20_000, 2000, 2001, 20_001),
        ] {
            clock.correct(shown * 1000, at(asked), at(answered));
            assert_eq!(clock.at(at(answered)).millis(), expected);
        }
    }
}
