//! Changes which component an action runs.
//!
//! A pin is a line in the config, so an upgrade is reviewed, and rolled back, like any other edit.

mod stranded;
mod upgrade;

use miette::{Report, Result};
use writgate_config::Config;
use writgate_core::{digest::Digest, names::ActionName, text::visible};
use writgate_problem::{CommandCode, Problem, Warn};
use writgate_sandbox::Package;

pub use self::{
    stranded::Stranded,
    upgrade::{PinUpgrade, Upgraded, upgrade},
};
use crate::handler::{Change, Profile};

pub struct Pinned {
    pub package: Package,
    pub previous: Option<Digest>,
    /// The handler that it replaces, and how the two differ.
    pub changes: Option<(Package, Vec<Change>)>,
    pub stranded: Stranded,
}

pub struct Unpinned {
    pub previous: Option<Digest>,
    pub stranded: Stranded,
    /// A warning, if the policy or a limit does not load without the action.
    pub fault: Option<String>,
}

/// `handler` is a registered name, `NAME@VERSION` or a digest.
pub async fn pin(
    mut config: Config,
    action: &ActionName,
    handler: &str,
    dry_run: bool,
    warn: Warn<'_>,
) -> Result<Pinned> {
    let (registry, caps) = (config.paths.registry(), config.tables.caps);
    let previous = config.connection_of(action)?.0.pin;
    let new = registry.resolve(handler, &caps).map_err(Problem::from)?;
    let spec = config.spec(action, &new)?;
    if let Some(fault) = try_pin(&mut config, action, Some(new.digest)) {
        // If policy or limits were broken before, allow the pin: it may be part of the repair.
        if try_pin(&mut config, action, previous).is_none() {
            warn(format!(
                "nothing was pinned: the policy or a limit does not fit {}; change it first",
                title(&new)
            ));
            return Err(fault);
        }
        let unpinned = config
            .tables
            .actions
            .iter()
            .filter(|(name, table)| table.pin.is_none() && *name != action);
        match unpinned.map(|(name, _)| &**name).collect::<Vec<_>>().join(", ") {
            names if names.is_empty() => warn(does_not_load(&fault)),
            names => warn(format!(
                "the policy or a limit does not load yet; pin {names} too, then run `writgate check`"
            )),
        }
    }

    // A new action must not become possible unnoticed, through a rule that was written for others.
    if let (None, Ok(policies)) = (previous, config.check_rules()) {
        for rule in policies.permits_of(action, &spec.connection).iter().filter(|it| !it.names_it) {
            warn(format!(
                "the rule `{}` permits {action} without naming it; narrow it unless that is meant",
                visible(&rule.id)
            ));
        }
    }

    let replaced = previous.filter(|digest| *digest != new.digest);
    let old = replaced.and_then(|digest| {
        let unreadable = |error: &_| warn(format!("the changes cannot be shown: {error}"));
        registry.open(&digest, &caps).inspect_err(unreadable).ok()
    });
    let changes = old.as_ref().map(|old| Profile::of(old).changes_to(&Profile::of(&new)));
    if !dry_run {
        write_pins(&config, &[(action, Some(new.digest))])?;
    }
    let stranded = stranded::warn_of(&config, action, Some(new.digest), warn).await;
    Ok(Pinned { package: new, previous, changes: old.zip(changes), stranded })
}

pub async fn unpin(mut config: Config, action: &ActionName, warn: Warn<'_>) -> Result<Unpinned> {
    let previous = config.connection_of(action)?.0.pin;
    write_pins(&config, &[(action, None)])?;
    let stranded = stranded::warn_of(&config, action, None, warn).await;
    let fault = try_pin(&mut config, action, None).map(|fault| does_not_load(&fault));
    Ok(Unpinned { previous, stranded, fault })
}

/// `NAME VERSION (DIGEST)`
pub fn title(package: &Package) -> String {
    format!("{} {} ({})", package.manifest.name, visible(&package.manifest.version), package.digest)
}

/// Sets the pin in memory, and returns what then keeps the policy or the limits from loading.
fn try_pin(config: &mut Config, action: &ActionName, pin: Option<Digest>) -> Option<Report> {
    config.tables.actions.get_mut(action)?.pin = pin;
    config.check_rules().err()
}

pub(crate) fn does_not_load(fault: &Report) -> String {
    let fault = writgate_problem::render(fault.as_ref());
    format!("no server loads the config until this is mended:\n{}", fault.trim_end())
}

/// Writes all of `pins` in one edit of the config.
fn write_pins(config: &Config, pins: &[(&ActionName, Option<Digest>)]) -> Result<(), Problem> {
    writgate_config::edit(config.path(), |document| {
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
        Problem::other(CommandCode::ConfigChanged, format!("`{action}` has just left the config"))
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
