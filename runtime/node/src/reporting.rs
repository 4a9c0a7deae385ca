//! Tells the store what this process runs, and the audit log each time that it loads its files.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;
use writgate_api::in_force::{Digests, FailedReload, Process};
use writgate_config::{ConfigDigests, DigestsOnDisk};
use writgate_core::{
    audit::{Entry, Event, Subject},
    keys::Role,
    text::excerpt,
};
use writgate_store::{Lock, Result, Storage, Store, Turn};

use crate::{Options, loading::Load};

const LOOK_AT_FILES: Duration = Duration::from_secs(2);
const REPORT_AGAIN: Duration = Duration::from_secs(10);
const MESSAGE_CHARS: usize = 1000;

impl Load {
    fn digests(&self) -> Digests {
        self.config.with_policy(self.policy.as_ref().map(|(digest, _)| *digest))
    }
}

pub(crate) struct Reporter {
    store: Store,
    /// Signs its entries.
    role: Role,
    config: PathBuf,
    on_disk: Mutex<DigestsOnDisk>,
    state: Mutex<State>,
    /// So that an older report cannot overtake a newer one.
    publishing: tokio::sync::Mutex<()>,
}

struct State {
    process: Process,
    load: Load,
    /// The entries that are not in the audit log yet.
    unlogged: Vec<Entry>,
}

impl Reporter {
    pub(crate) fn new(store: Store, options: &Options, load: Load) -> Result<Arc<Self>> {
        let (now, running) = (store.now(), load.digests());
        let process = Process {
            id: store.new_id()?.to_string(),
            roles: options.service().unwrap_or("gate and executor").into(),
            host: host_name(),
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION").into(),
            started_at: now,
            loaded_at: now,
            seen_at: now,
            running,
            files: Some(running),
            failed_reload: None,
            enabled: load.enabled,
        };
        let (role, config) = (options.role.unwrap_or(Role::Gate), options.config.clone());
        let state = Mutex::new(State { process, load: load.clone(), unlogged: Vec::new() });
        let (on_disk, publishing) = Default::default();
        let reporter = Self { store, role, config, on_disk, state, publishing };
        reporter.loaded(load, "start");
        Ok(reporter.into())
    }

    fn entry(&self, event: Event, process: &Process, digests: Option<Digests>) -> Entry {
        let subject = Subject { policy: digests.and_then(|it| it.policy), ..Subject::default() };
        Entry::new(self.role, event, subject)
            .with("config", digests.map(|it| it.config))
            .with("pins", digests.map(|it| it.pins))
            .with("process", process.to_string())
            .with("version", &process.version)
    }

    pub(crate) fn loaded(&self, load: Load, cause: &str) {
        let State { process, load: earlier, unlogged } = &mut *self.state.lock();
        (process.running, process.loaded_at) = (load.digests(), self.store.now());
        (process.failed_reload, process.enabled) = (None, load.enabled);
        let mut pinned = load.config.pins.clone();
        pinned
            .retain(|action, pin| cause == "start" || earlier.config.pins.get(action) != Some(pin));
        let entry = self.entry(Event::Loaded, process, Some(process.running)).with("cause", cause);
        unlogged.push(entry.with("identities", load.config.identities).with("pinned", pinned));
        *earlier = load;
    }

    /// `enabled = false` holds without a load.
    pub(crate) fn disabled(&self) {
        self.state.lock().process.enabled = Some(false);
    }

    pub(crate) fn failed(&self, why: &str) {
        let (files, message) = (self.look().files, excerpt(why, MESSAGE_CHARS));
        let State { process, unlogged, .. } = &mut *self.state.lock();
        unlogged.push(self.entry(Event::ReloadFailed, process, files).with("message", &message));
        process.failed_reload = Some(FailedReload { at: self.store.now(), message });
    }

    /// Reads the files anew, if they have changed.
    pub(crate) fn look(&self) -> Process {
        let mut on_disk = self.on_disk.lock();
        let config = on_disk.config(&self.config);
        let State { process, load, unlogged } = &mut *self.state.lock();
        let policy =
            load.policy.as_ref().map(|(_, folder)| on_disk.policy(folder).ok_or(())).transpose();
        process.files = config.as_ref().zip(policy.ok()).map(|(it, policy)| it.with_policy(policy));
        // A gate takes these in without a reload.
        if let Some(ConfigDigests { identities, .. }) = config.filter(|_| self.role == Role::Gate)
            && std::mem::replace(&mut load.config.identities, identities) != identities
        {
            let entry = self.entry(Event::Loaded, process, Some(process.running));
            unlogged.push(entry.with("cause", "identities").with("identities", identities));
        }
        Process { seen_at: self.store.now(), ..process.clone() }
    }

    /// What the store does not take now is tried again with the next report.
    pub(crate) async fn publish(&self) {
        let (_turn, process) = (self.publishing.lock().await, self.look());
        let entries = self.state.lock().unlogged.clone();
        let count = entries.len();
        let published = self.store.write(Turn::ROUTINE.locking(Lock::Heartbeats), move |tx| {
            for other in tx.processes::<Process>()? {
                if other.id != process.id && other.host == process.host && has_ended(other.pid) {
                    tx.forget_process(&other.id)?;
                }
            }
            tx.report_process(&process.id, &process)?;
            entries.iter().try_for_each(|entry| tx.audit(entry).map(drop))
        });
        match published.await {
            Ok(()) => drop(self.state.lock().unlogged.drain(..count)),
            Err(error) => tracing::debug!(%error, "this process cannot report itself yet"),
        }
    }

    pub(crate) async fn run(self: Arc<Self>) {
        let (mut files, mut reported) = (self.look().files, Instant::now());
        loop {
            tokio::time::sleep(LOOK_AT_FILES).await;
            let now = self.look().files;
            let has_news = now != files || !self.state.lock().unlogged.is_empty();
            if has_news || reported.elapsed() >= REPORT_AGAIN {
                (files, reported) = (now, Instant::now());
                self.publish().await;
            }
        }
    }

    pub(crate) async fn sign_off(&self) {
        self.publish().await;
        let id = self.state.lock().process.id.clone();
        let turn = Turn::ROUTINE.locking(Lock::Heartbeats);
        // Otherwise it is listed as silent for a while.
        let _ = self.store.write(turn, move |tx| tx.forget_process(&id)).await;
    }
}

/// For a process of this host. One that is wrongly taken for ended soon reports itself again.
fn has_ended(pid: u32) -> bool {
    pid == std::process::id()
        || Path::new("/proc/self").exists() && !Path::new(&format!("/proc/{pid}")).exists()
}

fn host_name() -> String {
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname");
    name.map_or_else(|_| "an unnamed host".into(), |name| name.trim().into())
}
