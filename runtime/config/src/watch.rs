//! Keeps a running process's agents, people and scrapers in step with the config file.
//!
//! Invariant: no other setting changes without a reload. If those tables have a mistake, keys can
//! only be removed, never added.

use std::{fs, path::PathBuf, sync::Arc};

use writgate_core::{
    identity::{KeyHash, Roster},
    names::AgentName,
};
use writgate_identity::{
    Identities, IdentitySource, Logins, Oidc,
    workload::{Delegation, Workload},
};
use writgate_policy::Principals;
use writgate_problem::{FileResult, Problem, render};

use super::{
    AgentTable, Config,
    identities::{IdentityTables, Label},
    login::logins,
    revoked::{REVOKED_TABLE, RevokedKeys, RevokedTable},
    services::Issuers,
    source::Source,
    stamp::Stamp,
};

pub struct IdentityWatch {
    file: FileWatch,
    /// How many keys were revoked when the identities were last given out.
    revoked_before: usize,
    tables: IdentityTables,
    logins: Logins,
    oidc: Option<Oidc>,
    issuers: Issuers,
    /// What the running policy was checked against.
    principals: Principals,
}

/// Watches only `[scrapers]`. An executor uses it too, so it opens none of the gate's files.
pub struct ScraperWatch {
    file: FileWatch,
    tables: IdentityTables,
}

struct FileWatch {
    path: PathBuf,
    state: PathBuf,
    /// `None` at first, since the file may have changed while the rest of the config was loaded.
    seen: Option<Stamp>,
    revoked: Arc<RevokedKeys>,
}

impl Config {
    /// Opens the files that `[issuers]` names.
    pub fn watch_identities(&self, revoked: Arc<RevokedKeys>) -> Result<IdentityWatch, Problem> {
        Ok(IdentityWatch {
            file: self.watch_file(revoked)?,
            revoked_before: 0,
            tables: self.identity_tables(),
            logins: logins(self.tables.oidc.as_ref(), &self.identity_tables(), &self.source)?,
            oidc: self.tables.oidc.clone(),
            issuers: self.issuers()?,
            principals: self.principals()?,
        })
    }

    pub fn watch_scrapers(&self, revoked: Arc<RevokedKeys>) -> Result<ScraperWatch, Problem> {
        Ok(ScraperWatch { file: self.watch_file(revoked)?, tables: self.identity_tables() })
    }

    fn watch_file(&self, revoked: Arc<RevokedKeys>) -> Result<FileWatch, Problem> {
        let (path, state) = (self.source.path.clone(), self.paths.state.clone());
        let read = revoked.read_files(&self.source, &state);
        read.or_cannot("read", &state)?;
        Ok(FileWatch { path, state, seen: None, revoked })
    }
}

impl FileWatch {
    /// The config, if it has changed. The keys that it or a marker revokes are then taken in.
    fn changed(&mut self) -> Option<Source> {
        let stamp = Stamp::of(&self.path)?;
        if self.seen == Some(stamp) {
            return None;
        }
        let is_first_look = self.seen.replace(stamp).is_none();
        let read = fs::read(&self.path).and_then(|bytes| {
            let source = Source::of_bytes(&self.path, &bytes);
            self.revoked.read_files(&source, &self.state).map(|()| source)
        });
        let read = read.inspect_err(|error| {
            // The process may be out of descriptors. Read again next time, or a revocation is missed.
            if !is_first_look {
                tracing::error!(%error, "the config has changed and cannot be read");
            }
            self.seen = None;
        });
        // An editor that saves in place leaves the file empty for a moment.
        read.ok().filter(|source| !source.text.trim().is_empty())
    }

    /// Drops those that were revoked. `holder` names them in the logs.
    fn take_in(&self, keys: &mut Vec<KeyHash>, holder: &str) {
        for key in keys.extract_if(.., |key| self.revoked.contains(&key.hash)) {
            let key = key.hash.short();
            tracing::warn!(holder, key, "the config lists a key that was revoked, which stays so");
        }
        keys.iter().for_each(|key| self.revoked.note_taken(key.hash, holder));
    }
}

impl ScraperWatch {
    pub fn scrapers(&mut self) -> Roster<()> {
        if let Some(source) = self.file.changed() {
            match IdentityTables::read(&source) {
                Ok(tables) => self.tables = tables,
                Err(_) => self.tables.retain_mentioned_in(&source.text),
            }
        }
        let mut roster = Roster::default();
        for (Label(name), table) in &mut self.tables.scrapers {
            self.file.take_in(&mut table.keys, name);
            roster.add(name, (), &table.keys);
        }
        roster
    }
}

