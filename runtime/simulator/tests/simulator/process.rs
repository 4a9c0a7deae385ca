//! One simulated process: its handle on the store, its writer, and its crash.
//!
//! A crashed process has no further effect. Whatever it still calls never returns.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use writgate_core::{
    audit::AuditId, keys::Keyring, names::ProposalId, proposal::Stage, time::Timestamp,
};
use writgate_simulator::faults::UNLUCKY_COMMIT;
use writgate_store::{
    Clock, Notices, Read, Result, Snapshot, Storage, StoreError, Transaction, Turn, Wakers, Wanted,
};

use crate::{memory::KEYS, world::World};

/// About how many effects a wish has.
const EFFECTS_A_WISH: usize = 30;
/// One wake-up in this many does not reach another process.
const LOST_WAKE_UP: usize = 20;

/// Runs a job, and gives what answers its caller once the commit's fate is known.
type Job = Box<dyn FnOnce(&mut dyn Transaction) -> Answer + Send>;
type Answer = Box<dyn FnOnce(Result<()>) + Send>;

#[derive(Clone)]
pub(crate) struct Process(Arc<Shared>);

struct Shared {
    world: Arc<World>,
    crashed: CancellationToken,
    clock: Clock,
    wakers: Arc<Wakers>,
    jobs: mpsc::UnboundedSender<Job>,
    last_id: Mutex<(Timestamp, u16)>,
    last_audit_id: AtomicU64,
}

impl Process {
    pub(crate) fn start(world: &Arc<World>) -> Self {
        let ((jobs, inbox), timed) = (mpsc::unbounded_channel(), world.clone());
        let process = Self(Arc::new(Shared {
            world: world.clone(),
            crashed: CancellationToken::new(),
            clock: Arc::new(move || timed.now()),
            wakers: Arc::default(),
            jobs,
            last_id: Mutex::default(),
            last_audit_id: AtomicU64::new(0),
        }));
        process.spawn(process.clone().write(inbox));
        process
    }

    pub(crate) fn world(&self) -> &Arc<World> {
        &self.0.world
    }

    pub(crate) fn spawn(&self, task: impl Future<Output: Send> + Send + 'static) {
        tokio::spawn(self.0.crashed.clone().run_until_cancelled_owned(task));
    }

    pub(crate) fn is_alive(&self) -> bool {
        !self.0.crashed.is_cancelled()
    }

    pub(crate) async fn crashed(&self) {
        self.0.crashed.cancelled().await;
    }

    /// A point at which the process can crash. Says whether it lives on.
    pub(crate) fn survives(&self, boundary: &str) -> bool {
        let world = self.world();
        if !self.is_alive() || !world.has_faults() {
            return self.is_alive();
        }
        let (nth, plan) = (world.effects.fetch_add(1, SeqCst), world.plan);
        let record = &mut *world.record.lock();
        if plan.crash_at_effect == Some(nth)
            || world.dice.roll("any crash", nth, plan.wishes * EFFECTS_A_WISH) < plan.crashes
            || world.script.take_crash(record, boundary, world.progress.load(SeqCst)).is_some()
        {
            record.count("crashes");
            record.count(format!("crash {boundary}"));
            self.0.crashed.cancel();
        }
        self.is_alive()
    }

    /// Returns after a delay, unless the process crashes here or has crashed.
    pub(crate) async fn reach(&self, boundary: &str) {
        self.world().delay().await;
        if !self.survives(boundary) {
            pending().await
        }
    }

    /// Shares a commit among the jobs that are waiting, as the real writer does.
    async fn write(self, mut inbox: mpsc::UnboundedReceiver<Job>) {
        while let Some(first) = inbox.recv().await {
            self.reach("before a transaction").await;
            let waiting = std::iter::from_fn(|| inbox.try_recv().ok());
            let (mut jobs, mut answers) = (vec![first], Vec::new());
            jobs.extend(waiting.take(self.world().roll(16)));
            let mut run = |tx: &mut dyn Transaction| {
                answers.extend(jobs.drain(..).map(|job| job(tx)));
                Ok(())
            };
            let mut before_commit = |notices: &Notices| self.at_commit("before", notices);
            let committed =
                self.world().store.lock().commit(self.now(), &mut run, &mut before_commit);
            let committed = committed.and_then(|(audit_id, notices)| {
                self.at_commit("after", &notices).map(|()| self.announce(audit_id, notices))
            });
            if !self.is_alive() {
                return pending().await;
            }
            answers.into_iter().for_each(|answer| answer(committed.clone()));
        }
    }

