//! Finds the store in a config that may be broken elsewhere.
//!
//! Invariant (P5): an unfinished edit keeps nobody from stopping writes, unless it is unclear which
//! store is meant. If a `url` or `state` line is misplaced, this fails and does not use the default.

use std::path::Path;

use serde::Deserialize;
use writgate_problem::Problem;

use super::{StoreConfig, StoreTable, marker::Marker};
use crate::{Paths, PathsTable, Source, Tables};

/// Of `[store]`, only the keys that lead to the store.
#[derive(Default, Deserialize)]
struct Location {
    url: Option<String>,
    credential: Option<String>,
    ca: Option<String>,
    timeout: Option<toml::Value>,
}

impl StoreConfig {
    pub fn load_lenient(config: &Path) -> Result<Self, Problem> {
        let (source, paths) = (Source::read(config)?, Paths::load_lenient(config)?);
        let markers = Marker::all_in(&paths.state);
        let sqlite_serves = || markers.iter().any(|one| one.is_sqlite() && one.is_served_now());
        match Self::as_written(&source, &paths) {
            Ok(written) if written.postgres.is_none() || !sqlite_serves() => Ok(written),
            Err(problem) if !sqlite_serves() => Err(problem),
            // A server is running on the SQLite file, so use that, whatever the config says by now.
            _ => Self::new(&StoreTable::default(), paths, &source),
        }
    }

    fn as_written(source: &Source, paths: &Paths) -> Result<Self, Problem> {
        let Location { url, credential, ca, timeout } = source.parse_only("store")?;
        let timeout = timeout.and_then(|timeout| timeout.as_str()?.parse().ok());
        if source.text.trim().is_empty() {
            return Err(source.problem(&[], "the config is empty").help("restore the file"));
        }
        if let Err(mistake) = source.parse::<Tables>() {
            let has_state = source.parse_only::<PathsTable>("paths")?.state.is_some();
            let is_misplaced = |(table, line): (&str, &str)| {
                let names_database = line.contains("postgres://") || line.contains("postgresql://");
                let names_folder = line.split('=').next().is_some_and(|key| key.trim() == "state");
                url.is_none() && names_database && !table.starts_with("connections")
                    || !has_state && names_folder
            };
            if source.lines_by_table().any(is_misplaced) {
                return Err(mistake
                    .help("nothing was done, since this leaves in doubt which store is meant"));
            }
        }
        let table = StoreTable { url, credential, ca, timeout, retention: None };
        Self::new(&table, paths.clone(), source)
    }
}
