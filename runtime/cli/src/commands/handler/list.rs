//! `writgate handler list`: the registry, and which actions are pinned to what.

use miette::Result;
use serde_json::json;
use writgate_problem::{Exit, Problem};
use writgate_sandbox::Registered;

use super::profile;
use crate::{context::Context, table::Table};

/// `sha256:` and enough digits to name a handler by.
const SHORT_DIGEST: usize = 19;

/// List the registered handlers, and the actions that are pinned to them
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  writgate handler list\n  writgate --json handler list")]
pub(crate) struct List {}

impl List {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        let config = context.config()?;
        let registered =
            config.paths.registry().list(&config.tables.caps).map_err(Problem::from)?;
        let mut table =
            Table::new(["NAME", "VERSION", "KIND", "CONNECTION", "DIGEST", "PINNED TO"]);
        let mut handlers = Vec::new();
        for Registered { digest, latest, package } in registered {
            let package = match package {
                Ok(package) => package,
                Err(error) => {
                    context.output.warn(format_args!("{digest} cannot be used: {error}"));
                    continue;
                }
            };
            let pinned =
                config.tables.actions.iter().filter(|(_, action)| action.pin == Some(digest));
            let pinned: Vec<&str> = pinned.map(|(name, _)| &**name).collect();
            let (manifest, kind) = (&package.manifest, profile::kind(&package));
            table.row([
                &manifest.name,
                &format_args!("{}{}", manifest.version, if latest { "" } else { " (earlier)" }),
                &kind,
                &manifest.connection,
                &format_args!("{:.SHORT_DIGEST$}", digest.to_string()),
                &pinned.join(", "),
            ]);
            handlers.push(json!({
                "name": manifest.name, "version": manifest.version, "description": manifest.description,
                "kind": kind, "connection": manifest.connection, "digest": digest, "latest": latest,
                "pinned_to": pinned,
            }));
        }
        context.output.result(&json!({ "handlers": handlers }), table)?;
        Ok(Exit::Success)
    }
}
