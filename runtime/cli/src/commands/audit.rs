//! `writgate audit`: checks the audit log, and takes it or its checkpoints elsewhere.

use std::path::{Path, PathBuf};

use miette::Result;
use serde_json::json;
use writgate_admin::{audit, proof};
use writgate_client::ProposalReply;
use writgate_config::{Paths, StoreConfig};
use writgate_core::{
    audit::{AuditId, Event, Heading, ProvenEntry},
    batch::AnyId,
    code::Code,
    names::AgentName,
    proof::Proven,
    text::visible,
    time::Timestamp,
};
use writgate_store::Store;

use super::past_time;
use crate::{context::Context, output::Output};

const SHARED_KEY: &str = "This proof is signed with a shared HMAC key. Only someone who holds that secret can verify it, \
    and they could also have made it. With split roles, anyone can verify a proof with the public keys.";

#[derive(clap::Subcommand)]
pub(crate) enum AuditCommand {
    /// Check every entry's signature and place in the chain, and name the first that is bad
    #[command(after_help = "\
Examples:
  writgate audit verify
  writgate audit verify --checkpoint /mnt/elsewhere/checkpoints.jsonl
  writgate audit verify --proof refund.json --keys public-keys/")]
    Verify {
        /// A file of checkpoints, one a line; the log must still hold all that they saw
        #[arg(long, value_name = "FILE")]
        checkpoint: Vec<PathBuf>,
        /// Verify this proof of one proposal instead, with no store
        #[arg(long, value_name = "FILE", conflicts_with = "checkpoint")]
        proof: Option<PathBuf>,
        /// The folder with gate_key.pub and executor_key.pub [default: the config's keys, or else this folder]
        #[arg(long, value_name = "DIR", requires = "proof")]
        keys: Option<PathBuf>,
    },
    /// Print the signed record of one proposal, for someone else to verify
    #[command(
        after_help = "Example:\n  writgate audit proof 0194f3c2-7b1e-7000-8a4d-5f0c2e9b1a77 > refund.json"
    )]
    Proof {
        /// The proposal's id
        id: AnyId,
    },
    /// Print the entries as JSON Lines, each once it is verified
    #[command(after_help = "\
Examples:
  writgate audit export > audit.jsonl
  writgate audit export --follow --after 1200 | log-collector
  writgate audit export --agent support-bot --since 2030-01-01 --until 2030-02-01")]
    Export {
        /// Begin after the entry with this id
        #[arg(long, value_name = "ID", default_value_t = 0)]
        after: AuditId,
        /// Keep printing entries as they are added
        #[arg(long, short)]
        follow: bool,
        /// Only this proposal's, or this batch's
        #[arg(long, value_name = "ID")]
        proposal: Option<AnyId>,
        /// Only this agent's
        #[arg(long, value_name = "NAME")]
        agent: Option<AgentName>,
        /// Only those from then on, like 30d, 2030-01-31 (from midnight UTC) or 2030-01-31T09:00:00+01:00
        #[arg(long, value_name = "WHEN", value_parser = past_time)]
        since: Option<Timestamp>,
        /// Only those before then
        #[arg(long, value_name = "WHEN", value_parser = past_time, conflicts_with = "follow")]
        until: Option<Timestamp>,
    },
    /// Print a signed note of where the log ends, to be kept elsewhere
    #[command(
        after_help = "Example:\n  writgate audit checkpoint >> /mnt/elsewhere/checkpoints.jsonl"
    )]
    Checkpoint,
}

impl AuditCommand {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        if let Self::Verify { proof: Some(file), keys, .. } = &self {
            return verify_proof(file, keys.as_deref(), context);
        }
        let config = StoreConfig::load_lenient(context.config_path())?;
        let (store, as_json) = (config.open_existing()?, Output { json: true });
        match self {
            Self::Proof { id } => {
                let proof = proof::make(&store, id).await?;
                proof.has_shared_key().then(|| context.output.note(SHARED_KEY));
                as_json.result(&proof, "")
            }
            Self::Verify { checkpoint, .. } => verify(&store, &checkpoint, context.output).await,
            Self::Export { after, follow, proposal, agent, since, until } => {
                let filter = audit::Filter { proposal, agent, since, until };
                let emit = |record: &_| as_json.result(record, "").map(|()| !as_json.reader_left());
                audit::export(&store, &config, after, follow, &filter, emit, &context.warn()).await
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

fn verify_proof(file: &Path, folder: Option<&Path>, context: &Context) -> Result<()> {
    let proof = proof::read(file)?;
    let keys = match folder {
        None if context.has_config() => Paths::load_lenient(context.config_path())?.keyring()?,
        folder => proof::keys_in(folder.unwrap_or(Path::new(".")), &proof)?,
    };
    let Proven { proposal, entries } = proof::verify(&proof, &keys)?;
    let shown = ProposalReply::of_proven(&proposal)?;
    let mut text = format!(
        "The proof verifies, as of {}.\n\n{shown}\nIts steps, from the audit log:\n",
        entries.iter().map(|entry| entry.heading.at).fold(proposal.updated_at(), Ord::max)
    );
    text.extend(entries.iter().map(|entry| visible(&entry_line(entry)).to_string() + "\n"));
    let is_shared = proof.has_shared_key();
    let value =
        json!({ "ok": true, "shared_key": is_shared, "proposal": shown.json, "entries": entries });
    context.output.result(&value, text)?;
    is_shared.then(|| context.output.note(SHARED_KEY));
    Ok(())
}

fn entry_line(ProvenEntry { heading, detail, erased, .. }: &ProvenEntry) -> String {
    let Heading { at, role, event, subject, .. } = heading;
    let person = subject.person.as_ref().map(|person| format!(", by {person}")).unwrap_or_default();
    let ids = detail.get("ids").map(|ids| format!(": {ids}")).unwrap_or_default();
    let state = match event {
        Event::Resolved => subject.code.as_ref().map(Code::as_str),
        _ => detail.get("state").and_then(|state| state.as_str()),
    };
    let state = state.map(|state| format!(": {state}")).unwrap_or_default();
    let lack = if *erased { " (its detail is erased or withheld)" } else { "" };
    format!("  {at}  {role:8}  {}{person}{ids}{state}{lack}", event.as_str())
}
