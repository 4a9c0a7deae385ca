//! The folder of registered handlers: `sha256/DIGEST.wasm`, and `names/NAME` for the latest of a name.
//! A handler with a shared module is `sha256/DIGEST.thin`, and the module `modules/DIGEST.wasm`.
//!
//! Invariant: a file is hashed whenever it is opened, so one that has changed never runs.

use std::{
    fs, io,
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use writgate_core::{
    caps::Caps,
    digest::Digest,
    text::{excerpt, nearest},
};

use crate::{
    PackError, Package,
    package::{Code, Thin},
};

/// Fewer hex digits than this are taken for a name.
const SHORTEST_PREFIX: usize = 8;
const WHOLE: &str = "wasm";
const THIN: &str = "thin";

#[derive(Clone, Debug)]
pub struct Registry {
    dir: PathBuf,
}

#[derive(Debug)]
pub struct Registered {
    pub digest: Digest,
    /// Whether its name resolves to this version.
    pub latest: bool,
    /// A result for each file, so that one damaged file does not hide the others.
    pub package: Result<Package, RegistryError>,
}

#[derive(Debug, thiserror::Error)]
pub enum RegistryError {
    #[error(transparent)]
    Refused(#[from] PackError),
    #[error("no handler {0} is registered; add its file with `writgate handler register`")]
    Missing(Digest),
    #[error("no handler `{name}` is registered; {}", match .nearest {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => "`writgate handler list` shows those that are".into(),
    })]
    Unknown { name: String, nearest: Option<String> },
    #[error(
        "`{0}` stands for several handlers; give the whole digest, from `writgate handler list`"
    )]
    Ambiguous(String),
    #[error("{} has changed since it was registered; register the original file again", .0.display())]
    Changed(PathBuf),
    #[error("cannot use {}: {cause}", .path.display())]
    Io { path: PathBuf, cause: io::Error },
}

impl Registry {
    pub fn at(dir: &Path) -> Self {
        Self { dir: dir.to_owned() }
    }

    /// Stores the handler, and makes its name resolve to it. No pin changes, since pins are digests.
    pub fn register(&self, bytes: &[u8], caps: &Caps) -> Result<Package, RegistryError> {
        let package = Package::open(bytes, caps)?;
        match &package.code {
            Code::Whole(_) => write_atomically(&self.file(&package.digest, WHOLE), bytes)?,
            Code::Split(split) => {
                let module = self.module_file(&split.module.digest);
                if !fs::read(&module).is_ok_and(|stored| stored == split.module.bytes) {
                    write_atomically(&module, &split.module.bytes)?;
                }
                write_atomically(&self.file(&package.digest, THIN), &split.thin())?;
            }
        }
        // A manifest's name is kebab-case, so it cannot leave the folder.
        let name = self.dir.join("names").join(&package.manifest.name);
        write_atomically(&name, format!("{}\n", package.digest).as_bytes())?;
        Ok(package)
    }

    pub fn open(&self, digest: &Digest, caps: &Caps) -> Result<Package, RegistryError> {
        let whole = match self.stored(digest, THIN)? {
            Some(thin) => self.made_whole(digest, &thin)?,
            None => {
                let whole = self.stored(digest, WHOLE)?.ok_or(RegistryError::Missing(*digest))?;
                Some(whole)
                    .filter(|whole| Digest::of(whole) == *digest)
                    .ok_or_else(|| RegistryError::Changed(self.file(digest, WHOLE)))?
            }
        };
        Ok(Package::open_hashed(*digest, whole, caps)?)
    }

    fn stored(&self, digest: &Digest, extension: &str) -> Result<Option<Vec<u8>>, RegistryError> {
        let path = self.file(digest, extension);
        match fs::read(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(io_error(&path)),
        }
    }

    fn made_whole(&self, digest: &Digest, thin: &[u8]) -> Result<Vec<u8>, RegistryError> {
        let changed = || RegistryError::Changed(self.file(digest, THIN));
        let thin = Thin::read(thin).ok_or_else(changed)?;
        let path = self.module_file(&thin.module);
        let module = fs::read(&path).map_err(io_error(&path))?;
        match thin.with_module(&module) {
            whole if Digest::of(&whole) == *digest => Ok(whole),
            _ if Digest::of(&module) == thin.module => Err(changed()),
            _ => Err(RegistryError::Changed(path)),
        }
    }

