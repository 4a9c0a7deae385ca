//! `[issuers]` and `[advisor]`: the services that the gate itself asks.

use std::{collections::BTreeMap, sync::Arc};

use writgate_gate::Advisor;
use writgate_identity::workload::Issuer;
use writgate_outbound::TableError;
use writgate_problem::Problem;
use writgate_sandbox::Actions;

use super::{Config, login::logins};
use crate::files;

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

    pub fn advisor(&self, actions: &Actions) -> Result<Option<Arc<Advisor>>, Problem> {
        let Some(table) = &self.tables.advisor else { return Ok(None) };
        if let (Some(group), Some(groups)) = (&table.approvers, self.principals()?.groups)
            && !groups.contains(group)
        {
            let problem = self
                .problem(&["advisor", "approvers"], format!("nobody is in the group `{group}`"));
            let known = groups.iter().map(String::as_str);
            return Err(problem.suggest(group, known, "add a person to it"));
        }
        Advisor::new(table, actions, &self.paths.credentials)
            .map(|advisor| Some(Arc::new(advisor)))
            .map_err(|TableError { key, message }| self.problem(&["advisor", key], message))
    }

    /// Finds the mistakes in these tables that show without opening another file.
    pub(super) fn check_services(&self) -> Result<(), Problem> {
        let tables = &self.tables;
        let mut problems = Vec::new();
        let mut names_by_url = BTreeMap::new();
        for (name, issuer) in &tables.issuers {
            if let Some(other) = names_by_url.insert(&issuer.url, name) {
                let message = format!("[issuers.{other}] has this URL too");
                let problem = self.problem(&["issuers", name, "url"], message);
                problems.push(problem.help("keep one of them; `audience` can be a list"));
            }
        }
        problems.extend(self.shared_secrets());
        if tables.oidc.is_none() {
            problems.extend(logins(None, &self.identity_tables(), &self.source).err());
        }
        let issuers: Vec<_> = tables.issuers.keys().map(String::as_str).collect();
        let agents = tables.agents.iter();
        problems.extend(
            agents.filter_map(|(name, table)| table.check(name, &issuers, &self.source).err()),
        );
        Problem::all(problems)
    }
}
