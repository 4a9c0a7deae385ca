//! Moves the pins of superseded shipped handlers to their successors.
//!
//! Invariant: all pins move in one edit, and only after settings, policy, limits and the policy's
//! tests were found to fit the successors.

use std::{collections::BTreeMap, fmt, sync::Arc};

use miette::Result;
use serde::Serialize;
use writgate_config::Config;
use writgate_core::{action::ActionSpec, digest::Digest, names::ActionName};
use writgate_problem::{CommandCode, Problem, Warn};
use writgate_sandbox::{Package, Superseded};

use super::{Stranded, stranded, write_pins};
use crate::{
    cases::CaseResult,
    handler::{Change, Profile},
    policy::Project,
};

type Shipped = BTreeMap<String, Arc<Package>>;

/// What the upgrade changes for one action.
#[derive(Serialize)]
pub struct PinUpgrade {
    pub action: ActionName,
    name: &'static str,
    previous_version: &'static str,
    pub previous: Digest,
    version: String,
    digest: Digest,
    corrections: &'static [&'static str],
    changes: Vec<Change>,
    #[serde(flatten)]
    stranded: Stranded,
}

pub struct Upgraded {
    pub upgrades: Vec<PinUpgrade>,
    /// The policy's tests with the successors, or why the policy or a limit does not load with them.
    pub tests: Result<Vec<CaseResult>>,
    /// False after a dry run or a failure, when nothing was changed.
    pub is_applied: bool,
    /// The shipped handlers that are new in the registry.
    pub registered: Vec<String>,
}

/// Upgrades `actions`, or every action if none is named.
pub async fn upgrade(
    config: &Config,
    actions: &[ActionName],
    dry_run: bool,
    warn: Warn<'_>,
) -> Result<Upgraded> {
    for action in actions {
        config.connection_of(action)?;
    }
    let shipped = shipped(config)?;
    let (mut pinned, mut upgrades, sandbox) = (config.packages()?, Vec::new(), config.sandbox()?);
    for (spec, package) in &mut pinned {
        let is_chosen = actions.is_empty() || actions.contains(&spec.name);
        let Some(old) = Superseded::of(&package.digest).filter(|_| is_chosen) else { continue };
        let Some(new) = shipped.get(old.name) else { continue };
        // Only compiling shows whether it fits this installation's caps.
        sandbox.load(new).map_err(|error| Problem::bad_input(CommandCode::BadHandler, error))?;
        *spec = config.spec(&spec.name, new)?;
        upgrades.push(PinUpgrade {
            action: spec.name.clone(),
            name: old.name,
            previous_version: old.version,
            previous: package.digest,
            version: new.manifest.version.clone(),
            digest: new.digest,
            corrections: old.corrections,
            changes: Profile::of(package).changes_to(&Profile::of(new)),
            stranded: stranded::warn_of(config, &spec.name, Some(new.digest), warn).await,
        });
        *package = new.clone();
    }
    let tests = match upgrades.is_empty() {
        true => Ok(Vec::new()),
        false => test_policy(config, pinned, warn).await,
    };
    let is_applied = !dry_run && tests.as_ref().is_ok_and(|all| all.iter().all(CaseResult::passed));
    let registered = if is_applied { register(config, &shipped, &upgrades)? } else { Vec::new() };
    if is_applied && !upgrades.is_empty() {
        let pins: Vec<_> = upgrades.iter().map(|each| (&each.action, Some(each.digest))).collect();
        write_pins(config, &pins)?;
    }
    Ok(Upgraded { upgrades, tests, is_applied, registered })
}

async fn test_policy(
    config: &Config,
    pinned: Vec<(ActionSpec, Arc<Package>)>,
    warn: Warn<'_>,
) -> Result<Vec<CaseResult>> {
    config.check_rules_with(&pinned)?;
    let project = Project::with(config, pinned, None, warn)?;
    Ok(project.test(&project.test_files()?, None).await?.results)
}

fn shipped(config: &Config) -> Result<Shipped, Problem> {
    let open = |bytes| {
        let package = Package::open(bytes, &config.tables.caps)?;
        Ok((package.manifest.name.clone(), Arc::new(package)))
    };
    writgate_sandbox::shipped().map(open).collect()
}

/// Registers the shipped handlers, and returns the names that are new. A name that the operator gave
/// to their own handler is left alone, unless an upgraded action needs the shipped one.
fn register(
    config: &Config,
    shipped: &Shipped,
    upgrades: &[PinUpgrade],
) -> Result<Vec<String>, Problem> {
    let (registry, caps, mut added) = (config.paths.registry(), &config.tables.caps, Vec::new());
    for (name, package) in shipped {
        let present = registry.resolve(name, caps).ok().map(|present| present.digest);
        let is_needed = upgrades.iter().any(|each| each.digest == package.digest);
        if is_needed || present.is_none_or(|digest| Superseded::of(&digest).is_some()) {
            registry.register(&package.bytes(), caps)?;
            added.extend(present.is_none().then(|| name.clone()));
        }
    }
    Ok(added)
}

impl fmt::Display for PinUpgrade {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { action, name, previous_version, version, .. } = self;
        writeln!(f, "{action}: {name} {previous_version} to {version}\nCorrected:")?;
        self.corrections.iter().try_for_each(|correction| writeln!(f, "  {correction}"))?;
        if !self.changes.is_empty() {
            writeln!(f, "Changes:")?;
        }
        self.changes.iter().try_for_each(|change| write!(f, "{change}"))?;
        let Stranded { waiting, unconfirmed } = &self.stranded;
        for (ids, what) in [
            (waiting, "Waiting proposals that this voids"),
            (unconfirmed, "Unconfirmed writes that are no longer read back after this"),
        ] {
            if let Some(ids) = ids.as_ref().filter(|ids| !ids.is_empty()) {
                writeln!(f, "{what}: {}", ids.len())?;
            }
        }
        Ok(())
    }
}
