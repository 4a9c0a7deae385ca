//! Transactions on PostgreSQL.
//!
//! Invariant (P3, P8): a commit is reported as done or as failed only if that is certain. Where its
//! reply is lost, the database is asked again, and if it cannot be, the commit is reported as in doubt.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    CHANNEL, IN_USE_LOCK, Server,
    session::{Call, Fault, Reply, Session},
};
use crate::{
    Result, StoreError,
    schema::Version,
    sql::{Cell, Connection, Row, Statement, params},
    wake::Notices,
};

/// PostgreSQL takes notifications below 8000 bytes.
const MAX_HINT_BYTES: usize = 7999;
const MAX_DEFERRED: usize = 1024;
const ASK_AGAIN: Duration = Duration::from_millis(100);

pub(super) struct PostgresConnection {
    server: Arc<Server>,
    /// Any fault closes it, which rolls back. Only a new transaction opens another.
    session: Option<Session>,
    /// These travel with the next statement whose result is needed.
    deferred: Vec<Call>,
    /// Nothing of the transaction has been sent yet.
    is_starting: bool,
    has_changes: bool,
}

impl PostgresConnection {
    pub(super) fn new(server: Arc<Server>, session: Option<Session>) -> Self {
        Self { server, session, deferred: Vec::new(), is_starting: false, has_changes: false }
    }

    fn start(&mut self, statements: &[&str]) {
        self.deferred = statements.iter().map(|sql| Call::new(sql, &[])).collect();
        (self.is_starting, self.has_changes) = (true, false);
    }

    fn send(&mut self, sql: &str, params: &[Cell]) -> Result<Reply> {
        self.deferred.push(Call::new(sql, params));
        Ok(self.flush()?.pop().unwrap_or_default())
    }

    /// The reply to each call that was deferred.
    fn flush(&mut self) -> Result<Vec<Reply>> {
        let calls = std::mem::take(&mut self.deferred);
        let is_starting = std::mem::take(&mut self.is_starting);
        if let Some(session) = self.session.take() {
            match self.exchange(session, &calls) {
                // The session went stale while it was idle, as after a restart of the database.
                Err(Fault::Failed(error)) if is_starting && ends_session(&error) => {}
                reply => return Ok(reply?),
            }
        }
        if !is_starting {
            return Err(StoreError::Unavailable("the transaction was lost".into()));
        }
        Ok(self.exchange(Session::open(&self.server.login, |_| {})?, &calls)?)
    }

    fn exchange(&mut self, mut session: Session, calls: &[Call]) -> Result<Vec<Reply>, Fault> {
        let reply = session.exchange_all(calls)?;
        self.session = Some(session);
        Ok(reply)
    }

    /// Learns the fate of a commit that got no good reply.
    fn settle(&mut self, number: u64, fault: StoreError) -> Result<()> {
        let deadline = Instant::now() + self.server.login.timeout;
        loop {
            match self.was_committed(number) {
                Ok(true) => return Ok(()),
                Ok(false) => return Err(fault),
                Err(_) if Instant::now() < deadline => std::thread::sleep(ASK_AGAIN),
                Err(StoreError::Unavailable(why)) => return Err(StoreError::InDoubt(why)),
                Err(other) => return Err(StoreError::InDoubt(other.to_string())),
            }
        }
    }

    /// That transaction held the writers' lock, so it has ended for good once another has the lock.
    fn was_committed(&mut self, number: u64) -> Result<bool> {
        self.begin_write()?;
        let sql = "SELECT 1 FROM commits WHERE sender = ?1 AND number = ?2";
        let found = self.send(sql, params![self.server.sender.clone(), number])?;
        let _ = self.rollback();
        Ok(!found.rows.is_empty())
    }
}

fn ends_session(error: &tokio_postgres::Error) -> bool {
    use tokio_postgres::error::Severity;
    error.as_db_error().is_none_or(|error| error.parsed_severity() != Some(Severity::Error))
}

impl Connection for PostgresConnection {
    fn begin_read(&mut self) -> Result<()> {
        self.start(&["BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"]);
        Ok(())
    }

