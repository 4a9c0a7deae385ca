//! The one thread that changes the store, and shares a commit among the jobs that are waiting.
//!
//! Invariant (P8): no job's result leaves this module before its transaction is on disk.

mod held_up;
mod outage;
mod turns;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, atomic::Ordering},
    thread::JoinHandle,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;

pub(crate) use self::turns::Priority;
pub use self::turns::Turn;
use self::{
    held_up::{HeldUp, TRY_AGAIN},
    outage::Outage,
    turns::{Needs, Queues},
};
use crate::{
    CommitReport, Result, Shared, StoreError, Tx, ending::Committed, sql::Connection, wake::Notices,
};

const MAX_QUEUED_JOBS: usize = 8192;
/// Bounds how long an urgent job waits for the transaction ahead of it.
const MAX_JOBS_PER_COMMIT: usize = 256;
/// With its default settings, PostgreSQL has room for 6,400 locks of all its sessions.
const MAX_LOCKS_PER_COMMIT: usize = 768;
/// Where a job has outdated what was read ahead, it is read again for at least this many of the next.
const FEWEST_READ_AGAIN: usize = 8;
/// A flood of halts must leave turns for outcomes and reads.
const MAX_URGENT_IN_A_ROW: u32 = 8;
/// A commit costs as much as many jobs do. So after one that was shared, the next waits this long
/// for each job that shared it, to gather more. A lone client never waits, nor does an urgent job.
const GATHER_PER_JOB: Duration = Duration::from_micros(250);
const LONGEST_GATHER: Duration = Duration::from_millis(4);

trait Job: Send {
    fn needs(&self) -> &Needs;
    fn submitted(&self) -> Instant;
    fn run(&mut self, tx: &mut Tx) -> Result<()>;
    fn answer(self: Box<Self>, commit: Result<()>);
}

struct Call<F, T> {
    needs: Needs,
    submitted: Instant,
    work: Option<F>,
    result: Result<T>,
    caller: oneshot::Sender<Result<T>>,
}

impl<F: FnOnce(&mut Tx) -> Result<T> + Send, T: Send> Job for Call<F, T> {
    fn needs(&self) -> &Needs {
        &self.needs
    }

    fn submitted(&self) -> Instant {
        self.submitted
    }

    fn run(&mut self, tx: &mut Tx) -> Result<()> {
        if let Some(work) = self.work.take() {
            self.result = work(tx);
        }
        self.result.as_ref().map(drop).map_err(Clone::clone)
    }

    fn answer(self: Box<Self>, commit: Result<()>) {
        let _ = self.caller.send(commit.and(self.result));
    }
}

#[derive(Default)]
struct Inbox {
    waiting: Mutex<Waiting>,
    has_work: Condvar,
    has_urgent_work: Condvar,
}

#[derive(Default)]
struct Waiting {
    urgent: Queues<Box<dyn Job>>,
    normal: Queues<Box<dyn Job>>,
    urgent_in_a_row: u32,
    closed: bool,
}

impl Waiting {
    fn next(&mut self) -> Option<Box<dyn Job>> {
        if !self.urgent.is_empty() && self.urgent_in_a_row < MAX_URGENT_IN_A_ROW {
            self.urgent_in_a_row += 1;
            return self.urgent.pop();
        }
        self.urgent_in_a_row = 0;
        self.normal.pop().or_else(|| self.urgent.pop())
    }
}

pub(crate) struct Writer {
    inbox: Arc<Inbox>,
    thread: Option<JoinHandle<()>>,
}

fn stopped() -> StoreError {
    StoreError::Unavailable("its writer has stopped".into())
}

impl Writer {
    pub(crate) fn start(shared: Arc<Shared>) -> Result<Self> {
        let inbox = Arc::<Inbox>::default();
        let serve = {
            let inbox = inbox.clone();
            move || serve(&shared, &inbox)
        };
        let thread = std::thread::Builder::new().name("store-writer".into()).spawn(serve);
        Ok(Self {
            inbox,
            thread: Some(thread.map_err(|error| StoreError::Unavailable(error.to_string()))?),
        })
    }

