//! Gives out and takes back static keys. The config keeps only their hashes.

use std::{collections::HashSet, time::SystemTime};

use miette::Result;
use serde_json::json;
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike, Value};
use writgate_config::{Holder, Paths, REVOKED_TABLE, random};
use writgate_core::{
    digest::Digest,
    identity::KeyHash,
    text::visible,
    time::{Period, Timestamp},
};
use writgate_problem::Problem;

use crate::context::Context;

const KEY_ID_DIGITS: usize = 12;

#[derive(clap::Args)]
pub(crate) struct Lifetime {
    /// When the key stops working: a length of time like 90d, or a time like 2030-01-31T12:00:00Z
    #[arg(long, value_name = "WHEN", value_parser = future_time)]
    expires: Option<Timestamp>,
}

/// Print a further key, once. The old keys go on working until they expire or are revoked
#[derive(clap::Args)]
#[command(after_help = "Example:\n  writgate agent rotate support-bot --overlap 24h --expires 90d")]
pub(crate) struct Rotate {
    name: String,
    /// Let the old keys expire after this long
    #[arg(long, value_name = "PERIOD")]
    overlap: Option<Period>,
    #[command(flatten)]
    lifetime: Lifetime,
}

/// Take back one key, for good
#[derive(clap::Args)]
#[command(after_help = "Example:\n  writgate agent revoke support-bot 3f1e9a7b2c40")]
pub(crate) struct Revoke {
    name: String,
    /// The key's id, as `list` shows it
    key_id: String,
}

pub(super) fn now() -> Timestamp {
    SystemTime::now().into()
}

/// Names a key without giving it away: the start of its hash.
pub(super) fn id(hash: &Digest) -> String {
    hash.hex().chars().take(KEY_ID_DIGITS).collect()
}

/// Each key's id and expiry, as `list` shows them. A holder without a key still has a row.
pub(super) fn columns(keys: &[KeyHash], revoked: &HashSet<Digest>) -> Vec<[String; 2]> {
    let expiry = |key: &KeyHash| match key.expires {
        _ if revoked.contains(&key.hash) => "revoked".into(),
        None => "never".into(),
        Some(time) if time <= now() => "expired".into(),
        Some(time) => time.to_string(),
    };
    match keys {
        [] => vec![["none".into(), String::new()]],
        keys => keys.iter().map(|key| [id(&key.hash), expiry(key)]).collect(),
    }
}

/// As `list --json` gives them.
pub(super) fn listed(keys: &[KeyHash], revoked: &HashSet<Digest>) -> Vec<serde_json::Value> {
    let listed = |KeyHash { hash, expires }: &KeyHash| json!({ "id": id(hash), "expires": expires, "revoked": revoked.contains(hash) });
    keys.iter().map(listed).collect()
}

fn future_time(given: &str) -> Result<Timestamp, &'static str> {
    let time = given.parse().map(|Period(period)| now() + period).or_else(|_| given.parse());
    match time {
        Ok(time) if time > now() => Ok(time),
        Ok(_) => Err("that time has passed"),
        Err(_) => Err(
            "write a length of time like 90d, or a time with its zone like 2030-01-31T12:00:00Z",
        ),
    }
}

struct NewKey {
    secret: String,
    expires: Option<Timestamp>,
}

impl NewKey {
    fn new(holder: Holder, lifetime: &Lifetime) -> Result<Self, Problem> {
        let secret = format!("{}{}", holder.prefix(), hex::encode(random::<32>()?));
        Ok(Self { secret, expires: lifetime.expires })
    }

    fn entry(&self) -> InlineTable {
        let hash = ("hash", Digest::of(&self.secret).to_string());
        std::iter::once(hash)
            .chain(self.expires.map(|time| ("expires", time.to_string())))
            .collect()
    }

    fn print(&self, context: &Context, name: &str) -> Result<()> {
        let id = id(&Digest::of(&self.secret));
        let value =
            json!({ "name": name, "key": self.secret, "key_id": id, "expires": self.expires });
        context.output.result(&value, &self.secret)?;
        context.output.note(format_args!(
            "That is key {id} of {name}. It is not kept, and cannot be shown again."
        ));
        after_edit(context);
        Ok(())
    }
}

