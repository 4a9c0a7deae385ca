//! `writgate proposals` and `show`: list proposals a page at a time, follow them, or show one.

use std::{ops::ControlFlow, time::Duration};

use miette::Result;
use serde_json::json;
use writgate_api::{
    agents::{Answer, OwnListing, OwnProposal, OwnProposalList},
    people::{Listing, View},
};
use writgate_client::{Client, ProposalReply};
use writgate_config::Holder;
use writgate_core::{
    batch::AnyId,
    names::ProposalId,
    proposal::State,
    text::{excerpt, visible},
    time::Timestamp,
};
use writgate_problem::Exit;

use crate::{
    context::Context,
    output::Output,
    server_options::{ServerOptions, seconds},
    table::Table,
};

const SUMMARY_CHARS: usize = 100;

/// List proposals, the newest first: those that a person may see, or an agent's own
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  writgate proposals --state pending
  writgate proposals --agent support-bot --search ch_123 --all --json
  writgate proposals --follow --json --key-file support-bot.key")]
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
    /// With an agent's key: print each of its proposals whenever it changes, until you stop it
    #[arg(long, conflicts_with_all = ["agent", "action", "search", "before", "limit", "all"])]
    follow: bool,
    /// Follow from this cursor, which --json prints, and not from now
    #[arg(long, value_name = "CURSOR", requires = "follow")]
    after: Option<String>,

    #[command(flatten)]
    server: ServerOptions,
}

impl Proposals {
    pub(crate) fn run(self, context: &Context) -> Result<()> {
        let Self { agent, action, search: q, before, .. } = self;
        let needs = match agent.is_some() || action.is_some() || q.is_some() {
            true => Some(Holder::Person),
            false => self.follow.then_some(Holder::Agent),
        };
        let client = self.server.connect(context, needs)?;
        let state = self.state.and_then(|state| state.to_lowercase().parse().ok());
        let wanted = if self.all { usize::MAX } else { self.limit.get() };
        if self.follow {
            return follow(&client, state, self.after, context.output);
        } else if needs.is_none() && !client.is_person() {
            let list = client.list_own(OwnListing { state, before, limit: None }, wanted)?;
            return print_own(&list, context.output);
        }
        let query = Listing { state, agent, action, q, before, limit: None };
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

fn print_own(list: &OwnProposalList, output: Output) -> Result<()> {
    if list.tampered > 0 {
        let count = list.tampered;
        output.warn(format_args!("left out, since they are not what Writgate signed: {count}"));
    }
    if list.proposals.is_empty() && !output.json {
        output.note("No proposals.");
        return Ok(());
    }
    let mut table = Table::new(["ID", "CREATED (UTC)", "STATE", "ACTION", "MESSAGE"]);
    for OwnProposal { answer, action, created_at, .. } in &list.proposals {
        let message = excerpt(&answer.message, SUMMARY_CHARS);
        table.row([&id_of(answer), &to_the_second(*created_at), &answer.state, action, &message]);
    }
    output.result(list, table)?;
    if let Some(next) = list.next {
        output.note(format_args!("For older ones, add --before {next}"));
    }
    Ok(())
}

fn follow(
    client: &Client,
    state: Option<State>,
    after: Option<String>,
    output: Output,
) -> Result<()> {
    let print = |proposal: OwnProposal, cursor: &str| {
        let OwnProposal { answer, action, updated_at, .. } = &proposal;
        if state.is_some_and(|state| state != answer.state) {
            return ControlFlow::Continue(());
        }
        let mut json = json!(proposal);
        json["cursor"] = cursor.into();
        let (at, id, state) = (to_the_second(*updated_at), id_of(answer), answer.state.as_str());
        let line = format!("{at}  {id}  {state:11}  {action}  {}", answer.message);
        match output.result(&json, visible(&line)) {
            Ok(()) if !output.reader_left() => ControlFlow::Continue(()),
            printed => ControlFlow::Break(printed),
        }
    };
    client.follow_own(after, print, |warning| output.warn(warning))?
}

fn id_of(answer: &Answer) -> String {
    answer.proposal_id.map(|id| id.to_string()).unwrap_or_default()
}

fn to_the_second(time: Timestamp) -> String {
    time.to_string().split(['.', 'Z']).next().unwrap_or_default().replace('T', " ")
}

fn table(views: &[View]) -> Table<6> {
    let mut table = Table::new(["ID", "CREATED (UTC)", "STATE", "AGENT", "ACTION", "SUMMARY"]);
    for view in views {
        let (id, created) = (id_of(&view.answer), to_the_second(view.created_at));
        // One that was refused before it was planned has no summary.
        let summary = excerpt(view.summary.as_ref().unwrap_or(&view.answer.message), SUMMARY_CHARS);
        // People decide on a batch by its own id.
        let batch = view.answer.batch_id.map(|id| format!("(batch {id}) "));
        let finding = view.resolution.as_ref().map(|finding| match finding.happened {
            true => "(resolved: it happened) ",
            false => "(resolved: it did not happen) ",
        });
        let summary = batch.unwrap_or_default() + finding.unwrap_or_default() + &summary;
        table.row([&id, &created, &view.answer.state, &view.agent, &view.action, &summary]);
    }
    table
}

/// Show a proposal or a batch: all of it to a person, where it stands to its agent
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  writgate show 019b5d2c-7f00-7a31-8c55-3f1e9a7b2c40
  writgate show \"$ID\" --wait 1h && echo 'it happened'")]
pub(crate) struct Show {
    /// The id of the proposal or the batch
    id: AnyId,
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