    /// Each later statement has a snapshot of its own, so it sees all that the last writer committed.
    fn begin_write(&mut self) -> Result<()> {
        self.start(&["BEGIN", "LOCK TABLE store IN EXCLUSIVE MODE"]);
        self.version().map(drop).inspect_err(|_| self.session = None)
    }

    fn commit(&mut self, notices: &Notices) -> Result<()> {
        if !self.has_changes {
            return self.send("COMMIT", &[]).map(drop);
        }
        let server = self.server.clone();
        let number = server.next_commit();
        // A transaction's id would not do: after a crash, one that never reached the disk is given out again.
        let receipt = "INSERT INTO commits (sender, number) VALUES (?1, ?2)
                       ON CONFLICT (sender) DO UPDATE SET number = ?2, at = now()";
        self.deferred.push(Call::new(receipt, params![&server.sender, number]));
        for hint in notices.hints(&server.sender, MAX_HINT_BYTES) {
            self.deferred.push(Call::new("SELECT pg_notify(?1, ?2)", params![CHANNEL, hint]));
        }
        self.send("COMMIT", &[]).map(drop).or_else(|fault| self.settle(number, fault))
    }

    fn rollback(&mut self) -> Result<()> {
        if !self.is_starting {
            self.deferred.clear();
        }
        self.send("ROLLBACK", &[]).map(drop)
    }

    fn end_read(&mut self) -> Result<()> {
        self.deferred.clear();
        match &self.session {
            _ if self.is_starting => Ok(()),
            Some(session) => Ok(session.tell("ROLLBACK")?),
            None => Err(StoreError::Unavailable("the transaction was lost".into())),
        }
    }

    fn has_round_trips(&self) -> bool {
        true
    }

    fn version(&mut self) -> Result<Version> {
        self.server.clone().refresh_version_and_clock(|sql| self.send(sql, &[]))
    }

    fn is_shared(&mut self) -> Result<bool> {
        // The releases of version 1 take no such lock, and are known by their sessions' name.
        let sql = "SELECT 1 FROM pg_stat_activity AS other
                   WHERE datname = current_database() AND pid <> pg_backend_pid() AND (
                       pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objid::bigint = ?1)
                       OR (SELECT version FROM store) = 1 AND application_name = current_setting('application_name'))";
        Ok(!self.query(sql, params![IN_USE_LOCK])?.is_empty())
    }

    fn defer(&mut self, sql: &str, params: &[Cell]) -> Result<()> {
        self.has_changes = true;
        if self.deferred.len() >= MAX_DEFERRED {
            return self.send(sql, params).map(drop);
        }
        self.deferred.push(Call::new(sql, params));
        Ok(())
    }

    /// The database itself fails the transaction, by a division by zero, since `COMMIT` follows without a wait.
    fn defer_certain(&mut self, sql: &str, params: &[Cell]) -> Result<()> {
        let checked =
            format!("WITH changed AS ({sql} RETURNING 1) SELECT 1 / count(*) FROM changed");
        self.defer(&checked, params)
    }

    fn execute(&mut self, sql: &str, params: &[Cell]) -> Result<u64> {
        let changed = self.send(sql, params)?.changed;
        self.has_changes |= changed > 0;
        Ok(changed)
    }

    fn query(&mut self, sql: &str, params: &[Cell]) -> Result<Vec<Row>> {
        Ok(self.send(sql, params)?.rows)
    }

    fn query_all(&mut self, statements: &[Statement]) -> Result<Vec<Vec<Row>>> {
        if statements.is_empty() {
            return Ok(Vec::new());
        }
        let earlier = self.deferred.len();
        self.deferred.extend(statements.iter().map(|(sql, params)| Call::new(sql, params)));
        Ok(self.flush()?.into_iter().skip(earlier).map(|reply| reply.rows).collect())
    }

    fn query_alone(&mut self, sql: &str, params: &[Cell]) -> Result<Vec<Row>> {
        self.start(&[]);
        self.query(sql, params)
    }
}
