//! Keeps compiled code between starts. Whatever goes wrong here only costs a compilation.
//!
//! An entry is native code that runs outside the sandbox, so the cache is used only in a folder
//! that nobody but this user can write to.

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use wasmtime::{Engine, Module, component::Component};
use writgate_core::digest::Digest;

/// A component, or a core module that components share.
#[allow(unsafe_code, reason = "loading native code is inherently unsafe")]
pub(crate) trait Compiled: Sized {
    fn compile(engine: &Engine, wasm: &[u8]) -> wasmtime::Result<Self>;
    fn save(&self) -> wasmtime::Result<Vec<u8>>;
    /// # Safety
    /// `code` must be what `save` gave.
    unsafe fn restore(engine: &Engine, code: &[u8]) -> wasmtime::Result<Self>;
}

macro_rules! compiled {
    ($($kind:ty),+) => {$(
        #[allow(unsafe_code, reason = "loading native code is inherently unsafe")]
        impl Compiled for $kind {
            fn compile(engine: &Engine, wasm: &[u8]) -> wasmtime::Result<Self> {
                Self::from_binary(engine, wasm)
            }

            fn save(&self) -> wasmtime::Result<Vec<u8>> {
                self.serialize()
            }

            unsafe fn restore(engine: &Engine, code: &[u8]) -> wasmtime::Result<Self> {
                // SAFETY: the caller has promised what `deserialize` asks for.
                unsafe { Self::deserialize(engine, code) }
            }
        }
    )+};
}

compiled!(Component, Module);

pub(crate) struct Cache {
    dir: PathBuf,
    engine: Engine,
    /// Differs between wasmtime versions, processors and memory limits, whose code is not
    /// interchangeable.
    engine_key: u64,
}

impl Cache {
    pub(crate) fn open(dir: PathBuf, engine: &Engine) -> Option<Self> {
        if let Err(error) = make_private(&dir) {
            tracing::warn!(dir = %dir.display(), %error, "handlers are compiled at every start");
            return None;
        }
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Some(Self { dir, engine: engine.clone(), engine_key: hasher.finish() })
    }

    #[allow(unsafe_code, reason = "loading native code is inherently unsafe")]
    pub(crate) fn get<T: Compiled>(&self, component: &Digest) -> Option<T> {
        let entry = fs::read(self.path(component)).ok()?;
        let (stored, code) = entry.split_first_chunk::<32>()?;
        if checksum(component, code).as_bytes() != stored {
            return None;
        }
        // SAFETY: these are the bytes that `put` took from wasmtime for this very code. Only
        // this user can write to the folder, the checksum rules out a torn or misnamed file, and
        // they were checked in memory, where they cannot change.
        unsafe { T::restore(&self.engine, code) }.ok()
    }

    pub(crate) fn put(&self, component: &Digest, compiled: &impl Compiled) {
        let write = || -> wasmtime::Result<()> {
            let code = compiled.save()?;
            let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
            file.write_all(checksum(component, &code).as_bytes())?;
            file.write_all(&code)?;
            file.persist(self.path(component))?;
            Ok(())
        };
        if let Err(error) = write() {
            tracing::warn!(dir = %self.dir.display(), %error, "compiled code was not cached");
        }
    }

    fn path(&self, component: &Digest) -> PathBuf {
        self.dir.join(format!("{}-{:016x}", component.hex(), self.engine_key))
    }
}

fn checksum(component: &Digest, code: &[u8]) -> Digest {
    Digest::of_parts(&[component.as_bytes(), code])
}

fn make_private(dir: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    let found = fs::metadata(dir)?;
    if found.uid() != rustix::process::geteuid().as_raw() || found.mode() & 0o022 != 0 {
        return Err(io::Error::other("another user can write to the cache folder; delete it"));
    }
    Ok(())
}