    /// An error `before` rolls the transaction back, and one `after` only loses its answer.
    fn at_commit(&self, side: &str, notices: &Notices) -> Result<()> {
        let world = self.world();
        for proposal in &notices.saved {
            let step = match proposal.stage() {
                Stage::Inspected { .. } => "inspected",
                other => other.state().as_str(),
            };
            if side == "before" {
                world.record.lock().before_commit(proposal.id(), step == "running");
            }
            if !self.survives(&[side, " the commit of ", step].concat()) {
                return Err(StoreError::Unavailable("the process has crashed".into()));
            }
        }
        let is_unlucky = world.has_faults() && world.roll(UNLUCKY_COMMIT) == 0;
        let (fault, error): (_, fn(_) -> _) = match side {
            "before" if world.record.lock().disk_is_full => {
                ("the disk is full", StoreError::Unavailable)
            }
            "before" if is_unlucky => ("a commit fails", StoreError::Unavailable),
            "after" if is_unlucky => ("a commit's answer is lost", StoreError::InDoubt),
            _ => return Ok(()),
        };
        world.count(format!("fault in the store: {fault}"));
        Err(error(fault.into()))
    }

    fn announce(&self, audit_id: AuditId, notices: Notices) {
        self.0.last_audit_id.store(audit_id, SeqCst);
        for other in self.world().nodes().iter().map(|node| &node.process) {
            if !Arc::ptr_eq(&other.0, &self.0) && self.world().roll(LOST_WAKE_UP) > 0 {
                other.wakers().hear_of(&notices);
            }
        }
        self.wakers().announce(notices);
    }
}

impl Storage for Process {
    fn clock(&self) -> &Clock {
        &self.0.clock
    }

    fn keys(&self) -> Arc<Keyring> {
        KEYS.clone()
    }

    fn new_id(&self) -> Result<ProposalId> {
        let (now, (at, sequence)) = (self.now(), &mut *self.0.last_id.lock());
        (*sequence, *at) = (if now == *at { *sequence + 1 } else { 0 }, now);
        let random = (self.world().roll(usize::MAX) as u128) << 16;
        Ok(ProposalId::new(now, *sequence, std::array::from_fn(|nth| random.to_le_bytes()[nth])))
    }

    fn last_audit_id(&self) -> AuditId {
        self.0.last_audit_id.load(SeqCst)
    }

    fn wakers(&self) -> &Arc<Wakers> {
        &self.0.wakers
    }

    async fn transact<T: Send + 'static>(
        &self,
        _: Turn,
        job: impl FnOnce(&mut dyn Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let ((caller, answer), world) = (oneshot::channel(), self.world().clone());
        let _ = self.0.jobs.send(Box::new(move |tx| {
            // Nobody tampers with this store, so only a mistake in a driver can fail a job.
            let result = job(tx).inspect_err(|error| {
                world.record.lock().violations.push(format!("a job failed: {error}"));
            });
            Box::new(|commit| drop(caller.send(commit.and(result))))
        }));
        match answer.await {
            Ok(result) if self.is_alive() => result,
            _ => pending().await,
        }
    }

    async fn query<T: Send + 'static>(
        &self,
        _: Read,
        job: impl FnOnce(&mut dyn Snapshot) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.reach("during a read of the store").await;
        let world = self.world();
        if world.reads_to_fail.try_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok() {
            return Err(StoreError::Unavailable("a read failed".into()));
        }
        let result = world.command(|tx| job(tx));
        // What it read can be outdated by the time it is used.
        world.delay().await;
        Ok(result)
    }

    /// Nothing may rest on a claim, so half of the time it says so and keeps nobody away.
    fn has_claims(&self) -> bool {
        self.world().roll(2) == 0
    }

    async fn claim<T: Send + 'static>(
        &self,
        _: &str,
        wanted: Vec<Wanted>,
        job: impl FnOnce(&mut dyn Snapshot, Vec<ProposalId>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.query(Read::Urgent, move |view| job(view, wanted.iter().map(|it| it.id).collect()))
            .await
    }
}
