//! `writgate check`: loads everything that `serve` would, and writes to no target.

use std::{collections::BTreeSet, fmt::Write};

use miette::{IntoDiagnostic, Result};
use serde_json::json;
use writgate_config::{Config, Holder, ROLES, other_role};
use writgate_core::{
    keys::Role,
    limits::OnExceed,
    text::{suggest, visible},
    time::Timestamp,
};
use writgate_egress::{Credentials, Finding, Verdict};
use writgate_gate::Voided;
use writgate_identity::Identities;
use writgate_problem::{Exit, Problem};
use writgate_sandbox::{Actions, PinnedAction};

use super::{block_on, serve::RoleName};
use crate::{context::Context, table::Table};

/// Find mistakes in the config, the pins, the policy and the credentials
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  writgate check
  sudo -u writgate-gate writgate check --role gate
  writgate --config /etc/writgate/writgate.toml check --online")]
pub(crate) struct Check {
    /// Also try each connection, credential and guard, with reads only
    #[arg(long)]
    online: bool,
    /// Open only what this role needs [default: what both need]
    #[arg(long)]
    role: Option<RoleName>,
}

impl Check {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        let only = self.role.map(Role::from);
        let has = |role| only.is_none_or(|only| only == role);
        let config = Config::load_for(context.config_path(), only)?;
        let mut warnings = Vec::new();
        // Each at once, since a missing pin explains the errors that may follow.
        let mut warn = |warning: String| {
            context.output.warn(&warning);
            warnings.push(warning);
        };
        doubts(&config)?.into_iter().chain(exposed_secrets(&config, only)).for_each(&mut warn);
        if has(Role::Executor) {
            guessable_secrets(&config).for_each(&mut warn);
        }

        let actions = config.actions(&config.sandbox()?)?;
        actions.values().filter_map(|action| doubt_halt(action)).for_each(&mut warn);
        writgate_gate::outdated_pins(&actions).iter().map(ToString::to_string).for_each(&mut warn);
        let (mut counts, mut identities) = (Vec::new(), None);
        if has(Role::Gate) {
            counts.push(("agents", config.agents().members().count()));
            counts.push(("people", config.people().members().count()));
        }
        counts.push(("connections", config.tables.connections.len()));
        counts.push(("guards", config.tables.guards.len()));
        if has(Role::Gate) {
            let policies = config.policies(&actions)?;
            policies.warnings().iter().cloned().for_each(&mut warn);
            counts.push(("rules", policies.rule_ids().len()));
            counts.push(("limits", config.limits(&actions)?.len()));
            counts.push(("channels", config.tables.notify.len()));
            config.check_channel_files()?;
            config.advisor(&actions)?;
            identities = Some(config.watch_identities(Default::default())?.identities());
            config.tls(Holder::Agent).and(config.tls(Holder::Person))?;
            if let (_, Some(warning)) = config.login()? {
                warn(warning);
            }
        }
        match only {
            Some(_) => drop(config.paths.keyring_for(only)?),
            None => config.paths.check_keys_match()?,
        }
        if has(Role::Executor) {
            check_credentials(&config)?;
        }
        config.store()?.check(self.online)?;
        let voided = voided_by(&config, only, &actions, identities);
        match &voided {
            Ok(voided) => voided.iter().map(ToString::to_string).for_each(&mut warn),
            // A config must be checkable while the store is down, and by whoever may not read it.
            Err(error) => context
                .output
                .warn(format_args!("cannot tell which proposals this config would void: {error}")),
        }
        let findings =
            if self.online && has(Role::Executor) { try_online(&config)? } else { Vec::new() };
        let failures = findings.iter().filter(|finding| finding.verdict == Verdict::Error).count();

