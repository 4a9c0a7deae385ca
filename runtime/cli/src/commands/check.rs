//! `writgate check`: loads everything that `serve` would, and writes to no target.

use std::{collections::BTreeSet, fmt::Write};

use miette::{IntoDiagnostic, Result};
use serde_json::json;
use writgate_core::{text::visible, time::Timestamp};
use writgate_egress::{Finding, Verdict};
use writgate_sandbox::Actions;

use super::Context;
use crate::{
    client::Holder,
    config::{Config, LOGIN_KEY, SIGNING_KEY},
    exit::Exit,
    problem::Problem,
    table::Table,
};

/// Find mistakes in the config, the pins, the policy and the credentials
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  writgate check
  writgate --config /etc/writgate/writgate.toml check --online")]
pub(crate) struct Check {
    /// Also try each connection, credential and guard, with reads only
    #[arg(long)]
    online: bool,
}

impl Check {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        let config = context.config()?;
        // At once, since a missing pin explains the errors that may follow.
        let mut warnings = doubts(&config)?;
        warnings.iter().for_each(|warning| context.output.warn(warning));

        let actions = config.actions(&config.sandbox()?)?;
        let policies = config.policies(&actions)?;
        policies.warnings().iter().for_each(|warning| context.output.warn(warning));
        warnings.extend_from_slice(policies.warnings());
        let limits = config.limits(&actions)?;
        config.advisor(&actions)?;
        config.watch_identities()?;
        config.tls(Holder::Agent).and(config.tls(Holder::Person))?;
        config.keyring()?;
        if let (_, Some(warning)) = config.login()? {
            context.output.warn(&warning);
            warnings.push(warning);
        }
        check_credentials(&config)?;
        config.store()?.check(self.online)?;
        let findings = if self.online { try_online(&config)? } else { Vec::new() };
        let failures = findings.iter().filter(|finding| finding.verdict == Verdict::Error).count();

        let counts = [
            ("agents", config.agents().members().count()),
            ("people", config.people().members().count()),
            ("connections", config.tables.connections.len()),
            ("guards", config.tables.guards.len()),
            ("rules", policies.rule_ids().len()),
            ("limits", limits.len()),
        ];
        let mut report = json!({
            "ok": failures == 0,
            "actions": actions.keys().collect::<Vec<_>>(),
            "store": config.store()?.location(),
            "warnings": warnings,
            "online": findings,
        });
        let mut text = if actions.is_empty() {
            String::new()
        } else {
            format!("{}\n", action_table(&actions))
        };
        if !findings.is_empty() {
            writeln!(text, "{}", finding_table(&findings)).into_diagnostic()?;
        }
        for (name, count) in counts {
            report[name] = count.into();
        }
        let counts = counts.map(|(name, count)| format!("{name} {count}")).join(", ");
        write!(
            text,
            "{} loads: actions {}, {counts}.",
            context.config_path().display(),
            actions.len()
        )
        .into_diagnostic()?;
        context.output.result(&report, text)?;
        match failures {
            0 => Ok(Exit::Success),
            _ => Err(Problem::new(
                Exit::Error,
                "online-check-failed",
                format!("{failures} of the online checks failed"),
            ))?,
        }
    }
}

/// What loads, and is probably not what its author wants.
fn doubts(config: &Config) -> Result<Vec<String>, Problem> {
    let mut doubts = Vec::new();
    if !config.tables.enabled {
        doubts.push("`enabled` is false, so every write is refused".into());
    }
    for (name, _) in config.tables.actions.iter().filter(|(_, action)| action.pin.is_none()) {
        doubts.push(format!("the action `{name}` has no pin and is not served; run `writgate handler pin {name} HANDLER`"));
    }
    for path in config.policy_files_left_out()? {
        let path = path.display().to_string();
        doubts.push(format!(
            "{} is not loaded: only *.cedar directly in the policies folder is",
            visible(&path)
        ));
    }

    let now = Timestamp::from(std::time::SystemTime::now());
    let agents =
        config.tables.agents.iter().map(|(name, table)| ("agent", name.to_string(), &table.keys));
    let people =
        config.tables.people.iter().map(|(name, table)| ("person", name.to_string(), &table.keys));
    for (kind, name, keys) in agents.chain(people) {
        if !keys.is_empty()
            && keys.iter().all(|key| key.expires.is_some_and(|expires| expires <= now))
        {
            doubts.push(format!(
                "every key of `{name}` has expired; run `writgate {kind} rotate {name}`"
            ));
        }
    }

    let credentials = config.paths.credentials();
    let secrets: BTreeSet<_> =
        config.tables.connections.values().flat_map(|connection| connection.secrets()).collect();
    for name in secrets
        .into_iter()
        .chain([SIGNING_KEY, LOGIN_KEY])
        .filter(|name| credentials.is_exposed(name))
    {
        let path = config.paths.credentials.join(name);
        doubts.push(format!(
            "other users can read the credential `{name}`; run `chmod 600 {}`",
            path.display()
        ));
    }
    Ok(doubts)
}

fn check_credentials(config: &Config) -> Result<(), Problem> {
    let credentials = config.paths.credentials();
    let named = config.tables.connections.iter();
    let named = named.flat_map(|(connection, table)| {
        table.credentials().into_iter().map(move |name| (connection, name))
    });
    Problem::all(named.filter_map(|(connection, name)| {
        let problem = config.problem(&["connections", connection], credentials.check(name).err()?);
        Some(problem.help(format!("its file is {}", config.paths.credentials.join(name).display())))
    }))
}

fn try_online(config: &Config) -> Result<Vec<Finding>> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().into_diagnostic()?;
    runtime.block_on(async { Ok(config.egress()?.check_online().await) })
}

fn action_table(actions: &Actions) -> Table<4> {
    let mut table = Table::new(["ACTION", "KIND", "CONNECTION", "HANDLER"]);
    for (name, action) in actions {
        let kind = match (action.spec.halt, action.handler.is_read()) {
            (true, _) => "halt",
            (_, true) => "read",
            _ => "write",
        };
        let manifest = action.handler.manifest();
        table.row([
            name,
            &kind,
            &action.spec.connection,
            &format_args!("{} {}", manifest.name, manifest.version),
        ]);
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
