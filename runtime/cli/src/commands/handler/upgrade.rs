//! `writgate handler upgrade`: moves the pins of superseded shipped handlers to their successors.
//!
//! Invariant: all pins move in one edit, and only after settings, policy, limits and the policy's
//! tests were found to fit the successors.

use std::{collections::BTreeMap, fmt, sync::Arc};

use miette::Result;
use serde::Serialize;
use serde_json::json;
use writgate_config::Config;
use writgate_core::{digest::Digest, names::ActionName};
use writgate_problem::{Exit, Problem};
use writgate_sandbox::{Package, Superseded};

use super::{
    pin::{RELOAD, write_pins},
    profile::{Change, Profile},
    waiting::{
        Stranded, {self},
    },
};
use crate::{cases::Trial, commands::policy, context::Context};

/// Pin the corrected successors of the shipped handlers that an earlier version pinned
#[derive(clap::Args)]
#[command(after_help = "\
It shows what changes, runs the policy's tests against the successors, and pins nothing if one fails.
Your own handlers are left alone.

Examples:
  writgate handler upgrade --dry-run
  writgate handler upgrade
  writgate handler upgrade dns.record.update")]
pub(crate) struct Upgrade {
    /// The actions to upgrade [default: all]
    #[arg(value_name = "ACTION")]
    actions: Vec<ActionName>,

    /// Show and check, and change nothing
    #[arg(long)]
    dry_run: bool,
}

type Shipped = BTreeMap<String, Arc<Package>>;

/// One action's move.
#[derive(Serialize)]
struct Move {
    action: ActionName,
    name: &'static str,
    previous_version: &'static str,
    previous: Digest,
    version: String,
    digest: Digest,
    corrections: &'static [&'static str],
    changes: Vec<Change>,
    #[serde(flatten)]
    stranded: Stranded,
}

impl Upgrade {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        let config = context.config()?;
        for action in &self.actions {
            config.connection_of(action)?;
        }
        let shipped = shipped(&config)?;
        let (moves, checked) = self.try_out(context, &config, &shipped)?;
        let trials = checked.as_deref().unwrap_or_default();
        let failed: Vec<_> = trials.iter().filter(|trial| !trial.passed()).collect();
        let goes_ahead = checked.is_ok() && failed.is_empty() && !self.dry_run;

        let mut added = Vec::new();
        if goes_ahead {
            added = register(&config, &shipped, &moves)?;
            let pins: Vec<_> = moves.iter().map(|each| (&each.action, Some(each.digest))).collect();
            if !pins.is_empty() {
                write_pins(context, &pins)?;
            }
        }

        let mut text: String = moves.iter().map(|each| format!("{each}\n")).collect();
        text.extend(failed.iter().map(|trial| format!("{trial}\n")));
        let passed = trials.len() - failed.len();
        text += &match (moves.is_empty(), trials.is_empty()) {
            (true, _) => "No pinned handler has a corrected successor.\n".into(),
            _ if checked.is_err() => String::new(),
            (_, true) => "The policy fits the successors. It has no tests to run.\n".into(),
            _ => format!("Policy tests: {passed} passed, {} failed.\n", failed.len()),
        };
        if !added.is_empty() {
            text += &format!("Newly registered, for actions that you add: {}.\n", added.join(", "));
        }
        let back: Vec<_> = (moves.iter().filter(|_| goes_ahead))
            .map(|each| format!("writgate handler pin {} {}", each.action, each.previous))
            .collect();
        if !back.is_empty() {
            text += &format!(
                "Pinned. {RELOAD} To go back, remove any settings that only a successor has, and run:\n  {}\n",
                back.join("\n  ")
            );
        } else if !moves.is_empty() {
            text += "Nothing was pinned.\n";
        }
        let result = json!({
            "actions": moves, "pinned": !back.is_empty(), "dry_run": self.dry_run,
            "policy_tests": { "passed": passed, "failed": failed }, "registered": added,
            "roll_back": back,
        });
        context.output.result(&result, text)?;

        let failures = failed.len();
        checked?;
        if failures > 0 {
            let message = format!("{failures} of the policy's tests fail with the successors");
            Err(Problem::new(Exit::Error, "policy-tests-failed", message).help(
                "mend the rules or their cases, or name only the actions that they do not concern",
            ))?;
        }
        Ok(Exit::Success)
    }

    /// The moves, and what the policy's tests say to them, unless policy or limits do not load.
    fn try_out(
        &self,
        context: &Context,
        config: &Config,
        shipped: &Shipped,
    ) -> Result<(Vec<Move>, Result<Vec<Trial>>)> {
        let (mut pinned, mut moves, sandbox) = (config.packages()?, Vec::new(), config.sandbox()?);
        for (spec, package) in &mut pinned {
            let is_chosen = self.actions.is_empty() || self.actions.contains(&spec.name);
            let Some(old) = Superseded::of(&package.digest).filter(|_| is_chosen) else { continue };
            let Some(new) = shipped.get(old.name) else { continue };
            // Only compiling shows whether it fits this installation's caps.
            sandbox.load(new).map_err(|error| Problem::bad_input("bad-handler", error))?;
            *spec = config.spec(&spec.name, new)?;
            moves.push(Move {
                action: spec.name.clone(),
                name: old.name,
                previous_version: old.version,
                previous: package.digest,
                version: new.manifest.version.clone(),
                digest: new.digest,
                corrections: old.corrections,
                changes: Profile::of(package).changes_to(&Profile::of(new)),
                stranded: waiting::warn_of(context, config, &spec.name, Some(new.digest)),
            });
            *package = new.clone();
        }
        if moves.is_empty() {
            return Ok((moves, Ok(Vec::new())));
        }
        let fits = config.check_rules_with(&pinned).map(drop);
        Ok((moves, fits.and_then(|()| policy::run_cases(context, pinned))))
    }
}

fn shipped(config: &Config) -> Result<Shipped, Problem> {
    let open = |bytes| {
        let package = Package::open(bytes, &config.tables.caps)?;
        Ok((package.manifest.name.clone(), Arc::new(package)))
    };
    writgate_sandbox::shipped().map(open).collect()
}

/// Returns the names that are new. One that the operator gave to a handler of their own stays theirs,
/// unless an action needs the shipped one.
fn register(config: &Config, shipped: &Shipped, moves: &[Move]) -> Result<Vec<String>, Problem> {
    let (registry, caps, mut added) = (config.paths.registry(), &config.tables.caps, Vec::new());
    for (name, package) in shipped {
        let present = registry.resolve(name, caps).ok().map(|present| present.digest);
        let is_needed = moves.iter().any(|each| each.digest == package.digest);
        if is_needed || present.is_none_or(|digest| Superseded::of(&digest).is_some()) {
            registry.register(package.bytes(), caps)?;
            added.extend(present.is_none().then(|| name.clone()));
        }
    }
    Ok(added)
}

impl fmt::Display for Move {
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
