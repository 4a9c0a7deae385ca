//! SQLite, in WAL mode with `synchronous=FULL`.

mod connection;
mod files;
mod setup;
mod wake_pipes;

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use rusqlite::OpenFlags;

pub(crate) use self::setup::{Table, tables};
use self::{connection::SqliteConnection, files::Watch, wake_pipes::WakePipes};
use crate::{
    Opening, Result, StoreError,
    schema::{LATEST, Version},
    sql::{Connection, Engine},
    wake::Wakers,
};

const LOCK_WAIT: Duration = Duration::from_secs(5);

pub(crate) struct Sqlite {
    path: PathBuf,
    access: OpenFlags,
    version: Version,
    /// A backup has none.
    live: Option<Arc<Live>>,
}

/// What a store has that other processes use too.
struct Live {
    pipes: Arc<WakePipes>,
    files: Watch,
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
    pub(crate) fn open_backup(path: &Path) -> Result<Self> {
        let access = OpenFlags::SQLITE_OPEN_READ_ONLY;
        match setup::version(&setup::connect(path, access)?)? {
            0 => Err(StoreError::Foreign),
            version => Ok(Self { path: path.into(), access, version, live: None }),
        }
    }

    pub(crate) fn open(path: &Path, opening: Opening) -> Result<Self> {
        let unusable = |error| files::unusable(path, &error);
        if opening == Opening::Create {
            files::create(path).map_err(unusable)?;
        } else if !path.try_exists().map_err(unusable)? {
            return Err(StoreError::Missing);
        }
        let access = OpenFlags::SQLITE_OPEN_READ_WRITE;
        let connection = setup::connect(path, access)?;
        // Nothing is written, not even the journal mode, before the version is known to be ours.
        match (setup::version(&connection)?, opening) {
            (0, Opening::AsItIs | Opening::Migrate) => return Err(StoreError::Missing),
            (1.., _) if setup::is_backup(&connection)? => return Err(StoreError::CopiedBackup),
            (LATEST, _) | (_, Opening::AsItIs) => {}
            _ => setup::migrate(&mut setup::connect_for_long(path)?, LATEST)?,
        }
        setup::use_write_ahead_log(&connection)?;
        let version = setup::version(&connection)?;
        let files = Watch::start(path, connection).map_err(unusable)?;
        let live = Some(Arc::new(Live { pipes: WakePipes::beside(path)?, files }));
        Ok(Self { path: path.into(), access, version, live })
    }

    /// Connecting to another file under the same name could damage that one's log.
    fn check_files(&self) -> Result<()> {
        self.live.iter().try_for_each(|live| live.files.check())
    }
}

/// Makes the empty file a store of that version which needs no other file beside it, and has
/// `fill` load it.
pub(crate) fn write_copy(
    path: &Path,
    version: Version,
    fill: impl FnOnce(&mut dyn Connection) -> Result<()>,
) -> Result<()> {
    filled(path, version, fill).map(drop)
}

/// A store that `fill` loads in that version, and that is then migrated. It lies in a temporary file
/// without a name, so nothing of it outlasts the process.
pub(crate) fn migrated_copy(
    version: Version,
    fill: impl FnOnce(&mut dyn Connection) -> Result<()>,
) -> Result<Box<dyn Connection>> {
    let mut copy = filled(Path::new(""), version, fill)?;
    setup::migrate(&mut copy.database, LATEST)?;
    Ok(Box::new(copy))
}

fn filled(
    path: &Path,
    version: Version,
    fill: impl FnOnce(&mut dyn Connection) -> Result<()>,
) -> Result<SqliteConnection> {
    let mut copy = SqliteConnection { database: setup::connect_for_long(path)?, live: None };
    setup::migrate(&mut copy.database, version)?;
    copy.begin_alone()?;
    // The rows that a migration puts into an empty store are among those that are loaded.
    for table in tables(version)? {
        copy.execute(&format!("DELETE FROM {}", table.name), &[])?;
    }
    fill(&mut copy)?;
    copy.execute("COMMIT", &[])?;
    Ok(copy)
}

impl Engine for Sqlite {
    fn connect(&self) -> Result<Box<dyn Connection>> {
        self.check_files()?;
        let database = setup::connect(&self.path, self.access)?;
        Ok(Box::new(SqliteConnection { database, live: self.live.clone() }))
    }

    fn version(&self) -> Version {
        self.version
    }

    fn is_local(&self) -> bool {
        true
    }

    fn has_one_peer(&self) -> bool {
        self.live.as_ref().is_some_and(|live| live.pipes.known_others() == 1)
    }

    fn timeout(&self) -> Duration {
        LOCK_WAIT
    }

    fn listen(&self, wakers: Arc<Wakers>) -> io::Result<()> {
        self.live.as_ref().map_or(Ok(()), |live| live.pipes.listen(wakers))
    }

    /// The write-ahead log holds earlier versions of pages.
    fn drop_old_copies(&self) -> Result<bool> {
        self.check_files()?;
        let connection = setup::connect(&self.path, self.access)?;
        // Writers wait while this waits for a long reader.
        connection.busy_timeout(LOCK_WAIT / 50)?;
        let was_blocked: bool =
            connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
        Ok(!was_blocked)
    }

    fn clear_unused_space(&self) -> Result<()> {
        let connection = setup::connect_for_long(&self.path)?;
        // Under the writers' lock, so that it waits for another process that is doing this now.
        connection.execute_batch("BEGIN IMMEDIATE")?;
        let is_due = connection.prepare("SELECT 1 FROM vacuum_due")?.exists([])?;
        connection.execute_batch("COMMIT")?;
        if is_due {
            tracing::info!(
                "rewriting the store's file once, to erase what lies in its unused space"
            );
            connection.execute_batch("VACUUM; DELETE FROM vacuum_due")?;
        }
        Ok(())
    }
}
