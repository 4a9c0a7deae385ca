//! `[store]`, and the one way in which commands open the store.

mod lenient;
mod marker;
mod open;

use std::{fs::File, time::Duration};

use serde::Deserialize;
use writgate_core::{keys::Keyring, names::is_file_name, time::Period};
use writgate_problem::{CommandCode, Problem};
use writgate_store::{PostgresLogin, PostgresUrl};

pub use self::marker::ServerLock;
use super::{Config, Paths, source::Source};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);

/// The table as it is written.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoreTable {
    url: Option<String>,
    credential: Option<String>,
    ca: Option<String>,
    timeout: Option<Period>,
    retention: Option<Period>,
}

/// All that the config says of the store.
pub struct StoreConfig {
    pub paths: Paths,
    /// `None` for SQLite.
    postgres: Option<PostgresLogin>,
    /// How long params and source text are kept. `None` is for ever.
    pub retention: Option<Duration>,
}

impl StoreTable {
    pub(super) fn secret(&self) -> Option<&str> {
        self.credential.as_deref()
    }

    /// `None` for SQLite.
    pub(super) fn ports(&self) -> Option<Vec<u16>> {
        Some(self.url.as_ref()?.parse::<PostgresUrl>().ok()?.ports().into())
    }
}

impl Config {
    pub fn store(&self) -> Result<StoreConfig, Problem> {
        StoreConfig::new(&self.tables.store, self.paths.clone(), &self.source)
    }
}

impl StoreConfig {
    fn new(table: &StoreTable, paths: Paths, source: &Source) -> Result<Self, Problem> {
        let fault = |key: &str, message: &str| source.problem(&["store", key], message);
        let length = |key, period: Option<Period>, help| match period {
            Some(period) if period.0.is_zero() => {
                Err(fault(key, &format!("`{key}` must be more than zero")).help(help))
            }
            _ => Ok(period.map(|period| period.0)),
        };
        let file = |key, name: &Option<String>| match name {
            Some(name) if !is_file_name(name) => {
                Err(fault(key, "name a file in the credentials folder, without a path"))
            }
            _ => Ok(name.as_ref().map(|name| paths.credentials.join(name))),
        };
        let retention = length("retention", table.retention, "remove the line to keep everything")?;
        let Some(url) = &table.url else {
            let given = [
                ("credential", table.credential.is_some()),
                ("ca", table.ca.is_some()),
                ("timeout", table.timeout.is_some()),
            ];
            Problem::all(given.iter().filter(|(_, is_given)| *is_given).map(|(key, _)| {
                fault(key, &format!("`{key}` is for PostgreSQL, and the store has no `url`"))
            }))?;
            return Ok(Self { paths, postgres: None, retention });
        };
        // The error does not show the line, because the URL may contain a password.
        let url: PostgresUrl = url.parse().map_err(|why| {
            let message = format!("`url` in [store] of {}: {why}", source.path.display());
            Problem::bad_input(CommandCode::BadConfig, message)
        })?;
        if table.ca.is_some() && !url.uses_tls() {
            let message = "`ca` is of no use without TLS; remove it, or `sslmode=disable`";
            return Err(fault("ca", message));
        }
        let login = PostgresLogin {
            url,
            password_file: file("credential", &table.credential)?,
            ca_file: file("ca", &table.ca)?,
            timeout: length("timeout", table.timeout, "remove the line to get the default")?
                .unwrap_or(DEFAULT_TIMEOUT),
        };
        Ok(Self { paths, postgres: Some(login), retention })
    }

    /// Its file or URL.
    pub fn location(&self) -> String {
        match &self.postgres {
            Some(login) => login.url.as_str().into(),
            None => self.paths.store_path().display().to_string(),
        }
    }

    /// Checks that the password and CA files can be read, and with `online` that the store opens.
    pub fn check(&self, online: bool) -> Result<(), Problem> {
        let files = self.postgres.iter().flat_map(|login| [&login.password_file, &login.ca_file]);
        Problem::all(files.flatten().filter_map(|path| {
            Some(Problem::file("read the store's credential", path, &File::open(path).err()?))
        }))?;
        if online {
            self.open_if_any(Keyring::default())?;
        }
        Ok(())
    }
}
