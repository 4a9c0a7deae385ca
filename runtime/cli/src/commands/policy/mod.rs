//! `writgate policy`: asks the policy what it would decide. Nothing here reaches a target.

mod decision;
mod explain;
mod replay;
mod supposing;
mod test;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use miette::Result;
use writgate_config::{Config, packaged_schema, policy_files};
use writgate_core::{action::ActionSpec, names::ActionName};
use writgate_policy::{Policies, PolicyFile};
use writgate_problem::{Exit, Problem};
use writgate_sandbox::Package;
use writgate_store::Store;

use super::block_on;
use crate::{cases::Trial, context::Context};

#[derive(clap::Subcommand)]
pub(crate) enum PolicyCommand {
    Test(test::Test),
    Explain(explain::Explain),
    Replay(replay::Replay),
}

impl PolicyCommand {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        let project = Project::load(context)?;
        block_on(async {
            match self {
                Self::Test(command) => command.run(context, &project).await,
                Self::Explain(command) => command.run(context, &project).await,
                Self::Replay(command) => command.run(context, &project).await,
            }
        })
    }
}

/// Runs the policy's tests, if it has any, as if these were the pinned actions.
pub(super) fn run_cases(
    context: &Context,
    pinned: Vec<(ActionSpec, Arc<Package>)>,
) -> Result<Vec<Trial>> {
    let project = Project::with(context.config()?, pinned);
    block_on(test::run_all(context, &project))
}

/// The config and its pinned actions, not compiled.
struct Project {
    config: Config,
    actions: BTreeMap<ActionName, (ActionSpec, Arc<Package>)>,
}

impl Project {
    fn load(context: &Context) -> Result<Self, Problem> {
        let config = context.config()?;
        let pinned = config.packages()?;
        Ok(Self::with(config, pinned))
    }

    fn with(config: Config, pinned: Vec<(ActionSpec, Arc<Package>)>) -> Self {
        let actions =
            pinned.into_iter().map(|(spec, package)| (spec.name.clone(), (spec, package)));
        Self { config, actions: actions.collect() }
    }

    /// The rules in a folder or a file, or else the project's own, checked as `serve` checks them.
    fn policies(&self, context: &Context, given: Option<&PathBuf>) -> Result<Policies> {
        let path = given.unwrap_or(&self.config.paths.policies);
        let files = if path.is_file() { vec![single(path)?] } else { policy_files(path)? };
        if given.is_some() && files.is_empty() {
            let message = format!("{} holds no *.cedar file", path.display());
            Err(Problem::bad_input("no-policy", message))?;
        }
        let schemas: Vec<_> =
            self.actions.values().map(|(spec, package)| packaged_schema(spec, package)).collect();
        let policies = Policies::load(&files, &schemas, &self.config.principals()?)?;
        policies.warnings().iter().for_each(|warning| context.output.warn(warning));
        Ok(policies)
    }

    /// The store as it is: a mistaken path must not create an empty one.
    fn history(&self) -> Result<Store> {
        Ok(self.config.store()?.open_existing()?)
    }
}

fn single(path: &Path) -> Result<PolicyFile, Problem> {
    let text = fs::read_to_string(path).map_err(|error| Problem::file("read", path, &error))?;
    Ok(PolicyFile { name: path.display().to_string(), text })
}