    /// By name, with the latest of each name first.
    pub fn list(&self, caps: &Caps) -> Result<Vec<Registered>, RegistryError> {
        let names = self.entries("names")?;
        let latest: Vec<_> = names.iter().filter_map(|name| self.named(name).ok()).collect();
        let describe = |digest| Registered {
            digest,
            latest: latest.contains(&digest),
            package: self.open(&digest, caps),
        };
        let mut all: Vec<_> = self.digests()?.into_iter().map(describe).collect();
        all.sort_by_cached_key(|each| {
            (each.package.as_ref().ok().map(|package| package.manifest.name.clone()), !each.latest)
        });
        Ok(all)
    }

    /// Takes a name, `NAME@VERSION`, a digest, or the start of a digest.
    pub fn resolve(&self, name_or_digest: &str, caps: &Caps) -> Result<Package, RegistryError> {
        let wanted = name_or_digest.trim().to_lowercase();
        if let Ok(digest) = wanted.parse() {
            return self.open(&digest, caps);
        }
        let names = self.entries("names")?;
        if names.contains(&wanted) {
            return self.open(&self.named(&wanted)?, caps);
        }
        let mut digests = self.digests()?;
        if let Some((name, version)) = wanted.split_once('@') {
            digests.retain(|digest| {
                self.open(digest, caps).is_ok_and(|Package { manifest, .. }| {
                    manifest.name == name && manifest.version.eq_ignore_ascii_case(version)
                })
            });
        } else {
            let start = wanted.trim_start_matches("sha256:");
            digests.retain(|each| start.len() >= SHORTEST_PREFIX && each.hex().starts_with(start));
        }
        let name = excerpt(name_or_digest, 80);
        match digests.as_slice() {
            [only] => self.open(only, caps),
            [] => {
                let nearest = nearest(&wanted, names.iter().map(String::as_str)).map(String::from);
                Err(RegistryError::Unknown { name, nearest })
            }
            _ => Err(RegistryError::Ambiguous(name)),
        }
    }

    fn file(&self, digest: &Digest, extension: &str) -> PathBuf {
        self.dir.join("sha256").join(format!("{}.{extension}", digest.hex()))
    }

    fn module_file(&self, digest: &Digest) -> PathBuf {
        self.dir.join("modules").join(format!("{}.{WHOLE}", digest.hex()))
    }

    fn named(&self, name: &str) -> Result<Digest, RegistryError> {
        let path = self.dir.join("names").join(name);
        let text = fs::read_to_string(&path).map_err(io_error(&path))?;
        text.trim().parse().map_err(|_| RegistryError::Changed(path))
    }

    fn digests(&self) -> Result<Vec<Digest>, RegistryError> {
        let digest = |file: &String| match file.split_once('.')? {
            (hex, WHOLE | THIN) => format!("sha256:{hex}").parse().ok(),
            _ => None,
        };
        Ok(self.entries("sha256")?.iter().filter_map(digest).collect())
    }

    fn entries(&self, folder: &str) -> Result<Vec<String>, RegistryError> {
        let path = self.dir.join(folder);
        let entries = match fs::read_dir(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(io_error(&path))?,
        };
        let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        let mut names = names.collect::<io::Result<Vec<_>>>().map_err(io_error(&path))?;
        names.sort();
        Ok(names)
    }
}

/// A reader sees the old file or the new one, never a part.
fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), RegistryError> {
    let write = || {
        let dir = path.parent().unwrap_or(path);
        fs::create_dir_all(dir)?;
        // Nothing here is secret, and the operator who registers is often not the service's user.
        let readable = fs::Permissions::from_mode(0o644);
        let mut file = tempfile::Builder::new().permissions(readable).tempfile_in(dir)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        fs::File::open(dir)?.sync_all()
    };
    write().map_err(io_error(path))
}

fn io_error(path: &Path) -> impl Fn(io::Error) -> RegistryError {
    move |cause| RegistryError::Io { path: path.to_owned(), cause }
}
