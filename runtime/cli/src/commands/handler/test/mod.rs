//! `writgate handler test`: runs a handler in the real sandbox, against a target that is a script.

mod compare;
mod file;
mod run;
mod script;
mod unasked;

use std::{
    fs,
    path::{Path, PathBuf},
};

use miette::{IntoDiagnostic, Result};
use writgate_core::{caps::Caps, manifest::Manifest};
use writgate_problem::{Exit, Problem};
use writgate_sandbox::{Package, Sandbox};

use self::{file::Case, run::Bench, script::Unscripted};
use super::{pack::read_manifest, read_component};
use crate::{
    cases::{
        Trial, {self},
    },
    commands::block_on,
    context::Context,
};

/// Run a handler's cases in the sandbox, with no server or credential
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  writgate handler test
  writgate handler test handlers/flag-set --only 'lost reply'
  writgate handler test --shipped stripe-refund --cases our-refunds.toml

Unasked, it also tries the edges of each bound, and a target that accepts the write and changes nothing.")]
pub(crate) struct Test {
    /// The handler's folder
    #[arg(default_value = ".", value_name = "DIR")]
    folder: PathBuf,

    /// The packed handler [default: NAME.wasm in its folder]
    #[arg(long, value_name = "FILE")]
    component: Option<PathBuf>,

    /// Test a handler that is built into this binary
    #[arg(long, value_name = "NAME", conflicts_with = "component")]
    shipped: Option<String>,

    /// The cases [default: cases.toml in its folder]
    #[arg(long, value_name = "FILE")]
    cases: Option<PathBuf>,

    /// Run only the cases whose name holds this text, and nothing unasked
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
}

impl Test {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        // In a project, the handler meets that project's caps, and is compiled only once.
        let (caps, cache) = match context.has_config().then(|| context.config()).transpose()? {
            Some(config) => (config.tables.caps, config.paths.cache_of(None)),
            None => (Caps::default(), None),
        };
        let package = self.package(context, &caps)?;
        let path = self.cases.unwrap_or_else(|| self.folder.join("cases.toml"));
        let mut cases = file::read(&path, &package.manifest)?;
        cases.retain(|case| self.only.as_ref().is_none_or(|part| case.name.contains(part)));

        let sandbox = Sandbox::new(&caps, cache).into_diagnostic()?;
        let bench = Bench::new(sandbox.load(&package).into_diagnostic()?, caps)?;
        let trials = block_on(async { Ok(try_all(&bench, &cases, self.only.is_none()).await) })?;
        cases::report(context.output, &package.manifest.name, &trials)
    }

    fn package(&self, context: &Context, caps: &Caps) -> Result<Package, Problem> {
        if let Some(name) = &self.shipped {
            return shipped(name, caps);
        }
        let file = match &self.component {
            Some(file) => file.clone(),
            None => built_in_folder(context, &self.folder)?,
        };
        Ok(Package::open(read_component(&file)?, caps)?)
    }
}

async fn try_all(bench: &Bench, cases: &[Case], with_unasked: bool) -> Vec<Trial> {
    let (mut trials, mut runs) = (Vec::new(), Vec::new());
    for case in cases {
        let run = bench.run(&case.settings, &case.params, &case.script, Unscripted::IsAFault).await;
        trials.push(Trial {
            name: case.name.clone(),
            place: Some(case.place.clone()),
            differences: compare::differences(case, &run),
        });
        runs.push((case, run));
    }
    if with_unasked && !runs.is_empty() {
        trials.push(unasked::edges(bench, &runs).await);
        trials.extend(unasked::idle_target(bench, &runs).await);
    }
    trials
}

fn shipped(name: &str, caps: &Caps) -> Result<Package, Problem> {
    let mut names = Vec::new();
    for bytes in writgate_sandbox::shipped() {
        let package = Package::open(bytes, caps)?;
        if package.manifest.name == name {
            return Ok(package);
        }
        names.push(package.manifest.name);
    }
    let problem = Problem::bad_input("unknown-handler", format!("no handler `{name}` is shipped"));
    let all = format!("these are: {}", names.join(", "));
    Err(problem.suggest(name, names.iter().map(String::as_str), all))
}

/// Where `handler build` leaves it.
fn built_in_folder(context: &Context, folder: &Path) -> Result<PathBuf, Problem> {
    let text = read_manifest(folder)?;
    let manifest = Manifest::parse(&text).map_err(|error| {
        let span = error.span.clone().unwrap_or_default();
        Problem::bad_input("bad-handler", error).at(&folder.join("handler.toml"), &text, span)
    })?;
    let file = folder.join(format!("{}.wasm", manifest.name));
    if let Some(source) = source_newer_than(&file, folder) {
        context.output.warn(format_args!(
            "{} has changed since the last build; run `writgate handler build`",
            source.display()
        ));
    }
    Ok(file)
}

fn source_newer_than(built: &Path, folder: &Path) -> Option<PathBuf> {
    let changed = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
    let built = changed(built)?;
    let is_source = |path: &Path| {
        let extension = path.extension().unwrap_or_default();
        path.ends_with("handler.toml")
            || ["rs", "py", "ts", "js", "wit"].iter().any(|it| extension == *it)
    };
    let entries = ["", "src", "wit"].into_iter().flat_map(|inner| fs::read_dir(folder.join(inner)));
    let mut paths = entries.flatten().flatten().map(|entry| entry.path());
    paths.find(|path| is_source(path) && changed(path) > Some(built))
}
