//! Loads everything that `serve` would, and warns of likely mistakes. It writes to no target.

use std::collections::BTreeSet;

use miette::{IntoDiagnostic, Result};
use writgate_api::in_force::{Digests, Process};
use writgate_config::{Config, Holder, ROLES, other_role, policy_digest};
use writgate_core::{
    keys::Role,
    limits::OnExceed,
    text::{suggest, visible},
    time::Timestamp,
};
use writgate_egress::{Credentials, Finding};
use writgate_gate::Voided;
use writgate_identity::Identities;
use writgate_problem::{Problem, Warn};
use writgate_sandbox::{Actions, PinnedAction};

pub struct Checked {
    pub actions: Actions,
    /// How many agents, rules and so on were loaded.
    pub counts: Vec<(&'static str, usize)>,
    /// The stored proposals that loading this config would void. `None` if the store cannot say.
    pub voided: Option<Vec<Voided>>,
    pub warnings: Vec<String>,
    /// What the online checks found.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Only what is kept in git: the config, the policy and the registry.
    NoSecrets,
    Files,
    /// It also reads from each target.
    Online,
}

/// Opens only what the role `only` needs, or else what both need.
pub async fn check(
    config: &Config,
    only: Option<Role>,
    depth: Depth,
    report: Warn<'_>,
) -> Result<Checked> {
    let has = |role| only.is_none_or(|only| only == role);
    let (online, mut warnings) = (depth == Depth::Online, Vec::new());
    // Each is reported at once, since a missing pin explains the errors that may follow.
    let mut warn = |warning: String| {
        report(warning.clone());
        warnings.push(warning);
    };
    likely_mistakes(config)?.into_iter().chain(exposed_secrets(config, only)).for_each(&mut warn);
    if has(Role::Executor) {
        guessable_secrets(config).for_each(&mut warn);
    }

    let actions = config.actions(&config.sandbox()?)?;
    actions.values().filter_map(|action| halt_mismatch(action)).for_each(&mut warn);
    writgate_gate::outdated_pins(&actions).iter().map(ToString::to_string).for_each(&mut warn);
    let (mut counts, mut identities) = (Vec::new(), None);
    if has(Role::Gate) {
        counts.push(("agents", config.tables.agents.len()));
        counts.push(("people", config.tables.people.len()));
    }
    counts.push(("connections", config.tables.connections.len()));
    counts.push(("guards", config.tables.guards.len()));
    if has(Role::Gate) {
        let policies = config.policies(&actions)?;
        policies.warnings().iter().cloned().for_each(&mut warn);
        counts.push(("rules", policies.rule_ids().len()));
        counts.push(("limits", config.limits(&actions)?.len()));
        counts.push(("channels", config.tables.notify.len()));
    }
    if depth == Depth::NoSecrets {
        return Ok(Checked { actions, counts, voided: None, warnings, findings: Vec::new() });
    }
    if has(Role::Gate) {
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
        check_credentials(config)?;
    }
    config.store()?.check(online)?;
    let voided = voided_by(config, only, &actions, identities).await;
    match &voided {
        Ok(voided) => voided.iter().map(ToString::to_string).for_each(&mut warn),
        // A config must be checkable while the store is down, and by whoever may not read it.
        Err(error) => {
            report(format!("cannot tell which proposals this config would void: {error}"))
        }
    }
    let is_online = online && has(Role::Executor);
    let findings = if is_online { try_targets(config, &actions).await? } else { Vec::new() };
    Ok(Checked { actions, counts, voided: voided.ok(), warnings, findings })
}

async fn try_targets(config: &Config, actions: &Actions) -> Result<Vec<Finding>, Problem> {
    let egress = config.online_egress()?;
    let mut findings = egress.check_online().await;
    for (name, action) in actions {
        let pinned: Vec<_> = action.handler.manifest().routes.tools().cloned().collect();
        findings.extend(egress.check_tools(name, &action.spec.connection, &pinned).await);
    }
    Ok(findings)
}

/// Warnings about settings that load, but are probably not what the operator meant.
fn likely_mistakes(config: &Config) -> Result<Vec<String>, Problem> {
    let mut warnings = Vec::new();
    if !config.tables.enabled {
        warnings.push("`enabled` is false, so every write is refused".into());
    }
    for (name, _) in config.tables.actions.iter().filter(|(_, action)| action.pin.is_none()) {
        warnings.push(format!("the action `{name}` has no pin and is not served; run `writgate handler pin {name} HANDLER`"));
    }
    if !config.tables.notify.is_empty() && config.tables.public_url.is_none() {
        warnings.push(
            "without `public_url`, notifications link to the people's listener by its own address"
                .into(),
        );
    }
    for path in config.ignored_policy_files()? {
        let path = path.display().to_string();
        warnings.push(format!(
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
            warnings.push(format!(
                "a channel or a limit names the group `{}`, which nobody is in; {}",
                visible(group),
                suggest(group, &names)
            ));
        }
    }

    let now = Timestamp::from(std::time::SystemTime::now());
    let revoked = config.revoked_keys();
    for (holder, name, keys) in config.identity_tables().holders() {
        let kind = holder.command();
        if keys.iter().any(|key| revoked.contains(&key.hash)) {
            warnings.push(format!(
                "a key of `{name}` was revoked, and stays so; `writgate {kind} list` shows which, \
                 and `writgate {kind} rotate {name}` makes a new one"
            ));
        }
        if !keys.is_empty()
            && keys.iter().all(|key| key.expires.is_some_and(|expires| expires <= now))
        {
            warnings.push(format!(
                "every key of `{name}` has expired; run `writgate {kind} rotate {name}`"
            ));
        }
    }
    Ok(warnings)
}

async fn voided_by(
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
        let mut voided = Voided::by(|name| actions.get(name).map(|it| &it.spec), view)?;
        if let Some(identities) = &identities {
            voided.extend(Voided::by_agents(identities, view)?);
        }
        Ok(voided)
    });
    found.await.into_diagnostic()
}

fn halt_mismatch(PinnedAction { spec, handler }: &PinnedAction) -> Option<String> {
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

/// A target's reply is withheld if it contains a secret. So a secret that ordinary data can contain
/// is not only weak: it also blocks honest replies.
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
    // Do not warn root, who can open anything and may be checking on behalf of a service.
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
        table.credentials().into_iter().map(move |name| (connection, table, name))
    });
    Problem::all(named.filter_map(|(connection, table, name)| {
        let failure = table.check_credential(&credentials, name).err()?;
        let problem = config.problem(&["connections", connection], failure);
        let file = config.paths.credentials_of(Role::Executor).join(name);
        Some(problem.help(format!("its file is {}", file.display())))
    }))
}

/// Where the running processes decide by other rules than the files have. Says nothing where the
/// store cannot be read, since a policy must be testable without one.
pub async fn stale_processes(config: &Config) -> Vec<String> {
    let opened = config.paths.keyring().and_then(|keys| config.store()?.open_if_any(keys));
    let Ok(Some(store)) = opened else { return Vec::new() };
    let Ok((mut all, now)) =
        store.scan(|view| Ok((view.processes::<Process>()?, view.now()))).await
    else {
        return Vec::new();
    };
    // Against the files that were asked, which may be newer than a process's last look, or another copy.
    let policy = policy_digest(&config.paths.policies).ok();
    let files = config.digests().ok().map(|digests| digests.with_policy(policy));
    for process in &mut all {
        process.files = files.map(|files| Digests { config: process.running.config, ..files });
    }
    Process::warnings(&all, now).into_iter().map(|warning| warning.message).collect()
}
