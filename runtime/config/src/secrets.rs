//! Which of the secrets that the config names belong to which role.

use writgate_core::keys::Role;
use writgate_egress::TOKEN_KEY;
use writgate_problem::Problem;

use super::{Config, LOGIN_KEY, ROLES, SIGNING_KEY, Tables, key_file};

impl Config {
    /// Visits each secret that the gate sends to a service, with the config key that names it.
    fn each_service_secret<'a>(&'a self, mut visit: impl FnMut(&[&str], &'a str)) {
        let Tables { issuers, advisor, oidc, notify, .. } = &self.tables;
        let mut add = |keys: &[&str], name: Option<_>| name.map(|name| visit(keys, name));
        for (name, issuer) in issuers {
            add(&["issuers", name, "credential"], issuer.credential.as_deref());
        }
        for (index, channel) in notify.iter().enumerate() {
            add(&["notify", &index.to_string(), "credential"], channel.secret());
        }
        add(&["advisor", "credential"], advisor.as_ref().and_then(|it| it.credential.as_deref()));
        let client_secret = oidc.as_ref().and_then(|it| it.client_secret.as_ref()?.to_str());
        add(&["oidc", "client_secret"], client_secret);
    }

    /// The names of the role's secrets, except its signing key.
    pub fn secrets_of(&self, role: Role) -> Vec<&str> {
        let mut names = Vec::from_iter(self.tables.store.secret());
        match role {
            Role::Gate => {
                self.each_service_secret(|_, name| names.push(name));
                names.extend(self.tables.listen.tls_keys().chain([LOGIN_KEY]));
            }
            Role::Executor => {
                names.extend(self.tables.connections.values().flat_map(|each| each.secrets()));
            }
        }
        names
    }

    /// Whether the file is one of Writgate's keys, or a secret that it needs for itself.
    pub fn is_own_secret(&self, name: &str) -> bool {
        [SIGNING_KEY, TOKEN_KEY].contains(&name)
            || ROLES.into_iter().any(|role| key_file(role) == name)
            || self.secrets_of(Role::Gate).contains(&name)
    }

    /// The gate must not open a target's credential (P1), nor send its own keys anywhere.
    pub(super) fn shared_secrets(&self) -> Vec<Problem> {
        let [gate, executor] = ROLES.map(key_file);
        let mut taken = self.secrets_of(Role::Executor);
        taken.extend([SIGNING_KEY, LOGIN_KEY, gate.as_str(), executor.as_str()]);
        let mut problems = Vec::new();
        self.each_service_secret(|keys, name| {
            if taken.contains(&name) {
                let message =
                    format!("`{name}` is a connection's credential or one of Writgate's own keys");
                problems.push(
                    self.problem(keys, message).help("give this service a secret of its own"),
                );
            }
        });
        problems
    }
}
