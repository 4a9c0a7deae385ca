//! `[actions]`: joins each action to its pinned handler, its connection and its settings.

mod binding;
mod first_version;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use rayon::prelude::*;
use serde::Deserialize;
use writgate_core::{
    action::{ActionSpec, Binding},
    code::Code,
    digest::Digest,
    names::{ActionName, ConnectionName},
    value::Fields,
};
use writgate_egress::ConnectionConfig;
use writgate_problem::Problem;
use writgate_sandbox::{Actions, Package, PinnedAction, Sandbox};
use writgate_schema::routes::Route;

use super::{Config, source::Source};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ActionTable {
    pub connection: ConnectionName,
    #[serde(default)]
    pub settings: Fields,
    #[serde(default)]
    pub halt: bool,
    /// Without one, the action is not served.
    #[serde(default, deserialize_with = "pin")]
    pub pin: Option<Digest>,
}

fn pin<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Digest>, D::Error> {
    String::deserialize(deserializer)?.parse().map(Some).map_err(|error| {
        serde::de::Error::custom(format!(
            "{error}; `writgate handler pin ACTION HANDLER` writes the pin"
        ))
    })
}

impl Config {
    /// The pinned actions, compiled. Every digest is checked, so a changed file never runs.
    pub fn actions(&self, sandbox: &Sandbox) -> Result<Actions, Problem> {
        let mut loaded = BTreeMap::new();
        let load = |(spec, package): (ActionSpec, Arc<Package>)| {
            let handler = loaded.entry(package.digest).or_insert_with(|| sandbox.load(&package));
            let at_pin = |error| self.problem(&["actions", &spec.name, "pin"], error);
            let handler = handler.as_ref().map_err(at_pin)?.clone();
            Ok((spec.name.clone(), Arc::new(PinnedAction { spec, handler })))
        };
        self.packages()?.into_iter().map(load).collect()
    }

    /// The same, checked but not compiled.
    pub fn packages(&self) -> Result<Vec<(ActionSpec, Arc<Package>)>, Problem> {
        let registry = self.paths.registry();
        // Many actions may share one handler, and hundreds of handlers take a while to hash and check.
        let pins: BTreeSet<_> =
            self.tables.actions.values().filter_map(|table| table.pin).collect();
        let caps = &self.tables.caps;
        let opened: BTreeMap<_, _> = pins
            .into_par_iter()
            .map(|pin| (pin, registry.open(&pin, caps).map(Arc::new)))
            .collect();
        let (mut pinned, mut problems) = (Vec::new(), Vec::new());
        for (name, table) in &self.tables.actions {
            let Some(package) = table.pin.and_then(|pin| opened.get(&pin)) else { continue };
            match package {
                Ok(package) => match self.spec(name, package) {
                    Ok(spec) => pinned.push((spec, package.clone())),
                    Err(problem) => problems.push(problem),
                },
                Err(error) => problems.push(self.problem(&["actions", name, "pin"], error)),
            }
        }
        Problem::all(problems).map(|()| pinned)
    }

    /// The action `name` as it would be with `package` pinned, if the two fit.
    pub fn spec(&self, name: &ActionName, package: &Package) -> Result<ActionSpec, Problem> {
        let (table, connection) = self.connection_of(name)?;
        let at = |keys: &[&str], message: String| {
            self.problem(&[&["actions", name], keys].concat(), message)
        };
        let (manifest, handler) = (&package.manifest, &package.manifest.name);
        if connection.kind() != manifest.connection {
            let (name, needs, is) = (&table.connection, manifest.connection, connection.kind());
            let message =
                format!("`{handler}` needs a connection of kind {needs}, and `{name}` is {is}");
            return Err(at(&["connection"], message));
        }
        for route in manifest.routes.read.iter().chain(&manifest.routes.write) {
            if let Route::Sql(needed) = route
                && !connection.statements().any(|name| name == needed)
            {
                let table = format!("[connections.{}.statements.{needed}]", table.connection);
                let message = format!("`{handler}` needs the statement `{needed}`");
                return Err(at(&["connection"], message).help(format!("add a table {table}")));
            }
        }
        if table.halt && package.is_read() {
            let message =
                format!("`{handler}` only reads, and a halt is a write that stops something");
            return Err(at(&["halt"], message)
                .help("remove `halt`: reads already go on while writes are stopped"));
        }
        let settings = manifest.check_settings(&table.settings).map_err(|errors| {
            let problems =
                errors.into_iter().map(|error| at(&["settings", &error.setting], error.message));
            Problem::all(problems)
                .err()
                .unwrap_or_else(|| at(&["settings"], "these settings do not fit".into()))
        })?;
        let list = binding::list(table, &settings, connection, package);
        let unfit = |error: serde_json::Error| at(&[], error.to_string());
        let setup = Digest::of_json(&list).map_err(unfit)?;
        let former_setups =
            self.first_version_digests(&list, connection, package).map_err(unfit)?;
        Ok(ActionSpec {
            name: name.clone(),
            connection: table.connection.clone(),
            settings,
            halt: table.halt,
            binding: Binding { handler: package.digest, setup },
            former_setups,
        })
    }

    pub fn connection_of(
        &self,
        action: &ActionName,
    ) -> Result<(&ActionTable, &ConnectionConfig), Problem> {
        let Some(table) = self.tables.actions.get(action) else {
            let known = self.tables.actions.keys().map(|name| &**name);
            let message = format!("the config has no action `{action}`");
            let help = format!("add a table [actions.\"{action}\"] with its `connection`");
            return Err(Problem::bad_input(Code::UnknownName, message).suggest(action, known, help));
        };
        let name = &table.connection;
        let connection = self.tables.connections.get(name).ok_or_else(|| {
            let known = self.tables.connections.keys().map(|name| &**name);
            let message = format!("there is no connection `{name}`");
            self.problem(&["actions", action, "connection"], message).suggest(
                name,
                known,
                format!("add a table [connections.{name}]"),
            )
        })?;
        Ok((table, connection))
    }
}

/// TOML reads `[actions.dns.record.update]` as tables within tables, which serde reports as an unknown key.
pub(super) fn unquoted_name(source: &Source) -> Option<Problem> {
    fn nested<'a>(table: &'a toml::Table, path: Vec<&'a str>) -> Option<Vec<&'a str>> {
        if table.contains_key("connection") {
            return (path.len() > 2).then_some(path);
        }
        let mut inner = table.iter().filter(|(key, _)| *key != "settings");
        inner.find_map(|(key, value)| nested(value.as_table()?, [path.as_slice(), &[key]].concat()))
    }
    let actions = source.parse_only::<toml::Table>("actions").ok()?;
    let path = nested(&actions, vec!["actions"])?;
    let problem = source.problem(&path, "a name with dots in it needs quotes");
    Some(problem.help(format!("write [actions.\"{}\"]", path.get(1..)?.join("."))))
}
