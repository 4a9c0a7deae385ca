//! Keeps a running gate's agents and people in step with the config file.
//!
//! Invariant: nothing else in the file takes effect this way, and a file with a mistake in those
//! tables can only take keys away.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use writgate_core::{identity::KeyHash, names::AgentName};
use writgate_gate::{Identities, IdentitySource, Logins, Oidc, Workload};
use writgate_policy::Principals;

use super::{Config, identities::IdentityTables, login::logins, services::Issuers, source::Source};
use crate::{output::render, problem::Problem};

pub(crate) struct IdentityWatch {
    path: PathBuf,
    /// `None` at first, since the file may have changed while the rest of the config was loaded.
    seen: Option<Stamp>,
    tables: IdentityTables,
    logins: Logins,
    oidc: Option<Oidc>,
    issuers: Issuers,
    /// What the running policy was checked against.
    principals: Principals,
}

#[derive(PartialEq)]
struct Stamp {
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let file = fs::metadata(path).ok()?;
        Some(Self {
            inode: file.ino(),
            size: file.len(),
            changed: (file.ctime(), file.ctime_nsec()),
        })
    }
}

impl Config {
    /// It opens the issuers' files.
    pub(crate) fn watch_identities(&self) -> Result<IdentityWatch, Problem> {
        Ok(IdentityWatch {
            path: self.source.path.clone(),
            seen: None,
            tables: IdentityTables {
                agents: self.tables.agents.clone(),
                people: self.tables.people.clone(),
                scrapers: self.tables.scrapers.clone(),
            },
            logins: logins(self.tables.oidc.as_ref(), &self.tables.people, &self.source)?,
            oidc: self.tables.oidc.clone(),
            issuers: self.issuers()?,
            principals: self.principals()?,
        })
    }
}

impl IdentitySource for IdentityWatch {
    fn changed(&mut self) -> Option<Identities> {
        let stamp = Stamp::of(&self.path).filter(|stamp| Some(stamp) != self.seen.as_ref())?;
        let is_first_look = self.seen.replace(stamp).is_none();
        let bytes = match fs::read(&self.path) {
            Ok(bytes) => bytes,
            Err(error) => {
                // As when the process is out of descriptors. A revocation must not be missed for that.
                if !is_first_look {
                    tracing::error!(%error, "the config has changed and cannot be read");
                }
                self.seen = None;
                return None;
            }
        };
        // An editor that saves in place leaves the file empty for a moment.
        if bytes.trim_ascii().is_empty() {
            return None;
        }
        let source = Source::new(&self.path, &String::from_utf8_lossy(&bytes));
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
                self.keep_only_what_stands_in(&source.text);
                let problem = render(&problem.into());
                tracing::error!(
                    "keys that left the config are revoked, and no new one is taken\n{problem}"
                );
            }
        }
        Some(self.identities())
    }
}

impl IdentityWatch {
    pub(crate) fn identities(&self) -> Identities {
        let IdentityTables { agents, people, .. } = &self.tables;
        let workloads = agents.iter().filter_map(|(name, table)| {
            let rule = table.jwt.clone()?;
            let issuer = self.issuers.get(&rule.issuer)?.clone();
            Some(Workload { agent: table.agent(name), issuer, rule })
        });
        Identities {
            agents: super::identities::agents(agents),
            people: super::identities::people(people),
            logins: self.logins.clone(),
            workloads: workloads.collect(),
        }
    }

    fn read(&self, source: &Source) -> Result<(IdentityTables, Logins), Problem> {
        let mut tables: IdentityTables = source.parse()?;
        super::identities::check_keys(&tables.agents, &tables.people, &tables.scrapers, source)?;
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
        let logins = logins(self.oidc.as_ref(), &tables.people, source)?;
        Ok((tables, logins))
    }

    /// Cedar finds values of two types unequal, so a `forbid` about the attribute would not hold.
    fn check_types(
        &self,
        name: &AgentName,
        table: &super::identities::AgentTable,
        source: &Source,
    ) -> Result<(), Problem> {
        let own = Principals::of([&table.as_policy_sees(name)]).map(|own| own.attributes);
        for (attribute, new) in own.unwrap_or_else(|_| BTreeMap::new()) {
            if let Some(old) =
                self.principals.attributes.get(&attribute).filter(|old| old.kind != new.kind)
            {
                let message = format!("the running policy takes `{attribute}` for {}", old.kind);
                return Err(source.problem(&["agents", name, "attributes", &attribute], message));
            }
        }
        Ok(())
    }

    fn keep_only_what_stands_in(&mut self, text: &str) {
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        let text = lines.collect::<String>().to_lowercase();
        let stands = |key: &KeyHash| text.contains(&key.hash.hex());
        self.tables.agents.retain(|name, _| text.contains(&name.to_lowercase()));
        self.tables.people.retain(|name, _| text.contains(&name.0.to_lowercase()));
        self.tables.agents.values_mut().for_each(|table| table.keys.retain(stands));
        self.tables.people.values_mut().for_each(|table| table.keys.retain(stands));
    }
}
