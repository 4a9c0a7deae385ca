//! The gate's own secrets for its channels. Each is read on use, so replacing one needs no restart.

use std::path::{Path, PathBuf};

use secrecy::{ExposeSecret, SecretString};
use writgate_outbound::{TableError, credential_path, secret_file};
use writgate_tls::Roots;

use super::Undelivered;

pub(crate) struct SecretFile(PathBuf);

impl SecretFile {
    /// `name` is what the config has at `key`.
    pub(crate) fn new(folder: &Path, key: &'static str, name: &str) -> Result<Self, TableError> {
        credential_path(folder, key, name).map(Self)
    }

    pub(crate) fn read(&self) -> Result<SecretString, Undelivered> {
        secret_file::read_checked(&self.0, None).map_err(|error| self.fault(&error.to_string()))
    }

    pub(crate) fn roots(&self) -> Result<Roots, Undelivered> {
        let pem = self.read()?;
        Roots::parse(self.0.display(), pem.expose_secret().as_bytes()).map_err(Undelivered::because)
    }

    pub(crate) fn fault(&self, what: &str) -> Undelivered {
        Undelivered::because(format_args!("{} {what}", self.0.display()))
    }
}
