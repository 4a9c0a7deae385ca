//! `[issuers]`, `[agents.NAME.jwt]` and `[advisor]`: the services that the gate itself asks.

use std::{collections::BTreeMap, sync::Arc};

use writgate_core::keys::Role;
use writgate_gate::{Advisor, Issuer, TOKEN_ATTRIBUTES, TableError};
use writgate_sandbox::Actions;

use super::{
    Config, LOGIN_KEY, ROLES, SIGNING_KEY, Tables, identities::AgentTable, key_file, source::Source,
};
use crate::{files, problem::Problem};

pub(super) type Issuers = BTreeMap<String, Arc<Issuer>>;

impl Config {
    pub(super) fn issuers(&self) -> Result<Issuers, Problem> {
        let folder = files::folder_of(&self.source.path);
        let issuers = self.tables.issuers.iter().map(|(name, table)| {
            match Issuer::new(table, folder, &self.paths.credentials) {
                Ok(issuer) => Ok((name.clone(), Arc::new(issuer))),
                Err(TableError { key, message }) => {
                    Err(self.problem(&["issuers", name, key], message))
                }
            }
        });
        issuers.collect()
    }

    pub(crate) fn advisor(&self, actions: &Actions) -> Result<Option<Arc<Advisor>>, Problem> {
        let Some(table) = &self.tables.advisor else { return Ok(None) };
        if let (Some(group), Some(groups)) = (&table.approvers, self.principals()?.groups)
            && !groups.contains(group)
        {
            let problem = self
                .problem(&["advisor", "approvers"], format!("nobody is in the group `{group}`"));
            return Err(problem.suggest(
                group,
                groups.iter().map(String::as_str),
                "add a person to it",
            ));
        }
        Advisor::new(table, actions, &self.paths.credentials)
            .map(|advisor| Some(Arc::new(advisor)))
            .map_err(|TableError { key, message }| self.problem(&["advisor", key], message))
    }

    /// What the file alone can show.
    pub(super) fn check_services(&self) -> Result<(), Problem> {
        let tables = &self.tables;
        let mut problems = Vec::new();
        let mut names_by_url = BTreeMap::new();
        for (name, issuer) in &tables.issuers {
            if let Some(other) = names_by_url.insert(&issuer.url, name) {
                let problem = self.problem(
                    &["issuers", name, "url"],
                    format!("[issuers.{other}] has this URL too"),
                );
                problems.push(problem.help("keep one of them; `audience` can be a list"));
            }
        }
        let secrets = self.service_secrets().into_iter();
        problems.extend(secrets.filter_map(|(keys, name)| self.shared_secret(&keys, name)));
        let issuers: Vec<_> = tables.issuers.keys().map(String::as_str).collect();
        let agents = tables.agents.iter();
        problems.extend(
            agents.filter_map(|(name, table)| table.check(name, &issuers, &self.source).err()),
        );
        Problem::all(problems)
    }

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
    pub(crate) fn secrets_of(&self, role: Role) -> Vec<&str> {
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
    fn shared_secret(&self, keys: &[String], name: &str) -> Option<Problem> {
        let [gate, executor] = ROLES.map(key_file);
        let own = [SIGNING_KEY, LOGIN_KEY, &gate, &executor];
        let mut taken = self.secrets_of(Role::Executor).into_iter().chain(own);
        taken.any(|taken| taken == name).then(|| {
            self.problem(
                &keys.iter().map(String::as_str).collect::<Vec<_>>(),
                format!("`{name}` is a connection's credential or one of Writgate's own keys"),
            )
            .help("give this service a secret of its own")
        })
    }
}

impl AgentTable {
    pub(super) fn check(
        &self,
        name: &str,
        issuers: &[&str],
        source: &Source,
    ) -> Result<(), Problem> {
        let at = |keys: &[&str], message: String| {
            source.problem(&[&["agents", name], keys].concat(), message)
        };
        let is_mapped =
            |attribute: &str| self.jwt.as_ref().is_some_and(|rule| rule.maps(attribute));
        let is_set =
            |attribute: &&str| self.attributes.contains_key(*attribute) || is_mapped(attribute);
        if let Some(reserved) = TOKEN_ATTRIBUTES.into_iter().find(is_set) {
            let message = format!("only a verified token sets `{reserved}`; choose another name");
            return Err(at(&["attributes", reserved], message));
        }
        let Some(rule) = &self.jwt else { return Ok(()) };
        if let Some(twice) = self.attributes.keys().find(|attribute| is_mapped(attribute)) {
            let message = format!("`{twice}` is also read from a claim; keep one of the two");
            return Err(at(&["attributes", twice], message));
        }
        if !self.keys.is_empty() {
            let problem = at(&["keys"], "an agent has keys or `jwt`, not both".into());
            return Err(problem.help("add another agent for the key"));
        }
        if !issuers.contains(&&*rule.issuer) {
            let problem = at(&["jwt", "issuer"], format!("there is no [issuers.{}]", rule.issuer));
            return Err(problem.suggest(&rule.issuer, issuers.iter().copied(), "add that table"));
        }
        if rule.lacks_subject() {
            return Err(at(&["jwt", "subject"], "name the subject, the token's `sub`".into()));
        }
        Ok(())
    }
}
