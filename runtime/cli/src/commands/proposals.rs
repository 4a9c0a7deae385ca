//! `writgate proposals` and `show`: list proposals, a page at a time, or show one.

use miette::Result;
use serde_json::json;
use writgate_client::{View, Wait};
use writgate_config::Holder;
use writgate_core::{names::ProposalId, proposal::State, text::excerpt};
use writgate_problem::Exit;

use crate::{context::Context, server_options::ServerOptions, table::Table};

const PAGE: usize = 100;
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
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        let client = self.server.connect(context, Some(Holder::Person))?;
        let state = self.state.map(|state| state.to_lowercase());
        let filters =
            [("state", state), ("agent", self.agent), ("action", self.action), ("q", self.search)];
        let wanted = if self.all { usize::MAX } else { self.limit.get() };
        let mut next = self.before;
        let mut views = Vec::new();
        while views.len() < wanted {
            let limit = PAGE.min(wanted - views.len());
            let paging =
                [("before", next.map(|id| id.to_string())), ("limit", Some(limit.to_string()))];
            let query: Vec<_> = filters
                .iter()
                .cloned()
                .chain(paging)
                .filter_map(|(name, value)| Some((name, value?)))
                .collect();
            let page = client.list(&query)?;
            for proposal in page["proposals"].as_array().into_iter().flatten() {
                views.push(View::parse(proposal.clone())?);
            }
            next = page["next"].as_str().and_then(|id| id.parse().ok());
            if next.is_none() {
                break;
            }
        }

        if views.is_empty() && !context.output.json {
            context.output.note("No proposals.");
            return Ok(Exit::Success);
        }
        let proposals: Vec<_> = views.iter().map(|view| &view.json).collect();
        context.output.result(&json!({ "proposals": proposals, "next": next }), table(&views))?;
        if let Some(next) = next {
            context.output.note(format_args!("For older ones, add --before {next}"));
        }
        Ok(Exit::Success)
    }
}

fn table(views: &[View]) -> Table<6> {
    let mut table = Table::new(["ID", "CREATED (UTC)", "STATE", "AGENT", "ACTION", "SUMMARY"]);
    for view in views {
        let created =
            view.text("created_at").split(['.', 'Z']).next().unwrap_or_default().replace('T', " ");
        // One that was refused before it was planned has no summary.
        let summary = Some(view.text("summary"))
            .filter(|summary| !summary.is_empty())
            .unwrap_or(view.text("message"));
        let summary = excerpt(summary, SUMMARY_CHARS);
        table.row([
            &view.proposal_id,
            &created,
            &view.state,
            &view.text("agent"),
            &view.text("action"),
            &summary,
        ]);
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
    #[arg(long, value_name = "SECONDS")]
    wait: Option<Wait>,
    #[command(flatten)]
    server: ServerOptions,
}

impl Show {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        let client = self.server.connect(context, None)?;
        let view = client.show(self.id, Wait::NONE)?;
        let view = client.follow(view, self.wait.unwrap_or(Wait::NONE), View::has_no_outcome);
        context.output.result(&view.json, &view)?;
        Ok(if self.wait.is_some() { view.exit() } else { Exit::Success })
    }
}
