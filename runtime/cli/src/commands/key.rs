//! `writgate key`: replaces the keys with which the roles sign.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use miette::Result;
use secrecy::ExposeSecret;
use serde::Serialize;
use serde_json::json;
use writgate_config::{
    SIGNING_KEY, StoreConfig,
    files::{
        Readers, {self},
    },
    key_file, public_file, random, read_keys,
};
use writgate_core::keys::{KeyFile, Keyring, Role};
use writgate_problem::{Exit, Problem};

use super::block_on;
use crate::context::Context;

#[derive(clap::Subcommand)]
pub(crate) enum KeyCommand {
    /// Sign with a new key from the next reload on. The old ones still verify what they signed
    #[command(after_help = "\
One process:
  writgate key rotate           then send it SIGHUP

Several, so that none meets a key that it does not know:
  writgate key rotate --stage   then reload every process
  writgate key rotate           then reload every process")]
    Rotate {
        /// Only add the new key. The next `key rotate` makes it the one that signs
        #[arg(long)]
        stage: bool,
        #[command(flatten)]
        place: Place,
    },
    /// Let the keys before the current one vouch only for the past, as when one may have leaked
    Retire {
        /// Even if unfinished proposals are signed with them. Those will never run
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        place: Place,
    },
}

#[derive(clap::Args)]
pub(crate) struct Place {
    /// A folder with key files; give it once for each role's [default: the credentials folder, and the folders in it]
    #[arg(long = "in", value_name = "DIR")]
    folders: Vec<PathBuf>,
}

/// One secret, and every file that holds it or its public half.
struct Secret {
    name: String,
    keys: KeyFile,
    copies: Vec<PathBuf>,
    public: Vec<PathBuf>,
}

#[derive(Serialize)]
struct Change {
    name: String,
    /// The ids of the keys that were added, made current or retired.
    keys: Vec<String>,
    files: Vec<String>,
}

impl KeyCommand {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        let config = StoreConfig::load_alone(context.config_path())?;
        let _only_one = files::lock(context.config_path())?;
        let (Self::Rotate { place, .. } | Self::Retire { place, .. }) = &self;
        let mut secrets = place.find_secrets(&config.paths.credentials_root)?;
        let mut changed = Vec::new();
        for Secret { keys, .. } in &mut secrets {
            changed.push(match self {
                Self::Rotate { stage, .. } => {
                    let id = keys.stage(random()?);
                    if !stage {
                        keys.promote();
                    }
                    vec![id]
                }
                Self::Retire { .. } => keys.retire(),
            });
        }
        if let Self::Retire { force: false, .. } = self {
            check_unused(&config, changed.concat())?;
        }
        let changes = secrets.into_iter().zip(changed).map(|(secret, keys)| secret.save(keys));
        let changes: Vec<_> = changes.collect::<Result<_, _>>()?;

        let (done, next) = match self {
            Self::Rotate { stage: true, .. } => ("staged", ", and then run `writgate key rotate`"),
            Self::Rotate { .. } => ("now signs with", ""),
            Self::Retire { .. } => ("retired", ""),
        };
        let lines = changes.iter().map(|Change { name, keys, files }| match &keys[..] {
            [] => format!("{name}: no earlier key is in use\n"),
            _ => format!("{name}: {done} {} ({})\n", keys.join(", "), files.join(", ")),
        });
        context.output.result(&json!({ "changes": changes }), lines.collect::<String>())?;
        context.output.note(format_args!(
            "Give these files to every `writgate serve` that has a copy, send each SIGHUP{next}.\n\
             Where systemd hands over the keys (LoadCredential), restart in place of SIGHUP."
        ));
        Ok(Exit::Success)
    }
}

impl Place {
    fn find_secrets(&self, credentials: &Path) -> Result<Vec<Secret>, Problem> {
        let folders = match &self.folders[..] {
            [] => with_subfolders(credentials)
                .map_err(|error| Problem::file("read the folder", credentials, &error))?,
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
                    return Err(Problem::bad_input("bad-key-file", message)
                        .help("copy the one with more keys over the other"));
                }
            }
            secrets.push(Secret { public: named(&public_file(&name))?, name, keys, copies });
        }
        if secrets.is_empty() {
            let message =
                format!("there is no `{SIGNING_KEY}`, `gate_key` or `executor_key` to change");
            return Err(Problem::bad_input("no-key-file", message).help("--in names their folder"));
        }
        Ok(secrets)
    }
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
    /// The public halves first, so that whoever reloads in between can verify all that is signed.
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

fn check_unused(config: &StoreConfig, keys: Vec<String>) -> Result<()> {
    let store = config.open(Keyring::new(Vec::new(), Vec::new()))?;
    let count = store.scan(move |view| view.unfinished_signed_with(&keys));
    match block_on(async { Ok(count.await.map_err(Problem::from)?.len()) })? {
        0 => Ok(()),
        count => Err(Problem::bad_input(
            "key-in-use",
            format!(
                "nothing was retired: earlier keys have signed {count} of the unfinished proposals"
            ),
        )
        .help("wait until they have ended, or pass --force, which ends them `unconfirmed`"))?,
    }
}
