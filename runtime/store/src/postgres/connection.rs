//! Transactions on PostgreSQL.
//!
//! Invariant (P3, P8): a commit is reported as done or as failed only if that is certain. Where its
//! reply is lost, the database is asked again, and if it cannot be, the commit is reported as in doubt.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use writgate_core::audit::AuditId;

use super::{
    CHANNEL, IN_USE_LOCK, Server, VERSION_AND_CLOCK,
    calls::{Call, Changes, Reply, answers, group_reads},
    cells::literal,
    session::{Fault, Session},
};
use crate::{
    Result, StoreError,
    schema::Version,
    sql::{Cell, Connection, Ending, PackedBlock, Row, Statement, params},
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
    /// And these, which come after those of them that concern the same tables.
    changes: Changes,
    /// Nothing of the transaction has been sent yet.
    is_starting: bool,
    /// It began with `BEGIN`, and so must be ended.
    is_transaction: bool,
    /// Which of the deferred calls reads the version and the clock.
    version_call: Option<usize>,
    has_changes: bool,
    /// The database itself has answered the last calls with an error.
    was_refused: bool,
}

impl PostgresConnection {
    pub(super) fn new(server: Arc<Server>, session: Option<Session>) -> Self {
        Self {
            server,
            session,
            deferred: Vec::new(),
            changes: Changes::default(),
            is_starting: false,
            is_transaction: false,
            version_call: None,
            has_changes: false,
            was_refused: false,
        }
    }

    fn start(&mut self, statements: &[&str]) {
        (self.changes, self.is_transaction) = (Changes::default(), !statements.is_empty());
        self.deferred = statements.iter().map(|sql| Call::new(sql, &[])).collect();
        (self.is_starting, self.version_call, self.has_changes) = (true, None, false);
    }

    fn send(&mut self, sql: &str, params: &[Cell]) -> Result<Reply> {
        self.deferred.extend(self.changes.take_calls());
        self.deferred.push(Call::new(sql, params));
        Ok(self.flush()?.pop().unwrap_or_default())
    }

    /// The reply to each call that was deferred.
    fn flush(&mut self) -> Result<Vec<Reply>> {
        let Some(index) = self.version_call.take() else { return self.exchange_deferred() };
        let asked = Instant::now();
        let mut replies = match self.exchange_deferred() {
            // Tables that are not the ones which it knows are the better explanation.
            Err(error) if self.was_refused => return Err(self.other_tables().unwrap_or(error)),
            replies => replies?,
        };
        let reply = replies.get_mut(index).map(std::mem::take).unwrap_or_default();
        self.server.check_version_and_clock(asked, reply).inspect_err(|_| self.session = None)?;
        Ok(replies)
    }

    fn other_tables(&mut self) -> Option<StoreError> {
        self.start(&[]);
        self.version().err().filter(|error| !matches!(error, StoreError::Unavailable(_)))
    }

    fn exchange_deferred(&mut self) -> Result<Vec<Reply>> {
        self.was_refused = false;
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
        let reply = session.exchange_all(calls).inspect_err(|fault| {
            self.was_refused = matches!(fault, Fault::Failed(error) if !ends_session(error));
        })?;
        self.session = Some(session);
        Ok(reply)
    }

    /// A process has one transaction at a time, also where it has lost the session of an earlier one.
    fn begin_write(&mut self, lock_store: &str) {
        self.start(&["BEGIN", lock_store]);
        let own = "SELECT pg_advisory_xact_lock(hashtextextended(?1, 0))";
        self.deferred.push(Call::new(own, params![&self.server.sender]));
    }

    /// `last` ends with `COMMIT`. Gives `None` for a commit that was made, and whose reply was lost.
    fn commit_by(&mut self, last: Call, notices: &Notices) -> Result<Option<Reply>> {
        self.deferred.extend(self.changes.take_calls());
        let server = self.server.clone();
        let number = server.next_commit();
        // A transaction's id would not do: after a crash, one that never reached the disk is given out again.
        let receipt = "INSERT INTO commits (sender, number) VALUES (?1, ?2)
                       ON CONFLICT (sender) DO UPDATE SET number = ?2, at = now()";
        self.deferred.push(Call::new(receipt, params![&server.sender, number]));
        for hint in notices.hints(&server.sender, MAX_HINT_BYTES) {
            self.deferred.push(Call::new("SELECT pg_notify(?1, ?2)", params![CHANNEL, hint]));
        }
        self.deferred.push(last);
        let fault = match self.flush() {
            Ok(mut replies) => return Ok(replies.pop()),
            Err(fault) => fault,
        };
        let sql = "SELECT 1 FROM commits WHERE sender = ?1 AND number = ?2";
        let receipt = self.ask_after_commit(sql, params![&server.sender, number])?;
        if receipt.is_empty() { Err(fault) } else { Ok(None) }
    }

