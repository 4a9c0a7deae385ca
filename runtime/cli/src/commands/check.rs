//! `writgate check`: loads everything that `serve` would, and writes to no target.

use miette::Result;
use serde_json::json;
use writgate_admin::check::{Checked, Depth, check};
use writgate_config::Config;
use writgate_core::keys::Role;
use writgate_egress::{Finding, Verdict};
use writgate_problem::{CommandCode, Problem};
use writgate_sandbox::Actions;

use super::serve::RoleName;
use crate::{context::Context, table::Table};

/// Find mistakes in the config, the pins, the policy and the credentials
#[derive(clap::Args)]
#[command(after_help = "\
It loads what `serve` would, and lists the stored proposals that this config would void. It warns of
an action without a pin, a policy file that is not loaded, expired keys, a secret that others can
read or guess, and a pinned handler that has been corrected since.

Examples:
  writgate check
  writgate check --no-secrets
  sudo -u writgate-gate writgate check --role gate
  writgate --config /etc/writgate/writgate.toml check --online")]
pub(crate) struct Check {
    /// Also try each connection, credential and guard, with reads only
    #[arg(long)]
    online: bool,
    /// Open no credential, key or store, as in CI on a fresh clone
    #[arg(long, conflicts_with = "online")]
    no_secrets: bool,
    /// Open only what this role needs [default: what both need]
    #[arg(long)]
    role: Option<RoleName>,
}

impl Check {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let only = self.role.map(Role::from);
        let config = Config::load_for(context.config_path(), only)?;
        let depth = match (self.no_secrets, self.online) {
            (true, _) => Depth::NoSecrets,
            (_, true) => Depth::Online,
            _ => Depth::Files,
        };
        let Checked { actions, counts, voided, warnings, findings } =
            check(&config, only, depth, &context.warn()).await?;
        let failures = findings.iter().filter(|finding| finding.verdict == Verdict::Error).count();

        let mut report = json!({
            "ok": failures == 0,
            "actions": actions.keys().collect::<Vec<_>>(),
            "store": config.store()?.location(),
            "voided": voided,
            "warnings": warnings,
            "online": findings,
        });
        let mut text = String::new();
        text.extend((!actions.is_empty()).then(|| format!("{}\n", action_table(&actions))));
        text.extend((!findings.is_empty()).then(|| format!("{}\n", finding_table(&findings))));
        text += &format!("{} loads: actions {}", config.path().display(), actions.len());
        for (name, count) in counts {
            report[name] = count.into();
            text += &format!(", {name} {count}");
        }
        text += if self.no_secrets {
            ". Credentials, keys and the store were not checked."
        } else {
            "."
        };
        context.output.result(&report, text)?;
        if failures > 0 {
            let message = format!("{failures} of the online checks failed");
            Err(Problem::other(CommandCode::OnlineCheckFailed, message))?;
        }
        Ok(())
    }
}

fn action_table(actions: &Actions) -> Table<4> {
    let mut table = Table::new(["ACTION", "KIND", "CONNECTION", "HANDLER"]);
    for (name, action) in actions {
        let kind = action.kind();
        let manifest = action.handler.manifest();
        let handler = format!("{} {}", manifest.name, manifest.version);
        table.row([name, &kind, &action.spec.connection, &handler]);
    }
    table
}

fn finding_table(findings: &[Finding]) -> Table<3> {
    let mut table = Table::new(["RESULT", "TRIED", "DETAIL"]);
    for finding in findings {
        let verdict = match finding.verdict {
            Verdict::Ok => "ok",
            Verdict::Warning => "warning",
            Verdict::Error => "error",
        };
        table.row([&verdict, &finding.subject, &finding.message]);
    }
    table
}
