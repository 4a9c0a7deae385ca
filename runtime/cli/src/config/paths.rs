//! `[paths]`: where a project's files are.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use writgate_egress::Credentials;
use writgate_sandbox::Registry;

use super::source::Source;
use crate::problem::Problem;

/// The table as it is written.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PathsTable {
    policies: Option<PathBuf>,
    credentials: Option<PathBuf>,
    registry: Option<PathBuf>,
    state: Option<PathBuf>,
    cache: Option<PathBuf>,
}

/// Folders that can be opened from the current one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Paths {
    pub policies: PathBuf,
    pub credentials: PathBuf,
    pub registry: PathBuf,
    pub state: PathBuf,
    /// Compiled handlers.
    pub cache: PathBuf,
}

impl PathsTable {
    fn beside(self, config: &Path) -> Paths {
        let base = config.parent().unwrap_or(Path::new(""));
        let folder = |given: Option<PathBuf>, default: &str| {
            base.join(given.unwrap_or_else(|| default.into()))
        };
        let state = folder(self.state, "state");
        Paths {
            policies: folder(self.policies, "policies"),
            credentials: folder(self.credentials, "credentials"),
            registry: folder(self.registry, "registry"),
            cache: self.cache.map_or_else(|| state.join("cache"), |cache| base.join(cache)),
            state,
        }
    }

    pub(super) fn resolve(self, config: &Path) -> Paths {
        let paths = self.beside(config);
        match std::env::var_os("CREDENTIALS_DIRECTORY") {
            Some(folder) if !folder.is_empty() => Paths { credentials: folder.into(), ..paths },
            _ => paths,
        }
    }
}

impl Paths {
    /// The folders of a new project.
    pub(crate) fn default_beside(config: &Path) -> Self {
        PathsTable::default().beside(config)
    }

    /// From a config that may be broken elsewhere: a half-made edit must not keep anyone from
    /// stopping writes.
    pub(crate) fn load_alone(config: &Path) -> Result<Self, Problem> {
        Ok(Source::read(config)?.parse_only::<PathsTable>("paths")?.resolve(config))
    }

    pub(crate) fn store_path(&self) -> PathBuf {
        self.state.join("writgate.db")
    }

    pub(crate) fn registry(&self) -> Registry {
        Registry::at(&self.registry)
    }

    pub(crate) fn credentials(&self) -> Credentials {
        Credentials::at(self.credentials.clone())
    }
}
