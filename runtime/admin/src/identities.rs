//! Gives out and takes back static keys. The config keeps only their hashes.

use std::{path::Path, time::SystemTime};

use serde::Serialize;
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike, Value};
use writgate_config::{Holder, Paths, REVOKED_TABLE, random_token};
use writgate_core::{
    digest::Digest,
    time::{Period, Timestamp},
};
use writgate_problem::{FileResult, Problem, Warn};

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

/// `table` has the new member's settings other than `keys`.
pub fn add(
    config: &Path,
    holder: Holder,
    name: &str,
    mut table: Table,
    expires: Option<Timestamp>,
) -> Result<NewKey, Problem> {
    let key = NewKey::new(holder, name, expires)?;
    table.insert("keys", toml_edit::value(Array::from_iter([key.entry()])));
    writgate_config::edit(config, |document| {
        let members = members(document, holder)?;
        if members.contains_key(name) {
            let message = format!("there is already {} named `{name}`", holder.with_article());
            return Err(Problem::bad_input("already-exists", message).help(format!(
                "`writgate {} rotate {name}` gives a further key",
                holder.command()
            )));
        }
        members.insert(name, Item::Table(table));
        Ok(key)
    })
}

/// Removes a member, and revokes all their keys.
pub fn remove(config: &Path, holder: Holder, name: &str, warn: Warn) -> Result<(), Problem> {
    record_revoked(config, holder, name, warn, |document| {
        let keys = keys_of(document, holder, name).ok();
        let hashes = keys.iter().flat_map(|keys| keys.iter()).filter_map(hash).collect();
        let members = members(document, holder)?;
        members.remove(name).map(|_| hashes).ok_or_else(|| unknown(holder, name, members))
    })
}

/// Adds a key. With an `overlap`, the old keys expire after that time at the latest.
pub fn rotate(
    config: &Path,
    holder: Holder,
    name: &str,
    overlap: Option<Period>,
    expires: Option<Timestamp>,
) -> Result<NewKey, Problem> {
    let key = NewKey::new(holder, name, expires)?;
    writgate_config::edit(config, |document| {
        let keys = keys_of(document, holder, name)?;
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
pub fn revoke(
    config: &Path,
    holder: Holder,
    name: &str,
    key_id: &str,
    warn: Warn,
) -> Result<usize, Problem> {
    let mut left = 0;
    record_revoked(config, holder, name, warn, |document| {
        let keys = keys_of(document, holder, name)?;
        let id_of = |key: &Value| hash(key).as_ref().map(id);
        let Some(index) = keys.iter().position(|key| id_of(key).as_deref() == Some(key_id)) else {
            // What was typed is not repeated: it may be the key itself.
            let ids: Vec<_> = keys.iter().filter_map(id_of).collect();
            let message = format!("`{name}` has no key with that id");
            return Err(Problem::bad_input("unknown-key", message)
                .help(format!("the ids of its keys are [{}]", ids.join(", "))));
        };
        let removed = keys.remove(index);
        left = keys.len();
        Ok(Vec::from_iter(hash(&removed)))
    })?;
    Ok(left)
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

/// `take_out` removes keys from the config, and returns their hashes. They are then recorded as revoked.
fn record_revoked(
    config: &Path,
    holder: Holder,
    name: &str,
    warn: Warn,
    take_out: impl FnOnce(&mut DocumentMut) -> Result<Vec<Digest>, Problem>,
) -> Result<(), Problem> {
    let keys = writgate_config::edit(config, |document| {
        let keys = take_out(document)?;
        for key in &keys {
            let table = document.entry(REVOKED_TABLE).or_insert_with(toml_edit::table);
            let table =
                table.as_table_like_mut().ok_or_else(|| misshapen(REVOKED_TABLE, "table"))?;
            table
                .insert(&key.to_string(), toml_edit::value(format!("{} {name}", holder.command())));
        }
        Ok(keys)
    })?;
    let marked = Paths::load_alone(config).and_then(|Paths { state, .. }| {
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

fn keys_of<'a>(
    document: &'a mut DocumentMut,
    holder: Holder,
    name: &str,
) -> Result<&'a mut Array, Problem> {
    let members = members(document, holder)?;
    if !members.contains_key(name) {
        return Err(unknown(holder, name, members));
    }
    let member = members.get_mut(name).and_then(Item::as_table_like_mut);
    let member = member.ok_or_else(|| misshapen(name, "table"))?;
    let keys = member.entry("keys").or_insert(toml_edit::value(Array::new()));
    // `[[agents.NAME.keys]]` is another way to write the same list.
    keys.make_value();
    keys.as_array_mut().ok_or_else(|| misshapen("keys", "list"))
}

fn members(document: &mut DocumentMut, holder: Holder) -> Result<&mut dyn TableLike, Problem> {
    let mut implicit = Table::new();
    implicit.set_implicit(true);
    let members = document.entry(holder.table()).or_insert(Item::Table(implicit));
    members.as_table_like_mut().ok_or_else(|| misshapen(holder.table(), "table"))
}

fn unknown(holder: Holder, name: &str, members: &dyn TableLike) -> Problem {
    let command = holder.command();
    Problem::bad_input("unknown-name", format!("the config has no {command} named `{name}`"))
        .suggest(
            name,
            members.iter().map(|(name, _)| name),
            format!("`writgate {command} list` shows the names"),
        )
}

fn misshapen(key: &str, shape: &str) -> Problem {
    Problem::bad_input("bad-config", format!("`{key}` in the config is not a {shape}"))
        .help("run `writgate check`")
}
