//! `writgate key`: replaces the keys with which the roles sign.

use std::path::PathBuf;

use miette::Result;
use serde_json::json;
use writgate_admin::signing_keys::{
    Change, Operation, {self},
};

use crate::context::Context;

#[derive(clap::Subcommand)]
pub(crate) enum KeyCommand {
    /// Sign with a new key from the next reload on. The old ones still verify what they signed
    #[command(after_help = "\
One process:
  writgate key rotate           then send it SIGHUP

Several, so that none meets a key that it does not know:
  writgate key rotate --stage   then reload every process
  writgate key rotate           then reload every process")]
    Rotate {
        /// Only add the new key. The next `key rotate` makes it the one that signs
        #[arg(long)]
        stage: bool,
        #[command(flatten)]
        place: Place,
    },
    /// Let the keys before the current one vouch only for the past, as when one may have leaked
    Retire {
        /// Even if unfinished proposals are signed with them. Those will never run
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        place: Place,
    },
}

#[derive(clap::Args)]
pub(crate) struct Place {
    /// A folder with key files; give it once for each role's [default: the credentials folder, and the folders in it]
    #[arg(long = "in", value_name = "DIR")]
    folders: Vec<PathBuf>,
}

impl KeyCommand {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let (operation, place, done, next) = match self {
            Self::Rotate { stage: true, place } => {
                (Operation::Stage, place, "staged", ", and then run `writgate key rotate`")
            }
            Self::Rotate { place, .. } => (Operation::Rotate, place, "now signs with", ""),
            Self::Retire { force, place } => (Operation::Retire { force }, place, "retired", ""),
        };
        let changes =
            signing_keys::change(context.config_path(), &place.folders, operation).await?;
        let lines = changes.iter().map(|Change { name, keys, files }| match &keys[..] {
            [] => format!("{name}: no earlier key is in use\n"),
            _ => format!("{name}: {done} {} ({})\n", keys.join(", "), files.join(", ")),
        });
        context.output.result(&json!({ "changes": changes }), lines.collect::<String>())?;
        context.output.note(format_args!(
            "Give these files to every `writgate serve` that has a copy, send each SIGHUP{next}.\n\
             Where systemd hands over the keys (LoadCredential), restart in place of SIGHUP."
        ));
        Ok(())
    }
}
