//! `writgate audit`: checks the audit log, and takes it or its checkpoints elsewhere.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use miette::{Report, Result};
use serde_json::json;
use writgate_config::StoreConfig;
use writgate_core::{
    audit::{AuditId, LinkError},
    checkpoint::Checkpoint,
    keys::{Keyring, SignatureError},
};
use writgate_problem::{Exit, Problem};
use writgate_store::{Store, StoreError, Verdict};

use super::block_on;
use crate::{context::Context, output::Output};

/// How long `--follow` leaves a store alone that is unavailable.
const TRY_AGAIN: Duration = Duration::from_secs(1);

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
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        let config = StoreConfig::load_alone(context.config_path())?;
        let (store, output) = (config.open_existing()?, context.output);
        match self {
            Self::Verify { checkpoint } => block_on(verify(&store, &checkpoint, output)),
            Self::Export { after, follow } => {
                block_on(export(&store, &config, after, follow, output))
            }
            Self::Checkpoint => block_on(checkpoint(&store)),
        }?;
        Ok(Exit::Success)
    }
}

pub(super) fn broken(first_bad: AuditId, why: &LinkError) -> Problem {
    let message = format!("the audit log is broken at entry {first_bad}: {why}");
    let problem = Problem::new(Exit::Error, "audit-broken", message)
        .with_reply(json!({ "first_bad": first_bad }));
    match why {
        LinkError::Signature(SignatureError::UnknownKey { .. }) => problem.help(
            "if that key was yours, put its line back into the key file, below the current one",
        ),
        _ => problem,
    }
}

async fn verify(store: &Store, files: &[PathBuf], output: Output) -> Result<()> {
    let mut checkpoints = Vec::new();
    for file in files {
        checkpoints.extend(read_checkpoints(file, &store.keys())?);
    }
    let end = match store.verify_audit(&checkpoints).await.map_err(Problem::from)? {
        Verdict::Whole(end) => end,
        Verdict::Broken { first_bad, why } => Err(broken(first_bad, &why))?,
    };
    let against = match checkpoints.iter().map(|checkpoint| checkpoint.id).max() {
        Some(id) => format!(" It holds all that the checkpoints saw, up to entry {id}."),
        None => String::new(),
    };
    output.result(
        &json!({ "ok": true, "entries": end.id, "hash": end.hash, "checkpoints": checkpoints.len() }),
        format_args!("The audit log verifies: {} entries.{against}", end.id),
    )
}

fn read_checkpoints(path: &Path, keys: &Keyring) -> Result<Vec<Checkpoint>, Problem> {
    let text = fs::read_to_string(path).map_err(|error| Problem::file("read", path, &error))?;
    let bad = |message| {
        Problem::bad_input("bad-checkpoint", message)
            .help("each line must be what `writgate audit checkpoint` printed for this store")
    };
    let lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
    let checkpoints = lines.filter(|(line, _)| !line.trim().is_empty()).map(|(line, number)| {
        Checkpoint::open(line, keys)
            .map_err(|why| bad(format!("line {number} of {}: {why}", path.display())))
    });
    let checkpoints: Vec<_> = checkpoints.collect::<Result<_, _>>()?;
    if checkpoints.is_empty() {
        return Err(bad(format!("{} holds no checkpoint", path.display())));
    }
    Ok(checkpoints)
}

async fn checkpoint(store: &Store) -> Result<()> {
    let signed = store.read(|view| view.checkpoint()).await.map_err(Problem::from)?;
    Output { json: true }.result(&signed.map_err(|(id, why)| broken(id, &why))?, "")
}

/// Why a walk through the log was given up.
enum Stop {
    Store(StoreError),
    Output(Report),
    ReaderLeft,
}

impl From<StoreError> for Stop {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

async fn export(
    store: &Store,
    config: &StoreConfig,
    after: AuditId,
    follow: bool,
    output: Output,
) -> Result<()> {
    let start = store.read(move |view| view.audit_after(after)).await.map_err(Problem::from)?;
    let mut head = start.ok_or_else(|| {
        Problem::bad_input("no-such-entry", format!("the audit log has no entry {after}"))
    })?;
    let (mut is_store_lost, mut keys_read_for) = (false, None);
    loop {
        let pass = async {
            if follow {
                store.audit_grew(head.id).await?;
            }
            let walk = store.walk_audit(head, |record| {
                Output { json: true }.result(&record, "").map_err(Stop::Output)?;
                (head.id, head.hash) = (record.link.id, record.hash);
                if output.reader_left() { Err(Stop::ReaderLeft) } else { Ok(()) }
            });
            walk.await
        };
        match pass.await {
            Ok(Verdict::Whole(_)) if follow => is_store_lost = false,
            Ok(Verdict::Whole(_)) | Err(Stop::ReaderLeft) => return Ok(()),
            Ok(Verdict::Broken { first_bad, why }) => {
                // The key may have been rotated since this began.
                if keys_read_for.replace(first_bad) != Some(first_bad) {
                    store.set_keys(config.paths.keyring()?);
                    continue;
                }
                let help = format!("`--after {first_bad}` exports what follows it");
                Err(broken(first_bad, &why).help(help))?
            }
            Err(Stop::Store(error @ StoreError::Unavailable(_))) if follow => {
                if !std::mem::replace(&mut is_store_lost, true) {
                    output.warn(format_args!("{error}; waiting for it"));
                }
                tokio::time::sleep(TRY_AGAIN).await;
            }
            Err(Stop::Store(error)) => Err(Problem::from(error))?,
            Err(Stop::Output(report)) => return Err(report),
        }
    }
}
