//! `writgate proposals` and `show`: list proposals, a page at a time, or show one.

use std::time::Duration;

use miette::Result;
use serde_json::json;
use writgate_api::people::{Listing, View};
use writgate_client::ProposalReply;
use writgate_config::Holder;
use writgate_core::{names::ProposalId, proposal::State, text::excerpt};
use writgate_problem::Exit;

use crate::{
    context::Context,
    server_options::{ServerOptions, seconds},
    table::Table,
};

const SUMMARY_CHARS: usize = 100;

/// List proposals with a person's key, the newest first
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  writgate proposals --state pending
  writgate proposals --agent support-bot --search ch_123 --all --json")]
pub(crate) struct Proposals {
    /// Only those in this state
    #[arg(long, value_parser = State::ALL.map(State::as_str), ignore_case = true)]
    state: Option<String>,
    /// Only this agent's
    #[arg(long)]
    agent: Option<String>,
    /// Only those for this action
    #[arg(long)]
    action: Option<String>,
    /// Only those that have this text in them
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// Only those older than this proposal
    #[arg(long, value_name = "ID")]
    before: Option<ProposalId>,
    /// How many to list
    #[arg(long, default_value = "30", value_name = "COUNT")]
    limit: std::num::NonZeroUsize,
    /// List all of them
    #[arg(long, conflicts_with = "limit")]
    all: bool,

    #[command(flatten)]
    server: ServerOptions,
}

impl Proposals {
    pub(crate) fn run(self, context: &Context) -> Result<()> {
        let client = self.server.connect(context, Some(Holder::Person))?;
        let state = self.state.and_then(|state| state.to_lowercase().parse().ok());
        let Self { agent, action, search: q, before, .. } = self;
        let query = Listing { state, agent, action, q, before, limit: None };
        let wanted = if self.all { usize::MAX } else { self.limit.get() };
        let (views, next) = client.list(query, wanted)?;
        if views.is_empty() && !context.output.json {
            context.output.note("No proposals.");
            return Ok(());
        }
        context.output.result(&json!({ "proposals": views, "next": next }), table(&views))?;
        if let Some(next) = next {
            context.output.note(format_args!("For older ones, add --before {next}"));
        }
        Ok(())
    }
}

fn table(views: &[View]) -> Table<6> {
    let mut table = Table::new(["ID", "CREATED (UTC)", "STATE", "AGENT", "ACTION", "SUMMARY"]);
    for view in views {
        let id = view.answer.proposal_id.map(|id| id.to_string()).unwrap_or_default();
        let created = view.created_at.to_string();
        let created = created.split(['.', 'Z']).next().unwrap_or_default().replace('T', " ");
        // One that was refused before it was planned has no summary.
        let summary = excerpt(view.summary.as_ref().unwrap_or(&view.answer.message), SUMMARY_CHARS);
        table.row([&id, &created, &view.answer.state, &view.agent, &view.action, &summary]);
    }
    table
}

/// Show a proposal: all of it to a person, where it stands to its agent
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  writgate show 019b5d2c-7f00-7a31-8c55-3f1e9a7b2c40
  writgate show \"$ID\" --wait 1h && echo 'it happened'")]
pub(crate) struct Show {
    /// The proposal's id
    id: ProposalId,
    /// Wait this long for an outcome, also while a person decides, and let the exit code say which
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    wait: Option<Duration>,
    #[command(flatten)]
    server: ServerOptions,
}

impl Show {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        let client = self.server.connect(context, None)?;
        let reply = client.show(self.id, Duration::ZERO)?;
        let reply =
            client.follow(reply, self.wait.unwrap_or_default(), ProposalReply::has_no_outcome);
        context.output.result(&reply.json, &reply)?;
        Ok(if self.wait.is_some() { reply.exit() } else { Exit::Success })
    }
}
