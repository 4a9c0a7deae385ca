//! Checks the name in a pause before it is stored.

use std::path::Path;

use writgate_config::{Config, Tables};
use writgate_core::{code::Code, pause::PauseScope};
use writgate_problem::{Problem, Warn};

/// With a misspelt name, the operator would believe in a pause that stops nothing.
pub fn check_name(config: &Path, scope: &PauseScope, warn: Warn) -> Result<(), Problem> {
    let config = match Config::load(config) {
        _ if *scope == PauseScope::Everything => return Ok(()),
        Ok(config) => config,
        Err(problem) => {
            warn(format!("the name is not checked, since the config does not load: {problem}"));
            return Ok(());
        }
    };
    if let PauseScope::Action(name) = scope
        && let Ok(pinned) = config.packages()
        && pinned.iter().any(|(spec, package)| spec.name == *name && package.is_read())
    {
        let message = format!("nothing was paused: `{name}` only reads, and a pause stops writes");
        return Err(Problem::bad_input(Code::UnknownName, message)
            .help("forbid it in the policy, and reload"));
    }
    let Tables { agents, actions, connections, .. } = &config.tables;
    let (what, name, known): (_, &str, Vec<&str>) = match scope {
        PauseScope::Everything => return Ok(()),
        PauseScope::Agent(name) => ("agent", name, agents.keys().map(|it| &**it).collect()),
        PauseScope::Action(name) => ("action", name, actions.keys().map(|it| &**it).collect()),
        PauseScope::Connection(name) => {
            ("connection", name, connections.keys().map(|it| &**it).collect())
        }
    };
    if known.contains(&name) {
        return Ok(());
    }
    let message = format!("nothing was paused: the config has no {what} `{name}`");
    let otherwise = "--force pauses it all the same; `writgate pause` alone stops all writes";
    Err(Problem::bad_input(Code::UnknownName, message).suggest(name, known, otherwise))
}
