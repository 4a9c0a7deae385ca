//! The file `.store-KEY` in the state folder, which says what store was last served from there.
//!
//! A config says only what should be served, and can be mistyped or changed under a running server.
//! Each server holds a shared lock on its marker, so the kernel knows whether one still runs.
//!
//! Both roles can write to the folder. So a marker can only refuse a store or point to the SQLite
//! file beside it: no command logs in where a marker says.

use std::{
    fs::{self, File, Permissions, TryLockError},
    io::{self, Read, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use rustix::fs::{Mode, OFlags};
use writgate_core::digest::Digest;
use writgate_store::Store;

const PREFIX: &str = ".store-";
const SQLITE: &str = "sqlite";
const MAX_LOCATION_BYTES: u64 = 1024;

pub(super) struct Marker {
    key: String,
    path: PathBuf,
    /// The store's file or URL, for messages.
    pub(super) location: String,
    file: File,
}

/// A lock on the marker. While a server holds it, commands can tell that the server is running.
#[derive(Default)]
pub struct ServerLock {
    _lock: Option<File>,
}

fn key_of(store: &Store) -> String {
    store.identity().map_or_else(|| SQLITE.into(), |identity| Digest::of(identity).short())
}

impl Marker {
    /// Finds none if the folder is missing or closed to this user.
    pub(super) fn all_in(state: &Path) -> Vec<Self> {
        let entries = fs::read_dir(state).into_iter().flatten().flatten();
        entries.filter_map(|entry| Self::read(entry.path()).ok()).collect()
    }

    fn read(path: PathBuf) -> io::Result<Self> {
        let key = path.file_name().and_then(|name| name.to_str()?.strip_prefix(PREFIX));
        let key = key.ok_or(io::ErrorKind::InvalidFilename)?.to_owned();
        // The other role must not lead this process to another file, or make it wait on a pipe.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(&path, flags, Mode::empty())?);
        let mut location = String::new();
        (&file).take(MAX_LOCATION_BYTES).read_to_string(&mut location)?;
        Ok(Self { key, path, location: location.trim().into(), file })
    }

    /// Makes `store` the one that is served from this folder, in place of any other.
    pub(super) fn set(state: &Path, store: &Store, location: &str) -> io::Result<Self> {
        let (own, others): (Vec<_>, Vec<_>) =
            Self::all_in(state).into_iter().partition(|marker| marker.is_of(store));
        let path = state.join(format!("{PREFIX}{}", key_of(store)));
        // An existing marker is not replaced: the other role's process may hold a lock on it.
        if own.is_empty() {
            let mut temporary = tempfile::NamedTempFile::new_in(state)?;
            writeln!(temporary, "{location}")?;
            // Whoever may enter the folder may read it, whatever the umask is. It holds no password.
            temporary.as_file().set_permissions(Permissions::from_mode(0o644))?;
            temporary.as_file().sync_all()?;
            temporary.persist(&path)?;
            File::open(state)?.sync_all()?;
        }
        others.iter().try_for_each(|other| fs::remove_file(&other.path))?;
        Self::read(path)
    }

    pub(super) fn is_of(&self, store: &Store) -> bool {
        self.key == key_of(store)
    }

    pub(super) fn is_sqlite(&self) -> bool {
        self.key == SQLITE
    }

    pub(super) fn is_served_now(&self) -> bool {
        match self.file.try_lock() {
            Ok(()) => {
                let _ = self.file.unlock();
                false
            }
            Err(error) => matches!(error, TryLockError::WouldBlock),
        }
    }

    pub(super) fn serve(self) -> io::Result<ServerLock> {
        self.file.lock_shared()?;
        Ok(ServerLock { _lock: Some(self.file) })
    }
}
