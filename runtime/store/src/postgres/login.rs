//! Where the PostgreSQL store is, and how to log in to it.
//!
//! Invariant: the server's certificate is verified unless the URL turns TLS off. The files
//! are read for each new session, so replacing one needs no restart.

use std::{
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

use secrecy::ExposeSecret;
use tokio_postgres::{
    Config,
    config::{Host, SslMode, TargetSessionAttrs},
};
use tokio_postgres_rustls::MakeRustlsConnect;
use writgate_outbound::secret_file;
use writgate_tls::{Client, Roots};

use crate::{Result, StoreError};

const EXAMPLE: &str = "write it like \"postgres://USER@db.example.com:5432/DATABASE\"";

/// A `postgres://` URL that holds no password.
#[derive(Clone, Debug)]
pub struct PostgresUrl {
    text: String,
    config: Config,
    sslmode: writgate_tls::SslMode,
}

impl FromStr for PostgresUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if !text.starts_with("postgres://") && !text.starts_with("postgresql://") {
            return Err(format!("{EXAMPLE}; without a `url` the store is SQLite"));
        }
        if text.contains("sslmode=prefer") || text.contains("sslmode=allow") {
            return Err("`sslmode` is `verify-full`, or `disable` for plaintext".into());
        }
        if text.contains("sslrootcert=") {
            return Err("put the certificate in the credentials folder, and name it as `ca`".into());
        }
        let options = text.split(['?', '&']).filter_map(|option| option.strip_prefix("sslmode="));
        let sslmode = options.filter_map(writgate_tls::SslMode::named).next_back();
        let sslmode = sslmode.unwrap_or(writgate_tls::SslMode::VerifyFull);
        // The library has one word for TLS, and leaves verifying to us.
        let plain = text
            .replace("sslmode=verify-full", "sslmode=require")
            .replace("sslmode=verify-ca", "sslmode=require");
        let mut config: Config =
            plain.parse().map_err(|error| format!("{}; {EXAMPLE}", super::describe(&error)))?;
        if config.get_password().is_some() {
            return Err("take the password out of the URL: put it in a file in the credentials \
                        folder, and name that as `credential`"
                .into());
        }
        if config.get_user().is_none()
            || config.get_dbname().is_none()
            || config.get_hosts().iter().all(|host| *host == Host::Tcp(String::new()))
        {
            return Err(format!("name the user, the host and the database; {EXAMPLE}"));
        }
        if config.get_ssl_mode() == SslMode::Prefer {
            let is_local = config.get_hosts().iter().all(|host| matches!(host, Host::Unix(_)));
            config.ssl_mode(if is_local { SslMode::Disable } else { SslMode::Require });
        }
        if config.get_application_name().is_none() {
            config.application_name("writgate");
        }
        // A standby could show a pause late (P5).
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        Ok(Self { text: text.into(), config, sslmode })
    }
}

impl PostgresUrl {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn ports(&self) -> &[u16] {
        match self.config.get_ports() {
            [] => &[5432],
            ports => ports,
        }
    }

    pub fn uses_tls(&self) -> bool {
        self.config.get_ssl_mode() != SslMode::Disable
    }
}

#[derive(Clone, Debug)]
pub struct PostgresLogin {
    pub url: PostgresUrl,
    pub password_file: Option<PathBuf>,
    /// The only roots to trust. Without it, the system's are.
    pub ca_file: Option<PathBuf>,
    /// How long the database may take to answer.
    pub timeout: Duration,
}

fn unusable(what: &str, path: &Path, why: impl std::fmt::Display) -> StoreError {
    StoreError::Unavailable(format!("cannot use its {what} in {}: {why}", path.display()))
}

impl PostgresLogin {
    pub(super) fn config(&self) -> Result<Config> {
        let mut config = self.url.config.clone();
        if config.get_connect_timeout().is_none() {
            // A host that is gone must leave time to try the others.
            let hosts = u32::try_from(config.get_hosts().len()).unwrap_or(u32::MAX);
            config.connect_timeout(self.timeout / hosts);
        }
        if let Some(path) = &self.password_file {
            let text = secret_file::read(path).map_err(|why| unusable("password", path, why))?;
            config.password(text.expose_secret());
        }
        Ok(config)
    }

    pub(super) fn tls(&self) -> Result<MakeRustlsConnect> {
        let no_tls = |why| StoreError::Unavailable(format!("TLS cannot be set up: {why}"));
        let ca = self.ca_file.as_deref().map(Roots::read).transpose().map_err(no_tls)?;
        let client =
            Client { sslmode: Some(self.url.sslmode), ..Client::new(ca, self.url.uses_tls()) };
        Ok(MakeRustlsConnect::new(client.config().map_err(no_tls)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_uses_tls_unless_it_says_otherwise_and_a_bad_one_names_its_remedy() {
        for (url, expected) in [
            ("postgres://wg@db/wg", Ok(true)),
            ("postgresql://wg@a:5432,b:5433/wg?sslmode=verify-full", Ok(true)),
            ("postgres://wg@db/wg?sslmode=disable", Ok(false)),
            ("postgres://wg@%2Frun%2Fpostgresql/wg", Ok(false)),
            ("postgres://wg@db/wg?sslmode=prefer", Err("`verify-full`, or `disable`")),
            ("postgres://wg@db/wg?sslrootcert=ca.pem", Err("as `ca`")),
            ("postgres://wg:secret@db/wg", Err("as `credential`")),
            ("postgres://wg@db/wg?password=secret", Err("as `credential`")),
            ("postgres://db/wg", Err("name the user")),
            ("postgres://wg@/wg", Err("the host")),
            ("postgres://wg@db:port/wg", Err("write it like")),
            ("sqlite://state/writgate.db", Err("without a `url`")),
        ] {
            match (url.parse::<PostgresUrl>(), expected) {
                (Ok(parsed), Ok(tls)) => assert_eq!(parsed.uses_tls(), tls, "{url}"),
                (Err(message), Err(part)) => assert!(message.contains(part), "{url}: {message}"),
                (found, _) => panic!("{url}: {found:?}"),
            }
        }
    }
}
