//! Runs a handler in the real sandbox, against a target that answers from a script.

mod automatic;
mod compare;
mod file;
mod run;
mod script;

use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result};
use writgate_core::caps::Caps;
use writgate_sandbox::{Package, Sandbox};

use self::{run::Harness, script::Unscripted};
use crate::cases::CaseResult;

/// Runs the cases in `path` and the automatic checks, or only the cases whose name contains `only`.
pub async fn test(
    package: &Package,
    path: &Path,
    only: Option<&str>,
    caps: Caps,
    cache: Option<PathBuf>,
) -> Result<Vec<CaseResult>> {
    let mut cases = file::read(path, &package.manifest)?;
    cases.retain(|case| only.is_none_or(|part| case.name.contains(part)));
    let sandbox = Sandbox::new(&caps, cache).into_diagnostic()?;
    let harness = &Harness::new(sandbox.load(package).into_diagnostic()?, caps)?;
    let (mut results, mut runs) = (Vec::new(), Vec::new());
    for case in &cases {
        let run = harness.run(&case.settings, &case.params, &case.script, Unscripted::Fault).await;
        results.push(CaseResult {
            name: case.name.clone(),
            place: Some(case.place.clone()),
            differences: compare::differences(case, &run),
        });
        runs.push((case, run));
    }
    if only.is_none() && !runs.is_empty() {
        results.push(automatic::edges(harness, &runs).await);
        results.extend(automatic::unchanged_target(harness, &runs).await);
    }
    Ok(results)
}
