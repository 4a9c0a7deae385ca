//! What the commands for agents, people and scrapers share: making, listing and revoking keys.

use std::{collections::HashSet, time::SystemTime};

use miette::Result;
use serde_json::json;
use writgate_admin::identities::{Member, NewKey, id};
use writgate_config::{Holder, Label};
use writgate_core::{
    digest::Digest,
    identity::KeyHash,
    text::visible,
    time::{Period, Timestamp},
};

use crate::{context::Context, table::Table};

#[derive(clap::Args)]
pub(crate) struct Lifetime {
    /// When the key stops working: a length of time like 90d, or a time like 2030-01-31T12:00:00Z
    #[arg(long, value_name = "WHEN", value_parser = future_time)]
    expires: Option<Timestamp>,
}

#[derive(clap::Subcommand)]
pub(crate) enum KeyCommand {
    /// Print a further key, once. The old keys go on working until they expire or are revoked
    #[command(
        after_help = "Examples:\n  writgate agent rotate support-bot --overlap 24h --expires 90d\n  writgate person rotate ann"
    )]
    Rotate {
        name: String,
        /// Let the old keys expire after this long
        #[arg(long, value_name = "PERIOD")]
        overlap: Option<Period>,
        #[command(flatten)]
        lifetime: Lifetime,
    },
    /// Take back one key, for good
    #[command(
        after_help = "Examples:\n  writgate agent revoke support-bot 3f1e9a7b2c40\n  writgate person revoke ann 9c04d17e55ab"
    )]
    Revoke {
        name: String,
        /// The key's id, as `list` shows it
        key_id: String,
    },
}

fn now() -> Timestamp {
    SystemTime::now().into()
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

pub(super) fn add(
    context: &Context,
    holder: Holder,
    name: &str,
    table: toml_edit::Table,
    lifetime: &Lifetime,
) -> Result<()> {
    let member = Member { config: context.config_path(), holder, name };
    print(context, &member.add(table, lifetime.expires)?)
}

pub(super) fn remove(context: &Context, holder: Holder, name: &str) -> Result<()> {
    Member { config: context.config_path(), holder, name }.remove(&context.warn())?;
    let text = format!("Removed {}.", visible(name));
    context.output.result(&json!({ "removed": name }), text)?;
    warn_if_broken(context);
    Ok(())
}

impl KeyCommand {
    pub(super) fn run(self, context: &Context, holder: Holder) -> Result<()> {
        let (Self::Rotate { name, .. } | Self::Revoke { name, .. }) = &self;
        let member = Member { config: context.config_path(), holder, name };
        match &self {
            Self::Rotate { overlap, lifetime, .. } => {
                print(context, &member.rotate(*overlap, lifetime.expires)?)
            }
            Self::Revoke { key_id, .. } => {
                let id = key_id.trim().to_lowercase();
                let left = member.revoke(&id, &context.warn())?;
                let text = format!("Revoked key {id} of {}. Keys left: {left}.", visible(name));
                context
                    .output
                    .result(&json!({ "name": name, "revoked": id, "keys_left": left }), text)?;
                warn_if_broken(context);
                Ok(())
            }
        }
    }
}

fn print(context: &Context, new: &NewKey) -> Result<()> {
    let NewKey { name, key, key_id, .. } = new;
    context.output.result(new, key)?;
    context.output.note(format_args!(
        "That is key {key_id} of {name}. It is not kept, and cannot be shown again."
    ));
    warn_if_broken(context);
    Ok(())
}

/// Keys can be edited even if the config has a mistake elsewhere. This tells the operator of it.
fn warn_if_broken(context: &Context) {
    let loaded = context.config().map_err(Into::into).and_then(|config| config.check_rules());
    let Err(report) = loaded else { return };
    let report = writgate_problem::render(report.as_ref());
    context.output.warn(format_args!("a running gate takes the change, but none starts or reloads until this is mended:\n{report}"));
}

pub(super) fn list(context: &Context, holder: Holder) -> Result<()> {
    let config = context.config()?;
    let (tables, revoked) = (config.identity_tables(), config.revoked_keys());
    let detail = match holder {
        Holder::Agent => "attributes",
        Holder::Person => "groups",
        Holder::Scraper => "",
    };
    let mut table = Table::new(["NAME", "KEY", "EXPIRES", &detail.to_uppercase()]);
    let mut listed = Vec::new();
    for (_, name, keys) in tables.holders().filter(|(kind, ..)| *kind == holder) {
        let (mut member, mut words) = (json!({ "name": name }), Vec::new());
        if let (Holder::Agent, Some(agent)) = (holder, tables.agents.get(name)) {
            member[detail] = json!(agent.attributes);
            words.extend(agent.attributes.iter().map(|(name, value)| format!("{name}={value}")));
            words.extend(agent.jwt.iter().map(|jwt| format!("(tokens of {})", jwt.issuer)));
        }
        if let (Holder::Person, Some(person)) = (holder, tables.people.get(&Label(name.into()))) {
            words.extend(person.groups.iter().map(Label::to_string));
            member[detail] = json!(words);
        }
        for [id, expires] in columns(keys, &revoked) {
            table.row([&name, &id, &expires, &words.join(", ")]);
        }
        let keys = keys.iter().map(|KeyHash { hash, expires }| {
            json!({ "id": id(hash), "expires": expires, "revoked": revoked.contains(hash) })
        });
        member["keys"] = keys.collect();
        listed.push(member);
    }
    context.output.result(&json!({ holder.table(): listed }), table)
}

/// Each key's id and expiry, as `list` shows them. A holder without a key still has a row.
fn columns(keys: &[KeyHash], revoked: &HashSet<Digest>) -> Vec<[String; 2]> {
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
