//! PostgreSQL, for any number of gates and executors. The tables stand in the schema `writgate`.
//!
//! A transaction mostly takes two round trips, however many jobs share it. The first takes their
//! locks and reads all that they will read. The second carries their changes and the commit.

mod calls;
mod cells;
mod clock;
mod connection;
mod login;
mod pooler;
mod session;
mod setup;

use std::{
    error::Error,
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::watch;

pub use self::login::{PostgresLogin, PostgresUrl};
use self::{
    calls::{Call, Reply},
    clock::DatabaseClock,
    connection::PostgresConnection,
    session::Session,
    setup::Tables,
};
use crate::{
    Clock, Opening, Result, StoreError,
    schema::{self, Version},
    sql::{Connection, Engine},
    wake::{
        Wakers,
        hint::{Hint, new_sender},
    },
};

const CHANNEL: &str = "writgate";
/// "WRIU": the advisory lock that every session shares, by which others see that the store is in use.
const IN_USE_LOCK: i64 = 0x5752_4955;
/// How often the listener proves its session alive, and reads the clock.
const CHECK_EVERY: Duration = Duration::from_secs(2);
const RECONNECT_AFTER: Duration = Duration::from_millis(500);

const VERSION_AND_CLOCK: &str = "SELECT version, (extract(epoch FROM clock_timestamp()) * 1000000)::bigint, tableoid::bigint FROM store";

pub(crate) struct Postgres {
    server: Arc<Server>,
    version: Version,
    identity: String,
    /// The session that set the store up, until somebody has a use for it.
    spare: Mutex<Option<Session>>,
    /// The listener ends when this is dropped.
    alive: watch::Sender<()>,
}

/// What a process's sessions share.
struct Server {
    login: PostgresLogin,
    sender: String,
    clock: DatabaseClock,
    commits: AtomicU64,
    /// The OID of the table `store`. Restoring a dump gives it another.
    oid: i64,
}

fn describe(error: &tokio_postgres::Error) -> String {
    if let Some(refusal) = error.as_db_error() {
        return format!("PostgreSQL says: {}", refusal.message());
    }
    let causes = std::iter::successors(Some(error as &dyn Error), |error| (*error).source());
    let why = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
    if why.contains("does not support TLS") {
        return format!("{why}; on a network that you trust, add `?sslmode=disable` to the URL");
    }
    why
}

impl Postgres {
    /// It blocks, and may not be called from a task.
    pub(crate) fn open(login: PostgresLogin, opening: Opening) -> Result<Self> {
        let mut session = pooler::own_session(&login)?;
        let Tables { version, identity, oid } = setup::prepare(&mut session, opening)?;
        let server = Server {
            login,
            sender: new_sender()?,
            clock: DatabaseClock::new(),
            commits: AtomicU64::new(0),
            oid,
        };
        server.refresh_version_and_clock(|sql| Ok(session.exchange(&[Call::new(sql, &[])])?))?;
        Ok(Self {
            server: Arc::new(server),
            version,
            identity,
            spare: Mutex::new(Some(session)),
            alive: watch::Sender::new(()),
        })
    }

    pub(crate) fn clock(&self) -> Clock {
        let server = self.server.clone();
        Arc::new(move || server.clock.now())
    }
}

impl Server {
    /// Reads the clock, and refuses tables that were replaced, or migrated by a newer Writgate.
    fn refresh_version_and_clock(
        &self,
        ask: impl FnOnce(&str) -> Result<Reply>,
    ) -> Result<Version> {
        let asked = Instant::now();
        self.check_version_and_clock(asked, ask(VERSION_AND_CLOCK)?)
    }

    /// `reply` is that to [`VERSION_AND_CLOCK`], and has just come.
    fn check_version_and_clock(&self, asked: Instant, mut reply: Reply) -> Result<Version> {
        let mut row = reply.rows.pop().ok_or(StoreError::Foreign)?;
        let version = row.number()?;
        self.clock.correct(row.number()?, asked, Instant::now());
        if row.number::<i64>()? != self.oid {
            return Err(StoreError::Lost("its tables were dropped and made anew".into()));
        }
        schema::known(version)
    }

    fn next_commit(&self) -> u64 {
        self.commits.fetch_add(1, Ordering::Relaxed)
    }

    /// Passes hints on until the session fails or the store is closed.
    fn receive_hints(&self, wakers: &Arc<Wakers>, alive: &mut watch::Receiver<()>) -> Result<()> {
        let (hearers, own) = (wakers.clone(), self.sender.clone());
        let mut session = Session::open(&self.login, move |line| {
            let hint = Hint::parse(line);
            if hint.sender != own {
                hearers.pass_on(&hint);
            }
        })?;
        session.run_script(&format!("LISTEN {CHANNEL}"))?;
        wakers.catch_up();
        while alive.has_changed().is_ok() {
            self.refresh_version_and_clock(|sql| Ok(session.exchange(&[Call::new(sql, &[])])?))?;
            session.idle(async { tokio::time::timeout(CHECK_EVERY, alive.changed()).await });
        }
        Ok(())
    }
}

impl Engine for Postgres {
    fn connect(&self) -> Result<Box<dyn Connection>> {
        Ok(Box::new(PostgresConnection::new(self.server.clone(), self.spare.lock().take())))
    }

    fn version(&self) -> Version {
        self.version
    }

    fn identity(&self) -> Option<&str> {
        Some(&self.identity)
    }

    fn is_local(&self) -> bool {
        false
    }

    fn timeout(&self) -> Duration {
        self.server.login.timeout
    }

    fn listen(&self, wakers: Arc<Wakers>) -> io::Result<()> {
        let (server, mut alive) = (self.server.clone(), self.alive.subscribe());
        let listen = move || {
            while alive.has_changed().is_ok() {
                if let Err(error) = server.receive_hints(&wakers, &mut alive) {
                    tracing::debug!(%error, "wake-ups from other nodes are interrupted");
                    std::thread::sleep(RECONNECT_AFTER);
                }
            }
        };
        std::thread::Builder::new().name("store-listener".into()).spawn(listen).map(drop)
    }
}
