//! Jobs that need a lock which another process has. They wait aside, so that the others go on.

use std::{
    collections::{HashSet, VecDeque},
    time::{Duration, Instant},
};

use super::{Job, MAX_JOBS_PER_COMMIT};
use crate::{Lock, View, locks::held_by_another, tx::Key};

/// How soon their locks are tried again.
pub(super) const TRY_AGAIN: Duration = Duration::from_millis(5);
/// A lock that others queue for is never free when it is tried. So now and then the writer queues
/// too, which costs the other jobs a moment if its holder is frozen.
const QUEUE_AGAIN: Duration = Duration::from_millis(250);

pub(super) struct HeldUp {
    jobs: VecDeque<Box<dyn Job>>,
    queued_at: Instant,
}

impl HeldUp {
    pub(super) fn new() -> Self {
        Self { jobs: VecDeque::new(), queued_at: Instant::now() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    /// Those to try again, and whether the transaction may wait for locks. It fails any that has
    /// waited for `timeout`.
    pub(super) fn take(&mut self, timeout: Duration) -> (Vec<Box<dyn Job>>, bool) {
        let may_wait = self.is_empty() || self.queued_at.elapsed() >= QUEUE_AGAIN;
        if may_wait {
            self.queued_at = Instant::now();
        }
        let (late, jobs): (Vec<_>, _) =
            (self.jobs.drain(..self.jobs.len().min(MAX_JOBS_PER_COMMIT)))
                .partition(|job| job.submitted().elapsed() >= timeout);
        late.into_iter().for_each(|job| job.answer(Err(held_by_another())));
        (jobs, may_wait)
    }

    /// Takes out of `jobs` each that lacks one of its locks, or would go ahead of such a one on a target.
    pub(super) fn set_aside(
        &mut self,
        jobs: &mut Vec<Box<dyn Job>>,
        locks: &[Vec<(Key, Lock)>],
        view: &View,
    ) {
        let (mut awaited, mut locks) = (HashSet::new(), locks.iter());
        self.jobs.extend(jobs.extract_if(.., |_| {
            let own = locks.next().map_or(&[][..], Vec::as_slice);
            let must_wait = own.iter().any(|(key, _)| !view.holds(*key) || awaited.contains(key));
            let targets =
                own.iter().filter(|(_, lock)| must_wait && matches!(lock, Lock::Target(_)));
            awaited.extend(targets.map(|(key, _)| *key));
            must_wait
        }));
    }
}
