//! Tells whether the files still say what a process has loaded.

use std::{collections::BTreeMap, path::Path, time::SystemTime};

use serde_json::{Map, Value};
use writgate_api::in_force::Digests;
use writgate_core::digest::Digest;
use writgate_policy::PolicyFile;
use writgate_problem::Problem;

use crate::{
    Config, policy_files, revoked::REVOKED_TABLE, rules::policy_paths, source::Source,
    stamp::UntilChanged,
};

/// A running process follows these without a reload.
const IDENTITY_TABLES: [&str; 4] = ["agents", "people", "scrapers", REVOKED_TABLE];

/// What a config says, whatever its comments, order and spelling.
#[derive(Clone, PartialEq, Eq)]
pub struct ConfigDigests {
    settings: Digest,
    pub identities: Digest,
    /// By action.
    pub pins: BTreeMap<String, String>,
}

impl ConfigDigests {
    fn of(source: &Source) -> Result<Self, Problem> {
        let mut tables: Map<String, Value> = source.parse()?;
        let identities = IDENTITY_TABLES.map(|name| tables.shift_remove(name).unwrap_or_default());
        let actions =
            tables.get_mut("actions").and_then(Value::as_object_mut).into_iter().flatten();
        let pins = actions.filter_map(|(name, table)| {
            Some((name.clone(), table.as_object_mut()?.shift_remove("pin")?.as_str()?.into()))
        });
        let pins = pins.collect();
        Ok(Self { settings: digest(tables.into()), identities: digest(identities.into()), pins })
    }

    pub fn with_policy(&self, policy: Option<Digest>) -> Digests {
        Digests { config: self.settings, pins: digest(serde_json::json!(self.pins)), policy }
    }
}

fn digest(mut value: Value) -> Digest {
    value.sort_all_objects();
    Digest::of(value.to_string())
}

pub fn policy_digest(folder: &Path) -> Result<Digest, Problem> {
    Ok(PolicyFile::digest(&policy_files(folder)?))
}

/// What the files say now, for a process that asks often. `None` where they cannot be read.
#[derive(Default)]
pub struct DigestsOnDisk {
    config: UntilChanged<ConfigDigests>,
    policy: UntilChanged<Digest>,
}

impl DigestsOnDisk {
    pub fn config(&mut self, path: &Path) -> Option<ConfigDigests> {
        let read = || ConfigDigests::of(&Source::read(path).ok()?).ok();
        self.config.get(vec![path.into()], SystemTime::now(), read)
    }

    pub fn policy(&mut self, folder: &Path) -> Option<Digest> {
        let files = policy_paths(folder).ok()?;
        self.policy.get(files, SystemTime::now(), || policy_digest(folder).ok())
    }
}

impl Config {
    pub fn digests(&self) -> Result<ConfigDigests, Problem> {
        ConfigDigests::of(&self.source)
    }
}