    pub(crate) async fn submit<T: Send + 'static>(
        &self,
        Turn { owner, priority, needs }: Turn,
        work: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (caller, answer) = oneshot::channel();
        let (submitted, result) = (Instant::now(), Err(StoreError::Overloaded));
        let job = Box::new(Call { needs, submitted, work: Some(work), result, caller });
        {
            let mut waiting = self.inbox.waiting.lock();
            match priority {
                Priority::Urgent => waiting.urgent.push(owner, job),
                Priority::Normal if waiting.normal.has_room(&owner, MAX_QUEUED_JOBS) => {
                    waiting.normal.push(owner, job)
                }
                Priority::Normal => return Err(StoreError::Overloaded),
            }
        }
        self.inbox.has_work.notify_one();
        if priority == Priority::Urgent {
            self.inbox.has_urgent_work.notify_one();
        }
        answer.await.map_err(|_| stopped())?
    }
}

impl Drop for Writer {
    /// Finishes the queued jobs and closes the database.
    fn drop(&mut self) {
        self.inbox.waiting.lock().closed = true;
        self.inbox.has_work.notify_one();
        // A job can hold the last handle on the store, and a thread cannot wait for itself.
        if let Some(thread) =
            self.thread.take().filter(|thread| thread.thread().id() != std::thread::current().id())
        {
            let _ = thread.join();
        }
    }
}

impl Inbox {
    /// Whether there is a job. With `at_most` it gives up after that time, and else only once it is closed.
    fn wait_for_job(&self, at_most: Option<Duration>) -> bool {
        let (mut waiting, is_empty) =
            (self.waiting.lock(), |it: &mut Waiting| it.urgent.is_empty() && it.normal.is_empty());
        match at_most {
            Some(time) => drop(self.has_work.wait_while_for(&mut waiting, is_empty, time)),
            None => self.has_work.wait_while(&mut waiting, |it| is_empty(it) && !it.closed),
        }
        !is_empty(&mut waiting)
    }

    fn take(&self, count: usize) -> Vec<Box<dyn Job>> {
        let mut waiting = self.waiting.lock();
        std::iter::from_fn(|| waiting.next()).take(count).collect()
    }

    fn gather(&self, time: Duration) {
        let mut waiting = self.waiting.lock();
        if !time.is_zero()
            && waiting.urgent.is_empty()
            && waiting.normal.len() < MAX_JOBS_PER_COMMIT
        {
            self.has_urgent_work.wait_for(&mut waiting, time);
        }
    }
}

/// The jobs of one transaction.
struct Batch<'a> {
    shared: &'a Shared,
    inbox: &'a Inbox,
    held_up: &'a mut HeldUp,
    jobs: Vec<Box<dyn Job>>,
    may_wait: bool,
    has_begun: bool,
}

fn serve(shared: &Shared, inbox: &Inbox) {
    let (mut connection, mut held_up, mut outage) = (None, HeldUp::new(), Outage::default());
    // Where reads cost round trips, all jobs that wait are taken at once, so that they share those.
    let at_once = if shared.engine.is_local() { 1 } else { MAX_JOBS_PER_COMMIT };
    while inbox.wait_for_job((!held_up.is_empty()).then_some(TRY_AGAIN)) || !held_up.is_empty() {
        let (mut jobs, may_wait) = held_up.take(shared.engine.timeout());
        jobs.extend(inbox.take(at_once));
        if jobs.is_empty() {
            continue;
        }
        let mut batch =
            Batch { shared, inbox, held_up: &mut held_up, jobs, may_wait, has_begun: false };
        let transaction = AssertUnwindSafe(|| {
            let open = connection.take().map_or_else(|| shared.engine.connect(), Ok)?;
            batch.transact(&mut **connection.insert(open))
        });
        let commit = shared.run_unless_replaced(|| {
            catch_unwind(transaction)
                .unwrap_or_else(|_| Err(StoreError::Unavailable("a job panicked".into())))
        });
        if let Ok(notices) = &commit {
            outage.note_commit(notices);
        }
        let (commit, mut jobs) =
            (commit.map(|notices| shared.wakers.announce(notices)), batch.jobs);
        if let Err(error) = &commit {
            if !batch.has_begun {
                // The store cannot be reached. Fail all waiting jobs now, or each would wait for a
                // time-out of its own.
                jobs.extend(inbox.take(usize::MAX));
            }
            shared.report(CommitReport::Failed);
            outage.note_failure(error, jobs.len(), batch.has_begun);
            // Closing it rolls back too. The next transaction connects anew, so the store recovers by itself.
            connection.take_if(|open| open.rollback().is_err());
        }
        let companions = (jobs.len() as u32).saturating_sub(1);
        jobs.into_iter().for_each(|job| job.answer(commit.clone()));
        inbox.gather(LONGEST_GATHER.min(GATHER_PER_JOB * companions));
    }
}

