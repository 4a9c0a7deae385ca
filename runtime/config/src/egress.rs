//! The connections and guards, and all of Writgate's own that a connection's command must not reach.

use std::sync::{Arc, OnceLock};

use writgate_core::keys::Role;
use writgate_egress::{Confinement, Egress, Lane, Logins};
use writgate_gate::{PersonalConnection, PersonalConnections};
use writgate_problem::Problem;
use writgate_store::Store;

use super::{Config, Paths, Tables};

impl Config {
    /// No credential is opened, and no command started, until a request needs it.
    pub fn egress(&self) -> Result<Egress, Problem> {
        self.egress_with(&self.confinement(), Arc::default())
    }

    /// For a command that reaches targets. It opens the store if a connection keeps a login there.
    pub fn online_egress(&self) -> Result<Egress, Problem> {
        let store = match self.tables.connections.values().any(|it| it.has_oauth_login()) {
            true => self.store()?.open_if_any(self.paths.keyring()?)?,
            false => None,
        };
        self.egress_with(&self.confinement(), store.map(OnceLock::from).unwrap_or_default().into())
    }

    pub fn egress_with(
        &self,
        confinement: &Confinement,
        store: Arc<OnceLock<Store>>,
    ) -> Result<Egress, Problem> {
        let Tables { connections, guards, caps, .. } = &self.tables;
        let pages = self.tables.public_url.as_ref().map(ToString::to_string).unwrap_or_default();
        let credentials =
            self.paths.credentials().with_logins(Logins { store, pages: pages.into() });
        let egress = Egress::new(connections, guards, credentials, caps, confinement);
        egress.map_err(|error| {
            self.problem(&Vec::from_iter(error.table.iter().map(String::as_str)), &error.message)
        })
    }

    pub fn personal_connections(&self, store: Arc<OnceLock<Store>>) -> PersonalConnections {
        let personal = self.tables.connections.iter().filter(|(_, it)| it.is_personal());
        let by_name = personal.filter_map(|(name, it)| {
            let (host, settings) = (it.host()?.into(), it.login_settings()?);
            let covers_reads = it.is_personal_on(Lane::Read);
            Some((name.clone(), PersonalConnection { host, settings, covers_reads }))
        });
        PersonalConnections { by_name: by_name.collect(), store }
    }

    pub(super) fn check_personal_connections(&self) -> Result<(), Problem> {
        match self.tables.connections.iter().find(|(_, it)| it.is_personal()) {
            Some((name, _)) if self.tables.public_url.is_none() => Err(self
                .problem(
                    &["connections", name, "auth"],
                    "people's own accounts need `public_url`, to which the provider returns",
                )
                .help("put `public_url = \"https://writgate.example.com\"` above the first table")),
            _ => Ok(()),
        }
    }

    pub fn confinement(&self) -> Confinement {
        let Tables { listen, store, guards, issuers, .. } = &self.tables;
        let Paths { policies, registry, state, cache, credentials_root, .. } = &self.paths;
        let folders =
            [policies, registry, state, cache, credentials_root, &self.paths.credentials_in_config];
        let mut hidden = Vec::from_iter(folders.into_iter().cloned());
        hidden.push(self.path().into());
        hidden.extend(guards.values().filter_map(|guard| guard.own_file()));
        let beside_config = super::files::folder_of(self.path());
        hidden.extend(
            issuers.values().filter_map(|it| Some(beside_config.join(it.jwks_file.as_ref()?))),
        );
        // Some of these can be named by a whole path, outside the folder.
        let of_gate = self.paths.credentials_of(Role::Gate);
        hidden.extend(self.secrets_of(Role::Gate).into_iter().map(|name| of_gate.join(name)));
        let store_ports = store.ports();
        Confinement {
            hidden,
            has_database: store_ports.is_some(),
            ports: store_ports
                .into_iter()
                .flatten()
                .chain([listen.agents.port(), listen.people.port()])
                .collect(),
            ..Confinement::default()
        }
    }
}
