//! Which of the secrets that the config names belong to which role.

use writgate_core::keys::Role;
use writgate_problem::Problem;

use super::{Config, LOGIN_KEY, ROLES, SIGNING_KEY, Tables, key_file};

impl Config {
    /// Each secret that the gate sends to a service, and where the config names it.
    fn service_secrets(&self) -> Vec<(Vec<String>, &str)> {
        let Tables { issuers, advisor, oidc, notify, .. } = &self.tables;
        let mut secrets = Vec::new();
        let mut add = |keys: &[&str], name| {
            let keys: Vec<_> = keys.iter().map(ToString::to_string).collect();
            secrets.extend(Option::map(name, |name| (keys, name)));
        };
        for (name, issuer) in issuers {
            add(&["issuers", name, "credential"], issuer.credential.as_deref());
        }
        for (index, channel) in notify.iter().enumerate() {
            add(&["notify", &index.to_string(), "credential"], channel.secret());
        }
        add(
            &["advisor", "credential"],
            advisor.as_ref().and_then(|table| table.credential.as_deref()),
        );
        add(
            &["oidc", "client_secret"],
            oidc.as_ref().and_then(|table| table.client_secret.as_ref()?.to_str()),
        );
        secrets
    }

    /// The names of the role's secrets, but for its signing key.
    pub fn secrets_of(&self, role: Role) -> Vec<&str> {
        let mut names = Vec::from_iter(self.tables.store.secret());
        match role {
            Role::Gate => {
                names.extend(self.service_secrets().into_iter().map(|(_, name)| name));
                names.extend(self.tables.listen.tls_keys().chain([LOGIN_KEY]));
            }
            Role::Executor => {
                names.extend(self.tables.connections.values().flat_map(|each| each.secrets()));
            }
        }
        names
    }

    /// The gate must not open a target's credential (P1), nor send its own keys anywhere.
    pub(super) fn shared_secrets(&self) -> Vec<Problem> {
        let [gate, executor] = ROLES.map(key_file);
        let mut taken = self.secrets_of(Role::Executor);
        taken.extend([SIGNING_KEY, LOGIN_KEY, gate.as_str(), executor.as_str()]);
        let shared = self.service_secrets().into_iter().filter(|(_, name)| taken.contains(name));
        let problems = shared.map(|(keys, name)| {
            let message =
                format!("`{name}` is a connection's credential or one of Writgate's own keys");
            self.problem(&keys.iter().map(String::as_str).collect::<Vec<_>>(), message)
                .help("give this service a secret of its own")
        });
        problems.collect()
    }
}
