//! `writgate approve`, `deny`, `undo`, `recheck` and `resolve`: what a person does about one proposal.
//!
//! Invariant (P2): an approval sends the hash that was shown, here or to whoever passed it in.

use std::time::Duration;

use miette::Result;
use serde_json::json;
use writgate_api::{
    batches::Undoing,
    people::{Approval, Denial, Finding},
};
use writgate_client::Route;
use writgate_config::Holder;
use writgate_core::{batch::AnyId, code::Code, digest::Digest, names::ProposalId, proposal::State};
use writgate_problem::{Exit, Problem};

use crate::{
    context::Context,
    output::{can_ask, is_confirmed, to_stderr},
    server_options::{ServerOptions, seconds},
};

/// Approve a pending proposal or batch with a person's key, and wait for the outcome
#[derive(clap::Args)]
#[command(after_help = "\
It shows the proposal, and approves exactly what it showed. A script that shows it in an earlier
step should pass that step's --intent-hash, so that nothing else can be approved in its place.

Examples:
  writgate approve 019b5d2c-7f00-7a31-8c55-3f1e9a7b2c40
  writgate approve \"$ID\" --intent-hash \"$HASH\" --yes

The exit code says how it ended: 0 executed, 3 denied, 4 failed, 5 unconfirmed, 6 no outcome yet,
9 accepted.")]
pub(crate) struct Approve {
    /// The id of the proposal or the batch
    id: AnyId,
    /// Approve only if the proposal still has the hash that you saw
    #[arg(long, value_name = "HASH")]
    intent_hash: Option<Digest>,
    /// With --intent-hash: the round that you saw, which a new reason to ask would have ended
    #[arg(long, value_name = "NUMBER", requires = "intent_hash")]
    round: Option<u32>,
    /// Do not ask first. Only a terminal is ever asked
    #[arg(long, short)]
    yes: bool,
    /// How long to wait for the outcome
    #[arg(long, default_value = "30", value_name = "SECONDS", value_parser = seconds)]
    wait: Duration,
    #[command(flatten)]
    server: ServerOptions,
}

impl Approve {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        let client = self.server.connect(context, Some(Holder::Person))?;
        let shown = client.show(self.id, Duration::ZERO)?;
        let (state, shown_round) = (shown.answer.state, shown.round());
        let Some(hash) = self.intent_hash.or(shown.answer.intent_hash) else {
            let message = format!("this proposal is {state}, and has no plan to approve");
            return Err(Problem::new(Exit::Refused, Code::NotPending, message).into());
        };
        // What cannot be approved is sent all the same: the server says why, and records the attempt.
        let may_pass = state == State::Pending
            && shown.answer.intent_hash == Some(hash)
            && (self.round.is_none() || self.round == shown_round);
        let asks = may_pass && !self.yes && can_ask();
        // A caller who passes a hash decided on what they saw earlier: send their round, not the new one.
        let round = if self.intent_hash.is_some() && !asks { self.round } else { shown_round };
        if asks {
            if !is_confirmed(format_args!("{shown}\nApprove this?")) {
                to_stderr("Not approved. It is still pending; `writgate deny` ends it.");
                return Ok(Exit::NoOutcomeYet);
            }
        } else if may_pass {
            context.output.note(&shown);
        }
        let approval = Approval { intent_hash: hash, round };
        let reply = client.post(Route::About(self.id, "approve"), &approval, self.wait)?;
        context.output.outcome(&reply)?;
        if reply.answer.state == State::Pending {
            context.output.note(match reply.round() == shown_round {
                true => "Your vote is recorded. `writgate show` says who must still approve.",
                false => {
                    "There is a new reason to ask, so it must be approved again. `writgate show` gives it."
                }
            });
        }
        Ok(reply.exit())
    }
}

/// Deny a pending proposal or batch with a person's key
#[derive(clap::Args)]
#[command(after_help = "Example:\n  writgate deny \"$ID\" --note 'The order was delivered'")]
pub(crate) struct Deny {
    /// The id of the proposal or the batch
    id: AnyId,
    /// Why. The agent is told
    #[arg(long)]
    note: Option<String>,
    #[command(flatten)]
    server: ServerOptions,
}

impl Deny {
    pub(crate) fn run(self, context: &Context) -> Result<()> {
        let client = self.server.connect(context, Some(Holder::Person))?;
        let denial = Denial { note: self.note, intent_hash: None };
        let reply = client.post(Route::About(self.id, "deny"), &denial, Duration::ZERO)?;
        context.output.outcome(&reply)
    }
}

