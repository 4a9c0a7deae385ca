//! Revoked keys, which stay revoked even if an older version of the config comes back.
//!
//! A revocation is kept in three places. `[revoked]` travels with the config to other machines. An
//! empty file in the state folder survives if the config is rolled back before any gate has read
//! that table. The store tells every process, even one whose config never had the entry.
//!
//! Invariant: only such a record revokes a key for good. A key that is merely missing from the
//! config, as from a truncated file, works again when it is back.

use std::{
    collections::{BTreeMap, HashSet},
    fs::{self, File},
    io,
    path::Path,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::Notify;
use writgate_core::digest::Digest;
use writgate_store::{Lock, Store, Turn};

use super::{Config, source::Source};

pub const REVOKED_TABLE: &str = "revoked";
const MARKER_PREFIX: &str = ".revoked-";
/// How long a process can go on taking a key that another machine has revoked.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Each revoked key's hash, and who held the key.
pub(super) type RevokedTable = BTreeMap<Digest, String>;

/// Leaves the key's marker in the state folder.
pub fn mark_revoked(state: &Path, key: &Digest) -> io::Result<()> {
    match File::create_new(state.join(format!("{MARKER_PREFIX}{}", key.hex()))) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        created => created.and_then(|_| File::open(state)?.sync_all()),
    }
}

/// The keys that have a marker. There are none if the folder is missing or closed to this user.
fn marked(state: &Path) -> io::Result<Vec<Digest>> {
    use io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
    let entries = match fs::read_dir(state) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | PermissionDenied) => {
            return Ok(Vec::new());
        }
        entries => entries?,
    };
    let key = |entry: fs::DirEntry| {
        format!("sha256:{}", entry.file_name().to_str()?.strip_prefix(MARKER_PREFIX)?).parse().ok()
    };
    entries.filter_map(|entry| entry.map(key).transpose()).collect()
}

impl Config {
    /// The keys that this machine's files revoke. The store may know of more.
    pub fn revoked_keys(&self) -> HashSet<Digest> {
        let marked = marked(&self.paths.state).unwrap_or_default();
        self.tables.revoked.keys().copied().chain(marked).collect()
    }
}

/// What a running process knows to be revoked. It only grows.
#[derive(Default)]
pub struct RevokedKeys {
    known: Mutex<Known>,
    to_record: Notify,
}

#[derive(Default)]
struct Known {
    keys: HashSet<Digest>,
    /// The keys that may not be in the store yet, each with its holder if that is known.
    unrecorded: BTreeMap<Digest, Option<String>>,
    /// Every key that this process has let in.
    taken: HashSet<Digest>,
    /// Those of them that may not be in the audit log yet, each with its holder.
    unlogged: BTreeMap<Digest, String>,
}

impl RevokedKeys {
    pub(super) fn contains(&self, key: &Digest) -> bool {
        self.known.lock().keys.contains(key)
    }

    /// Has the audit log say that the key was added, unless it does already.
    pub(super) fn note_taken(&self, key: Digest, holder: &str) {
        let mut known = self.known.lock();
        if known.taken.insert(key) {
            known.unlogged.insert(key, holder.into());
            self.to_record.notify_one();
        }
    }

    pub(super) fn count(&self) -> usize {
        self.known.lock().keys.len()
    }

    pub(super) fn read_files(&self, source: &Source, state: &Path) -> io::Result<()> {
        // The caller reports a mistake in the file.
        let table: RevokedTable = source.parse_only(REVOKED_TABLE).unwrap_or_default();
        let listed = table.into_iter().map(|(key, holder)| (key, Some(holder)));
        let all = listed.chain(marked(state)?.into_iter().map(|key| (key, None)));
        let mut known = self.known.lock();
        for (key, holder) in all {
            if known.keys.insert(key) {
                known.unrecorded.insert(key, holder);
                self.to_record.notify_one();
            }
        }
        Ok(())
    }

    pub fn take_stored(&self, stored: Vec<Digest>) {
        let mut known = self.known.lock();
        for key in stored {
            known.unrecorded.remove(&key);
            known.keys.insert(key);
        }
    }

    /// Keeps reading the store's revocations. A gate also stores those that it found in files.
    pub async fn follow_store(self: Arc<Self>, store: Store, is_gate: bool) {
        let mut stored = 0;
        loop {
            let _ = tokio::time::timeout(POLL_INTERVAL, self.to_record.notified()).await;
            // Only a debug line: the gate and the executor already log that the store is down.
            if is_gate && let Err(error) = self.record(&store).await {
                tracing::debug!(%error, "revoked keys cannot be recorded yet");
            }
            let grown = store.read(move |view| match view.count_revoked_keys()? {
                count if count == stored => Ok(None),
                count => Ok(Some((count, view.revoked_keys()?))),
            });
            if let Ok(Some((count, keys))) = grown.await {
                stored = count;
                self.take_stored(keys);
            }
        }
    }

    /// Stores what a gate has found in its files.
    pub async fn record(&self, store: &Store) -> writgate_store::Result<()> {
        let unlogged = self.known.lock().unlogged.clone();
        if !unlogged.is_empty() {
            let logged = store.write(Turn::ROUTINE.locking(Lock::RevokedKeys), move |tx| {
                unlogged.iter().try_for_each(|(key, holder)| tx.note_added_key(*key, holder))?;
                Ok(unlogged)
            });
            let logged = logged.await?;
            self.known.lock().unlogged.retain(|key, _| !logged.contains_key(key));
        }
        let unrecorded = self.known.lock().unrecorded.clone();
        for (key, holder) in unrecorded {
            store
                .write(Turn::URGENT.locking(Lock::RevokedKeys), move |tx| {
                    tx.revoke_key(key, holder.as_deref())
                })
                .await?;
            self.known.lock().unrecorded.remove(&key);
        }
        Ok(())
    }
}
