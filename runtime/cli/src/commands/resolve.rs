//! `writgate resolve`

use miette::Result;
use serde_json::json;
use writgate_client::Wait;
use writgate_config::Holder;
use writgate_core::names::ProposalId;
use writgate_problem::{Exit, Problem};

use crate::{
    context::Context,
    output::{can_ask, is_confirmed, to_stderr},
    server_options::ServerOptions,
};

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
    /// How you know
    #[arg(long)]
    note: Option<String>,
    #[command(flatten)]
    server: ServerOptions,
}

impl Resolve {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        let client = self.server.connect(context, Some(Holder::Person))?;
        let shown = client.show(self.id, Wait::NONE)?;
        let mut finding = json!({ "happened": self.happened, "note": self.note });
        if self.correct {
            let Some(at) = shown.json["resolution"]["at"].as_str() else {
                let message = "nobody has resolved it, so there is nothing to correct";
                return Err(Problem::new(Exit::Refused, "not-resolved", message).into());
            };
            finding["corrects"] = at.into();
        }
        let question = "The agent can then propose it again, and if it has happened after all, it is done twice.\n\
                        Record that it did not happen?";
        let asks = self.not_happened && shown.state == "unconfirmed" && !self.yes && can_ask();
        if asks && !is_confirmed(format_args!("{shown}\n{question}")) {
            to_stderr("Nothing was recorded.");
            return Ok(Exit::Unconfirmed);
        }
        let view = client.post(&[&self.id.to_string(), "resolve"], &finding, Wait::NONE)?;
        context.output.outcome(&view)?;
        Ok(Exit::Success)
    }
}
