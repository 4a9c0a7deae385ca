//! `writgate deny`

use miette::Result;
use serde_json::json;
use writgate_client::Wait;
use writgate_config::Holder;
use writgate_core::names::ProposalId;
use writgate_problem::Exit;

use crate::{context::Context, server_options::ServerOptions};

/// Deny a pending proposal with a person's key
#[derive(clap::Args)]
#[command(after_help = "Example:\n  writgate deny \"$ID\" --note 'The order was delivered'")]
pub(crate) struct Deny {
    /// The proposal's id
    id: ProposalId,
    /// Why. The agent is told
    #[arg(long)]
    note: Option<String>,
    #[command(flatten)]
    server: ServerOptions,
}

impl Deny {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        let client = self.server.connect(context, Some(Holder::Person))?;
        let view = client.post(
            &[&self.id.to_string(), "deny"],
            &json!({ "note": self.note }),
            Wait::NONE,
        )?;
        context.output.outcome(&view)?;
        Ok(Exit::Success)
    }
}
