//! `writgate handler register`, `inspect` and `list`: the commands for the registry.

use std::path::{Path, PathBuf};

use miette::Result;
use serde_json::json;
use writgate_authoring::{handler, handler::Profile};
use writgate_core::caps::Caps;
use writgate_problem::{CommandCode, Problem};
use writgate_sandbox::{Package, Registered};

use crate::{context::Context, table::Table};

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
    pub(crate) fn run(self, context: &Context) -> Result<()> {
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
            return Ok(());
        };
        let package = handler::open(&file, caps)?;
        // Only compiling shows whether its code is valid and fits the limits.
        config
            .sandbox()?
            .load(&package)
            .map_err(|error| Problem::bad_input(CommandCode::BadHandler, error))?;
        register(&package.bytes())?;
        let name = &package.manifest.name;
        context.output.note(format_args!("Next: writgate handler pin ACTION {name}"));
        Ok(())
    }
}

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
    pub(crate) fn run(self, context: &Context) -> Result<()> {
        let profile = Profile::of(&self.open(context)?);
        context.output.result(&profile, &profile)
    }

    fn open(&self, context: &Context) -> Result<Package, Problem> {
        let caps = Caps::default();
        // No name, version or digest has either.
        if self.handler.contains('/') || self.handler.ends_with(".wasm") {
            return handler::open(Path::new(&self.handler), &caps);
        }
        // The shipped handlers can be looked at before there is a project.
        if !context.has_config()
            && let Ok(package) = handler::open_shipped(&self.handler, &caps)
        {
            return Ok(package);
        }
        let config = context.config()?;
        Ok(config.paths.registry().resolve(&self.handler, &config.tables.caps)?)
    }
}

/// `sha256:` and enough digits to name a handler by.
const SHORT_DIGEST: usize = 19;

/// List the registered handlers, and the actions that are pinned to them
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  writgate handler list\n  writgate --json handler list")]
pub(crate) struct List {}

impl List {
    pub(crate) fn run(self, context: &Context) -> Result<()> {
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
            let (manifest, kind) = (&package.manifest, handler::kind(&package));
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
        context.output.result(&json!({ "handlers": handlers }), table)
    }
}