impl Batch<'_> {
    /// Leaves in `jobs` those that it has run, or would have run.
    fn transact(&mut self, connection: &mut dyn Connection) -> Result<Notices> {
        let (shared, keys) = (self.shared, self.shared.keys.load_full());
        let must_be_alone = self.jobs.iter().any(|job| job.needs().must_be_alone);
        let mut tx = shared.begin(connection, &keys, must_be_alone)?;
        if tx.commit.is_some() {
            self.lock_and_read(&mut tx)?;
        }
        shared.check_not_rolled_back(&mut tx)?;
        self.has_begun = true;
        let (mut done, mut read_for) = (0, 0..self.jobs.len());
        while done < self.jobs.len() {
            (tx.now, tx.has_changed) = ((shared.clock)(), false);
            if tx.commit.is_some() && (tx.ahead.is_forgotten || done == read_for.end) {
                // Twice as many as the last reads served, so that little is read in vain where
                // job after job ends all answers.
                read_for = done..done + FEWEST_READ_AGAIN.max(2 * (done - read_for.start));
                let next = self.jobs[done..].iter().take(read_for.len());
                tx.read_again_for(next.map(|job| &job.needs().reads))?;
            }
            match self.jobs[done].run(&mut tx) {
                Err(error @ StoreError::Unavailable(_)) => return Err(error),
                Err(error) if tx.has_changed => {
                    return Err(StoreError::Unavailable(format!("a job failed half-way: {error}")));
                }
                _ => done += 1,
            }
            // One at a time, so that an urgent job that arrives meanwhile goes next.
            if shared.engine.is_local() && done < MAX_JOBS_PER_COMMIT {
                self.jobs.extend(self.inbox.take(1));
            }
        }
        self.commit(tx)
    }

    /// Sets aside the jobs whose locks it cannot have.
    fn lock_and_read(&mut self, tx: &mut Tx) -> Result<()> {
        let needs = Vec::from_iter(self.jobs.iter().map(|job| job.needs()));
        let with_keys = |needs: &&Needs| {
            Vec::from_iter(needs.locks().into_iter().map(|lock| (lock.key(), lock)))
        };
        let locks = Vec::from_iter(needs.iter().map(with_keys));
        let mut keys = Vec::new();
        for own in &locks {
            if keys.len() < MAX_LOCKS_PER_COMMIT {
                keys.extend(own.iter().map(|(key, _)| *key));
            }
        }
        tx.lock_and_read_for((keys, self.may_wait), needs.iter().map(|job| &job.reads))?;
        self.held_up.set_aside(&mut self.jobs, &locks, tx);
        Ok(())
    }

    fn commit(&self, tx: Tx) -> Result<Notices> {
        #[cfg(feature = "faults")]
        crate::faults::before_commit(&tx.notices)?;
        let (shared, began, has_entries) = (self.shared, Instant::now(), tx.notices.audit_grew);
        let committed = tx.finish();
        // An idle store's housekeeping would hide how long a proposal's commit takes.
        if has_entries {
            shared.report(CommitReport::Took(began.elapsed()));
        }
        let Committed { last_id, notices, counted } = committed?;
        #[cfg(feature = "faults")]
        crate::faults::after_commit(&notices)?;
        counted.into_iter().for_each(|entry| shared.report(CommitReport::Stored(entry)));
        if let Some(observer) = shared.save_observer.get() {
            notices.saved.iter().for_each(observer);
        }
        shared.last_audit_id.store(last_id, Ordering::Release);
        Ok(notices)
    }
}
