//! The store that the roles share, and its audit chain.
//!
//! Every change is a job for the process's one writer, which runs many jobs in a transaction and
//! answers each only after the commit (P8). On SQLite the writers of other processes wait their turn.
//! On PostgreSQL they work beside it, and each [locks](Lock) what its jobs touch. Either way nobody
//! changes what a job has checked, which makes spends, the order of writes and limits exact (P3).

mod agenda;
mod answers;
mod audit;
mod backup;
mod changes;
mod claims;
mod continuity;
mod contract;
mod ending;
#[cfg(feature = "faults")]
mod faults;
mod figures;
mod following;
mod grants;
mod halts;
mod history;
mod holds;
mod ids;
mod link_requests;
mod locks;
mod logins;
mod monitoring;
mod opening;
mod outboxes;
mod own;
mod packing;
mod pauses;
mod postgres;
mod processes;
mod proof;
mod proposals;
mod read_ahead;
mod refusal_bytes;
mod rereads;
mod retention;
mod revoked_keys;
mod schema;
mod sessions;
mod shared_reads;
mod sql;
mod sqlite;
mod tx;
mod undos;
mod usage;
mod wake;
mod writer;

use std::{
    sync::{
        Arc, Once, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    time::SystemTime,
};

pub use agenda::{OpenBatch, WorkItem};
use arc_swap::ArcSwap;
pub use audit::Verdict;
pub use backup::{Backup, Restored, Survey};
pub use changes::{Change, Found, Position};
pub use contract::{JobContext, Read, Snapshot, Storage, Transaction};
pub use figures::{Day, FIGURE_DAYS, Figure, Tally};
pub use following::Interest;
pub use halts::Halt;
pub use history::{Audience, Counts, Filter, Page, RESOLVED};
pub use locks::Lock;
pub use logins::{Renewal, StoredLogin};
pub use monitoring::{CommitReport, Gauges};
pub use own::OwnPage;
pub use packing::{pack, unpack};
use parking_lot::Mutex;
pub use postgres::{PostgresLogin, PostgresUrl};
pub use read_ahead::Step;
pub use refusal_bytes::RefusalBytes;
pub use rereads::{Reread, Urgency};
pub use retention::Erased;
pub use schema::Opening;
pub use shared_reads::About;
use tokio::sync::Semaphore;
pub use tx::{CountedEntry, Tx, View};
pub use wake::{Follower, Notices, Wakers};
pub use writer::Turn;
pub use writgate_core::audit::Record as AuditRecord;
use writgate_core::{
    audit::{AuditId, Commit, LinkError},
    keys::{Keyring, SignatureError},
    lifecycle::StepError,
    names::ProposalId,
    proposal::{IllegalMove, SealError},
    time::Timestamp,
};

use crate::{
    ids::Ids,
    schema::LATEST,
    shared_reads::SharedReads,
    sql::{Connection, Engine},
    writer::{Priority, Writer},
};

/// How many reads wait on the database at once, and how many connections are kept for reading.
const MAX_READERS: usize = 8;
/// Of those, how many are kept for what lies on a halt's way (P9).
const URGENT_READERS: usize = 3;

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// The change may be on disk or not. Either way, no `after_commit` action of it runs.
    #[error("the store was lost during a commit, so the change may or may not be recorded: {0}")]
    InDoubt(String),
    #[error("the store has more changes queued than it can take")]
    Overloaded,
    #[error(
        "the store has schema version {0}, and this Writgate reads version {LATEST}; upgrade Writgate"
    )]
    NewerSchema(i64),
    #[error("the database is not a Writgate store; give Writgate one of its own")]
    Foreign,
    /// Served as it is, it could send again what was sent after the backup.
    #[error(
        "the store's file is a backup that was copied into its place; move it away, and load it \
         with `writgate restore`"
    )]
    CopiedBackup,
    #[error("there is no store")]
    Missing,
    /// It lasts until the process ends.
    #[error(
        "the store is no longer the one that this process opened, so it must be restarted: {0}"
    )]
    Lost(String),
    #[error("the store is in use")]
    InUse,
    #[error(
        "PostgreSQL is reached through a pooler in transaction or statement mode, such as PgBouncer with \
         `pool_mode = transaction`; connect directly, or use `pool_mode = session`"
    )]
    Pooled,
    #[error("the stored proposal {id} cannot be trusted: {why}")]
    Untrusted { id: ProposalId, why: Arc<SealError> },
    #[error("the proposal was changed by someone else meanwhile")]
    Conflict,
    #[error("the store is not empty: its audit log has {0} entries")]
    NotEmpty(AuditId),
    #[error("{0}")]
    Invalid(String),
}

