//! `writgate init`: lays out a new project, and overwrites nothing.

use std::path::{Path, PathBuf};

use miette::Result;
use serde_json::json;
use writgate_admin::init;
use writgate_config::Config;

use crate::context::Context;

const FIRST_STEPS: &str = "\
Next, in that folder:
  1. writgate connection add NAME URL
  2. writgate agent add NAME, and writgate person add NAME
  3. writgate action add NAME --handler HANDLER --connection NAME
  4. Put the rule that it prints into policies/rules.cedar";

const LAST_STEP: &str = "  5. writgate check, then writgate serve";

const LAST_STEPS_SPLIT: &str = "  \
  5. Unless systemd or Kubernetes hands each role its own, for two users in one group:
       chown -R GATE_USER credentials/gate cache/gate
       chown -R EXECUTOR_USER credentials/executor cache/executor cache/reader
       chgrp GROUP state
  6. As each user: writgate check --role ROLE, then writgate serve --role ROLE";

/// Lay out a new project: a config, a signing key, and the shipped handlers
#[derive(clap::Args)]
#[command(after_help = "\
It also writes a login key and a .gitignore, and overwrites nothing.

Examples:
  writgate init
  writgate init --split --state /var/lib/writgate --cache /var/cache/writgate /etc/writgate
  writgate init --store")]
pub(crate) struct Init {
    /// Where to put it [default: the current folder]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    /// In a project that exists, only create the store that its config names, or go on with the one
    /// that is there. A first `serve` does this by itself
    #[arg(long, conflicts_with = "Layout")]
    store: bool,
    #[command(flatten)]
    layout: Layout,
}

#[derive(clap::Args)]
struct Layout {
    /// Give the gate and the executor each their own Ed25519 key, credentials and compiled code,
    /// so that they can run as two users
    #[arg(long)]
    split: bool,
    /// Keep the store there [default: `state`, beside the config]
    #[arg(long, value_name = "DIR", value_parser = absolute)]
    state: Option<String>,
    /// Keep compiled handlers there
    #[arg(long, value_name = "DIR", value_parser = absolute)]
    cache: Option<String>,
}

/// A relative argument starts at the current folder, but in the config it would start at the config's.
fn absolute(path: &str) -> std::io::Result<String> {
    Ok(std::path::absolute(path)?.to_string_lossy().into())
}

impl Init {
    pub(crate) fn run(self, context: &Context) -> Result<()> {
        let config = self.folder.map_or_else(
            || context.config_path().into(),
            |folder| folder.join(writgate_config::FILE_NAME),
        );
        if self.store {
            return create_store(&config, context);
        }
        let Layout { split, state, cache } = self.layout;
        let handlers = init::create_project(&config, &init::Layout { split, state, cache })?;
        context.output.result(
            &json!({ "config": config.to_string_lossy(), "handlers": handlers }),
            format_args!(
                "Created {}. Registered handlers: {}.",
                config.display(),
                handlers.join(", ")
            ),
        )?;
        context.output.note(FIRST_STEPS);
        context.output.note(if split { LAST_STEPS_SPLIT } else { LAST_STEP });
        Ok(())
    }
}

fn create_store(config: &Path, context: &Context) -> Result<()> {
    let config = Config::load(config)?.store()?;
    let created = init::create_store(&config)?;
    let location = config.location();
    let said = if created { "Created an empty store at" } else { "Going on with the store at" };
    context.output.result(
        &json!({ "store": location, "created": created }),
        format_args!("{said} {location}."),
    )
}
