//! `[issuers]`, `[agents.NAME.jwt]` and `[advisor]`: the services that the gate itself asks.

use std::{collections::BTreeMap, sync::Arc};

use writgate_gate::{Advisor, Issuer, TOKEN_ATTRIBUTES, TableError};
use writgate_sandbox::Actions;

use super::{Config, LOGIN_KEY, SIGNING_KEY, identities::AgentTable, source::Source};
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
            problems.extend(
                self.shared_secret(&["issuers", name, "credential"], issuer.credential.as_ref()),
            );
        }
        let credential = tables.advisor.as_ref().and_then(|advisor| advisor.credential.as_ref());
        problems.extend(self.shared_secret(&["advisor", "credential"], credential));
        let issuers: Vec<_> = tables.issuers.keys().map(String::as_str).collect();
        let agents = tables.agents.iter();
        problems.extend(
            agents.filter_map(|(name, table)| table.check(name, &issuers, &self.source).err()),
        );
        Problem::all(problems)
    }

    /// The gate must not open a target's credential (P1), nor send its own keys anywhere.
    fn shared_secret(&self, keys: &[&str], credential: Option<&String>) -> Option<Problem> {
        let name = credential?;
        let of_targets =
            self.tables.connections.values().flat_map(|connection| connection.secrets());
        of_targets.chain([SIGNING_KEY, LOGIN_KEY]).any(|taken| taken == name).then(|| {
            self.problem(
                keys,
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