pub(super) fn add(
    context: &Context,
    holder: Holder,
    name: &str,
    mut table: Table,
    lifetime: &Lifetime,
) -> Result<()> {
    let key = NewKey::new(holder, lifetime)?;
    table.insert("keys", toml_edit::value(Array::from_iter([key.entry()])));
    writgate_config::edit(context.config_path(), |document| {
        let members = members(document, holder)?;
        if members.contains_key(name) {
            return Err(Problem::bad_input(
                "already-exists",
                format!("there is already {} named `{name}`", holder.one()),
            )
            .help(format!("`writgate {} rotate {name}` gives a further key", holder.command())));
        }
        members.insert(name, Item::Table(table));
        Ok(())
    })?;
    key.print(context, name)
}

pub(super) fn remove(context: &Context, holder: Holder, name: &str) -> Result<()> {
    revoke(context, holder, name, |document| {
        let keys = keys_of(document, holder, name).ok();
        let hashes = keys.iter().flat_map(|keys| keys.iter()).filter_map(hash).collect();
        let members = members(document, holder)?;
        members.remove(name).map(|_| hashes).ok_or_else(|| unknown(holder, name, members))
    })?;
    context
        .output
        .result(&json!({ "removed": name }), format_args!("Removed {}.", visible(name)))?;
    after_edit(context);
    Ok(())
}

impl Rotate {
    pub(super) fn run(self, context: &Context, holder: Holder) -> Result<()> {
        let key = NewKey::new(holder, &self.lifetime)?;
        writgate_config::edit(context.config_path(), |document| {
            let keys = keys_of(document, holder, &self.name)?;
            if let Some(Period(overlap)) = self.overlap {
                let end = now() + overlap;
                for old in keys.iter_mut().filter_map(Value::as_inline_table_mut) {
                    if expiry(old).is_none_or(|expires| expires > end) {
                        old.insert("expires", end.to_string().into());
                        old.fmt();
                    }
                }
            }
            keys.push(key.entry());
            Ok(())
        })?;
        key.print(context, &self.name)
    }
}

impl Revoke {
    pub(super) fn run(self, context: &Context, holder: Holder) -> Result<()> {
        let wanted = self.key_id.trim().to_lowercase();
        let mut left = 0;
        revoke(context, holder, &self.name, |document| {
            let keys = keys_of(document, holder, &self.name)?;
            let id_of = |key: &Value| hash(key).as_ref().map(id);
            let Some(index) = keys.iter().position(|key| id_of(key).as_ref() == Some(&wanted))
            else {
                // What was typed is not repeated: it may be the key itself.
                let ids: Vec<_> = keys.iter().filter_map(id_of).collect();
                return Err(Problem::bad_input(
                    "unknown-key",
                    format!("`{}` has no key with that id", self.name),
                )
                .help(format!("the ids of its keys are [{}]", ids.join(", "))));
            };
            let removed = keys.remove(index);
            left = keys.len();
            Ok(Vec::from_iter(hash(&removed)))
        })?;
        context.output.result(
            &json!({ "name": self.name, "revoked": wanted, "keys_left": left }),
            format_args!("Revoked key {wanted} of {}. Keys left: {left}.", visible(&self.name)),
        )?;
        after_edit(context);
        Ok(())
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

/// `take_out` removes keys from the config, and returns their hashes. They are then recorded as revoked.
fn revoke(
    context: &Context,
    holder: Holder,
    name: &str,
    take_out: impl FnOnce(&mut DocumentMut) -> Result<Vec<Digest>, Problem>,
) -> Result<(), Problem> {
    let keys = writgate_config::edit(context.config_path(), |document| {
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
    let marked = Paths::load_alone(context.config_path()).and_then(|Paths { state, .. }| {
        let marked = keys.iter().try_for_each(|key| writgate_config::mark_revoked(&state, key));
        marked.map_err(|error| Problem::file("write to", &state, &error))
    });
    if let Err(problem) = marked {
        context.output.warn(format_args!(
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
    let mut headless = Table::new();
    headless.set_implicit(true);
    let members = document.entry(holder.table()).or_insert(Item::Table(headless));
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

/// A server keeps its last good config, so a mistake elsewhere would keep a revoked key alive.
fn after_edit(context: &Context) {
    if let Err(report) =
        context.config().map_err(Into::into).and_then(|config| config.check_rules())
    {
        let report = writgate_problem::render(report.as_ref());
        context
            .output
            .warn(format_args!("a running gate takes the change, but none starts or reloads until this is mended:\n{report}"));
    }
}
