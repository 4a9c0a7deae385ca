//! The connections and guards, and all of Writgate's own that a connection's command must not reach.

use writgate_core::keys::Role;
use writgate_egress::{Confinement, Egress};
use writgate_problem::Problem;

use super::{Config, Paths, Tables};

impl Config {
    /// No credential is opened, and no command started, until a request needs it.
    pub fn egress(&self) -> Result<Egress, Problem> {
        self.egress_with(&self.confinement())
    }

    pub fn egress_with(&self, confinement: &Confinement) -> Result<Egress, Problem> {
        let Tables { connections, guards, caps, .. } = &self.tables;
        let egress = Egress::new(connections, guards, self.paths.credentials(), caps, confinement);
        egress.map_err(|error| {
            self.problem(&Vec::from_iter(error.table.iter().map(String::as_str)), &error.message)
        })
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
