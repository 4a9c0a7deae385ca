//! PostgreSQL, for any number of gates and executors. The tables stand in the schema `writgate`.

mod cells;
mod clock;
mod connection;
mod login;
mod session;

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
    clock::DatabaseClock,
    connection::PostgresConnection,
    session::{Call, Reply, Session},
};
use crate::{
    Clock, Result, SCHEMA_VERSION, StoreError, TABLES,
    hint::{Hint, new_sender},
    sql::{Connection, Engine},
    wake::Wakers,
};

const CHANNEL: &str = "writgate";
/// "WRIT": the advisory lock under which the tables are made.
const SETUP_LOCK: i64 = 0x5752_4954;
/// How often the listener proves its session alive, and reads the clock.
const CHECK_EVERY: Duration = Duration::from_secs(2);
const RECONNECT_AFTER: Duration = Duration::from_millis(500);

pub(crate) struct Postgres {
    server: Arc<Server>,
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

/// The common tables in PostgreSQL's words. Ids must sort by their bytes, as they do in SQLite.
fn common_tables() -> String {
    TABLES
        .replace(", WITHOUT ROWID", "")
        .replace(" STRICT", "")
        .replace(" INTEGER", " BIGINT")
        .replace(" TEXT", " TEXT COLLATE \"C\"")
}

impl Postgres {
    /// It blocks, and may not be called from a task.
    pub(crate) fn open(login: PostgresLogin) -> Result<Self> {
        let mut session = Session::open(&login, |_| {})?;
        let server = Server {
            login,
            sender: new_sender()?,
            clock: DatabaseClock::new(),
            commits: AtomicU64::new(0),
        };
        session.run_script(&format!("BEGIN; SELECT pg_advisory_xact_lock({SETUP_LOCK})"))?;
        create_if_empty(&mut session)?;
        server.check_in(|sql| Ok(session.exchange(&[Call::new(sql, &[])])?))?;
        session.run_script("DELETE FROM commits WHERE at < now() - interval '7 days'; COMMIT")?;
        Ok(Self {
            server: Arc::new(server),
            spare: Mutex::new(Some(session)),
            alive: watch::Sender::new(()),
        })
    }

    pub(crate) fn clock(&self) -> Clock {
        let server = self.server.clone();
        Arc::new(move || server.clock.now())
    }
}

fn create_if_empty(session: &mut Session) -> Result<()> {
    let survey = "SELECT current_setting('server_encoding'), count(DISTINCT pg_namespace.oid), count(relname),
                      count(*) FILTER (WHERE relname IN ('store', 'commits'))
                  FROM pg_namespace LEFT JOIN pg_class ON relnamespace = pg_namespace.oid
                  WHERE nspname = 'writgate'";
    let mut row =
        session.exchange(&[Call::new(survey, &[])])?.rows.pop().ok_or(StoreError::Foreign)?;
    let encoding = row.text()?;
    if !matches!(&*encoding, "UTF8" | "SQL_ASCII") {
        return Err(StoreError::Invalid(format!(
            "the store's database has the encoding {encoding}; create it with ENCODING 'UTF8'"
        )));
    }
    let (schemas, tables, ours): (u32, u32, u32) = (row.number()?, row.number()?, row.number()?);
    if tables > 0 {
        return if ours == 2 { Ok(()) } else { Err(StoreError::Foreign) };
    }
    // `IF NOT EXISTS` would ask for a right that the owner of a ready-made schema may lack.
    if schemas == 0 {
        session.run_script("CREATE SCHEMA writgate")?;
    }
    let (common, own) = (common_tables(), include_str!("tables.sql"));
    Ok(session.run_script(&format!("{common}{own}INSERT INTO store VALUES ({SCHEMA_VERSION})"))?)
}

impl Server {
    /// Reads the clock, and refuses tables that a newer Writgate has changed meanwhile.
    fn check_in(&self, ask: impl FnOnce(&str) -> Result<Reply>) -> Result<()> {
        let asked = Instant::now();
        let sql =
            "SELECT version, (extract(epoch FROM clock_timestamp()) * 1000000)::bigint FROM store";
        let mut row = ask(sql)?.rows.pop().ok_or(StoreError::Foreign)?;
        let version = row.number()?;
        self.clock.correct(row.number()?, asked, Instant::now());
        match version {
            SCHEMA_VERSION => Ok(()),
            _ if version > SCHEMA_VERSION => Err(StoreError::NewerSchema(version)),
            _ => Err(StoreError::Foreign),
        }
    }

    fn next_commit(&self) -> u64 {
        self.commits.fetch_add(1, Ordering::Relaxed)
    }

    /// Passes hints on until the session fails or the store is closed.
    fn hear(&self, wakers: &Arc<Wakers>, alive: &mut watch::Receiver<()>) -> Result<()> {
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
            self.check_in(|sql| Ok(session.exchange(&[Call::new(sql, &[])])?))?;
            session.idle(async { tokio::time::timeout(CHECK_EVERY, alive.changed()).await });
        }
        Ok(())
    }
}

impl Engine for Postgres {
    fn connect(&self) -> Result<Box<dyn Connection>> {
        Ok(Box::new(PostgresConnection::new(self.server.clone(), self.spare.lock().take())))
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
                if let Err(error) = server.hear(&wakers, &mut alive) {
                    tracing::debug!(%error, "wake-ups from other nodes are interrupted");
                    std::thread::sleep(RECONNECT_AFTER);
                }
            }
        };
        std::thread::Builder::new().name("store-listener".into()).spawn(listen).map(drop)
    }
}
