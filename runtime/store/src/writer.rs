//! The one thread that changes the store, and shares a commit among the jobs that are waiting.
//!
//! Invariant (P8): no job's result leaves this module before its transaction is on disk.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, atomic::Ordering},
    thread::JoinHandle,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;
use writgate_core::proposal::Proposal;

use crate::{
    CommitReport, Result, Shared, Step, StoreError, Tx, View,
    sql::Connection,
    turns::{Priority, Queues, Turn},
    wake::Notices,
};

const MAX_QUEUED_JOBS: usize = 8192;
/// Bounds how long an urgent job waits for the transaction ahead of it.
const MAX_JOBS_PER_COMMIT: usize = 256;
/// A flood of halts must leave turns for outcomes and reads.
const MAX_URGENT_IN_A_ROW: u32 = 8;
/// A commit costs as much as many jobs do. So after one that was shared, the next waits this long
/// for each job that shared it, to gather more. A lone client never waits, nor does an urgent job.
const GATHER_PER_JOB: Duration = Duration::from_micros(250);
const LONGEST_GATHER: Duration = Duration::from_millis(4);

trait Job: Send {
    fn steps(&self) -> Option<&(Proposal, &'static [Step])>;
    fn run(&mut self, tx: &mut Tx) -> Result<()>;
    fn answer(self: Box<Self>, commit: Result<()>);
}

struct Call<F, T> {
    steps: Option<(Proposal, &'static [Step])>,
    work: Option<F>,
    result: Result<T>,
    caller: oneshot::Sender<Result<T>>,
}

impl<F: FnOnce(&mut Tx) -> Result<T> + Send, T: Send> Job for Call<F, T> {
    fn steps(&self) -> Option<&(Proposal, &'static [Step])> {
        self.steps.as_ref()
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
        Turn { owner, priority, steps }: Turn,
        work: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (caller, answer) = oneshot::channel();
        let job =
            Box::new(Call { steps, work: Some(work), result: Err(StoreError::Overloaded), caller });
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

fn serve(shared: &Shared, inbox: &Inbox) {
    let mut connection = None;
    while let Some(first) = wait_for_job(inbox) {
        let (mut jobs, mut has_begun) = (vec![first], false);
        let transaction = AssertUnwindSafe(|| {
            let open = connection.take().map_or_else(|| shared.engine.connect(), Ok)?;
            let open = &mut **connection.insert(open);
            open.begin_write()?;
            has_begun = true;
            transact(shared, inbox, open, &mut jobs)
        });
        let commit = shared.run_unless_replaced(|| {
            catch_unwind(transaction)
                .unwrap_or_else(|_| Err(StoreError::Unavailable("a job panicked".into())))
        });
        let commit = commit.map(|notices| shared.wakers.announce(notices));
        if let Err(error) = &commit {
            if !has_begun {
                // The store cannot be reached. Fail all waiting jobs now, or each would wait for a
                // time-out of its own.
                let mut waiting = inbox.waiting.lock();
                jobs.extend(std::iter::from_fn(|| waiting.next()));
            }
            shared.report(CommitReport::Failed);
            tracing::error!(%error, jobs = jobs.len(), "a transaction failed");
            // Closing it rolls back too. The next transaction connects anew, so the store recovers by itself.
            connection.take_if(|open| open.rollback().is_err());
        }
        let companions = jobs.len() as u32 - 1;
        jobs.into_iter().for_each(|job| job.answer(commit.clone()));
        gather(inbox, LONGEST_GATHER.min(GATHER_PER_JOB * companions));
    }
}

fn gather(inbox: &Inbox, time: Duration) {
    let mut waiting = inbox.waiting.lock();
    if !time.is_zero() && waiting.urgent.is_empty() && waiting.normal.len() < MAX_JOBS_PER_COMMIT {
        inbox.has_urgent_work.wait_for(&mut waiting, time);
    }
}

fn wait_for_job(inbox: &Inbox) -> Option<Box<dyn Job>> {
    let mut waiting = inbox.waiting.lock();
    loop {
        match waiting.next() {
            None if !waiting.closed => inbox.has_work.wait(&mut waiting),
            job => return job,
        }
    }
}

/// Runs the job in `jobs`, and those that are waiting or arrive meanwhile, which it adds to `jobs`.
fn transact(
    shared: &Shared,
    inbox: &Inbox,
    connection: &mut dyn Connection,
    jobs: &mut Vec<Box<dyn Job>>,
) -> Result<Notices> {
    let keys = shared.keys.load_full();
    let mut tx = Tx::new(View::new(connection, &keys, (shared.clock)()));
    // Where reads cost round trips, all jobs that wait are taken at once, so that they share those.
    let at_once = if tx.connection().has_round_trips() { MAX_JOBS_PER_COMMIT } else { 1 };
    let mut done = 0;
    loop {
        let room = MAX_JOBS_PER_COMMIT.min(done + at_once) - jobs.len();
        {
            let mut waiting = inbox.waiting.lock();
            jobs.extend(std::iter::from_fn(|| waiting.next()).take(room));
        }
        let next = &mut jobs[done..];
        if next.is_empty() {
            break;
        }
        let steps = next.iter().filter_map(|job| job.steps());
        tx.read_for_jobs(steps.flat_map(|(it, steps)| steps.iter().map(move |step| (it, *step))))?;
        if done == 0 {
            shared.check_not_rolled_back(&mut tx)?;
        }
        for job in next {
            (tx.now, tx.has_changed) = ((shared.clock)(), false);
            match job.run(&mut tx) {
                Err(error @ StoreError::Unavailable(_)) => return Err(error),
                Err(error) if tx.has_changed => {
                    return Err(StoreError::Unavailable(format!("a job failed half-way: {error}")));
                }
                _ => {}
            }
        }
        done = jobs.len();
    }
    let (head, notices, counted) = (tx.audit_head, tx.notices, tx.counted);
    #[cfg(feature = "faults")]
    crate::faults::before_commit(&notices)?;
    let began = Instant::now();
    let committed = connection.commit(&notices);
    // An idle store's housekeeping would hide how long a proposal's commit takes.
    if notices.audit_grew {
        shared.report(CommitReport::Took(began.elapsed()));
    }
    committed?;
    #[cfg(feature = "faults")]
    crate::faults::after_commit(&notices)?;
    counted.into_iter().for_each(|entry| shared.report(CommitReport::Stored(entry)));
    if let Some(head) = head {
        shared.last_audit_id.store(head.id, Ordering::Release);
    }
    Ok(notices)
}
