//! `writgate.toml`, parsed once into types.
//!
//! [`Config::load`] reads that one file. Each further step (`actions`, `policies`, `egress`, the keys
//! in [`Paths`]) opens more, so that a command or a role opens only what it needs.
//!
//! A new table is a field of [`Tables`]. [`Config::problem`] points at the line of any key.

mod actions;
mod digests;
mod edit;
mod egress;
pub mod files;
mod holder;
mod identities;
mod keys;
mod listen;
mod login;
mod notify;
mod off_switch;
mod paths;
mod revoked;
mod rules;
mod secrets;
mod services;
mod source;
mod stamp;
mod store;
mod watch;

use std::{collections::BTreeMap, fmt, path::Path};

use serde::Deserialize;
use writgate_api::status::GuardSetup;
use writgate_core::{
    caps::{Caps, Timing},
    keys::Role,
    limits::Limit,
    names::{ActionName, AgentName, ConnectionName},
};
use writgate_egress::{ConnectionConfig, GuardConfig};
use writgate_gate::{Access, AdvisorConfig, PublicUrl};
use writgate_identity::{Oidc, workload::IssuerConfig};
use writgate_problem::{CommandCode, Problem};
use writgate_sandbox::Sandbox;

pub use self::{
    actions::ActionTable,
    digests::{ConfigDigests, DigestsOnDisk, policy_digest},
    edit::{NewTable, edit},
    holder::Holder,
    identities::{AgentTable, IdentityTables, Label, PersonTable, ScraperTable},
    keys::{
        ROLES, SIGNING_KEY, key_file, other_role, public_file, random, random_token, read_keys,
    },
    listen::Listen,
    login::LOGIN_KEY,
    off_switch::OffLines,
    paths::{Paths, PathsTable},
    revoked::{REVOKED_TABLE, RevokedKeys, mark_revoked},
    rules::{packaged_schema, policy_files},
    source::Source,
    store::{ServerLock, StoreConfig, StoreTable},
    watch::{IdentityWatch, ScraperWatch},
};

pub const FILE_NAME: &str = "writgate.toml";

pub struct Config {
    pub tables: Tables,
    pub paths: Paths,
    source: Source,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tables {
    /// `false` stops every write.
    #[serde(default = "enabled_by_default")]
    pub enabled: bool,
    pub public_url: Option<PublicUrl>,
    pub listen: Listen,
    paths: PathsTable,
    pub store: StoreTable,
    pub caps: Caps,
    pub timing: Timing,
    pub agents: BTreeMap<AgentName, AgentTable>,
    issuers: BTreeMap<String, IssuerConfig>,
    advisor: Option<AdvisorConfig>,
    pub people: BTreeMap<Label, PersonTable>,
    pub access: Access,
    oidc: Option<Oidc>,
    pub scrapers: BTreeMap<Label, ScraperTable>,
    revoked: revoked::RevokedTable,
    pub notify: Vec<writgate_notify::ChannelConfig>,
    pub connections: BTreeMap<ConnectionName, ConnectionConfig>,
    pub guards: BTreeMap<String, GuardConfig>,
    pub actions: BTreeMap<ActionName, ActionTable>,
    pub limits: Vec<Limit>,
}

fn enabled_by_default() -> bool {
    true
}

impl Config {
    /// Refuses every mistake that the file alone can show.
    pub fn load(path: &Path) -> Result<Self, Problem> {
        let source = Source::read(path)?;
        // Taking an empty file for a config without actions would deny every waiting proposal.
        if source.text.trim().is_empty() {
            let problem = source.problem(&[], "the config is empty");
            return Err(
                problem.help("restore the file; for a new one, remove it and run `writgate init`")
            );
        }
        Self::parse(source)
    }

    /// For a process that runs `only` that role, or else both.
    pub fn load_for(path: &Path, only: Option<Role>) -> Result<Self, Problem> {
        let mut config = Self::load(path)?;
        config.paths.act_as(only.unwrap_or(Role::Gate));
        Ok(config)
    }

