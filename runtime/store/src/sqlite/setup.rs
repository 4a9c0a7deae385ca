//! Connects to a SQLite database, and gives it the tables of a version.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use rusqlite::{Connection, OpenFlags, TransactionBehavior, config::DbConfig};

use super::LOCK_WAIT;
use crate::{
    Result, StoreError,
    schema::{self, Dialect, MIGRATION_WAIT, Version},
};

/// "WRIT", in the file's header.
const APPLICATION_ID: i64 = 0x5752_4954;
const LOCK_POLL: Duration = Duration::from_micros(200);

pub(super) fn connect(path: &Path, access: OpenFlags) -> Result<Connection> {
    let mut connection =
        Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    // SQLite's own handler backs off to 100 ms, in which a busy role would starve the other.
    connection.busy_handler(Some(|tries: i32| {
        std::thread::sleep(LOCK_POLL);
        LOCK_POLL * tries.unsigned_abs() < LOCK_WAIT
    }))?;
    connection.set_prepared_statement_cache_capacity(128);
    // Without it, a statement is compiled anew whenever its `LIMIT` is bound.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    // The only triggers are those that keep older releases from writing.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
    // What is deleted is always overwritten, since a retention may be set at any later time.
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA trusted_schema = OFF;
         PRAGMA temp_store = MEMORY; PRAGMA secure_delete = ON",
    )?;
    Ok(connection)
}

/// For work on a whole store: it waits for others that do such work, and does not do it in memory.
pub(super) fn connect_for_long(path: &Path) -> Result<Connection> {
    let connection = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.busy_timeout(MIGRATION_WAIT)?;
    connection.pragma_update(None, "temp_store", "file")?;
    Ok(connection)
}

/// Refuses a database that is neither empty nor a store of a known version.
pub(super) fn version(connection: &Connection) -> Result<Version> {
    let header = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                  FROM pragma_application_id, pragma_user_version";
    match connection.query_row(header, [], |row| <(i64, i64, i64)>::try_from(row))? {
        (0, 0, 0) => Ok(0),
        (APPLICATION_ID, version, _) => schema::known(version),
        _ => Err(StoreError::Foreign),
    }
}

/// A store is put into WAL mode before its first entry, and a backup never is.
pub(super) fn is_backup(connection: &Connection) -> Result<bool> {
    // In this order, since another process may be taking a new store into use just now.
    let has_rows =
        |table| connection.prepare(&format!("SELECT 1 FROM {table} LIMIT 1"))?.exists([]);
    let has_entries = match version(connection)? {
        1 => has_rows("audit")?,
        _ => has_rows("audit_singles")? || has_rows("audit_blocks")?,
    };
    let mode: String = connection.query_row("PRAGMA journal_mode", [], |row| row.get(0))?;
    Ok(has_entries && mode != "wal")
}

pub(super) fn migrate(connection: &mut Connection, to: Version) -> Result<()> {
    let migration = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Under the lock, since another process may have been first.
    let from = version(&migration)?;
    if from < to {
        Dialect::Sqlite.migrate(from, to, |sql| migration.execute_batch(sql))?;
        migration.pragma_update(None, "application_id", APPLICATION_ID)?;
    }
    Ok(migration.commit()?)
}

pub(super) fn use_write_ahead_log(connection: &Connection) -> Result<()> {
    // SQLite does not wait for the lock that this needs, and two roles may start at once.
    let started = Instant::now();
    while let Err(error) = connection.pragma_update(None, "journal_mode", "wal") {
        if error.sqlite_error_code() != Some(rusqlite::ErrorCode::DatabaseBusy)
            || started.elapsed() > LOCK_WAIT
        {
            return Err(error.into());
        }
        std::thread::sleep(LOCK_POLL);
    }
    Ok(())
}

pub(crate) struct Table {
    pub(crate) name: String,
    /// Those of the primary key come first.
    pub(crate) columns: Vec<String>,
    pub(crate) key_length: usize,
}

/// The tables that both stores have in that version.
pub(crate) fn tables(version: Version) -> Result<Vec<Table>> {
    let mut empty = Connection::open_in_memory()?;
    migrate(&mut empty, version)?;
    let mut statement = empty.prepare(
        "SELECT t.name, group_concat(c.name, ' ' ORDER BY c.pk = 0, c.pk, c.cid), max(c.pk)
         FROM sqlite_schema AS t, pragma_table_info(t.name) AS c
         WHERE t.type = 'table' AND t.name <> 'vacuum_due' GROUP BY t.name",
    )?;
    let tables = statement.query_map([], |row| {
        let (name, columns, key_length) = <(String, String, u8)>::try_from(row)?;
        let columns = columns.split(' ').map(Into::into).collect();
        Ok(Table { name, columns, key_length: key_length.into() })
    })?;
    Ok(tables.collect::<rusqlite::Result<_>>()?)
}
