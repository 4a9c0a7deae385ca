//! SQLite, in WAL mode with `synchronous=FULL`.

use std::{
    fs,
    io::ErrorKind,
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use rusqlite::{
    OpenFlags, ToSql, TransactionBehavior, params_from_iter,
    types::{Assign, ValueRef},
};

use crate::{
    Result, SCHEMA_VERSION, StoreError,
    sql::{Cell, Connection, Engine, Row},
};

/// "WRIT", in the file's header.
const APPLICATION_ID: i64 = 0x5752_4954;
const LOCK_WAIT: Duration = Duration::from_secs(5);
const LOCK_POLL: Duration = Duration::from_micros(200);

pub(crate) struct Sqlite {
    path: PathBuf,
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(rusqlite::ErrorCode::NotADatabase) => Self::Foreign,
            _ => Self::Unavailable(error.to_string()),
        }
    }
}

impl Sqlite {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        create_file(path)
            .map_err(|error| StoreError::Unavailable(format!("{}: {error}", path.display())))?;
        let sqlite = Self { path: path.into() };
        let mut connection = sqlite.connection()?;
        // Nothing is written, not even the journal mode, before the version is known to be ours.
        if is_empty(&connection)? {
            let setup = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            if is_empty(&setup)? {
                setup.execute_batch(include_str!("sqlite.sql"))?;
                setup.pragma_update(None, "application_id", APPLICATION_ID)?;
                setup.pragma_update(None, "user_version", SCHEMA_VERSION)?;
            }
            setup.commit()?;
        }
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
        Ok(sqlite)
    }

    fn connection(&self) -> Result<rusqlite::Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = rusqlite::Connection::open_with_flags(&self.path, flags)?;
        // SQLite's own handler backs off to 100 ms, in which a busy role would starve the other.
        connection.busy_handler(Some(|tries: i32| {
            std::thread::sleep(LOCK_POLL);
            LOCK_POLL * tries.unsigned_abs() < LOCK_WAIT
        }))?;
        connection.set_prepared_statement_cache_capacity(128);
        connection.execute_batch(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA trusted_schema = OFF; PRAGMA temp_store = MEMORY",
        )?;
        Ok(connection)
    }
}

/// The file is its owner's alone, unless the folder is shared with a group, as split roles need.
fn create_file(path: &Path) -> std::io::Result<()> {
    let folder =
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mode = if folder.metadata()?.permissions().mode() & 0o020 == 0 { 0o600 } else { 0o660 };
    match fs::File::options().write(true).create_new(true).mode(mode).open(path) {
        // The umask may have taken the group's bits away.
        Ok(file) => file.set_permissions(fs::Permissions::from_mode(mode)),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        Err(error) => Err(error),
    }
}

/// Refuses a database that is neither empty nor a store of this version.
fn is_empty(connection: &rusqlite::Connection) -> Result<bool> {
    let header = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                  FROM pragma_application_id, pragma_user_version";
    match connection.query_row(header, [], |row| <(i64, i64, i64)>::try_from(row))? {
        (0, 0, 0) => Ok(true),
        (APPLICATION_ID, SCHEMA_VERSION, _) => Ok(false),
        (APPLICATION_ID, version, _) if version > SCHEMA_VERSION => {
            Err(StoreError::NewerSchema(version))
        }
        _ => Err(StoreError::Foreign),
    }
}

impl Engine for Sqlite {
    fn connect(&self) -> Result<Box<dyn Connection>> {
        Ok(Box::new(SqliteConnection(self.connection()?)))
    }

    fn is_local(&self) -> bool {
        true
    }
}

struct SqliteConnection(rusqlite::Connection);

impl ToSql for Cell<'_> {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        match self {
            Cell::Null => parameter.assign_null(),
            Cell::Integer(number) => parameter.assign_int(*number),
            Cell::Text(text) => parameter.assign_transient_text(text),
        }
    }
}

impl Connection for SqliteConnection {
    fn begin_read(&mut self) -> Result<()> {
        self.execute("BEGIN", &[]).map(drop)
    }

    fn begin_write(&mut self) -> Result<()> {
        self.execute("BEGIN IMMEDIATE", &[]).map(drop)
    }

    fn commit(&mut self) -> Result<()> {
        self.execute("COMMIT", &[]).map(drop)
    }

    fn rollback(&mut self) -> Result<()> {
        // After some faults, a full disk among them, SQLite has rolled back by itself.
        if self.0.is_autocommit() { Ok(()) } else { self.execute("ROLLBACK", &[]).map(drop) }
    }

    fn execute(&mut self, sql: &str, params: &[Cell]) -> Result<u64> {
        Ok(self.0.prepare_cached(sql)?.execute(params_from_iter(params))? as u64)
    }

    fn query(&mut self, sql: &str, params: &[Cell]) -> Result<Vec<Row>> {
        let mut statement = self.0.prepare_cached(sql)?;
        let columns = statement.column_count();
        let rows = statement.query_map(params_from_iter(params), |row| {
            let cells = (0..columns).map(|column| {
                Ok(match row.get_ref(column)? {
                    ValueRef::Integer(number) => Cell::Integer(number),
                    // Bytes that are no text fail their signature, which names the row at fault.
                    ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
                        String::from_utf8_lossy(bytes).into_owned().into()
                    }
                    ValueRef::Null | ValueRef::Real(_) => Cell::Null,
                })
            });
            cells.collect::<rusqlite::Result<_>>().map(Row::new)
        })?;
        Ok(rows.collect::<rusqlite::Result<_>>()?)
    }
}
