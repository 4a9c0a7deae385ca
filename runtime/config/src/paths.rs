//! `[paths]`: where a project's files are, and which of them belong to which role.
//!
//! | | Plain | `split = true` |
//! |---|---|---|
//! | Secrets | `credentials/` | `credentials/gate/`, `credentials/executor/` |
//! | Compiled code | `state/cache/` | `cache/gate/`, `cache/executor/`, `cache/reader/` |
//!
//! The signing keys are in [`super::keys`].

use std::path::{Path, PathBuf};

use serde::Deserialize;
use writgate_core::keys::Role;
use writgate_egress::Credentials;
use writgate_problem::Problem;
use writgate_sandbox::Registry;

use super::source::Source;

/// The table as it is written.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PathsTable {
    #[serde(default)]
    pub split: bool,
    pub policies: Option<PathBuf>,
    pub credentials: Option<PathBuf>,
    pub registry: Option<PathBuf>,
    pub state: Option<PathBuf>,
    pub cache: Option<PathBuf>,
}

/// The folders of `[paths]`, resolved so that they can be opened from the current folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Paths {
    pub policies: PathBuf,
    /// This process's own secrets, such as the store's password. With split roles it is the gate's
    /// folder, unless the process is an executor or runs as the executor's user.
    pub credentials: PathBuf,
    pub registry: PathBuf,
    pub state: PathBuf,
    /// Compiled handlers.
    pub cache: PathBuf,
    /// The folder that holds every role's secrets, directly or in a folder for each.
    pub credentials_root: PathBuf,
    /// The same as the config has it, even where a service manager hands over a copy.
    pub(crate) credentials_in_config: PathBuf,
    layout: Layout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Layout {
    Plain,
    Split,
    /// Split, and a service manager has handed this process its own folder.
    SplitByServiceManager,
}

impl PathsTable {
    pub fn relative_to(self, config: &Path) -> Paths {
        let base = config.parent().unwrap_or(Path::new(""));
        let folder = |given: Option<PathBuf>, default: &str| {
            base.join(given.unwrap_or_else(|| default.into()))
        };
        let (state, credentials) =
            (folder(self.state, "state"), folder(self.credentials, "credentials"));
        let mut paths = Paths {
            policies: folder(self.policies, "policies"),
            credentials: credentials.clone(),
            registry: folder(self.registry, "registry"),
            cache: match self.cache {
                None if !self.split => state.join("cache"),
                cache => folder(cache, "cache"),
            },
            state,
            credentials_in_config: credentials.clone(),
            credentials_root: credentials,
            layout: if self.split { Layout::Split } else { Layout::Plain },
        };
        paths.act_as(Role::Gate);
        paths
    }

    pub(super) fn resolve(self, config: &Path) -> Paths {
        let mut paths = self.relative_to(config);
        if let Some(folder) =
            std::env::var_os("CREDENTIALS_DIRECTORY").filter(|set| !set.is_empty())
        {
            paths.credentials_root = folder.into();
            if paths.is_split() {
                paths.layout = Layout::SplitByServiceManager;
            }
        }
        paths.act_as(paths.role_of_user().unwrap_or(Role::Gate));
        paths
    }
}

impl Paths {
    /// Reads `[paths]` even if the rest of the config is broken: an unfinished edit must not keep
    /// anyone from stopping writes.
    pub fn load_lenient(config: &Path) -> Result<Self, Problem> {
        Ok(Source::read(config)?.parse_only::<PathsTable>("paths")?.resolve(config))
    }

    pub fn is_split(&self) -> bool {
        self.layout != Layout::Plain
    }

    /// Makes `credentials` the folder of this role.
    pub(crate) fn act_as(&mut self, role: Role) {
        self.credentials = self.credentials_of(role);
    }

    pub fn credentials_of(&self, role: Role) -> PathBuf {
        match self.layout {
            Layout::Split => self.credentials_root.join(role.as_str()),
            Layout::Plain | Layout::SplitByServiceManager => self.credentials_root.clone(),
        }
    }

    /// The targets' credentials.
    pub fn credentials(&self) -> Credentials {
        Credentials::at(self.credentials_of(Role::Executor))
    }

    /// Where the service of that name keeps compiled code. With split roles nothing else keeps
    /// any: a command that root runs must neither load a service's code nor take its folder.
    pub fn cache_of(&self, service: Option<&str>) -> Option<PathBuf> {
        if self.is_split() {
            service.map(|name| self.cache.join(name))
        } else {
            Some(self.cache.clone())
        }
    }

    pub fn store_path(&self) -> PathBuf {
        self.state.join("writgate.db")
    }

    pub fn registry(&self) -> Registry {
        Registry::at(&self.registry)
    }

    /// Refuses trusted folders in `state`, where one role could replace the other's files.
    pub(super) fn check(&self, source: &Source) -> Result<(), Problem> {
        if !self.is_split() {
            return Ok(());
        }
        let absolute = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.into());
        let trusted = [
            ("policies", &self.policies),
            ("credentials", &self.credentials_root),
            ("cache", &self.cache),
        ];
        let exposed =
            trusted.iter().filter(|(_, path)| absolute(path).starts_with(absolute(&self.state)));
        Problem::all(exposed.map(|(key, _)| {
            let message = format!("`{key}` is inside `state`, which both roles write to");
            source
                .problem(&["paths", key], message)
                .help("with `split = true`, keep it in a folder that neither role can change")
        }))
    }
}
