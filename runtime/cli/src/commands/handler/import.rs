//! `writgate handler import`: declared handlers from an OpenAPI description or an MCP server.

use std::{
    fs,
    path::{Path, PathBuf},
};

use miette::Result;
use serde_json::json;
use writgate_authoring::import::{
    self, Options, Outcome, Overview, Selection, State, Usage, Written,
};
use writgate_problem::{CommandCode, Problem};
use writgate_schema::manifest::{Manifest, SettingType};

use crate::{commands::block_on, context::Context, table::Table};

/// Write declared handlers from an OpenAPI 3 or Swagger 2 description, or from an MCP server's tools
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  writgate handler import gitea.json --list
  writgate handler import gitea.json issueCreateComment --out handlers
  writgate handler import gitea.json 'DELETE /repos/{owner}/{repo}/branches/{branch}' --fix owner=acme
  writgate handler import gitea.json issueEditIssue --fields title,state --setting owner --choice repo
  writgate handler import --connection cluster /openapi/v2 apps_v1 --list
  writgate handler import --connection files --list
  writgate handler import --connection files write_file read_text_file

Importing again shows what has changed, keeps the earlier options, and overwrites no edit.")]
pub(crate) struct Import {
    /// The description, in JSON or YAML; `-` for stdin. With --connection, its path under that URL;
    /// an MCP connection needs none
    #[arg(value_name = "FILE", required_unless_present = "connection")]
    description: Option<PathBuf>,

    /// An operation's id, a tag, or 'METHOD /path'; or a tool's name
    #[arg(value_name = "OPERATION", required_unless_present_any = ["all", "list", "connection"])]
    operations: Vec<String>,

    /// Every operation that can be imported
    #[arg(long, conflicts_with = "operations")]
    all: bool,

    /// Write nothing, and show each operation and how sure its outcome can be
    #[arg(long)]
    list: bool,

    /// Where each handler gets its folder
    #[arg(long, short, default_value = "handlers", value_name = "DIR")]
    out: PathBuf,

    /// Fetch the description, or the list of tools, through this connection of the config
    #[arg(long, value_name = "NAME")]
    connection: Option<String>,

    /// The optional fields that the agent may give; '' for none [default: all that are safe]
    #[arg(long, value_name = "FIELDS", value_delimiter = ',')]
    fields: Option<Vec<String>>,

    /// Give a field this value in every request
    #[arg(long, value_name = "FIELD=VALUE", value_parser = assignment)]
    fix: Vec<(String, String)>,

    /// Take a field's value from a setting of the action
    #[arg(long, value_name = "FIELD", value_delimiter = ',')]
    setting: Vec<String>,

    /// Let the agent pick a field's value from a list that is a setting of the action
    #[arg(long, value_name = "FIELD", value_delimiter = ',')]
    choice: Vec<String>,

    /// Import tools as read actions or as writes [default: what their server suggests]
    #[arg(long = "as", value_name = "KIND", value_parser = ["read", "write"], requires = "connection")]
    usage: Option<String>,
}

const HINTS: &str = "That a tool only reads is its server's own claim, and a read needs nobody's approval. \
    Check each one; --as write imports a tool as a write.";

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it like owner=acme")?;
    Ok((name.trim().into(), value.into()))
}

impl Import {
    pub(crate) fn run(mut self, context: &Context) -> Result<()> {
        let usage = |message| Problem::bad_input(CommandCode::Usage, message);
        let connection = self.connection.as_ref().map(|name| context.config().map(|it| (it, name)));
        let connection = connection.transpose()?;
        let tools = match &connection {
            Some((config, name)) => {
                block_on(async { Ok(import::fetch_tools(config, name).await?) })?
            }
            None => None,
        };
        let (description, has_tools) = (self.description.take(), tools.is_some());
        let parsed;
        let (selection, base_path) = match (tools, description) {
            (Some(tools), first) => {
                self.operations.splice(..0, first.map(|it| it.to_string_lossy().into_owned()));
                (Selection::among(Box::new(tools), &self.operations)?, None)
            }
            (None, None) => {
                Err(usage("give the description's path under the URL of an HTTP connection")
                    .help("or name a connection with `kind = \"mcp\"`, to import its tools"))?
            }
            (None, Some(_)) if self.usage.is_some() => {
                Err(usage("--as is for the tools of an MCP server"))?
            }
            (None, Some(path)) => {
                parsed = match &connection {
                    Some((config, name)) => block_on(async {
                        Ok(import::fetch(config, name, &path.to_string_lossy()).await?)
                    })?,
                    None => import::read(&path)?,
                };
                (Selection::of(&parsed, &self.operations)?, parsed.base_path())
            }
        };
        if self.operations.is_empty() != self.all && !self.list {
            Err(usage("either name what to import, or give --all")
                .help("--list shows what there is"))?;
        }
        let names = |list: Vec<String>| {
            list.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect()
        };
        let options = Options {
            fields: self.fields.map(names),
            setting: names(self.setting),
            choice: names(self.choice),
            fix: self.fix.into_iter().collect(),
            usage: self.usage.map(|kind| if kind == "read" { Usage::Read } else { Usage::Write }),
        };
        if self.list {
            let operations = selection.list(&options)?;
            let value = json!({ "operations": operations, "base_path": base_path });
            context.output.result(&value, listing(&operations))?;
            context.output.note(tally(&operations));
            has_tools.then(|| context.output.note(HINTS));
            return Ok(());
        }
        let written = selection.write(&options, &self.out)?;
        let lines: String = written.iter().map(report).collect();
        context.output.result(&json!({ "handlers": written, "base_path": base_path }), lines)?;
        let reads =
            |it: &Written| matches!(it.overview.outcome, Some(Outcome::Read | Outcome::Executed));
        (has_tools && written.iter().any(reads)).then(|| context.output.note(HINTS));
        let count = |state| written.iter().filter(|handler| handler.state == state).count();
        let is_ready = |it: &&Written| {
            matches!(it.state, State::Created | State::Updated) && it.overview.narrow.is_empty()
        };
        if let Some(Written { folder, .. }) = written.iter().find(is_ready) {
            let url =
                base_path.map(|path| format!(", whose URL ends in {path}")).unwrap_or_default();
            let (with, connection) = match &self.connection {
                Some(name) => (String::new(), name.as_str()),
                None => (format!(", with a connection to the API{url}"), "NAME"),
            };
            context.output.note(format_args!(
                "Next{with}:\n  \
                 writgate action add ACTION --handler {folder} --connection {connection}{}",
                setting_options(folder)
            ));
        }
        let (edited, skipped) = (count(State::Edited), count(State::Skipped));
        if edited > 0 {
            let message = format!("{edited} of the handlers have edits, and were left as they are");
            Err(Problem::other(CommandCode::Edited, message).help(
                "make the changes above by hand, or delete the edited files and import again",
            ))?;
        }
        // A tag may well hold some that cannot be imported. An operation that was named may not.
        if skipped > 0 && (skipped == written.len() || written.len() == self.operations.len()) {
            let message = format!("{skipped} of the operations could not be imported");
            Err(Problem::bad_input(CommandCode::NotImported, message))?;
        }
        Ok(())
    }
}