    fn parse(source: Source) -> Result<Self, Problem> {
        let mut tables: Tables =
            source.parse().map_err(|problem| actions::unquoted_name(&source).unwrap_or(problem))?;
        for guard in tables.guards.values_mut() {
            guard.start_paths_at(files::folder_of(&source.path));
        }
        let paths = std::mem::take(&mut tables.paths).resolve(&source.path);
        let config = Self { tables, paths, source };
        let checks = [
            config.tables.listen.check(&config.source),
            config.store().map(drop),
            config.paths.check(&config.source),
            config.check_amounts(),
            config.identity_tables().check_keys(&config.source),
            config.check_services(),
            config.oidc().map(drop),
            config.channels(None).map(drop),
            config.principals().map(drop),
            config.egress().map(drop),
            config.check_personal_connections(),
        ];
        let actions = config.tables.actions.keys().map(|name| config.connection_of(name).map(drop));
        Problem::all(checks.into_iter().chain(actions).filter_map(Result::err))?;
        Ok(config)
    }

    pub fn path(&self) -> &Path {
        &self.source.path
    }

    /// A mistake at the key with this path, such as `["limits", "0", "max"]`.
    pub fn problem(&self, keys: &[&str], message: impl fmt::Display) -> Problem {
        self.source.problem(keys, message)
    }

    /// The guards as the status page describes them.
    pub fn guard_setups(&self) -> Vec<GuardSetup> {
        let setups = self.tables.guards.iter().map(|(name, guard)| {
            let guarded =
                self.tables.connections.iter().filter(|(_, it)| it.guards().contains(name));
            let mut config = serde_json::json!(guard).as_object().cloned().unwrap_or_default();
            config.retain(|_, value| !value.is_null());
            let connections = guarded.map(|(connection, _)| connection.clone()).collect();
            GuardSetup { name: name.clone(), connections, config }
        });
        setups.collect()
    }

    pub fn sandbox(&self) -> Result<Sandbox, Problem> {
        self.sandbox_of(None)
    }

    /// With split roles, the sandbox caches compiled code in the folder named `service`.
    pub fn sandbox_of(&self, service: Option<&str>) -> Result<Sandbox, Problem> {
        Sandbox::new(&self.tables.caps, self.paths.cache_of(service))
            .map_err(|error| Problem::other(CommandCode::NoSandbox, error))
    }

    /// People write 0 to mean "no limit", and would get a gate that lets nothing through.
    fn check_amounts(&self) -> Result<(), Problem> {
        let Tables { caps, timing, .. } = &self.tables;
        let zeros = [
            ("caps", "request_bytes", caps.request_bytes == 0),
            ("caps", "nesting", caps.nesting == 0),
            ("caps", "reason_chars", caps.reason_chars == 0),
            ("caps", "pending_per_agent", caps.pending_per_agent == 0),
            ("caps", "runs_per_agent", caps.runs_per_agent == 0),
            ("caps", "component_bytes", caps.component_bytes == 0),
            ("caps", "guest_memory_bytes", caps.guest_memory_bytes == 0),
            ("caps", "guest_cpu", caps.guest_cpu.0.is_zero()),
            ("caps", "reply_bytes", caps.reply_bytes == 0),
            ("caps", "host_calls", caps.host_calls == 0),
            ("caps", "connections", caps.connections == 0),
            ("caps", "waits_per_agent", caps.waits_per_agent == 0),
            ("caps", "halts_per_agent", caps.halts_per_agent == 0),
            ("caps", "instances", caps.instances == 0),
            ("caps", "handler_memory_bytes", caps.handler_memory_bytes == 0),
            ("caps", "request_memory_bytes", caps.request_memory_bytes == 0),
            ("caps", "rereads_per_connection", caps.rereads_per_connection == 0),
            ("caps", "refusal_bytes_per_hour", caps.refusal_bytes_per_hour == 0),
            ("timing", "planning", timing.planning.0.is_zero()),
            ("timing", "pending", timing.pending.0.is_zero()),
            ("timing", "allowed_grant", timing.allowed_grant.0.is_zero()),
            ("timing", "approved_grant", timing.approved_grant.0.is_zero()),
            ("access", "session", self.tables.access.session.is_some_and(|life| life.0.is_zero())),
            ("timing", "lease", timing.lease.0.is_zero()),
        ];
        Problem::all(zeros.into_iter().filter(|(_, _, is_zero)| *is_zero).map(|(table, key, _)| {
            self.problem(&[table, key], format!("`{key}` must be more than zero"))
                .help("zero does not mean unlimited; remove the line to get the default")
        }))
    }
}

#[cfg(test)]
mod tests;
