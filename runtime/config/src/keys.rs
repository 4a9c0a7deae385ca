//! The files in the credentials folder with which the roles sign.
//!
//! Either both roles share the HMAC keys in `signing_key`, or, with `split = true`, each role's
//! folder has an Ed25519 secret of its own and the other's public half: `gate/gate_key` with
//! `gate/executor_key.pub`, `executor/executor_key` with `executor/gate_key.pub`. A command that
//! changes keys finds them all under [`Paths::credentials_root`].
//!
//! Invariant: a process that runs one split role never opens the other's secret, even where its
//! user could. So an executor cannot mint a grant, nor a gate vouch for an outcome.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use secrecy::ExposeSecret;
use writgate_core::keys::{Key, KeyError, Keyring, Role};
use writgate_outbound::secret_file;
use writgate_problem::{CommandCode, Problem};

use super::Paths;

pub const SIGNING_KEY: &str = "signing_key";
pub const ROLES: [Role; 2] = [Role::Gate, Role::Executor];

/// The file with the role's own secret.
pub fn key_file(role: Role) -> String {
    format!("{role}_key")
}

/// The file with the public halves of the keys in the file `name`.
pub fn public_file(name: &str) -> String {
    format!("{name}.pub")
}

pub fn other_role(role: Role) -> Role {
    match role {
        Role::Gate => Role::Executor,
        Role::Executor => Role::Gate,
    }
}

pub fn read_keys<T>(
    path: &Path,
    parse: impl FnOnce(&str) -> Result<T, KeyError>,
) -> Result<T, Problem> {
    let text = secret_file::read_verbatim(path).map_err(|error| {
        let help = if path.ends_with(SIGNING_KEY) {
            "`writgate init` creates it; a store can only be used with the key that signed it"
        } else {
            "`writgate init --split` creates it, for one role's user alone; `serve` and `check` \
             take that role with --role"
        };
        Problem::file("read the signing key", path, &error).help(help)
    })?;
    parse(text.expose_secret()).map_err(|error| bad_key_file(path, error))
}

pub(super) fn bad_key_file(path: &Path, why: impl std::fmt::Display) -> Problem {
    Problem::bad_input(CommandCode::BadKeyFile, format!("{}: {why}", path.display()))
}

impl Paths {
    /// The file with which the role signs.
    pub fn secret_key(&self, role: Role) -> PathBuf {
        let name = if self.is_split() { key_file(role) } else { SIGNING_KEY.into() };
        self.credentials_of(role).join(name)
    }

    /// With split roles, the file with which the other role verifies what this one signed.
    pub fn public_key(&self, role: Role) -> PathBuf {
        self.credentials_of(other_role(role)).join(public_file(&key_file(role)))
    }

    pub fn can_open_secret_of(&self, role: Role) -> bool {
        File::open(self.secret_key(role)).is_ok()
    }

    /// For a command: it signs as each role whose secret its user can open. An auditor who has
    /// only the two public files, in their usual places or in no role's folder, signs as neither.
    pub fn keyring(&self) -> Result<Keyring, Problem> {
        let halves = ROLES.map(|role| {
            let loose = self.credentials_root.join(public_file(&key_file(role)));
            [loose, self.public_key(role)].into_iter().find(|half| half.exists())
        });
        if let [Some(gate), Some(executor)] = halves
            && !ROLES.iter().any(|&role| self.can_open_secret_of(role))
        {
            let [gate, executor] = [gate, executor].map(|half| read_keys(&half, Key::parse_file));
            return Ok(Keyring::new(gate?, executor?));
        }
        self.keyring_for(self.role_of_user())
    }

    /// For a process that runs `only` that role, or else both.
    pub fn keyring_for(&self, only: Option<Role>) -> Result<Keyring, Problem> {
        let absent = only.filter(|_| self.is_split()).map(other_role);
        let [gate, executor] = ROLES.map(|role| {
            let file = if absent == Some(role) { Self::public_key } else { Self::secret_key };
            read_keys(&file(self, role), Key::parse_file)
        });
        let keys = Keyring::new(gate?, executor?);
        match absent.filter(|&role| keys.can_sign(role)) {
            Some(role) => {
                let why =
                    format!("it holds a secret, with which this process could sign as the {role}");
                Err(bad_key_file(&self.public_key(role), why).help(
                    "only `ed25519-public` lines belong there; replace the key that has leaked",
                ))
            }
            None => Ok(keys),
        }
    }

    /// Whether each role accepts what the other signs. Only a user who can open both can tell.
    pub fn check_keys_match(&self) -> Result<(), Problem> {
        // First, so that a user who lacks a role's folder is told of its secret.
        self.keyring_for(None)?;
        for role in ROLES {
            let (own, others) =
                (self.keyring_for(Some(role))?, self.keyring_for(Some(other_role(role)))?);
            let signed = own.sign(role, "check", &[]);
            let signed = signed.map_err(|why| bad_key_file(&self.secret_key(role), why))?;
            if others.verify(role, "check", &[], &signed).is_err() {
                let why =
                    format!("it lacks the public half of {}", self.secret_key(role).display());
                return Err(bad_key_file(&self.public_key(role), why)
                    .help("both must come from the same `init --split` or `key rotate`"));
            }
        }
        Ok(())
    }

    /// The one role whose secret this user can open, if it is only one.
    pub(super) fn role_of_user(&self) -> Option<Role> {
        let is_only = |&role: &Role| {
            self.can_open_secret_of(role) && !self.can_open_secret_of(other_role(role))
        };
        ROLES.into_iter().filter(|_| self.is_split()).find(is_only)
    }
}

/// Bytes from the operating system, fit for a key.
pub fn random<const LENGTH: usize>() -> Result<[u8; LENGTH], Problem> {
    let mut bytes = [0; LENGTH];
    getrandom::fill(&mut bytes).map_err(|error| {
        Problem::other(CommandCode::NoRandomness, format!("cannot get random bytes: {error}"))
    })?;
    Ok(bytes)
}

/// `prefix`, and 256 random bits in hex.
pub fn random_token(prefix: &str) -> Result<String, Problem> {
    Ok(format!("{prefix}{}", hex::encode(random::<32>()?)))
}
