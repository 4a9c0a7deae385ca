//! SQLite, in WAL mode with `synchronous=FULL`.

mod bells;

use std::{
    fs::{self, File, Metadata},
    io::{self, ErrorKind},
    os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use rusqlite::{
    OpenFlags, ToSql, TransactionBehavior,
    config::DbConfig,
    params_from_iter,
    types::{Assign, ValueRef},
};

use self::bells::Bells;
use crate::{
    Result, SCHEMA_VERSION, StoreError, TABLES,
    sql::{Cell, Connection, Engine, Row},
    wake::{News, Wakers},
};

/// "WRIT", in the file's header.
const APPLICATION_ID: i64 = 0x5752_4954;
const LOCK_WAIT: Duration = Duration::from_secs(5);
const LOCK_POLL: Duration = Duration::from_micros(200);

pub(crate) struct Sqlite {
    path: PathBuf,
    access: OpenFlags,
    overwrites: bool,
    /// A backup has none.
    bells: Option<Arc<Bells>>,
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
    fn at(path: &Path, access: OpenFlags) -> Self {
        Self { path: path.into(), access, overwrites: false, bells: None }
    }

    pub(crate) fn open_backup(path: &Path) -> Result<Self> {
        let sqlite = Self::at(path, OpenFlags::SQLITE_OPEN_READ_ONLY);
        if is_empty(&sqlite.connection()?)? { Err(StoreError::Foreign) } else { Ok(sqlite) }
    }

    pub(crate) fn open(path: &Path, overwrites: bool) -> Result<Self> {
        create_file(path)
            .map_err(|error| StoreError::Unavailable(format!("{}: {error}", path.display())))?;
        let sqlite = Self { overwrites, ..Self::at(path, OpenFlags::SQLITE_OPEN_READ_WRITE) };
        let mut connection = sqlite.connection()?;
        // Nothing is written, not even the journal mode, before the version is known to be ours.
        if is_empty(&connection)? {
            set_up(&mut connection)?;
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
        Ok(Self { bells: Some(Bells::beside(path)?), ..sqlite })
    }

    fn connection(&self) -> Result<rusqlite::Connection> {
        let flags = self.access | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = rusqlite::Connection::open_with_flags(&self.path, flags)?;
        // SQLite's own handler backs off to 100 ms, in which a busy role would starve the other.
        connection.busy_handler(Some(|tries: i32| {
            std::thread::sleep(LOCK_POLL);
            LOCK_POLL * tries.unsigned_abs() < LOCK_WAIT
        }))?;
        connection.set_prepared_statement_cache_capacity(128);
        // Without it, a statement is compiled anew whenever its `LIMIT` is bound.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        connection.execute_batch(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA trusted_schema = OFF; PRAGMA temp_store = MEMORY",
        )?;
        if self.overwrites {
            connection.pragma_update(None, "secure_delete", true)?;
        }
        Ok(connection)
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The file is its owner's alone, unless the folder is shared with a group, as split roles need.
fn create_file(path: &Path) -> io::Result<()> {
    let folder = folder_of(path).metadata()?;
    let mode = if folder.mode() & 0o020 == 0 { 0o600 } else { 0o660 };
    match File::options().write(true).create_new(true).mode(mode).open(path) {
        Ok(file) => share(&file, mode, &folder),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        Err(error) => Err(error),
    }
}

/// Sets a new file's mode whatever the umask is. One that root made is given to the owners of `like`.
fn share(file: &File, mode: u32, like: &Metadata) -> io::Result<()> {
    let own = file.metadata()?;
    file.set_permissions(fs::Permissions::from_mode(mode))?;
    if own.uid() == 0 && (own.uid(), own.gid()) != (like.uid(), like.gid()) {
        // In a container root may lack the right, and the mode may be enough.
        let _ = fchown(file, Some(like.uid()), Some(like.gid()));
    }
    Ok(())
}

/// Gives an empty database the tables.
fn set_up(connection: &mut rusqlite::Connection) -> Result<()> {
    let setup = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if is_empty(&setup)? {
        setup.execute_batch(TABLES)?;
        setup.pragma_update(None, "application_id", APPLICATION_ID)?;
        setup.pragma_update(None, "user_version", SCHEMA_VERSION)?;
    }
    Ok(setup.commit()?)
}

/// Makes the empty file a store that needs no other file beside it.
pub(crate) fn create_backup(path: &Path) -> Result<Box<dyn Connection>> {
    let sqlite = Sqlite::at(path, OpenFlags::SQLITE_OPEN_READ_WRITE);
    set_up(&mut sqlite.connection()?)?;
    sqlite.connect()
}

pub(crate) struct Table {
    pub(crate) name: String,
    /// Those of the primary key come first.
    pub(crate) columns: Vec<String>,
    pub(crate) key_length: usize,
}

/// The tables that both stores have.
pub(crate) fn tables() -> Result<Vec<Table>> {
    let empty = rusqlite::Connection::open_in_memory()?;
    empty.execute_batch(TABLES)?;
    let mut statement = empty.prepare(
        "SELECT t.name, group_concat(c.name, ' ' ORDER BY c.pk = 0, c.pk, c.cid), max(c.pk)
         FROM sqlite_schema AS t, pragma_table_info(t.name) AS c WHERE t.type = 'table' GROUP BY t.name",
    )?;
    let tables = statement.query_map([], |row| {
        let (name, columns, key_length) = <(String, String, u8)>::try_from(row)?;
        let columns = columns.split(' ').map(Into::into).collect();
        Ok(Table { name, columns, key_length: key_length.into() })
    })?;
    Ok(tables.collect::<rusqlite::Result<_>>()?)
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
        Ok(Box::new(SqliteConnection { database: self.connection()?, bells: self.bells.clone() }))
    }

    fn is_local(&self) -> bool {
        true
    }

    fn timeout(&self) -> Duration {
        LOCK_WAIT
    }

    fn listen(&self, wakers: Arc<Wakers>) -> io::Result<()> {
        self.bells.as_ref().map_or(Ok(()), |bells| bells.listen(wakers))
    }

    /// The write-ahead log holds earlier versions of pages.
    fn drop_old_copies(&self) -> Result<()> {
        let connection = self.connection()?;
        // Writers wait while this waits for a long reader. They overwrite the log in time anyway.
        connection.busy_timeout(LOCK_WAIT / 50)?;
        Ok(connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?)
    }
}

struct SqliteConnection {
    database: rusqlite::Connection,
    bells: Option<Arc<Bells>>,
}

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

    fn commit(&mut self, news: &News) -> Result<()> {
        self.execute("COMMIT", &[])?;
        if let Some(bells) = &self.bells {
            bells.ring(news);
        }
        Ok(())
    }

    fn rollback(&mut self) -> Result<()> {
        // After some faults, a full disk among them, SQLite has rolled back by itself.
        if self.database.is_autocommit() { Ok(()) } else { self.execute("ROLLBACK", &[]).map(drop) }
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
