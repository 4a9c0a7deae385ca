//! Gives out and takes back static keys. The config keeps only their hashes.

use std::{path::Path, time::SystemTime};

use serde::Serialize;
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike, Value};
use writgate_config::{Holder, Paths, REVOKED_TABLE, random_token};
use writgate_core::{
    code::Code,
    digest::Digest,
    time::{Period, Timestamp},
};
use writgate_problem::{CommandCode, FileResult, Problem, Warn};

const KEY_ID_DIGITS: usize = 12;

/// Names a key without giving it away: the start of its hash.
pub fn id(hash: &Digest) -> String {
    hash.hex().chars().take(KEY_ID_DIGITS).collect()
}

/// A key that was just made. Only its hash is kept.
#[derive(Serialize)]
pub struct NewKey {
    pub name: String,
    pub key: String,
    pub key_id: String,
    expires: Option<Timestamp>,
}

impl NewKey {
    fn new(holder: Holder, name: &str, expires: Option<Timestamp>) -> Result<Self, Problem> {
        let key = random_token(holder.prefix())?;
        Ok(Self { name: name.into(), key_id: id(&Digest::of(&key)), key, expires })
    }

    fn entry(&self) -> InlineTable {
        let hash = ("hash", Digest::of(&self.key).to_string());
        let expires = self.expires.map(|time| ("expires", time.to_string()));
        std::iter::once(hash).chain(expires).collect()
    }
}

/// An agent, a person or a scraper in the config file `config`.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub config: &'a Path,
    pub holder: Holder,
    pub name: &'a str,
}

