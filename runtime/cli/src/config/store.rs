//! `[store]`, and the one way in which commands open the store.

use std::path::Path;

use writgate_core::keys::Keyring;
use writgate_store::{Store, StoreError, system_clock};

use super::{Config, Paths};
use crate::{exit::Exit, problem::Problem};

/// All that the config says of where the store is.
pub(crate) struct StoreConfig {
    pub paths: Paths,
}

impl Config {
    /// Creates the store if there is none yet.
    pub(crate) fn open_store(&self, keys: Keyring) -> Result<Store, Problem> {
        StoreConfig { paths: self.paths.clone() }.open(keys)
    }
}

impl StoreConfig {
    /// From a config that may be broken elsewhere: a half-made edit must not keep anyone from
    /// stopping writes.
    pub(crate) fn load_alone(config: &Path) -> Result<Self, Problem> {
        Ok(Self { paths: Paths::load_alone(config)? })
    }

    /// Creates the store if there is none yet.
    pub(crate) fn open(&self, keys: Keyring) -> Result<Store, Problem> {
        Ok(Store::sqlite(&self.paths.store_path(), keys, system_clock())?)
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        let (exit, code) = match error {
            StoreError::Unavailable(_) | StoreError::Overloaded | StoreError::InDoubt(_) => {
                (Exit::Unreachable, "store-unavailable")
            }
            StoreError::NewerSchema(_) | StoreError::Foreign => (Exit::BadInput, "wrong-store"),
            _ => (Exit::Error, "store"),
        };
        Self::new(exit, code, error)
    }
}
