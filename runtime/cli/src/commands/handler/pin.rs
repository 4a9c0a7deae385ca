//! `writgate handler pin` and `unpin`: which component an action runs.
//!
//! A pin is a line in the config, so an upgrade is reviewed, and rolled back, like any other edit.

use miette::Result;
use serde_json::json;
use writgate_config::Config;
use writgate_core::{digest::Digest, names::ActionName, text::visible};
use writgate_problem::{Exit, Problem};
use writgate_sandbox::Package;

use super::{profile::Profile, waiting};
use crate::context::Context;

pub(super) const RELOAD: &str = "A running server loads this on SIGHUP.";

/// Make an action run a handler; shows what changes, and checks the policy against it
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  writgate handler pin dns.record.update powerdns-record
  writgate handler pin billing.refund.issue stripe-refund --dry-run
  writgate handler pin billing.refund.issue sha256:5f1c0e9a7b32   Roll back to an earlier digest")]
pub(crate) struct Pin {
    /// An action of the config
    action: ActionName,

    /// A registered name, NAME@VERSION, or a digest
    handler: String,

    /// Show and check, and change nothing
    #[arg(long)]
    dry_run: bool,
}

/// Stop serving an action, and keep its table
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  writgate handler unpin dns.record.update")]
pub(crate) struct Unpin {
    /// An action of the config
    action: ActionName,
}

impl Pin {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        let Self { action, handler, dry_run } = self;
        let mut config = context.config()?;
        let (registry, caps) = (config.paths.registry(), config.tables.caps);
        let previous = config.connection_of(&action)?.0.pin;
        let new = registry.resolve(&handler, &caps).map_err(Problem::from)?;
        let spec = config.spec(&action, &new)?;
        if let Some(fault) = try_pin(&mut config, &action, Some(new.digest)) {
            // Where they were broken already, this pin may be one step of the repair.
            if try_pin(&mut config, &action, previous).is_none() {
                context.output.warn(format_args!(
                    "nothing was pinned: the policy or a limit does not fit {}; change it first",
                    title(&new)
                ));
                return Err(fault);
            }
            let unpinned = config
                .tables
                .actions
                .iter()
                .filter(|(name, table)| table.pin.is_none() && **name != action);
            match unpinned.map(|(name, _)| &**name).collect::<Vec<_>>().join(", ") {
                names if names.is_empty() => warn_of(context, &fault),
                names => context.output.warn(format_args!(
                    "the policy or a limit does not load yet; pin {names} too, then run `writgate check`"
                )),
            }
        }

        // A new action must not become possible unnoticed, through a rule that was written for others.
        if let (None, Ok(policies)) = (previous, config.check_rules()) {
            for rule in policies.unnamed_permits(&action, &spec.connection) {
                context.output.warn(format_args!(
                    "the rule `{}` permits {action} without naming it; narrow it unless that is meant",
                    visible(rule)
                ));
            }
        }

        let replaced = previous.filter(|digest| *digest != new.digest);
        let old = replaced.and_then(|digest| {
            let unreadable = |error: &_| {
                context.output.warn(format_args!("the changes cannot be shown: {error}"))
            };
            registry.open(&digest, &caps).inspect_err(unreadable).ok()
        });
        let changes = old.as_ref().map(|old| Profile::of(old).changes_to(&Profile::of(&new)));
        if !dry_run {
            write_pins(context, &[(&action, Some(new.digest))])?;
        }

        let verb = match (previous == Some(new.digest), dry_run) {
            (true, _) => "was already",
            (_, true) => "would be",
            _ => "is now",
        };
        let mut text = format!("{action} {verb} pinned to {}\n", title(&new));
        if let (Some(old), Some(changes)) = (&old, &changes) {
            text += &format!("Changes from {}:\n", title(old));
            text.extend(changes.iter().map(ToString::to_string));
            if changes.is_empty() {
                text += "  none in bounds, settings, routes or imports; its code may differ";
            }
        }
        let waiting::Stranded { waiting, unconfirmed } =
            waiting::warn_of(context, &config, &action, Some(new.digest));
        let result = json!({
            "action": action, "name": new.manifest.name, "version": new.manifest.version,
            "digest": new.digest, "previous": previous, "changes": changes, "waiting": waiting, "unconfirmed": unconfirmed,
            "dry_run": dry_run,
        });
        context.output.result(&result, text)?;
        if !dry_run && previous != Some(new.digest) {
            context.output.note(RELOAD);
        }
        if let Some(replaced) = replaced.filter(|_| !dry_run) {
            context
                .output
                .note(format_args!("To roll back: writgate handler pin {action} {replaced}"));
        }
        Ok(Exit::Success)
    }
}

impl Unpin {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        let action = self.action;
        let mut config = context.config()?;
        let previous = config.connection_of(&action)?.0.pin;
        write_pins(context, &[(&action, None)])?;
        let verb = if previous.is_some() { "is no longer" } else { "was not" };
        let waiting::Stranded { waiting, unconfirmed } =
            waiting::warn_of(context, &config, &action, None);
        let result = json!({ "action": action, "previous": previous, "waiting": waiting, "unconfirmed": unconfirmed });
        context.output.result(&result, format_args!("{action} {verb} pinned"))?;
        match try_pin(&mut config, &action, None) {
            Some(fault) => warn_of(context, &fault),
            None if previous.is_some() => context.output.note(RELOAD),
            None => {}
        }
        if let Some(previous) = previous {
            context
                .output
                .note(format_args!("To undo this: writgate handler pin {action} {previous}"));
        }
        Ok(Exit::Success)
    }
}

fn title(package: &Package) -> String {
    format!("{} {} ({})", package.manifest.name, visible(&package.manifest.version), package.digest)
}

/// Sets the pin in memory, and returns what then keeps the policy or the limits from loading.
fn try_pin(
    config: &mut Config,
    action: &ActionName,
    pin: Option<Digest>,
) -> Option<miette::Report> {
    config.tables.actions.get_mut(action)?.pin = pin;
    config.check_rules().err()
}

fn warn_of(context: &Context, fault: &miette::Report) {
    let fault = writgate_problem::render(fault.as_ref());
    context.output.warn(format_args!(
        "no server loads the config until this is mended:\n{}",
        fault.trim_end()
    ));
}

/// In one edit of the config.
pub(super) fn write_pins(
    context: &Context,
    pins: &[(&ActionName, Option<Digest>)],
) -> Result<(), Problem> {
    writgate_config::edit(context.config_path(), |document| {
        pins.iter().try_for_each(|(action, pin)| set_pin(document, action, *pin))
    })
}

fn set_pin(
    document: &mut toml_edit::DocumentMut,
    action: &ActionName,
    pin: Option<Digest>,
) -> Result<(), Problem> {
    let table = document
        .get_mut("actions")
        .and_then(|actions| actions.get_mut(&**action)?.as_table_like_mut());
    let table = table.ok_or_else(|| {
        Problem::new(Exit::Error, "config-changed", format!("`{action}` has just left the config"))
    })?;
    match (
        pin.map(|digest| digest.to_string()),
        table.get_mut("pin").and_then(|item| item.as_value_mut()),
    ) {
        (Some(pin), Some(value)) => {
            // A comment on the line stays.
            let decor = value.decor().clone();
            *value = pin.into();
            *value.decor_mut() = decor;
        }
        (Some(pin), None) => drop(table.insert("pin", toml_edit::value(pin))),
        (None, _) => drop(table.remove("pin")),
    }
    Ok(())
}
