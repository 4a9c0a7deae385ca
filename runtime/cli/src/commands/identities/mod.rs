//! `writgate agent`, `person` and `scraper`: their command lines, and what the three differ in.

mod keys;

use miette::Result;
use toml_edit::{Array, InlineTable, Table, Value};
use writgate_config::{Holder, Label};
use writgate_core::names::AgentName;
use writgate_problem::{CommandCode, Problem};

use self::keys::{KeyCommand, Lifetime};
use crate::context::Context;

#[derive(clap::Subcommand)]
pub(crate) enum AgentCommand {
    /// Add an agent and print its key, once
    #[command(after_help = "\
Examples:
  writgate agent add support-bot > support-bot.key
  writgate agent add support-bot --attribute tenant=acme --attribute tier:=2 --expires 90d")]
    Add {
        name: AgentName,
        /// For policy to read. NAME=TEXT, or NAME:=VALUE for a number, true, false or a list
        #[arg(long = "attribute", value_name = "NAME=TEXT", value_parser = attribute)]
        attributes: Vec<(String, Value)>,
        #[command(flatten)]
        lifetime: Lifetime,
    },
    /// List the agents and their keys
    List,
    /// Remove an agent with all its keys
    Remove { name: String },
    #[command(flatten)]
    Key(KeyCommand),
}

#[derive(clap::Subcommand)]
pub(crate) enum PersonCommand {
    /// Add a person and print their key, once
    #[command(
        after_help = "Example:\n  writgate person add owner@example.com --group finance --group oncall"
    )]
    Add {
        name: Label,
        /// A group that policy can name in @approvers
        #[arg(long = "group", value_name = "GROUP")]
        groups: Vec<Label>,
        /// What single sign-on calls them, if not NAME
        #[arg(long = "login", value_name = "LOGIN")]
        logins: Vec<Label>,
        /// They never use single sign-on
        #[arg(long, conflicts_with = "logins")]
        key_only: bool,
        #[command(flatten)]
        lifetime: Lifetime,
    },
    /// List the people and their keys
    List,
    /// Remove a person with all their keys and linked accounts
    Remove { name: String },
    #[command(flatten)]
    Key(KeyCommand),
}

impl AgentCommand {
    pub(crate) fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Add { name, attributes, lifetime } => {
                let mut given = InlineTable::new();
                for (attribute, value) in attributes {
                    if given.insert(&attribute, value).is_some() {
                        let message = format!("the attribute `{attribute}` is given twice");
                        Err(Problem::bad_input(CommandCode::Usage, message))?;
                    }
                }
                let table = Table::from_iter((!given.is_empty()).then_some(("attributes", given)));
                keys::add(context, Holder::Agent, &name, table, &lifetime)
            }
            Self::List => keys::list(context, Holder::Agent),
            Self::Remove { name } => keys::remove(context, Holder::Agent, &name),
            Self::Key(command) => command.run(context, Holder::Agent),
        }
    }
}

impl PersonCommand {
    pub(crate) fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Add { name, groups, logins, key_only, lifetime } => {
                let groups: Array = groups.into_iter().map(|group| group.0).collect();
                let logins: Array = logins.into_iter().map(|login| login.0).collect();
                let logins = (key_only || !logins.is_empty()).then_some(("logins", logins));
                let groups = (!groups.is_empty()).then_some(("groups", groups));
                let table = Table::from_iter(groups.into_iter().chain(logins));
                keys::add(context, Holder::Person, &name.0, table, &lifetime)
            }
            Self::List => keys::list(context, Holder::Person),
            Self::Remove { name } => {
                keys::remove(context, Holder::Person, &name)?;
                super::block_on(super::connection::unlink_person(context, &name))
            }
            Self::Key(command) => command.run(context, Holder::Person),
        }
    }
}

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
    Remove { name: String },
    #[command(flatten)]
    Key(KeyCommand),
}

impl ScraperCommand {
    pub(crate) fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Add { name, lifetime } => {
                keys::add(context, Holder::Scraper, &name.0, Table::new(), &lifetime)
            }
            Self::List => keys::list(context, Holder::Scraper),
            Self::Remove { name } => keys::remove(context, Holder::Scraper, &name),
            Self::Key(command) => command.run(context, Holder::Scraper),
        }
    }
}

/// `tenant=42` is a text like `tenant=acme`: policy needs one type for an attribute, so none is guessed.
fn attribute(given: &str) -> Result<(String, Value), String> {
    let split = given.split_once('=').filter(|(name, _)| !matches!(*name, "" | ":"));
    let (name, value) = split.ok_or("write it like tenant=acme")?;
    let Some(name) = name.strip_suffix(':') else { return Ok((name.into(), value.into())) };
    match value.parse() {
        Ok(
            value @ (Value::Integer(_) | Value::Boolean(_) | Value::String(_) | Value::Array(_)),
        ) => Ok((name.into(), value)),
        _ => {
            Err(r#"after `:=` comes a whole number, true, false or a list like ["a", "b"]"#.into())
        }
    }
}
