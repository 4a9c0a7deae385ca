//! Reads secrets from the credentials folder.
//!
//! Invariant: every use reads the file, so removing it stops the next request and replacing it
//! needs no restart. No message holds anything that a file contains.

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    str::FromStr,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use writgate_core::{code::Code, value::Failure};
use writgate_outbound::secret_file::{self, SecretFileError};
use writgate_store::Store;

use crate::scrub;

/// The credential with which executors encrypt the tokens of logins.
pub const TOKEN_KEY: &str = "token_key";

/// Room for a bundle of CA certificates.
const MAX_FILE_BYTES: u64 = 1024 * 1024;

/// A file's name, which cannot lead out of the folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct CredentialName(String);

impl TryFrom<String> for CredentialName {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let is_plain = name.len() <= 100
            && name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        is_plain.then_some(Self(name)).ok_or(
            "name a file in the credentials folder, without a path: up to 100 ASCII letters, digits, \
             `.`, `-` or `_`, starting with a letter or digit",
        )
    }
}

impl FromStr for CredentialName {
    type Err = Failure;

    fn from_str(name: &str) -> Result<Self, Failure> {
        Self::try_from(name.to_owned()).map_err(|why| Failure::new(Code::CredentialInvalid, why))
    }
}

impl CredentialName {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

/// Where logins are kept and made.
#[derive(Clone, Default)]
pub struct Logins {
    /// Empty until the process has opened it, which is after it has read its config.
    pub store: Arc<OnceLock<Store>>,
    /// The config's `public_url`.
    pub pages: Arc<str>,
}

/// The credentials folder, and the logins that are kept in the store.
#[derive(Clone)]
pub struct Credentials {
    dir: Arc<Path>,
    pub(crate) logins: Logins,
}

impl Credentials {
    pub fn at(dir: PathBuf) -> Self {
        Self { dir: dir.into(), logins: Logins::default() }
    }

    pub fn with_logins(self, logins: Logins) -> Self {
        Self { logins, ..self }
    }

    /// Whether the file is there and holds something.
    pub fn check(&self, name: &str) -> Result<(), Failure> {
        self.read(&name.parse()?).map(drop)
    }

    /// Whether the file holds a short secret, or plain words. One that cannot be read does not.
    pub fn is_guessable(&self, name: &str) -> bool {
        let secret = CredentialName::try_from(name.to_owned()).map(|name| self.read(&name));
        matches!(secret, Ok(Ok(secret)) if scrub::is_guessable(secret.expose_secret()))
    }

    /// Whether users other than the owner and root's group can read the file.
    pub fn is_exposed(&self, name: &str) -> bool {
        fs::metadata(self.dir.join(name)).is_ok_and(|file| {
            file.mode() & 0o004 != 0 || (file.mode() & 0o040 != 0 && file.gid() != 0)
        })
    }

    /// It blocks: a small local file takes microseconds, less than handing it to another thread.
    pub(crate) fn read(&self, name: &CredentialName) -> Result<SecretString, Failure> {
        let name = name.as_str();
        secret_file::read_checked(&self.dir.join(name), Some(MAX_FILE_BYTES)).map_err(|error| {
            let (code, what) = match error {
                SecretFileError::Unreadable(error) if error.kind() == io::ErrorKind::NotFound => (
                    Code::CredentialMissing,
                    "is missing; an operator must put the secret in a file of that name in the credentials folder".into(),
                ),
                SecretFileError::Unreadable(error) if error.kind() == io::ErrorKind::InvalidData => {
                    (Code::CredentialUnreadable, "is not text in UTF-8; save it as UTF-8".into())
                }
                SecretFileError::Unreadable(error) => (
                    Code::CredentialUnreadable,
                    format!("cannot be read ({}); it must be a text file that Writgate's user can read", error.kind()),
                ),
                SecretFileError::NotPlain | SecretFileError::TooLarge => {
                    (Code::CredentialUnreadable, "must be a plain file of at most 1 MiB".into())
                }
                SecretFileError::Empty => {
                    (Code::CredentialMissing, "is empty; an operator must put the secret in its file".into())
                }
            };
            Failure::new(code, format!("the credential `{name}` {what}"))
        })
    }

    /// Reads the token of a platform, at a path that the credential `name` gives.
    pub(crate) fn read_named_in(
        &self,
        name: &CredentialName,
        path: &str,
    ) -> Result<SecretString, Failure> {
        secret_file::read_checked(&self.dir.join(path), Some(MAX_FILE_BYTES)).map_err(|error| {
            let message = format!("the token file that the credential `{}` names {error}", name.0);
            Failure::new(Code::CredentialUnreadable, message)
        })
    }

    pub(crate) fn read_if_named(
        &self,
        name: Option<&CredentialName>,
    ) -> Result<Option<SecretString>, Failure> {
        name.map(|name| self.read(name)).transpose()
    }
}

/// A costly value that is built from secrets, and built again when one of them changes.
pub(crate) struct Cached<T>(Mutex<Option<(Vec<SecretString>, Arc<T>)>>);

impl<T> Default for Cached<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T> Cached<T> {
    pub(crate) fn get<'a>(
        &self,
        secrets: impl Iterator<Item = &'a SecretString> + Clone,
        make: impl FnOnce() -> Result<T, Failure>,
    ) -> Result<Arc<T>, Failure> {
        let mut kept = self.0.lock();
        if let Some((sources, value)) = &*kept
            && sources
                .iter()
                .map(ExposeSecret::expose_secret)
                .eq(secrets.clone().map(ExposeSecret::expose_secret))
        {
            return Ok(value.clone());
        }
        let value = Arc::new(make()?);
        *kept = Some((secrets.cloned().collect(), value.clone()));
        Ok(value)
    }
}
