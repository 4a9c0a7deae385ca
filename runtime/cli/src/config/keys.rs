//! The files in the credentials folder with which the roles sign.
//!
//! Either both roles share the HMAC keys in `signing_key`, or each has an Ed25519 secret of its own
//! and the other's public half: `gate_key` with `executor_key.pub`, `executor_key` with `gate_key.pub`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use secrecy::{ExposeSecret, SecretString};
use writgate_core::keys::{Key, KeyError, Keyring, Role};

use super::Paths;
use crate::problem::Problem;

pub(crate) const SIGNING_KEY: &str = "signing_key";

/// The file with the role's own secret.
pub(crate) fn key_file(role: Role) -> String {
    format!("{role}_key")
}

/// The file with the public halves of the keys in the file `name`.
pub(crate) fn public_file(name: &str) -> String {
    format!("{name}.pub")
}

pub(crate) fn read_keys<T>(
    path: &Path,
    parse: impl FnOnce(&str) -> Result<T, KeyError>,
) -> Result<T, Problem> {
    let text = fs::read_to_string(path).map(SecretString::from).map_err(|error| {
        Problem::file("read the signing key", path, &error).help(
            "`writgate init` creates it; a store can only be used with the key that signed it",
        )
    })?;
    parse(text.expose_secret())
        .map_err(|error| Problem::bad_input("bad-key-file", format!("{}: {error}", path.display())))
}

impl Paths {
    /// Of each role, the secret if this user may read it, and else the public half.
    pub(crate) fn keyring(&self) -> Result<Keyring, Problem> {
        let keys = |role| read_keys(&self.keys_of(role), Key::parse_file);
        Ok(Keyring::new(keys(Role::Gate)?, keys(Role::Executor)?))
    }

    fn keys_of(&self, role: Role) -> PathBuf {
        let secret = self.credentials.join(key_file(role));
        let public = self.credentials.join(public_file(&key_file(role)));
        match fs::File::open(&secret) {
            Err(_) if public.exists() => public,
            Err(_) if !secret.exists() => self.credentials.join(SIGNING_KEY),
            _ => secret,
        }
    }
}
