//! `writgate resolve`

use miette::Result;
use serde_json::json;
use writgate_core::names::ProposalId;

use super::Context;
use crate::{
    client::{Holder, ServerOptions, Wait},
    exit::Exit,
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
    /// How you know
    #[arg(long)]
    note: Option<String>,
    #[command(flatten)]
    server: ServerOptions,
}

impl Resolve {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        let client = self.server.connect(context, Some(Holder::Person))?;
        let finding = json!({ "happened": self.happened, "note": self.note });
        client
            .post(&[&self.id.to_string(), "resolve"], &finding, Wait::NONE)?
            .print_outcome(context.output)?;
        Ok(Exit::Success)
    }
}
