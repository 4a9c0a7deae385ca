//! `writgate backup` and `writgate restore`.

use std::{
    fmt::Write,
    fs::File,
    path::{Path, PathBuf},
};

use miette::{IntoDiagnostic, Result};
use serde_json::json;
use writgate_config::{StoreConfig, files};
use writgate_core::{keys::Keyring, names::ProposalId};
use writgate_problem::{Exit, Problem};
use writgate_store::{Restored, StoreError, Survey, Verdict};

use super::{audit, block_on};
use crate::context::Context;

/// How many ids a message for a person lists. `--json` has them all.
const MAX_LISTED: usize = 20;

/// Copy the store into one file, while Writgate serves
#[derive(clap::Args)]
#[command(after_help = "Example:\n  writgate backup \"/var/backups/writgate-$(date +%F).db\"")]
pub(crate) struct Backup {
    /// The file to create. It is a SQLite database, whichever the store is
    file: PathBuf,
}

/// Verify a backup and load it into the store, paused and with every open grant void
#[derive(clap::Args)]
#[command(after_help = "\
It is refused while a `writgate serve` runs on the store.

Example:
  writgate restore /var/backups/writgate-2030-01-31.db")]
pub(crate) struct Restore {
    /// What `writgate backup` wrote
    file: PathBuf,
    /// Discard what the store holds now, its audit log too
    #[arg(long)]
    replace: bool,
    /// Load a backup that does not verify. What is damaged stays evident, and is never acted on
    #[arg(long)]
    accept_damage: bool,
}

impl Backup {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        let path = &self.file;
        if path.symlink_metadata().is_ok() {
            let message = format!("{} already exists; it was left as it is", path.display());
            Err(Problem::bad_input("already-exists", message).help("name a new file"))?;
        }
        let config = StoreConfig::load_alone(context.config_path())?;
        let store = config.open_existing()?;
        let cannot_create = |error| Problem::file("create", path, &error);
        // Only its owner can read it, and it gets its name only when it is whole.
        let draft =
            tempfile::NamedTempFile::new_in(files::folder_of(path)).map_err(cannot_create)?;
        block_on(async {
            Ok(store.back_up(draft.path()).await.map_err(|error| {
                Problem::from(error).help(format!("{} was not written", path.display()))
            })?)
        })?;
        draft.persist_noclobber(path).map_err(|failed| cannot_create(failed.error))?;
        File::open(files::folder_of(path))
            .and_then(|folder| folder.sync_all())
            .map_err(cannot_create)?;

        let (_, survey) = block_on(survey(path, config.paths.keyring()?))?;
        let entries = damage(&survey).map_err(|problem| {
            problem
                .help(format!("{} was written all the same, as the store has it", path.display()))
        })?;
        let proposals = survey.proposals;
        context.output.result(
            &json!({ "file": path.to_string_lossy(), "proposals": proposals, "entries": entries }),
            format_args!(
                "Wrote and verified {}: {proposals} proposals, {entries} audit entries.",
                path.display()
            ),
        )?;
        context.output.note("It holds no keys. Restoring it needs the keys that signed it.");
        Ok(Exit::Success)
    }
}

impl Restore {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        let config = StoreConfig::load_alone(context.config_path())?;
        let (backup, survey) = block_on(survey(&self.file, config.paths.keyring()?))?;
        match damage(&survey) {
            Ok(_) => {}
            Err(problem) if self.accept_damage => context.output.warn(problem),
            Err(problem) => Err(problem.help(
                "nothing was restored; check that these are the keys that signed it, use another \
                 backup, or pass --accept-damage",
            ))?,
        }
        // Before `create`: a migration would lock an older server out, though the restore is refused.
        if let Some(store) = config.open_idle(config.paths.keyring()?)? {
            block_on(async { Ok(store.check_restorable(self.replace).await.map_err(refusal)?) })?;
        }
        let store = config.create(config.paths.keyring()?)?;
        let restored = block_on(async {
            Ok(store.restore(backup, super::operator(), self.replace).await.map_err(refusal)?)
        })?;
        config.adopt(&store)?;
        let Restored { grants_voided, unconfirmed, pending } = &restored;
        let mut text = format!(
            "Restored {} proposals into {}. Open grants voided: {grants_voided}. All writes are paused.",
            survey.proposals,
            config.location()
        );
        for (ids, what) in [
            (unconfirmed, "These were under way and may have happened; they are now unconfirmed"),
            (pending, "These wait for a person, and may have been carried out after the backup"),
        ] {
            if !ids.is_empty() {
                write!(text, "\n{what}:\n  {}", listed(ids).join("\n  ")).into_diagnostic()?;
            }
        }
        let report = json!({
            "proposals": survey.proposals, "grants_voided": grants_voided, "paused": true,
            "unconfirmed": unconfirmed, "pending": pending,
        });
        context.output.result(&report, text)?;
        context.output.note(
            "What happened after the backup is forgotten, and so is what it used of any limit.\n\
             Check the targets, then run `writgate resume`.",
        );
        Ok(Exit::Success)
    }
}

fn refusal(error: StoreError) -> Problem {
    match error {
        StoreError::NotEmpty(_) => Problem::bad_input("store-not-empty", error)
            .help("keep it with `writgate backup`, then pass --replace"),
        StoreError::InUse => Problem::from(error)
            .help("stop every `writgate serve` and `writgate audit export --follow` first"),
        _ => error.into(),
    }
}

async fn survey(path: &Path, keys: Keyring) -> Result<(writgate_store::Backup, Survey)> {
    File::open(path).map_err(|error| Problem::file("read", path, &error))?;
    let unreadable = |error| {
        let why = match error {
            StoreError::Foreign => "it is not a Writgate backup".into(),
            StoreError::Unavailable(why) => why,
            other => other.to_string(),
        };
        Problem::bad_input("bad-backup", format!("cannot use {}: {why}", path.display()))
    };
    let backup = writgate_store::Backup::open(path, keys).map_err(unreadable)?;
    let survey = backup.survey().await.map_err(unreadable)?;
    Ok((backup, survey))
}

/// Without any, the length of the audit log.
fn damage(survey: &Survey) -> Result<u64, Problem> {
    match &survey.audit {
        Verdict::Broken { first_bad, why } => Err(audit::broken(*first_bad, why)),
        Verdict::Whole(end) if survey.untrusted.is_empty() => Ok(end.id),
        Verdict::Whole(_) => Err(Problem::new(
            Exit::Error,
            "store-tampered",
            format!(
                "these proposals are not what was signed: {}",
                listed(&survey.untrusted).join(", ")
            ),
        )),
    }
}

fn listed(ids: &[ProposalId]) -> Vec<String> {
    let more = (ids.len() > MAX_LISTED).then(|| format!("and {} more", ids.len() - MAX_LISTED));
    ids.iter().take(MAX_LISTED).map(ToString::to_string).chain(more).collect()
}
