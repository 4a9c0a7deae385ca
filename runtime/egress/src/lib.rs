//! Credentials, connections and guards: the only code that sees a target's secret.
//!
//! Invariant (P1): a handler's request leaves only with a permit, and what comes back is withheld
//! if it holds a secret.

mod config;
mod confinement;
mod connection;
mod credentials;
mod deadline;
mod failures;
mod fetch;
mod guard;
mod http;
mod logins;
mod mcp;
mod online;
mod postgres;
mod protected;
mod scrub;
mod smtp;
#[cfg(test)]
mod tests;
mod tls;
mod transport;

use std::{collections::BTreeMap, sync::Arc};

use writgate_core::{caps::Caps, names::ConnectionName, value::Failure};

use crate::{config::Table, guard::Guard, protected::Protected, transport::Transport};
pub use crate::{
    config::{ConnectionConfig, EgressError, Lane},
    confinement::Confinement,
    connection::Connection,
    credentials::{Credentials, Logins, TOKEN_KEY},
    guard::GuardConfig,
    http::{LoggedIn, Socket},
    online::Finding,
};

/// Says whether a write may still leave. It does nothing until it is awaited.
pub trait Check: Future<Output = Result<(), Failure>> + Send {}

impl<F: Future<Output = Result<(), Failure>> + Send> Check for F {}

/// How one of `check --online`'s checks went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Ok,
    Warning,
    Error,
}

/// Every connection and guard of one config.
#[derive(Clone)]
pub struct Egress {
    connections: BTreeMap<ConnectionName, Arc<Connection>>,
    guards: BTreeMap<String, Arc<Guard>>,
    credentials: Credentials,
    configs: BTreeMap<ConnectionName, ConnectionConfig>,
}

impl Egress {
    /// Checks the tables against each other. It opens no credential and no socket.
    pub fn new(
        connections: &BTreeMap<ConnectionName, ConnectionConfig>,
        guards: &BTreeMap<String, GuardConfig>,
        credentials: Credentials,
        caps: &Caps,
        confinement: &Confinement,
    ) -> Result<Self, EgressError> {
        let mut transports = BTreeMap::new();
        for (name, config) in connections {
            transports.insert(
                name.clone(),
                Transport::new(name, config, &credentials, caps, confinement)?,
            );
        }
        let mut built = BTreeMap::new();
        for (name, config) in guards {
            built.insert(name.clone(), Arc::new(Guard::new(name, config, &transports)?));
        }

        let mut guarded = BTreeMap::new();
        for ((name, config), transport) in connections.iter().zip(transports.into_values()) {
            let table = Table::new("connections", name);
            let own = config
                .guards()
                .iter()
                .map(|guard| {
                    let known = guards.keys().map(String::as_str);
                    built
                        .get(guard)
                        .cloned()
                        .ok_or_else(|| table.unknown("guards", "guard", guard, known))
                })
                .collect::<Result<Vec<_>, _>>()?;
            if config.protected.iter().any(|target| target.trim().is_empty()) {
                return Err(table.error("protected", "a protected target cannot be empty"));
            }
            // Another connection's guard is protected too: two connections can lead to one system.
            let guard_names = built.values().filter_map(|guard| guard.name_at(config.url.as_ref()));
            let protected =
                Protected::new(guard_names.chain(config.protected.iter().map(String::as_str)));
            guarded.insert(
                name.clone(),
                Arc::new(Connection::new(name.clone(), config, transport, own, protected)),
            );
        }

        let is_used =
            |name: &String| connections.values().any(|config| config.guards().contains(name));
        if let Some(name) = guards.keys().find(|name| !is_used(name)) {
            return Err(Table::new("guards", name).whole(format!(
                "no connection uses this guard, so it would stop nothing; add `guards = [\"{name}\"]` to one"
            )));
        }
        Ok(Self { connections: guarded, guards: built, credentials, configs: connections.clone() })
    }

    pub fn connection(&self, name: &str) -> Option<&Arc<Connection>> {
        self.connections.get(name)
    }
}
