//! A job's handle on the store. The other modules add what it can read and change.

use std::ops::{Deref, DerefMut};

use writgate_core::{
    audit::{Event, Head},
    code::Code,
    keys::Keyring,
    time::Timestamp,
};

use crate::{
    Result,
    sql::{Cell, Connection, Row},
    wake::Notices,
};

/// An audit entry that metrics count. A missing action is empty.
pub struct CountedEntry {
    pub event: Event,
    pub action: String,
    pub code: Option<Code>,
}

/// Reads one consistent state of the store.
pub struct View<'a> {
    connection: &'a mut dyn Connection,
    keys: &'a Keyring,
    pub(crate) now: Timestamp,
}

impl<'a> View<'a> {
    pub(crate) fn new(
        connection: &'a mut dyn Connection,
        keys: &'a Keyring,
        now: Timestamp,
    ) -> Self {
        Self { connection, keys, now }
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

    pub(crate) fn rows<T>(
        &mut self,
        sql: &str,
        params: &[Cell],
        mut read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.connection.query(sql, params)?.iter_mut().map(&mut read).collect()
    }

    pub(crate) fn row<T>(
        &mut self,
        sql: &str,
        params: &[Cell],
        read: impl FnOnce(&mut Row) -> Result<T>,
    ) -> Result<Option<T>> {
        self.connection.query(sql, params)?.first_mut().map(read).transpose()
    }

    pub(crate) fn exists(&mut self, sql: &str, params: &[Cell]) -> Result<bool> {
        Ok(!self.connection.query(sql, params)?.is_empty())
    }
}

/// Reads and changes the store, with no other writer at work.
pub struct Tx<'a> {
    view: View<'a>,
    /// Read from the store when the transaction first needs it.
    pub(crate) audit_head: Option<Head>,
    /// Whether the present job has changed anything.
    pub(crate) has_changed: bool,
    pub(crate) notices: Notices,
    pub(crate) counted: Vec<CountedEntry>,
}

impl<'a> Tx<'a> {
    pub(crate) fn new(view: View<'a>) -> Self {
        Self {
            view,
            audit_head: None,
            has_changed: false,
            notices: Notices::default(),
            counted: Vec::new(),
        }
    }

    pub(crate) fn execute(&mut self, sql: &str, params: &[Cell]) -> Result<()> {
        self.has_changed = true;
        self.view.connection.defer(sql, params)
    }

    /// Runs a conditional statement, and says whether it found a row to change.
    pub(crate) fn changes(&mut self, sql: &str, params: &[Cell]) -> Result<bool> {
        let changed = self.view.connection.execute(sql, params)? > 0;
        self.has_changed |= changed;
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
