//! `writgate audit`: checks the audit log, and takes it or its checkpoints elsewhere.

use std::path::PathBuf;

use miette::Result;
use serde_json::json;
use writgate_admin::audit;
use writgate_config::StoreConfig;
use writgate_core::audit::AuditId;
use writgate_store::Store;

use crate::{context::Context, output::Output};

#[derive(clap::Subcommand)]
pub(crate) enum AuditCommand {
    /// Check every entry's signature and place in the chain, and name the first that is bad
    #[command(after_help = "\
Examples:
  writgate audit verify
  writgate audit verify --checkpoint /mnt/elsewhere/checkpoints.jsonl")]
    Verify {
        /// A file of checkpoints, one a line; the log must still hold all that they saw
        #[arg(long, value_name = "FILE")]
        checkpoint: Vec<PathBuf>,
    },
    /// Print the entries as JSON Lines, each once it is verified
    #[command(after_help = "\
Examples:
  writgate audit export > audit.jsonl
  writgate audit export --follow --after 1200 | log-collector")]
    Export {
        /// Begin after the entry with this id
        #[arg(long, value_name = "ID", default_value_t = 0)]
        after: AuditId,
        /// Keep printing entries as they are added
        #[arg(long, short)]
        follow: bool,
    },
    /// Print a signed note of where the log ends, to be kept elsewhere
    #[command(
        after_help = "Example:\n  writgate audit checkpoint >> /mnt/elsewhere/checkpoints.jsonl"
    )]
    Checkpoint,
}

impl AuditCommand {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let config = StoreConfig::load_lenient(context.config_path())?;
        let (store, as_json) = (config.open_existing()?, Output { json: true });
        match self {
            Self::Verify { checkpoint } => verify(&store, &checkpoint, context.output).await,
            Self::Export { after, follow } => {
                let emit = |record: &_| as_json.result(record, "").map(|()| !as_json.reader_left());
                audit::export(&store, &config, after, follow, emit, &context.warn()).await
            }
            Self::Checkpoint => as_json.result(&audit::checkpoint(&store).await?, ""),
        }
    }
}

async fn verify(store: &Store, files: &[PathBuf], output: Output) -> Result<()> {
    let (end, checkpoints) = audit::verify(store, files).await?;
    let against = match checkpoints.iter().map(|checkpoint| checkpoint.id).max() {
        Some(id) => format!(" It holds all that the checkpoints saw, up to entry {id}."),
        None => String::new(),
    };
    output.result(
        &json!({ "ok": true, "entries": end.id, "hash": end.hash, "checkpoints": checkpoints.len() }),
        format_args!("The audit log verifies: {} entries.{against}", end.id),
    )
}
