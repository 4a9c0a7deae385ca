//! Opens the store for a command, for a server, or to create it.
//!
//! Invariant (P5): nothing acts on another store than the one that serves, and a store that has gone
//! missing never passes for an empty one.

use std::fs::File;

use writgate_core::keys::Keyring;
use writgate_problem::{CommandCode, Problem};
use writgate_store::{Opening, Store, StoreError, system_clock};

use super::{
    StoreConfig,
    marker::{Marker, ServerLock},
};
use crate::files::{self, Readers};

const NEW_STORE: &str = "`writgate restore` loads a backup into it, and `writgate init --store` \
                         starts with an empty one, which knows no earlier proposal, limit or pause";

impl StoreConfig {
    /// For a command. It neither creates the store nor migrates it.
    pub fn open(&self, keys: Keyring) -> Result<Store, Problem> {
        self.open_if_any(keys)?.ok_or_else(|| {
            Problem::bad_input(
                CommandCode::NoStore,
                format!("there is no store at {}", self.location()),
            )
            .help(
                "run this where `writgate serve` runs, and with its config; before the first \
                 `serve`, `writgate init --store` creates the store",
            )
        })
    }

    /// [`Self::open`], with the signing keys that this user can read.
    pub fn open_existing(&self) -> Result<Store, Problem> {
        self.open(self.paths.keyring()?)
    }

    /// Like [`Self::open`], but returns `None` if no `serve` has created the store yet.
    pub fn open_if_any(&self, keys: Keyring) -> Result<Option<Store>, Problem> {
        self.open_served(&Marker::all_in(&self.paths.state), Opening::AsItIs, keys)
    }

    /// Migrates the store, and creates it if nothing was served from this state folder before.
    pub fn open_to_serve(&self, keys: Keyring) -> Result<(Store, ServerLock), Problem> {
        if self.postgres.is_some() {
            // PostgreSQL works without a state folder. A missing marker is logged below.
            let _ = files::create_folder(&self.paths.state, Readers::Owner);
        } else if !self.paths.state.exists() {
            // Do not create it: it may be an unmounted volume, and split roles need it shared.
            let message = format!("there is no state folder {}", self.paths.state.display());
            let help = "mount it or put it back; for a new store, run `writgate init --store`, and \
                        with split roles let both users write to the folder";
            return Err(Problem::bad_input(CommandCode::NoStore, message).help(help));
        }
        // Lock the folder, or two roles that start at once could each mark a different store.
        let _lock = File::open(&self.paths.state).and_then(|state| state.lock().map(|()| state));
        let markers = Marker::all_in(&self.paths.state);
        let mut store = self.open_served(&markers, Opening::Migrate, Keyring::default())?;
        if store.is_none() {
            tracing::warn!(
                "creating the store {}, which knows no earlier proposal, limit or pause",
                self.location()
            );
            store = self.open_served(&markers, Opening::Create, Keyring::default())?;
        }
        let store = store.ok_or_else(|| self.problem(StoreError::Missing))?;
        store.set_keys(keys);
        let marked = Marker::set(&self.paths.state, &store, &self.location());
        let serving = marked.and_then(Marker::serve).unwrap_or_else(|error| {
            let folder = self.paths.state.display();
            tracing::info!(%folder, %error, "the state folder cannot record which store is served");
            ServerLock::default()
        });
        if self.retention.is_some()
            && let Err(error) = store.clear_unused_space()
        {
            tracing::warn!(%error, "old text stays in the store's unused space until the next start");
        }
        Ok((store, serving))
    }

    /// For `restore` and `init --store`: the store as it is, if there is one, while no server runs here.
    pub fn open_if_unserved(&self, keys: Keyring) -> Result<Option<Store>, Problem> {
        match Marker::all_in(&self.paths.state).iter().find(|marker| marker.is_served_now()) {
            Some(marker) => Err(Problem::from(StoreError::InUse).help(format!(
                "stop every `writgate serve` first; one runs on {}",
                marker.location
            ))),
            None => self.connect(Opening::AsItIs, keys),
        }
    }

    /// Creates the store, or migrates the one that is there.
    pub fn create(&self, keys: Keyring) -> Result<Store, Problem> {
        if self.postgres.is_none() {
            files::create_folder(&self.paths.state, Readers::Owner)?;
        }
        self.connect(Opening::Create, keys)?.ok_or_else(|| self.problem(StoreError::Missing))
    }

    /// Writes the marker, so that commands and the next `serve` expect this store.
    pub fn mark_as_served(&self, store: &Store) -> Result<(), Problem> {
        let state = &self.paths.state;
        match Marker::set(state, store, &self.location()) {
            // Failing to write the marker matters only if an old one names another store.
            Err(error) if Marker::all_in(state).iter().any(|marker| !marker.is_of(store)) => {
                Err(Problem::file("record the new store in", state, &error))
            }
            _ => Ok(()),
        }
    }

    fn open_served(
        &self,
        markers: &[Marker],
        opening: Opening,
        keys: Keyring,
    ) -> Result<Option<Store>, Problem> {
        // A config that loses its `url` line names SQLite, and an old SQLite file may still exist.
        if self.postgres.is_none()
            && let Some(marker) = markers.iter().find(|marker| !marker.is_sqlite())
        {
            return Err(self.wrong_store(marker));
        }
        let store = self.connect(opening, keys)?;
        let is_another =
            |marker: &&Marker| !store.as_ref().is_some_and(|store| marker.is_of(store));
        let mut others = markers.iter().filter(is_another);
        let conflict = match &store {
            Some(_) => others.find(|marker| marker.is_served_now()),
            None => others.next(),
        };
        match conflict {
            None => Ok(store),
            Some(marker) if store.is_none() && self.is_at(marker) => Err(self.vanished()),
            Some(marker) => Err(self.wrong_store(marker)),
        }
    }

    fn is_at(&self, marker: &Marker) -> bool {
        match &self.postgres {
            Some(login) => login.url.as_str() == marker.location,
            None => marker.is_sqlite(),
        }
    }

    fn connect(&self, opening: Opening, keys: Keyring) -> Result<Option<Store>, Problem> {
        let opened = match &self.postgres {
            Some(login) => Store::postgres(login.clone(), opening, keys),
            None => Store::sqlite(&self.paths.store_path(), opening, keys, system_clock()),
        };
        match opened {
            Err(StoreError::Missing) => Ok(None),
            opened => opened.map(Some).map_err(|error| self.problem(error)),
        }
    }

    fn problem(&self, error: StoreError) -> Problem {
        Problem::from(error).help(format!("the store is {}", self.location()))
    }

    fn vanished(&self) -> Problem {
        let message = format!("the store that was served at {} is gone", self.location());
        Problem::bad_input(CommandCode::NoStore, message)
            .help(format!("put it back; otherwise {NEW_STORE}"))
    }

    fn wrong_store(&self, marker: &Marker) -> Problem {
        let (named, served) = (self.location(), &marker.location);
        let (message, help) = match (marker.is_served_now(), self.is_at(marker)) {
            (true, true) => (
                format!("the store at {named} was replaced under a running server"),
                "stop that server first".into(),
            ),
            (true, false) => (
                format!("the config names the store {named}, but a server is running on {served}"),
                "put [store] back as it was, or stop that server first; its pages can still pause it"
                    .into(),
            ),
            (false, _) => (
                format!("the config names the store {named}, but the one last served is {served}"),
                format!("put [store] back as it was; to move to the new one, {NEW_STORE}"),
            ),
        };
        Problem::bad_input(CommandCode::WrongStore, format!("nothing was done: {message}"))
            .help(help)
    }
}
