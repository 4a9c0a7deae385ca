//! `writgate handler register`: adds a packed handler to the registry. It pins nothing.

use std::path::PathBuf;

use miette::Result;
use serde_json::json;
use writgate_problem::{Exit, Problem};
use writgate_sandbox::Package;

use super::read_component;
use crate::context::Context;

/// Check a packed handler and add it to the registry; no action uses it until it is pinned
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  writgate handler register flag-set.wasm
  writgate handler register --shipped")]
pub(crate) struct Register {
    /// What `writgate handler build` or `pack` wrote
    #[arg(value_name = "FILE", required_unless_present = "shipped", conflicts_with = "shipped")]
    file: Option<PathBuf>,

    /// Register the handlers that are built into this version, as after an upgrade
    #[arg(long)]
    shipped: bool,
}

impl Register {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        let config = context.config()?;
        let (registry, caps) = (config.paths.registry(), &config.tables.caps);
        let register = |bytes: &[u8]| {
            let Package { manifest, digest, .. } =
                registry.register(bytes, caps).map_err(Problem::from)?;
            context.output.result(
                &json!({ "name": manifest.name, "version": manifest.version, "digest": digest }),
                format_args!("Registered {} {} as {digest}", manifest.name, manifest.version),
            )
        };
        let Some(file) = self.file else {
            writgate_sandbox::shipped().try_for_each(register)?;
            return Ok(Exit::Success);
        };
        let package = Package::open(read_component(&file)?, caps).map_err(Problem::from)?;
        // Only compiling shows whether its code is valid and fits the limits.
        config
            .sandbox()?
            .load(&package)
            .map_err(|error| Problem::bad_input("bad-handler", error))?;
        register(package.bytes())?;
        let name = &package.manifest.name;
        context.output.note(format_args!("Next: writgate handler pin ACTION {name}"));
        Ok(Exit::Success)
    }
}