impl Member<'_> {
    /// `table` has the new member's settings other than `keys`.
    pub fn add(self, mut table: Table, expires: Option<Timestamp>) -> Result<NewKey, Problem> {
        let key = NewKey::new(self.holder, self.name, expires)?;
        table.insert("keys", toml_edit::value(Array::from_iter([key.entry()])));
        writgate_config::edit(self.config, |document| {
            let members = self.members(document)?;
            if members.contains_key(self.name) {
                let (Self { holder, name, .. }, command) = (self, self.holder.command());
                let message = format!("there is already {} named `{name}`", holder.with_article());
                return Err(Problem::bad_input(CommandCode::AlreadyExists, message)
                    .help(format!("`writgate {command} rotate {name}` gives a further key")));
            }
            members.insert(self.name, Item::Table(table));
            Ok(key)
        })
    }

    /// Removes a member, and revokes all their keys.
    pub fn remove(self, warn: Warn) -> Result<(), Problem> {
        self.record_revoked(warn, |document| {
            let keys = self.keys(document).ok();
            let hashes = keys.iter().flat_map(|keys| keys.iter()).filter_map(hash).collect();
            let members = self.members(document)?;
            members.remove(self.name).map(|_| hashes).ok_or_else(|| self.unknown(members))
        })
    }

    /// Adds a key. With an `overlap`, the old keys expire after that time at the latest.
    pub fn rotate(
        self,
        overlap: Option<Period>,
        expires: Option<Timestamp>,
    ) -> Result<NewKey, Problem> {
        let key = NewKey::new(self.holder, self.name, expires)?;
        writgate_config::edit(self.config, |document| {
            let keys = self.keys(document)?;
            if let Some(Period(overlap)) = overlap {
                let end = Timestamp::from(SystemTime::now()) + overlap;
                for old in keys.iter_mut().filter_map(Value::as_inline_table_mut) {
                    if expiry(old).is_none_or(|expires| expires > end) {
                        old.insert("expires", end.to_string().into());
                        old.fmt();
                    }
                }
            }
            keys.push(key.entry());
            Ok(key)
        })
    }

    /// Returns how many keys the member has left.
    pub fn revoke(self, key_id: &str, warn: Warn) -> Result<usize, Problem> {
        let mut left = 0;
        self.record_revoked(warn, |document| {
            let keys = self.keys(document)?;
            let id_of = |key: &Value| hash(key).as_ref().map(id);
            let Some(index) = keys.iter().position(|key| id_of(key).as_deref() == Some(key_id))
            else {
                // The error does not repeat `key_id`: the user may have typed the key itself.
                let ids: Vec<_> = keys.iter().filter_map(id_of).collect();
                let message = format!("`{}` has no key with that id", self.name);
                return Err(Problem::bad_input(CommandCode::UnknownKey, message)
                    .help(format!("the ids of its keys are [{}]", ids.join(", "))));
            };
            let removed = keys.remove(index);
            left = keys.len();
            Ok(Vec::from_iter(hash(&removed)))
        })?;
        Ok(left)
    }

    /// Records as revoked the keys that `take_out` removes from the config and returns.
    fn record_revoked(
        self,
        warn: Warn,
        take_out: impl FnOnce(&mut DocumentMut) -> Result<Vec<Digest>, Problem>,
    ) -> Result<(), Problem> {
        let owner = format!("{} {}", self.holder.command(), self.name);
        let keys = writgate_config::edit(self.config, |document| {
            let keys = take_out(document)?;
            for key in &keys {
                let table = document.entry(REVOKED_TABLE).or_insert_with(toml_edit::table);
                let table =
                    table.as_table_like_mut().ok_or_else(|| wrong_type(REVOKED_TABLE, "table"))?;
                table.insert(&key.to_string(), toml_edit::value(&owner));
            }
            Ok(keys)
        })?;
        let marked = Paths::load_lenient(self.config).and_then(|Paths { state, .. }| {
            let marked = keys.iter().try_for_each(|key| writgate_config::mark_revoked(&state, key));
            marked.or_cannot("write to", &state)
        });
        if let Err(problem) = marked {
            warn(format!(
                "until a gate has read this config, an earlier one would undo this: {problem}"
            ));
        }
        Ok(())
    }

    fn keys(self, document: &mut DocumentMut) -> Result<&mut Array, Problem> {
        let members = self.members(document)?;
        if !members.contains_key(self.name) {
            return Err(self.unknown(members));
        }
        let member = members.get_mut(self.name).and_then(Item::as_table_like_mut);
        let member = member.ok_or_else(|| wrong_type(self.name, "table"))?;
        let keys = member.entry("keys").or_insert(toml_edit::value(Array::new()));
        // `[[agents.NAME.keys]]` is another way to write the same list.
        keys.make_value();
        keys.as_array_mut().ok_or_else(|| wrong_type("keys", "list"))
    }

    fn members(self, document: &mut DocumentMut) -> Result<&mut dyn TableLike, Problem> {
        let mut implicit = Table::new();
        implicit.set_implicit(true);
        let members = document.entry(self.holder.table()).or_insert(Item::Table(implicit));
        members.as_table_like_mut().ok_or_else(|| wrong_type(self.holder.table(), "table"))
    }

    fn unknown(self, members: &dyn TableLike) -> Problem {
        let (name, command) = (self.name, self.holder.command());
        let known = members.iter().map(|(name, _)| name);
        Problem::bad_input(Code::UnknownName, format!("the config has no {command} named `{name}`"))
            .suggest(name, known, format!("`writgate {command} list` shows the names"))
    }
}

fn expiry(key: &InlineTable) -> Option<Timestamp> {
    match key.get("expires")? {
        Value::Datetime(time) => time.value().to_string().parse().ok(),
        other => other.as_str()?.parse().ok(),
    }
}

fn hash(key: &Value) -> Option<Digest> {
    key.as_inline_table()?.get("hash")?.as_str()?.parse().ok()
}

fn wrong_type(key: &str, shape: &str) -> Problem {
    Problem::bad_input(CommandCode::BadConfig, format!("`{key}` in the config is not a {shape}"))
        .help("run `writgate check`")
}
