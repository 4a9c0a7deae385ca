//! Keys that stay dead, whichever version of the config lists them.
//!
//! A revocation is kept in three places, each for what the others miss. `[revoked]` travels with the
//! config to other machines. An empty file in the state folder outlasts a checkout that comes before
//! any gate has read that table. The store tells every process, also one whose config never had it.
//!
//! Invariant: only a record of its own revokes a key for good. A key that is merely absent, as from a
//! file that was cut off, works again when it is back.

use std::{
    collections::{BTreeMap, HashSet},
    fs::{
        File, {self},
    },
    io,
    path::Path,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::Notify;
use writgate_core::digest::Digest;
use writgate_store::Store;

use super::{Config, source::Source};

pub const REVOKED_TABLE: &str = "revoked";
const MARKER_PREFIX: &str = ".revoked-";
/// How long a process can go on taking a key that another machine has revoked.
const LOOK_AGAIN: Duration = Duration::from_secs(1);

/// Each key's hash, with whose it was.
pub(super) type RevokedTable = BTreeMap<Digest, String>;

/// Leaves the key's marker in the state folder.
pub fn mark_revoked(state: &Path, key: &Digest) -> io::Result<()> {
    match File::create_new(state.join(format!("{MARKER_PREFIX}{}", key.hex()))) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        created => created.and_then(|_| File::open(state)?.sync_all()),
    }
}

/// None where the folder is missing or closed to this user.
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
    /// Those that this machine's files name. The store may know more.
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
    /// Those that the store has not been seen to hold, with whose they were.
    unrecorded: BTreeMap<Digest, Option<String>>,
}

impl RevokedKeys {
    pub(super) fn contains(&self, key: &Digest) -> bool {
        self.known.lock().keys.contains(key)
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

    /// Takes in what other processes have recorded, for ever. A gate also records what it has read.
    pub async fn follow_store(self: Arc<Self>, store: Store, is_gate: bool) {
        let mut stored = 0;
        loop {
            let _ = tokio::time::timeout(LOOK_AGAIN, self.to_record.notified()).await;
            // Each role says for itself that the store is away.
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

    async fn record(&self, store: &Store) -> writgate_store::Result<()> {
        let unrecorded = self.known.lock().unrecorded.clone();
        for (key, holder) in unrecorded {
            store.write_urgently(move |tx| tx.revoke_key(key, holder.as_deref())).await?;
            self.known.lock().unrecorded.remove(&key);
        }
        Ok(())
    }
}
