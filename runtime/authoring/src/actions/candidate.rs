//! The handler that a new action is to run: where it comes from, and whether it works.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use miette::Result;
use writgate_config::{Config, files::folder_of};
use writgate_problem::{CommandCode, FileResult, Problem, Warn};
use writgate_sandbox::{Package, RegistryError, Superseded};

use crate::handler;

const MANIFEST: &str = "handler.toml";

pub(super) struct Candidate {
    pub package: Arc<Package>,
    origin: Origin,
}

enum Origin {
    /// Its cases are there, if it has any.
    Folder(PathBuf),
    File,
    Shipped,
    Registry,
}

impl Candidate {
    /// A handler's folder wins over a registered handler of the same name.
    pub(super) fn find(
        config: &Config,
        given: &str,
        on_compile: impl FnOnce(&str),
    ) -> Result<Self, Problem> {
        let (path, caps) = (Path::new(given), &config.tables.caps);
        // No name, version or digest has either.
        let is_path = given.contains('/') || given.ends_with(".wasm") || given == ".";
        let (package, origin) = if path.join(MANIFEST).is_file() || is_path && path.is_dir() {
            // Not into the handler's folder, which stays as it is and need not be writable.
            let scratch =
                tempfile::tempdir().or_cannot("create", Path::new("a temporary folder"))?;
            let file = scratch.path().join("handler.wasm");
            handler::build(path, Some(file.clone()), on_compile)?;
            (handler::open(&file, caps)?, Origin::Folder(path.into()))
        } else if is_path {
            from_file(config, path)?
        } else {
            named(config, given)?
        };
        Ok(Self { package: package.into(), origin })
    }

    /// Gives the number of tests that it passed, if it has cases.
    pub(super) async fn test(&self, config: &Config, warn: Warn<'_>) -> Result<Option<usize>> {
        let (name, caps) = (&self.package.manifest.name, config.tables.caps);
        let cases = match &self.origin {
            Origin::Registry => return Ok(None),
            Origin::Folder(folder) => Some(folder.join("cases.toml")).filter(|it| it.exists()),
            Origin::File | Origin::Shipped => None,
        };
        let results = match cases {
            Some(cases) => {
                handler::test(&self.package, &cases, None, caps, config.paths.cache_of(None))
                    .await?
            }
            None => Vec::new(),
        };
        let failed: Vec<_> =
            results.iter().filter(|it| !it.passed()).map(ToString::to_string).collect();
        if !failed.is_empty() {
            let (count, all, lines) = (failed.len(), results.len(), failed.join("\n"));
            let message =
                format!("`{name}` fails {count} of its {all} tests; nothing was added\n{lines}");
            Err(Problem::other(CommandCode::HandlerTestsFailed, message)
                .help("mend the handler or its cases, and run this again"))?;
        }
        if !results.is_empty() {
            return Ok(Some(results.len()));
        }
        // Only compiling shows whether its code is valid and fits the limits.
        (config.sandbox()?.load(&self.package))
            .map_err(|error| Problem::bad_input(CommandCode::BadHandler, error))?;
        if !matches!(self.origin, Origin::Shipped) {
            warn(format!(
                "`{name}` was not tested, since it has no cases in a cases.toml beside its {MANIFEST}"
            ));
        }
        Ok(None)
    }

    pub(super) fn register(&self, config: &Config) -> Result<(), Problem> {
        // Registering an earlier version again would make it the latest of its name.
        if !matches!(self.origin, Origin::Registry) {
            config.paths.registry().register(&self.package.bytes(), &config.tables.caps)?;
        }
        Ok(())
    }
}

fn from_file(config: &Config, path: &Path) -> Result<(Package, Origin), Problem> {
    let folder = folder_of(path);
    let is_source = path.extension().is_some_and(|extension| extension == "toml");
    if is_source || !path.exists() {
        let message =
            format!("{} is neither a handler's folder nor a packed handler", path.display());
        let help = format!("name the folder that holds its {MANIFEST}, or a `.wasm` file");
        return Err(Problem::bad_input(CommandCode::UnknownHandler, message).help(help));
    }
    let package = handler::open(path, &config.tables.caps)?;
    let built_there = handler::last_build(folder, &|_| {}).ok();
    let is_its_folder = built_there.is_some_and(|built| built.file_name() == path.file_name());
    Ok((package, if is_its_folder { Origin::Folder(folder.into()) } else { Origin::File }))
}

/// A project that an earlier release made may lack a shipped handler, or have one that has since been
/// corrected. A new action gets today's.
fn named(config: &Config, given: &str) -> Result<(Package, Origin), Problem> {
    let caps = &config.tables.caps;
    let registered = config.paths.registry().resolve(given, caps);
    let prefers_shipped = match &registered {
        Ok(package) => Superseded::of(&package.digest).is_some(),
        Err(error) => matches!(error, RegistryError::Unknown { .. }),
    };
    if prefers_shipped
        && let Ok(shipped) = handler::open_shipped(&given.trim().to_lowercase(), caps)
    {
        return Ok((shipped, Origin::Shipped));
    }
    Ok((registered?, Origin::Registry))
}