impl StoreError {
    fn is_of_retired_key(&self) -> bool {
        let Self::Untrusted { why, .. } = self else { return false };
        matches!(**why, SealError::Signature(SignatureError::Retired(_)))
    }

    /// Whether a process with newer keys or a newer version may be able to read the proposal.
    pub fn is_for_other_processes(&self) -> bool {
        let Self::Untrusted { why, .. } = self else { return false };
        matches!(
            **why,
            SealError::Signature(SignatureError::UnknownKey { .. }) | SealError::Version(_)
        )
    }
}

macro_rules! invalid_from {
    ($($error:ty),*) => {$(
        impl From<$error> for StoreError {
            fn from(error: $error) -> Self {
                Self::Invalid(error.to_string())
            }
        }
    )*};
}
invalid_from!(
    IllegalMove,
    StepError,
    LinkError,
    SealError,
    SignatureError,
    serde_json::Error,
    getrandom::Error
);

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// Tells the time. Tests pass one that they can move.
pub type Clock = Arc<dyn Fn() -> Timestamp + Send + Sync>;

pub fn system_clock() -> Clock {
    Arc::new(|| SystemTime::now().into())
}

#[derive(Clone)]
pub struct Store {
    shared: Arc<Shared>,
    writer: Arc<Writer>,
}

struct Shared {
    engine: Box<dyn Engine>,
    readers: Mutex<Vec<Box<dyn Connection>>>,
    reads: Mutex<SharedReads>,
    turns_to_read: Arc<Semaphore>,
    urgent_turns_to_read: Arc<Semaphore>,
    keys: ArcSwap<Keyring>,
    clock: Clock,
    ids: Ids,
    /// What tells this process from the others. Its commits have the keys that follow it.
    writer: u64,
    commits: AtomicU64,
    wakers: Arc<Wakers>,
    listen: Once,
    last_audit_id: AtomicU64,
    /// Why this process may not use the store again.
    lost: OnceLock<StoreError>,
    observer: OnceLock<fn(CommitReport)>,
    save_observer: OnceLock<monitoring::SaveObserver>,
}

impl Store {
    fn start(engine: Box<dyn Engine>, keys: Keyring, clock: Clock) -> Result<Self> {
        #[cfg(feature = "faults")]
        let clock = faults::movable(clock);
        let shared = Arc::new(Shared {
            engine,
            readers: Mutex::default(),
            reads: Mutex::default(),
            turns_to_read: Arc::new(Semaphore::new(MAX_READERS - URGENT_READERS)),
            urgent_turns_to_read: Arc::new(Semaphore::new(URGENT_READERS)),
            keys: ArcSwap::from_pointee(keys),
            clock,
            ids: Ids::default(),
            writer: getrandom::u64()? >> 2,
            commits: AtomicU64::new(0),
            wakers: Arc::default(),
            listen: Once::new(),
            last_audit_id: AtomicU64::new(0),
            lost: OnceLock::new(),
            observer: OnceLock::new(),
            save_observer: OnceLock::new(),
        });
        Ok(Self { writer: Arc::new(Writer::start(shared.clone())?), shared })
    }

    pub fn now(&self) -> Timestamp {
        (self.shared.clock)()
    }

    pub fn keys(&self) -> Arc<Keyring> {
        self.shared.keys.load_full()
    }

    pub fn set_keys(&self, keys: Keyring) {
        self.shared.keys.store(Arc::new(keys));
    }

    /// Like [`Storage::transact`], for what only the SQL stores hold.
    pub async fn write<T: Send + 'static>(
        &self,
        turn: Turn,
        job: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.writer.submit(turn, job).await
    }

    /// Looks a few rows up by key, in one fresh snapshot.
    pub async fn read<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        // Such a read of a local file takes less time than handing it to another thread.
        if self.shared.engine.is_local() { self.shared.read(job) } else { self.scan(job).await }
    }

    /// Like [`Self::read`], for a job that may take a while.
    pub async fn scan<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.blocking(Priority::Normal, |shared| shared.read(job)).await
    }

    /// Runs `work` on a thread that may wait, once it is its turn.
    async fn blocking<T: Send + 'static>(
        &self,
        priority: Priority,
        work: impl FnOnce(&Shared) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.shared.clone();
        let turns = match priority {
            Priority::Normal => &shared.turns_to_read,
            Priority::Urgent => &shared.urgent_turns_to_read,
        };
        let turn = turns.clone().acquire_owned();
        let Ok(Ok(turn)) = tokio::time::timeout(shared.engine.timeout(), turn).await else {
            return Err(StoreError::Unavailable(
                "it has more reads waiting than it answers".into(),
            ));
        };
        let task = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work(&shared)
        });
        task.await.map_err(|error| StoreError::Unavailable(error.to_string()))?
    }
}

