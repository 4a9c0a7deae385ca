//! `writgate handler pin`, `unpin` and `upgrade`: which component an action runs.

use miette::Result;
use serde_json::json;
use writgate_authoring::pins::{
    Pinned, Unpinned, Upgraded, title, {self},
};
use writgate_core::names::ActionName;
use writgate_problem::{CommandCode, Problem};

use crate::context::Context;

const RELOAD: &str = "A running server loads this on SIGHUP.";

/// Make an action run a handler; shows what changes, and checks the policy against it
#[derive(clap::Args)]
#[command(after_help = "\
Nothing changes if the action's connection, settings, policy or limits do not fit the handler.
A running server loads the pin on SIGHUP, and then denies the waiting proposals that another handler
planned. They are listed, so that you can decide them first.

Examples:
  writgate handler pin dns.record.update powerdns-record
  writgate handler pin billing.refund.issue stripe-refund --dry-run
  writgate handler pin billing.refund.issue sha256:5f1c0e9a7b32   Roll back to an earlier digest")]
pub(crate) struct Pin {
    /// An action of the config
    action: ActionName,

    /// A registered name (its latest registration), NAME@VERSION, or 8 or more digits of a digest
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

impl Pin {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let Self { action, handler, dry_run } = self;
        let Pinned { package: new, previous, changes, stranded } =
            pins::pin(context.config()?, &action, &handler, dry_run, &context.warn()).await?;
        let is_new = previous != Some(new.digest);
        let verb = match (is_new, dry_run) {
            (false, _) => "was already",
            (_, true) => "would be",
            _ => "is now",
        };
        let mut text = format!("{action} {verb} pinned to {}\n", title(&new));
        if let Some((old, changes)) = &changes {
            text += &format!("Changes from {}:\n", title(old));
            text.extend(changes.iter().map(ToString::to_string));
            if changes.is_empty() {
                text += "  none in bounds, settings, routes or imports; its code may differ";
            }
        }
        let result = json!({
            "action": action, "name": new.manifest.name, "version": new.manifest.version,
            "digest": new.digest, "previous": previous, "changes": changes.map(|(_, list)| list),
            "waiting": stranded.waiting, "unconfirmed": stranded.unconfirmed, "dry_run": dry_run,
        });
        context.output.result(&result, text)?;
        if is_new && !dry_run {
            context.output.note(RELOAD);
            if let Some(old) = previous {
                context.output.note(format!("To roll back: writgate handler pin {action} {old}"));
            }
        }
        Ok(())
    }
}

impl Unpin {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let action = self.action;
        let Unpinned { previous, stranded, fault } =
            pins::unpin(context.config()?, &action, &context.warn()).await?;
        let verb = if previous.is_some() { "is no longer" } else { "was not" };
        let result = json!({
            "action": action, "previous": previous,
            "waiting": stranded.waiting, "unconfirmed": stranded.unconfirmed,
        });
        context.output.result(&result, format_args!("{action} {verb} pinned"))?;
        match fault {
            Some(fault) => context.output.warn(fault),
            None if previous.is_some() => context.output.note(RELOAD),
            None => {}
        }
        if let Some(old) = previous {
            context.output.note(format!("To undo this: writgate handler pin {action} {old}"));
        }
        Ok(())
    }
}

impl Upgrade {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let Upgraded { upgrades, tests, is_applied, registered } =
            pins::upgrade(&context.config()?, &self.actions, self.dry_run, &context.warn()).await?;
        let results = tests.as_deref().unwrap_or_default();
        let failed: Vec<_> = results.iter().filter(|result| !result.passed()).collect();
        let mut text: String = upgrades.iter().map(|each| format!("{each}\n")).collect();
        text.extend(failed.iter().map(|result| format!("{result}\n")));
        let passed = results.len() - failed.len();
        text += &match (upgrades.is_empty(), results.is_empty()) {
            (true, _) => "No pinned handler has a corrected successor.\n".into(),
            _ if tests.is_err() => String::new(),
            (_, true) => "The policy fits the successors. It has no tests to run.\n".into(),
            _ => format!("Policy tests: {passed} passed, {} failed.\n", failed.len()),
        };
        if !registered.is_empty() {
            let names = registered.join(", ");
            text += &format!("Newly registered, for actions that you add: {names}.\n");
        }
        let back: Vec<_> = (upgrades.iter().filter(|_| is_applied))
            .map(|each| format!("writgate handler pin {} {}", each.action, each.previous))
            .collect();
        if !back.is_empty() {
            text += &format!(
                "Pinned. {RELOAD} To go back, remove any settings that only a successor has, and run:\n  {}\n",
                back.join("\n  ")
            );
        } else if !upgrades.is_empty() {
            text += "Nothing was pinned.\n";
        }
        let result = json!({
            "actions": upgrades, "pinned": !back.is_empty(), "dry_run": self.dry_run,
            "policy_tests": { "passed": passed, "failed": failed }, "registered": registered,
            "roll_back": back,
        });
        context.output.result(&result, text)?;

        let failures = failed.len();
        tests?;
        if failures > 0 {
            let message = format!("{failures} of the policy's tests fail with the successors");
            Err(Problem::other(CommandCode::PolicyTestsFailed, message).help(
                "mend the rules or their cases, or name only the actions that they do not concern",
            ))?;
        }
        Ok(())
    }
}
