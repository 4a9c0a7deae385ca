//! Adds an action: builds and tests its handler, registers and pins it, and writes its table.
//!
//! Invariant: the policy is only read, and registry and config change only once every check has passed.

mod candidate;
mod settings;
mod starter;

use std::sync::Arc;

use miette::Result;
use toml_edit::{Table, value};
use writgate_config::{Config, NewTable};
use writgate_core::{
    code::Code,
    names::{ActionName, AgentName, ConnectionName},
};
use writgate_policy::{Permit, Policies};
use writgate_problem::{CommandCode, Problem, Warn};
use writgate_sandbox::Package;

use self::candidate::Candidate;
use crate::pins;

pub struct NewAction {
    pub name: ActionName,
    /// A folder, a packed file, or what names a shipped or registered handler.
    pub handler: String,
    pub connection: ConnectionName,
    /// Each as it was typed: `KEY=VALUE`.
    pub settings: Vec<String>,
    pub halt: bool,
    /// Whom the starter rule permits.
    pub agents: Vec<AgentName>,
}

pub struct Added {
    pub package: Arc<Package>,
    /// `None` where the handler came without cases.
    pub cases_passed: Option<usize>,
    /// The rules that cover the action already. `None` where the policy does not load.
    pub permits: Option<Vec<Permit>>,
    pub starter_rule: String,
}

/// `on_compile` is given the source file before a compiler starts.
pub async fn add(
    config: &Config,
    new: &NewAction,
    on_compile: impl FnOnce(&str),
    warn: Warn<'_>,
) -> Result<Added> {
    check_names(config, new)?;
    let candidate = Candidate::find(config, &new.handler, on_compile)?;
    let package = candidate.package.clone();
    check_kind(config, new, &package)?;
    let mut table = Table::from_iter([("connection", &*new.connection)]);
    let settings = settings::typed(&new.settings, &package.manifest)?;
    table.extend(settings.map(|settings| ("settings", settings)));
    table.extend(new.halt.then_some(("halt", true)));

    // The draft has no pin, since the registry may not have the handler yet.
    let mut table = NewTable { section: "actions", name: &new.name, table };
    let draft = config.with(&table)?;
    let spec = draft.spec(&new.name, &package)?;
    let cases_passed = candidate.test(config, warn).await?;
    let mut pinned = config.packages()?;
    pinned.push((spec, package.clone()));
    let policies = loaded(draft.check_rules_with(&pinned), config, &new.name, warn)?;

    table.table.insert("pin", value(package.digest.to_string()));
    writgate_config::edit(config.path(), |document| {
        table.append_to(document)?;
        candidate.register(config)
    })?;

    if package.manifest.stops && !new.halt {
        warn(format!(
            "this handler only stops something, and {} waits behind what it should stop until its table has `halt = true`",
            new.name
        ));
    }
    let permits = policies.as_ref().map(|it| it.permits_of(&new.name, &new.connection));
    let starter_rule = starter::rule(config, new, policies.as_ref());
    Ok(Added { package, cases_passed, permits, starter_rule })
}

fn check_names(config: &Config, new: &NewAction) -> Result<(), Problem> {
    let (NewAction { name, connection, .. }, tables) = (new, &config.tables);
    if tables.actions.contains_key(name) {
        let message = format!("there is already an action named `{name}`");
        return Err(Problem::bad_input(CommandCode::AlreadyExists, message).help(format!(
            "choose another name; for another handler, `writgate handler register FILE` and `writgate handler pin {name} HANDLER`"
        )));
    }
    let unknown = |what: &str, name: &str| {
        Problem::bad_input(Code::UnknownName, format!("the config has no {what} named `{name}`"))
    };
    if !tables.connections.contains_key(connection) {
        let known = tables.connections.keys().map(|name| &**name);
        let help = format!("run `writgate connection add {connection} URL` first");
        return Err(unknown("connection", connection).suggest(connection, known, help));
    }
    Problem::all(new.agents.iter().filter(|it| !tables.agents.contains_key(*it)).map(|agent| {
        let known = tables.agents.keys().map(|name| &**name);
        let help = format!("run `writgate agent add {agent}` first");
        unknown("agent", agent).suggest(agent, known, help)
    }))
}

fn check_kind(config: &Config, new: &NewAction, package: &Package) -> Result<(), Problem> {
    let (handler, needs) = (&package.manifest.name, package.manifest.connection);
    let connections = &config.tables.connections;
    let Some(is) = connections.get(&new.connection).map(|it| it.kind()).filter(|is| *is != needs)
    else {
        return Ok(());
    };
    let fitting = connections.iter().filter(|(_, it)| it.kind() == needs).map(|(name, _)| &**name);
    let help = match fitting.collect::<Vec<_>>().join(", ") {
        names if names.is_empty() => {
            format!("run `writgate connection add NAME {needs}://…` first")
        }
        names => format!("these are of that kind: {names}"),
    };
    let connection = &new.connection;
    let message =
        format!("`{handler}` needs a connection of kind {needs}, and `{connection}` is {is}");
    Err(Problem::bad_input(CommandCode::BadAction, message).help(help))
}

/// A policy that did not load before is no reason to refuse: its rules may be waiting for this action
/// and for others.
fn loaded(
    with_action: Result<Policies>,
    before: &Config,
    action: &ActionName,
    warn: Warn,
) -> Result<Option<Policies>> {
    match with_action {
        Ok(policies) => Ok(Some(policies)),
        Err(fault) if before.check_rules().is_ok() => {
            warn(format!(
                "nothing was added: a rule or a limit would cover {action} and does not fit it; \
                 narrow that first, or choose another name"
            ));
            Err(fault)
        }
        Err(fault) => {
            let fault = pins::does_not_load(&fault);
            warn(format!("the rules that already permit {action} cannot be named, and {fault}"));
            Ok(None)
        }
    }
}
