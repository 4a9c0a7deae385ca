//! `writgate recheck`

use miette::Result;
use serde_json::json;
use writgate_client::Wait;
use writgate_config::Holder;
use writgate_core::names::ProposalId;
use writgate_problem::Exit;

use crate::{context::Context, server_options::ServerOptions};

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
    #[arg(long, default_value = "20", value_name = "SECONDS")]
    wait: Wait,
    #[command(flatten)]
    server: ServerOptions,
}

impl Recheck {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        let client = self.server.connect(context, Some(Holder::Person))?;
        let view = client.post(&[&self.id.to_string(), "recheck"], &json!({}), self.wait)?;
        context.output.outcome(&view)?;
        Ok(view.exit())
    }
}