impl IdentitySource for IdentityWatch {
    fn changed(&mut self) -> Option<Identities> {
        let is_first_look = self.file.seen.is_none();
        let Some(source) = self.file.changed() else {
            return (self.file.revoked.count() != self.revoked_before).then(|| self.identities());
        };
        match self.read(&source) {
            Ok(read) => {
                (self.tables, self.logins) = read;
                if !is_first_look {
                    tracing::info!(
                        "agents and people were read anew; any other change takes SIGHUP"
                    );
                }
            }
            Err(problem) => {
                self.tables.retain_mentioned_in(&source.text);
                let problem = render(&problem);
                tracing::error!(
                    "keys that left the config are refused, and no new one is taken\n{problem}"
                );
            }
        }
        Some(self.identities())
    }
}

impl IdentityWatch {
    pub fn identities(&mut self) -> Identities {
        self.revoked_before = self.file.revoked.count();
        let IdentityTables { agents, people, .. } = &mut self.tables;
        for (name, table) in agents.iter_mut() {
            self.file.take_in(&mut table.keys, name);
        }
        for (Label(name), table) in people.iter_mut() {
            self.file.take_in(&mut table.keys, name);
        }
        let workloads = agents.iter().filter_map(|(name, table)| {
            let rule = table.jwt.clone()?;
            let issuer = self.issuers.get(&rule.issuer)?.clone();
            Some(Workload { agent: table.agent(name), issuer, rule })
        });
        let delegations = agents.iter().filter_map(|(name, table)| {
            let rule = table.actor.clone()?;
            let issuer = rule.issuer.as_ref().or(table.jwt.as_ref().map(|own| &own.issuer))?;
            Some((name.clone(), Delegation { issuer: self.issuers.get(issuer)?.clone(), rule }))
        });
        // A vote lapses when its voter's entry changes, so logins are in it only where they matter.
        let of_actors = agents.values().any(|table| table.actor.is_some()).then_some(&self.logins);
        Identities {
            delegations: delegations.collect(),
            agents: super::identities::agents(agents),
            people: super::identities::people(people, of_actors.unwrap_or(&Logins::new())),
            logins: self.logins.clone(),
            workloads: workloads.collect(),
        }
    }

    fn read(&self, source: &Source) -> Result<(IdentityTables, Logins), Problem> {
        let mut tables = IdentityTables::read(source)?;
        let issuers: Vec<_> = self.issuers.keys().map(String::as_str).collect();
        tables.agents.retain(|name, table| {
            let checked = table.check(name, &issuers, source);
            let fault = checked.and_then(|()| self.check_types(name, table, source)).err();
            if let Some(problem) = &fault {
                tracing::warn!(
                    "the agent `{name}` is not served until a reload succeeds: {problem}"
                );
            }
            fault.is_none()
        });
        let logins = logins(self.oidc.as_ref(), &tables, source)?;
        Ok((tables, logins))
    }

    /// Refuses an attribute whose type has changed: a `forbid` that compares it would no longer match.
    fn check_types(
        &self,
        name: &AgentName,
        table: &AgentTable,
        source: &Source,
    ) -> Result<(), Problem> {
        let own = Principals::of([&table.as_policy_sees(name)]).map(|own| own.attributes);
        for (attribute, new) in own.unwrap_or_default() {
            if let Some(old) =
                self.principals.attributes.get(&attribute).filter(|old| old.kind != new.kind)
            {
                let message = format!("the running policy takes `{attribute}` for {}", old.kind);
                return Err(source.problem(&["agents", name, "attributes", &attribute], message));
            }
        }
        Ok(())
    }
}

impl IdentityTables {
    fn read(source: &Source) -> Result<Self, Problem> {
        let tables: Self = source.parse()?;
        tables.check_keys(source)?;
        source.parse_only::<RevokedTable>(REVOKED_TABLE)?;
        Ok(tables)
    }

    fn retain_mentioned_in(&mut self, text: &str) {
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        let text = lines.collect::<String>().to_lowercase();
        let stands = |key: &KeyHash| text.contains(&key.hash.hex());
        self.agents.retain(|name, _| text.contains(&name.to_lowercase()));
        self.people.retain(|name, _| text.contains(&name.0.to_lowercase()));
        self.agents.values_mut().for_each(|table| table.keys.retain(stands));
        self.people.values_mut().for_each(|table| table.keys.retain(stands));
        self.scrapers.values_mut().for_each(|table| table.keys.retain(stands));
    }
}