impl Storage for Store {
    fn clock(&self) -> &Clock {
        &self.shared.clock
    }

    fn keys(&self) -> Arc<Keyring> {
        self.shared.keys.load_full()
    }

    fn new_id(&self) -> Result<ProposalId> {
        Ok(self.shared.ids.next(self.now())?)
    }

    fn last_audit_id(&self) -> AuditId {
        self.shared.last_audit_id.load(Ordering::Acquire)
    }

    fn wakers(&self) -> &Arc<Wakers> {
        self.shared.listening()
    }

    async fn transact<T: Send + 'static>(
        &self,
        turn: Turn,
        job: impl FnOnce(&mut dyn Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.writer.submit(turn, |tx| job(tx)).await
    }

    async fn query<T: Send + 'static>(
        &self,
        read: Read,
        job: impl FnOnce(&mut dyn Snapshot) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let job = |view: &mut View| job(view);
        match read {
            Read::Urgent if !self.shared.engine.is_local() => {
                self.blocking(Priority::Urgent, |shared| shared.read(job)).await
            }
            Read::Quick | Read::Urgent => self.read(job).await,
            Read::Long => self.scan(job).await,
        }
    }

    async fn query_about<T: Send + 'static>(
        &self,
        read: Read,
        about: impl FnOnce() -> About + Send,
        job: impl FnOnce(&mut dyn Snapshot) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if read == Read::Quick && !self.shared.engine.is_local() {
            self.read_with_others(about(), |view| job(view)).await
        } else {
            self.query(read, job).await
        }
    }

    fn has_claims(&self) -> bool {
        !self.shared.engine.is_local()
    }

    async fn claim(&self, node: &str, wanted: Vec<ProposalId>) -> Result<Vec<ProposalId>> {
        self.claim_among_nodes(node, wanted).await
    }
}

impl Shared {
    fn report(&self, report: CommitReport) {
        if let Some(observer) = self.observer.get() {
            observer(report);
        }
    }

    /// Begins a transaction, which has the store to itself if it must or if the database knows no other way.
    fn begin<'a>(
        &self,
        connection: &'a mut dyn Connection,
        keys: &'a Keyring,
        must_be_alone: bool,
    ) -> Result<Tx<'a>> {
        let is_shared =
            !must_be_alone && self.engine.version() == LATEST && connection.begin_shared();
        let version = if is_shared { LATEST } else { connection.begin_alone()? };
        let mut view = View::new(connection, keys, (self.clock)(), version);
        if is_shared {
            let number = self.commits.fetch_add(1, Ordering::Relaxed);
            (view.commit, view.held) =
                (Some(Commit::new(self.writer + number)), Some(Default::default()));
            // Every other one, since the check sends changes on their way early, which could hide a fault.
            view.ahead.is_checked = cfg!(feature = "faults") && number.is_multiple_of(2);
        }
        Ok(Tx::new(view, self.writer))
    }

    /// The wakers, which hear of other processes too from the first time that somebody waits.
    fn listening(&self) -> &Arc<Wakers> {
        self.listen.call_once(|| {
            if let Err(error) = self.engine.listen(self.wakers.clone()) {
                tracing::warn!(%error, "other processes cannot wake this one, so it notices their work late");
            }
        });
        &self.wakers
    }

    fn read<T>(&self, job: impl FnOnce(&mut View) -> Result<T>) -> Result<T> {
        #[cfg(feature = "faults")]
        faults::before_read()?;
        let read = |connection: &mut dyn Connection| {
            connection.begin_read()?;
            // An older store can be migrated while a command has it open.
            let version = match self.engine.version() {
                LATEST => LATEST,
                _ => connection.version()?,
            };
            let result =
                job(&mut View::new(connection, &self.keys.load(), (self.clock)(), version));
            match connection.end_read() {
                Ok(()) => Ok(result),
                Err(error) => Err(result.err().unwrap_or(error)),
            }
        };
        self.run_unless_replaced(|| self.with_connection(read))?
    }

    /// The connection is used again only if `work` succeeds.
    fn with_connection<T>(&self, work: impl FnOnce(&mut dyn Connection) -> Result<T>) -> Result<T> {
        let idle = self.readers.lock().pop();
        let mut connection = idle.map_or_else(|| self.engine.connect(), Ok)?;
        let result = work(&mut *connection)?;
        let mut readers = self.readers.lock();
        if readers.len() < MAX_READERS {
            readers.push(connection);
        }
        Ok(result)
    }
}

#[cfg(test)]
mod tests;
