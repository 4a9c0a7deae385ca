//! A job's handle on the store. The other modules add what it can read and change.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    ops::{Deref, DerefMut},
    sync::{Arc, atomic::Ordering},
};

use writgate_core::{
    audit::{AuditId, Authentic, Commit, Draft, Event, Salt},
    code::Code,
    keys::Keyring,
    time::Timestamp,
};

use crate::{
    Result, Shared,
    answers::{ReadAhead, Topic},
    schema::{LATEST, Version},
    sql::{Cell, ChangeItem, Connection, Row},
    wake::Notices,
};

/// An audit entry that metrics count. A missing action is empty.
pub struct CountedEntry {
    pub event: Event,
    pub action: String,
    pub code: Option<Code>,
}

/// What the database knows a lock by. Two locks with one key would only wait for each other without need.
pub(crate) type Key = i64;

/// What one transaction adds to the log.
pub(crate) struct Log {
    pub(crate) draft: Draft,
    pub(crate) events: BTreeSet<&'static str>,
    /// Fetched many at a time, since each fetch is a system call.
    pub(crate) salts: Vec<Salt>,
}

/// Reads one consistent state of the store.
pub struct View<'a> {
    connection: &'a mut dyn Connection,
    keys: &'a Keyring,
    pub(crate) now: Timestamp,
    version: Version,
    pub(crate) ahead: ReadAhead,
    /// The entries that were read last, the latest first.
    pub(crate) authentic: Vec<Arc<Authentic>>,
    /// In a transaction that others work beside: what its entries are known by.
    pub(crate) commit: Option<Commit>,
    /// In such a transaction: its locks.
    pub(crate) held: Option<HashSet<Key>>,
    /// In any transaction: the slots of the targets that it has touched, each after which entry.
    pub(crate) touched: BTreeMap<u32, AuditId>,
}

impl<'a> View<'a> {
    pub(crate) fn new(
        connection: &'a mut dyn Connection,
        keys: &'a Keyring,
        now: Timestamp,
        version: Version,
    ) -> Self {
        let (ahead, authentic, commit, held, touched) = Default::default();
        Self { connection, keys, now, version, ahead, authentic, commit, held, touched }
    }

    /// Only a command meets the tables of an earlier version.
    pub(crate) fn is_latest(&self) -> bool {
        self.version == LATEST
    }

    /// When this job began.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub fn keys(&self) -> &'a Keyring {
        self.keys
    }

    pub(crate) fn connection(&mut self) -> &mut dyn Connection {
        &mut *self.connection
    }

    pub(crate) fn query(&mut self, sql: &str, params: &[Cell]) -> Result<Vec<Row>> {
        if self.ahead.is_noting() { Ok(Vec::new()) } else { self.connection.query(sql, params) }
    }

    pub(crate) fn rows<T>(
        &mut self,
        sql: &str,
        params: &[Cell],
        mut read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.query(sql, params)?.iter_mut().map(&mut read).collect()
    }

    pub(crate) fn row<T>(
        &mut self,
        sql: &str,
        params: &[Cell],
        read: impl FnOnce(&mut Row) -> Result<T>,
    ) -> Result<Option<T>> {
        self.query(sql, params)?.first_mut().map(read).transpose()
    }

    pub(crate) fn exists(&mut self, sql: &str, params: &[Cell]) -> Result<bool> {
        Ok(!self.query(sql, params)?.is_empty())
    }
}

/// Reads and changes the store. No other writer is at work on what it has locked.
pub struct Tx<'a> {
    view: View<'a>,
    /// What tells this process from the others.
    pub(crate) writer: u64,
    /// Begun when the transaction first needs it.
    pub(crate) log: Option<Log>,
    /// For each holder, its proposals that have changed.
    pub(crate) news: BTreeMap<String, Vec<ChangeItem>>,
    /// Whether the present job has changed anything.
    pub(crate) has_changed: bool,
    pub(crate) notices: Notices,
    pub(crate) counted: Vec<CountedEntry>,
}

impl<'a> Tx<'a> {
    pub(crate) fn new(view: View<'a>, writer: u64) -> Self {
        let (log, news, has_changed, notices, counted) = Default::default();
        Self { view, writer, log, news, has_changed, notices, counted }
    }

    pub(crate) fn execute(&mut self, sql: &str, params: &[Cell]) -> Result<()> {
        self.ahead.forget_all();
        self.execute_on(&[], sql, params)
    }

    /// For a change that leaves what was read ahead as it is, but for these topics.
    pub(crate) fn execute_on(
        &mut self,
        topics: &[Topic],
        sql: &str,
        params: &[Cell],
    ) -> Result<()> {
        self.ahead.forget(topics);
        self.has_changed = true;
        self.view.connection.defer(sql, params)
    }

    /// Like [`Self::execute_on`], for a statement that [`Connection::defer_by_key`] takes.
    pub(crate) fn execute_by_key(
        &mut self,
        topics: &[Topic],
        sql: &'static str,
        params: &[Cell],
    ) -> Result<()> {
        self.ahead.forget(topics);
        self.has_changed = true;
        self.view.connection.defer_by_key(sql, params, false)
    }

    /// Like [`Self::changes`], for such a statement. With `is_certain`, what was read ahead shows that it finds its row.
    pub(crate) fn changes_on(
        &mut self,
        topics: &[Topic],
        is_certain: bool,
        sql: &'static str,
        params: &[Cell],
    ) -> Result<bool> {
        self.ahead.forget(topics);
        let changed = match is_certain {
            true => self.view.connection.defer_by_key(sql, params, true).map(|()| true)?,
            false => self.view.connection.execute(sql, params)? > 0,
        };
        self.has_changed |= changed;
        Ok(changed)
    }

    /// Runs a conditional statement, and says whether it found a row to change.
    pub(crate) fn changes(&mut self, sql: &str, params: &[Cell]) -> Result<bool> {
        let changed = self.view.connection.execute(sql, params)? > 0;
        if changed {
            self.has_changed = true;
            self.ahead.forget_all();
        }
        Ok(changed)
    }
}

impl<'a> Deref for Tx<'a> {
    type Target = View<'a>;

    fn deref(&self) -> &View<'a> {
        &self.view
    }
}

impl DerefMut for Tx<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.view
    }
}

impl Shared {
    /// Begins a transaction, which has the store to itself if it must or if the database knows no other way.
    pub(crate) fn begin<'a>(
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
}