/// What `action add` needs for the settings of the handler in this folder.
fn setting_options(folder: &str) -> String {
    let text = fs::read_to_string(Path::new(folder).join("handler.toml")).unwrap_or_default();
    let settings = Manifest::parse(&text).map(|manifest| manifest.settings).unwrap_or_default();
    let needed = settings.iter().filter(|(_, setting)| setting.default.is_none());
    let options = needed.map(|(name, setting)| match setting.kind {
        SettingType::List => format!(" --setting {name}=A,B"),
        _ => format!(" --setting {name}=VALUE"),
    });
    options.collect()
}

fn outcome(overview: &Overview) -> &'static str {
    match overview.outcome {
        Some(Outcome::Read) => "read",
        Some(Outcome::Executed) => "executed",
        Some(Outcome::Accepted) => "accepted",
        None => "-",
    }
}

fn listing(operations: &[Overview]) -> Table<3> {
    let mut table = Table::new(["OUTCOME", "ID", "REQUEST"]);
    for it in operations {
        let narrow =
            Some(format!("  (narrow: {})", it.narrow.join(", "))).filter(|_| !it.narrow.is_empty());
        let why = it.why.as_ref().filter(|_| it.outcome.is_none()).map(|why| format!("  ({why})"));
        let read = it.confirmed_by.as_ref().map(|tool| format!("  (confirmed by {tool})"));
        let remark = narrow.or(why).or(read).unwrap_or_default();
        table.row([&outcome(it), &it.id, &format!("{} {}{remark}", it.method, it.path)]);
    }
    table
}

fn tally(operations: &[Overview]) -> String {
    let count = |outcome| operations.iter().filter(|it| it.outcome == outcome).count();
    format!(
        "\nReads: {}. Writes that a read confirms: {}. Writes that end `accepted`: {}. Cannot be imported: {}.",
        count(Some(Outcome::Read)),
        count(Some(Outcome::Executed)),
        count(Some(Outcome::Accepted)),
        count(None),
    )
}

/// How many of the fields that an answer leaves out are named in a report.
const MOST_NAMED: usize = 40;

fn report(Written { overview, folder, state, difference }: &Written) -> String {
    let why = overview.why.as_deref().unwrap_or_default();
    let done = match state {
        State::Skipped => return format!("Skipped {}: {why}\n", overview.id),
        State::Edited => {
            return format!("Left {folder} as it is, since it has edits:\n{difference}");
        }
        State::Unchanged => return format!("Unchanged: {folder}\n"),
        State::Created => "Created",
        State::Updated => "Updated",
    };
    let mut text = match overview.outcome {
        Some(Outcome::Read) => format!("{done} {folder}: a read action\n"),
        Some(Outcome::Executed) => {
            let read = overview.confirmed_by.as_deref().unwrap_or("a read");
            format!("{done} {folder}: {read} confirms its write\n")
        }
        _ => format!("{done} {folder}: it ends `accepted`, since {why}\n"),
    };
    if let [first, ..] = &overview.narrow[..] {
        text += &format!(
            "  It builds once you narrow {}: import it with --fix {first}=VALUE, --setting {first} or --choice {first}\n",
            overview.narrow.join(", ")
        );
    }
    if !overview.left_out.is_empty() {
        let (named, more) = overview.left_out.split_at(overview.left_out.len().min(MOST_NAMED));
        let more = match more.len() {
            0 => String::new(),
            count => format!(" and {count} more, which --list --json names"),
        };
        text += &format!(
            "  Its answer has no room for {}{more}. To show one, edit `facts` in its WIT and action.toml\n",
            named.join(", ")
        );
    }
    text + difference
}
