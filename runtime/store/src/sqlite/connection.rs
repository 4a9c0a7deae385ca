//! Transactions on SQLite.

use std::sync::Arc;

use rusqlite::{
    ToSql, params_from_iter,
    types::{Assign, ValueRef},
};

use super::Live;
use crate::{
    Result, StoreError,
    schema::{self, Version},
    sql::{Cell, Connection, Row},
    wake::Notices,
};

pub(super) struct SqliteConnection {
    pub(super) database: rusqlite::Connection,
    pub(super) live: Option<Arc<Live>>,
}

impl SqliteConnection {
    fn check_files(&self) -> Result<()> {
        self.live.iter().try_for_each(|live| live.files.check())
    }
}

impl ToSql for Cell<'_> {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        match self {
            Cell::Null => parameter.assign_null(),
            Cell::Integer(number) => parameter.assign_int(*number),
            Cell::Text(text) => parameter.assign_transient_text(text),
            Cell::Bytes(bytes) => parameter.assign_transient_blob(bytes),
        }
    }
}

impl Connection for SqliteConnection {
    fn begin_read(&mut self) -> Result<()> {
        self.check_files()?;
        self.execute("BEGIN", &[]).map(drop)
    }

    fn begin_alone(&mut self) -> Result<Version> {
        self.check_files()?;
        self.execute("BEGIN IMMEDIATE", &[])?;
        // A newer Writgate may have migrated the store meanwhile.
        self.version()
    }

    fn commit(&mut self, notices: &Notices) -> Result<()> {
        self.execute("COMMIT", &[])?;
        // A commit into a file that went away meanwhile must not be acknowledged or acted on.
        self.check_files().map_err(|error| StoreError::InDoubt(error.to_string()))?;
        if let Some(live) = &self.live {
            live.pipes.notify(notices);
        }
        Ok(())
    }

    fn rollback(&mut self) -> Result<()> {
        // After some faults, a full disk among them, SQLite has rolled back by itself.
        if self.database.is_autocommit() { Ok(()) } else { self.execute("ROLLBACK", &[]).map(drop) }
    }

    fn version(&mut self) -> Result<Version> {
        let mut statement = self.database.prepare_cached("PRAGMA user_version")?;
        schema::known(statement.query_row([], |row| row.get(0))?)
    }

    fn is_shared(&mut self) -> Result<bool> {
        Ok(self.live.as_ref().is_some_and(|live| live.pipes.find_others() > 0))
    }

    fn execute(&mut self, sql: &str, params: &[Cell]) -> Result<u64> {
        Ok(self.database.prepare_cached(sql)?.execute(params_from_iter(params))? as u64)
    }

    fn query(&mut self, sql: &str, params: &[Cell]) -> Result<Vec<Row>> {
        let mut statement = self.database.prepare_cached(sql)?;
        let columns = statement.column_count();
        let rows = statement.query_map(params_from_iter(params), |row| {
            let cells = (0..columns).map(|column| {
                Ok(match row.get_ref(column)? {
                    ValueRef::Integer(number) => Cell::Integer(number),
                    // Bytes that are no text fail their signature, which names the row at fault.
                    ValueRef::Text(bytes) => String::from_utf8_lossy(bytes).into_owned().into(),
                    ValueRef::Blob(bytes) => Cell::Bytes(bytes.into()),
                    ValueRef::Null | ValueRef::Real(_) => Cell::Null,
                })
            });
            cells.collect::<rusqlite::Result<_>>().map(Row::new)
        })?;
        Ok(rows.collect::<rusqlite::Result<_>>()?)
    }
}
