//! Rotates and retires the keys with which the roles sign.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use secrecy::ExposeSecret;
use serde::Serialize;
use writgate_config::{
    SIGNING_KEY, StoreConfig,
    files::{self, Readers},
    key_file, public_file, random, read_keys,
};
use writgate_core::keys::{KeyFile, Keyring, Role};
use writgate_problem::{CommandCode, FileResult, Problem};

#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    /// Adds a key that verifies and does not sign yet.
    Stage,
    /// Signs with the staged key, or else with a new one.
    Rotate,
    /// Refused while earlier keys have signed unfinished proposals, unless forced.
    Retire { force: bool },
}

/// One secret, and every file that holds it or its public half.
struct Secret {
    name: String,
    keys: KeyFile,
    copies: Vec<PathBuf>,
    public: Vec<PathBuf>,
}

#[derive(Serialize)]
pub struct Change {
    pub name: String,
    /// The ids of the keys that were added, made current or retired.
    pub keys: Vec<String>,
    pub files: Vec<String>,
}

/// Changes every key file in `folders`, or else in the credentials folder and the folders in it.
pub async fn change(
    config_path: &Path,
    folders: &[PathBuf],
    operation: Operation,
) -> Result<Vec<Change>, Problem> {
    let config = StoreConfig::load_lenient(config_path)?;
    let _lock = files::lock(config_path)?;
    let mut secrets = find_secrets(folders, &config.paths.credentials_root)?;
    let mut changed = Vec::new();
    for Secret { keys, .. } in &mut secrets {
        changed.push(match operation {
            Operation::Stage | Operation::Rotate => vec![keys.stage(random()?)],
            Operation::Retire { .. } => keys.retire(),
        });
        if operation == Operation::Rotate {
            keys.promote();
        }
    }
    if operation == (Operation::Retire { force: false }) {
        check_unused(&config, changed.concat()).await?;
    }
    secrets.into_iter().zip(changed).map(|(secret, keys)| secret.save(keys)).collect()
}

fn find_secrets(given: &[PathBuf], credentials: &Path) -> Result<Vec<Secret>, Problem> {
    let folders = match given {
        [] => with_subfolders(credentials).or_cannot("read the folder", credentials)?,
        given => given.to_vec(),
    };
    // A folder that cannot be searched may hold a copy, which would be left behind.
    let named = |name: &str| -> Result<Vec<_>, Problem> {
        let paths = folders.iter().map(|folder| folder.join(name));
        let found = paths.filter_map(|path| match path.try_exists() {
            Ok(exists) => exists.then_some(Ok(path)),
            Err(error) => Some(Err(Problem::file("look for", &path, &error)
                .help("run this as a user who can write every role's keys, or pass --in"))),
        });
        found.collect()
    };
    let mut secrets = Vec::new();
    for name in [SIGNING_KEY.into(), key_file(Role::Gate), key_file(Role::Executor)] {
        let copies = named(&name)?;
        let Some(first) = copies.first() else { continue };
        let keys = read_keys(first, KeyFile::parse)?;
        for copy in &copies[1..] {
            let other = read_keys(copy, KeyFile::parse)?;
            if other.to_text().expose_secret() != keys.to_text().expose_secret() {
                let message = format!("{} and {} differ", first.display(), copy.display());
                return Err(Problem::bad_input(CommandCode::BadKeyFile, message)
                    .help("copy the one with more keys over the other"));
            }
        }
        secrets.push(Secret { public: named(&public_file(&name))?, name, keys, copies });
    }
    if secrets.is_empty() {
        let message =
            format!("there is no `{SIGNING_KEY}`, `gate_key` or `executor_key` to change");
        return Err(
            Problem::bad_input(CommandCode::NoKeyFile, message).help("--in names their folder")
        );
    }
    Ok(secrets)
}

fn with_subfolders(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut folders = vec![folder.to_owned()];
    for entry in fs::read_dir(folder)? {
        folders.extend(Some(entry?.path()).filter(|path| path.is_dir()));
    }
    folders.sort();
    Ok(folders)
}

impl Secret {
    /// Writes the public halves first, so that a process that reloads midway can still verify.
    fn save(mut self, keys: Vec<String>) -> Result<Change, Problem> {
        let public = self.keys.public().to_text();
        if self.public.is_empty() && !public.expose_secret().is_empty() {
            // The other role is on another machine, and somebody must carry this there.
            let path = self.copies[0].with_file_name(public_file(&self.name));
            files::create(&path, b"", Readers::Anyone)?;
            self.public.push(path);
        }
        for (paths, text) in [(&self.public, public), (&self.copies, self.keys.to_text())] {
            paths
                .iter()
                .try_for_each(|path| files::replace(path, text.expose_secret().as_bytes()))?;
        }
        let files = self.copies.iter().chain(&self.public).map(|path| path.display().to_string());
        Ok(Change { files: files.collect(), name: self.name, keys })
    }
}

async fn check_unused(config: &StoreConfig, keys: Vec<String>) -> Result<(), Problem> {
    let store = config.open(Keyring::default())?;
    let count = store.scan(move |view| view.unfinished_signed_with(&keys)).await?.len();
    if count == 0 {
        return Ok(());
    }
    let message = format!(
        "nothing was retired: earlier keys have signed {count} of the unfinished proposals"
    );
    Err(Problem::bad_input(CommandCode::KeyInUse, message)
        .help("wait until they have ended, or pass --force, which ends them `unconfirmed`"))
}
