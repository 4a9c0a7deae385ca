//! `writgate scraper …`: keys that read `/metrics` and nothing else.

use miette::Result;
use serde_json::json;
use toml_edit::Table as TomlTable;
use writgate_config::{Holder, Label};
use writgate_problem::Exit;

use super::keys::{
    Lifetime, Revoke, Rotate, {self},
};
use crate::{context::Context, table::Table};

#[derive(clap::Subcommand)]
pub(crate) enum ScraperCommand {
    /// Add a scraper and print its key, once
    #[command(after_help = "Example:\n  writgate scraper add prometheus > writgate.key")]
    Add {
        name: Label,
        #[command(flatten)]
        lifetime: Lifetime,
    },
    /// List the scrapers and their keys
    List,
    /// Remove a scraper with all its keys
    Remove {
        name: String,
    },
    Rotate(Rotate),
    Revoke(Revoke),
}

impl ScraperCommand {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Add { name, lifetime } => {
                keys::add(context, Holder::Scraper, &name.0, TomlTable::new(), &lifetime)
            }
            Self::List => list(context),
            Self::Remove { name } => keys::remove(context, Holder::Scraper, &name),
            Self::Rotate(command) => command.run(context, Holder::Scraper),
            Self::Revoke(command) => command.run(context, Holder::Scraper),
        }?;
        Ok(Exit::Success)
    }
}

fn list(context: &Context) -> Result<()> {
    let (mut table, mut listed) = (Table::new(["NAME", "KEY", "EXPIRES"]), Vec::new());
    let config = context.config()?;
    let revoked = config.revoked_keys();
    for (Label(name), scraper) in &config.tables.scrapers {
        for [id, expires] in keys::columns(&scraper.keys, &revoked) {
            table.row([name, &id, &expires]);
        }
        listed.push(json!({ "name": name, "keys": keys::listed(&scraper.keys, &revoked) }));
    }
    context.output.result(&json!({ "scrapers": listed }), table)
}
