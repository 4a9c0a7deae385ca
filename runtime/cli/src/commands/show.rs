//! `writgate show`

use miette::Result;
use writgate_client::{View, Wait};
use writgate_core::names::ProposalId;
use writgate_problem::Exit;

use crate::{context::Context, server_options::ServerOptions};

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