    /// Reads what a commit that got no good reply has left. That transaction had this process's own
    /// lock, so it has ended for good once another has that.
    fn ask_after_commit(&mut self, sql: &str, params: &[Cell]) -> Result<Vec<Row>> {
        let deadline = Instant::now() + self.server.login.timeout;
        loop {
            self.begin_shared();
            match self.query(sql, params) {
                Ok(rows) => {
                    let _ = self.rollback();
                    return Ok(rows);
                }
                Err(_) if Instant::now() < deadline => std::thread::sleep(ASK_AGAIN),
                Err(StoreError::Unavailable(why)) => return Err(StoreError::InDoubt(why)),
                Err(other) => return Err(StoreError::InDoubt(other.to_string())),
            }
        }
    }
}

/// One message, so that the database never waits for this process between the two statements.
fn end_commit(Ending { seen, block, touched, earliest, news }: &Ending) -> Call {
    let mut values = params![seen.id, seen.hash].to_vec();
    values.extend(match block {
        Some(PackedBlock { signed, events, text }) => {
            let key = signed.header.shared.as_ref().map(|(_, commit)| commit.key());
            params![signed.entries(), signed.digest, key, events, &signed.signatures, text.clone()]
                .clone()
        }
        None => [Cell::Integer(0), Cell::Null, Cell::Null, Cell::Null, Cell::Null, Cell::Null],
    });
    let list = |cells: &mut dyn Iterator<Item = Cell>, of| {
        format!("ARRAY[{}]::{of}[]", Vec::from_iter(cells.map(|cell| literal(&cell))).join(", "))
    };
    let mut values = Vec::from_iter(values.iter().map(literal));
    values.extend([
        list(&mut touched.iter().map(|slot| Cell::from(*slot)), "bigint"),
        literal(&Cell::from(*earliest)),
        list(&mut news.iter().map(|(holder, _)| holder.clone().into()), "text"),
        list(&mut news.iter().map(|(_, items)| Cell::from(items.len() as u64)), "bigint"),
        list(&mut news.iter().map(|(_, items)| items.concat().into()), "bytea"),
    ]);
    Call::Script(format!("SELECT end_commit({}); COMMIT", values.join(", ")))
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

    fn begin_statements(&mut self) -> Result<()> {
        self.start(&[]);
        Ok(())
    }

    /// Each later statement has a snapshot of its own, so it sees all that the last writer committed.
    fn begin_alone(&mut self) -> Result<Version> {
        self.begin_write("LOCK TABLE store IN EXCLUSIVE MODE");
        self.version().inspect_err(|_| self.session = None)
    }

    /// This lock on the table keeps out only a migration and a restore.
    fn begin_shared(&mut self) -> bool {
        self.begin_write("LOCK TABLE store IN ROW SHARE MODE");
        self.version_call = Some(self.deferred.len());
        self.deferred.push(Call::new(VERSION_AND_CLOCK, &[]));
        true
    }

    fn commit(&mut self, notices: &Notices) -> Result<()> {
        if !self.has_changes {
            return self.end_read();
        }
        self.commit_by(Call::new("COMMIT", &[]), notices).map(drop)
    }

    fn place_and_commit(&mut self, ending: &Ending, notices: &Notices) -> Result<AuditId> {
        let commit = ending.block.as_ref().and_then(|block| block.signed.header.shared.as_ref());
        let mut rows = match (self.commit_by(end_commit(ending), notices)?, commit) {
            (Some(reply), _) => reply.rows,
            (None, Some((_, commit))) => {
                let sql = "SELECT last_id::text FROM audit_blocks WHERE commit_key = ?1";
                self.ask_after_commit(sql, params![commit.key()])?
            }
            (None, None) => return Ok(ending.seen.id),
        };
        let last_id = rows.first_mut().and_then(|row| row.parsed().ok());
        last_id.ok_or_else(|| StoreError::InDoubt("its audit entries are not in the log".into()))
    }

    fn rollback(&mut self) -> Result<()> {
        if self.is_starting {
            return self.end_read();
        }
        (self.deferred, self.changes) = Default::default();
        self.send("ROLLBACK", &[]).map(drop)
    }

    fn end_read(&mut self) -> Result<()> {
        self.deferred.clear();
        match &self.session {
            _ if self.is_starting || !self.is_transaction => Ok(()),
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
        } else if self.changes.concern(sql) {
            self.deferred.extend(self.changes.take_calls());
        }
        self.deferred.push(Call::new(sql, params));
        Ok(())
    }

    fn defer_by_key(&mut self, sql: &'static str, params: &[Cell], is_certain: bool) -> Result<()> {
        self.has_changes = true;
        self.changes.add(sql, params, is_certain);
        Ok(())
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
        self.deferred.extend(self.changes.take_calls());
        let (earlier, (calls, places)) = (self.deferred.len(), group_reads(statements));
        self.deferred.extend(calls);
        answers(&places, self.flush()?.into_iter().skip(earlier))
    }
}
