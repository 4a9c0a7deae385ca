//! `writgate handler inspect`: all that a handler can be asked and can reach, in words.

use std::path::Path;

use miette::Result;
use writgate_core::caps::Caps;
use writgate_problem::{Exit, Problem};
use writgate_sandbox::Package;

use super::{profile::Profile, read_component};
use crate::context::Context;

/// Show a handler's parameters, bounds, settings, routes and imports
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  writgate handler inspect stripe-refund
  writgate handler inspect ./flag-set.wasm")]
pub(crate) struct Inspect {
    /// A registered name, NAME@VERSION, a digest, or a packed file
    handler: String,
}

impl Inspect {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        let profile = Profile::of(&self.open(context)?);
        context.output.result(&profile, &profile)?;
        Ok(Exit::Success)
    }

    fn open(&self, context: &Context) -> Result<Package, Problem> {
        let caps = Caps::default();
        // No name, version or digest has either.
        if self.handler.contains('/') || self.handler.ends_with(".wasm") {
            return Ok(Package::open(read_component(Path::new(&self.handler))?, &caps)?);
        }
        // The shipped handlers can be looked at before there is a project.
        if !context.has_config() {
            let mut shipped =
                writgate_sandbox::shipped().filter_map(|bytes| Package::open(bytes, &caps).ok());
            if let Some(package) = shipped.find(|package| package.manifest.name == self.handler) {
                return Ok(package);
            }
        }
        let config = context.config()?;
        Ok(config.paths.registry().resolve(&self.handler, &config.tables.caps)?)
    }
}