        let mut report = json!({
            "ok": failures == 0,
            "actions": actions.keys().collect::<Vec<_>>(),
            "store": config.store()?.location(),
            "voided": voided.ok(),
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
        for &(name, count) in &counts {
            report[name] = count.into();
        }
        let counts = counts
            .iter()
            .map(|(name, count)| format!("{name} {count}"))
            .collect::<Vec<_>>()
            .join(", ");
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
    if !config.tables.notify.is_empty() && config.tables.public_url.is_none() {
        doubts.push(
            "without `public_url`, notifications link to the people's listener by its own address"
                .into(),
        );
    }
    for path in config.policy_files_left_out()? {
        let path = path.display().to_string();
        doubts.push(format!(
            "{} is not loaded: only *.cedar directly in the policies folder is",
            visible(&path)
        ));
    }

    if let Some(known) = config.principals()?.groups {
        let told = config.tables.notify.iter().flat_map(|channel| channel.groups.iter().flatten());
        let asked = config.tables.limits.iter().filter_map(|limit| match &limit.on_exceed {
            OnExceed::Escalate { approvers } => approvers.as_ref(),
            OnExceed::Deny => None,
        });
        let names: Vec<_> = known.iter().map(String::as_str).collect();
        for group in told.chain(asked).filter(|group| !known.contains(*group)) {
            doubts.push(format!(
                "a channel or a limit names the group `{}`, which nobody is in; {}",
                visible(group),
                suggest(group, &names)
            ));
        }
    }

    let now = Timestamp::from(std::time::SystemTime::now());
    let agents =
        config.tables.agents.iter().map(|(name, table)| ("agent", name.to_string(), &table.keys));
    let people =
        config.tables.people.iter().map(|(name, table)| ("person", name.to_string(), &table.keys));
    let scrapers = config
        .tables
        .scrapers
        .iter()
        .map(|(name, table)| ("scraper", name.to_string(), &table.keys));
    let revoked = config.revoked_keys();
    for (kind, name, keys) in agents.chain(people).chain(scrapers) {
        if keys.iter().any(|key| revoked.contains(&key.hash)) {
            doubts.push(format!(
                "a key of `{name}` was revoked, and stays so; `writgate {kind} list` shows which, \
                 and `writgate {kind} rotate {name}` makes a new one"
            ));
        }
        if !keys.is_empty()
            && keys.iter().all(|key| key.expires.is_some_and(|expires| expires <= now))
        {
            doubts.push(format!(
                "every key of `{name}` has expired; run `writgate {kind} rotate {name}`"
            ));
        }
    }
    Ok(doubts)
}

fn voided_by(
    config: &Config,
    role: Option<Role>,
    actions: &Actions,
    identities: Option<Identities>,
) -> Result<Vec<Voided>> {
    let Some(store) = config.store()?.open_if_any(config.paths.keyring_for(role)?)? else {
        return Ok(Vec::new());
    };
    let actions = actions.clone();
    let found = store.scan(move |view| {
        let mut voided = Voided::by(&actions, view)?;
        if let Some(identities) = &identities {
            voided.extend(Voided::by_agents(identities, view)?);
        }
        Ok(voided)
    });
    block_on(async { found.await.into_diagnostic() })
}

fn doubt_halt(PinnedAction { spec, handler }: &PinnedAction) -> Option<String> {
    let why = match (spec.halt, handler.manifest().stops) {
        (false, true) => {
            "only stops something, and without `halt = true` it waits behind what it should stop"
        }
        (true, false) => {
            "has `halt = true`, so no limit holds it, and its handler does not say that it only stops something"
        }
        _ => return None,
    };
    Some(format!("the action `{}` {why}", spec.name))
}

/// A reply that holds a secret is withheld, so one that data can hold also stops honest work.
fn guessable_secrets(config: &Config) -> impl Iterator<Item = String> {
    let credentials = Credentials::at(config.paths.credentials_of(Role::Executor));
    let names: BTreeSet<_> =
        config.tables.connections.values().flat_map(|each| each.secrets()).collect();
    names.into_iter().filter(move |name| credentials.is_guessable(name)).map(|name| {
        format!("the credential `{name}` is short or made of words, so it can be guessed; replace it with a long random one")
    })
}

/// The secrets of the checked roles that someone else can read.
fn exposed_secrets(config: &Config, only: Option<Role>) -> Vec<String> {
    let paths = &config.paths;
    let mut secrets = BTreeSet::new();
    for role in ROLES.into_iter().filter(|&role| only.is_none_or(|only| only == role)) {
        secrets.insert(paths.secret_key(role));
        let names = config.secrets_of(role);
        secrets.extend(names.iter().map(|name| paths.credentials_of(role).join(name)));
    }
    let exposed = secrets.iter().filter_map(|path| {
        let (folder, name) = (path.parent()?, path.file_name()?.to_str()?);
        Credentials::at(folder.into()).is_exposed(name).then(|| {
            let path = path.display();
            format!("other users can read the credential `{name}`; run `chmod 600 {path}`")
        })
    });
    // Root can open anything, and may well check a role for its service.
    let other = only.map(other_role).filter(|&other| {
        paths.is_split() && paths.can_open_secret_of(other) && !rustix::process::geteuid().is_root()
    });
    let crossed = other.map(|other| {
        let folder = paths.credentials_of(other);
        format!("this user can also open the {other}'s secrets in {}; run each role as a user of its own", folder.display())
    });
    exposed.chain(crossed).collect()
}

fn check_credentials(config: &Config) -> Result<(), Problem> {
    let credentials = config.paths.credentials();
    let named = config.tables.connections.iter();
    let named = named.flat_map(|(connection, table)| {
        table.credentials().into_iter().map(move |name| (connection, name))
    });
    Problem::all(named.filter_map(|(connection, name)| {
        let problem = config.problem(&["connections", connection], credentials.check(name).err()?);
        Some(problem.help(format!(
            "its file is {}",
            config.paths.credentials_of(Role::Executor).join(name).display()
        )))
    }))
}

fn try_online(config: &Config) -> Result<Vec<Finding>> {
    block_on(async { Ok(config.egress()?.check_online().await) })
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