/// Propose to undo an executed write, or a batch. A person must then approve that
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  writgate undo 019b5d2c-7f00-7a31-8c55-3f1e9a7b2c40 --reason 'The new host is not ready'

It takes a person's key, or that of the agent which proposed the write. The exit code is 6 once the
undo waits for people, and 3 if it is denied, as when the target has changed since.")]
pub(crate) struct Undo {
    /// The id of the proposal or the batch
    id: AnyId,
    /// Why, for the person who decides and for the audit log
    #[arg(long)]
    reason: Option<String>,
    /// How long to wait for the undo to be planned
    #[arg(long, default_value = "30", value_name = "SECONDS", value_parser = seconds)]
    wait: Duration,
    #[command(flatten)]
    server: ServerOptions,
}

impl Undo {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        let client = self.server.connect(context, None)?;
        let asked = Undoing { reason: self.reason, idempotency_key: None };
        let reply = client.post(Route::About(self.id, "undo"), &asked, self.wait)?;
        context.output.outcome(&reply)?;
        if reply.answer.state == State::Pending {
            let id = reply.id;
            context.output.note(format_args!(
                "Nothing is undone until a person approves: `writgate approve {id}`."
            ));
        }
        Ok(reply.exit())
    }
}

/// Have the target of an unconfirmed proposal read again. Nothing is sent again
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  writgate recheck 019b5d2c-7f00-7a31-8c55-3f1e9a7b2c40

The exit code says what it is now: 0 executed, 4 failed, 5 still unconfirmed, 9 accepted.")]
pub(crate) struct Recheck {
    /// The proposal's id
    id: ProposalId,
    /// How long to wait for the read
    #[arg(long, default_value = "20", value_name = "SECONDS", value_parser = seconds)]
    wait: Duration,
    #[command(flatten)]
    server: ServerOptions,
}

impl Recheck {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        let client = self.server.connect(context, Some(Holder::Person))?;
        let reply = client.post(Route::About(self.id.into(), "recheck"), &json!({}), self.wait)?;
        context.output.outcome(&reply)?;
        Ok(reply.exit())
    }
}

/// Record what you found became of an unconfirmed proposal
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("finding").required(true))]
#[command(
    after_help = "Example:\n  writgate resolve \"$ID\" --happened --note 'Refund re_123 is in the dashboard'"
)]
pub(crate) struct Resolve {
    /// The proposal's id
    id: ProposalId,
    /// The write took effect
    #[arg(long, group = "finding")]
    happened: bool,
    /// The write did not take effect
    #[arg(long, group = "finding")]
    not_happened: bool,
    /// Replace the finding that it has. Both stay in the audit log
    #[arg(long)]
    correct: bool,
    /// Do not ask before --not-happened. Only a terminal is ever asked
    #[arg(long, short)]
    yes: bool,
    /// How you know. The agent is given it
    #[arg(long)]
    note: Option<String>,
    #[command(flatten)]
    server: ServerOptions,
}

impl Resolve {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        let client = self.server.connect(context, Some(Holder::Person))?;
        let shown = client.show(self.id.into(), Duration::ZERO)?;
        let resolved_at = shown.view.as_ref().and_then(|view| Some(view.resolution.as_ref()?.at));
        if self.correct && resolved_at.is_none() {
            let message = "nobody has resolved it, so there is nothing to correct";
            return Err(Problem::new(Exit::Refused, Code::NotResolved, message).into());
        }
        let corrects = resolved_at.filter(|_| self.correct);
        let finding = Finding { happened: self.happened, note: self.note, corrects };
        let twice = match shown.answer.code {
            Code::PartlySent => "and then every write is sent again, also those that were accepted",
            _ => "and if it has happened after all, it is done twice",
        };
        let question = format!(
            "The agent can then propose it again, {twice}.\nRecord that it did not happen?"
        );
        let asks =
            self.not_happened && shown.answer.state == State::Unconfirmed && !self.yes && can_ask();
        if asks && !is_confirmed(format_args!("{shown}\n{question}")) {
            to_stderr("Nothing was recorded.");
            return Ok(Exit::Unconfirmed);
        }
        let reply =
            client.post(Route::About(self.id.into(), "resolve"), &finding, Duration::ZERO)?;
        context.output.outcome(&reply)?;
        Ok(Exit::Success)
    }
}
