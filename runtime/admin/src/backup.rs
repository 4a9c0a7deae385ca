//! Copies the store into one file, and loads such a file back. Both verify the copy.

use std::{fs::File, path::Path};

use writgate_config::{StoreConfig, files};
use writgate_core::{code::Code, keys::Keyring, names::ProposalId};
use writgate_problem::{CommandCode, FileResult, Problem, Warn};
use writgate_store::{Restored, StoreError, Survey, Verdict};

use crate::audit;

/// How many ids a message for a person lists. `--json` has them all.
const MAX_LISTED: usize = 20;

/// Returns how many proposals and how many audit entries the new file `path` holds.
pub async fn back_up(config_path: &Path, path: &Path) -> Result<(usize, u64), Problem> {
    if path.symlink_metadata().is_ok() {
        return Err(Problem::already_exists(path).help("name a new file"));
    }
    let config = StoreConfig::load_lenient(config_path)?;
    let store = config.open_existing()?;
    let cannot_create = |error| Problem::file("create", path, &error);
    // Write to a temporary file that only its owner can read, and rename it when it is complete.
    let temporary =
        tempfile::NamedTempFile::new_in(files::folder_of(path)).map_err(cannot_create)?;
    let not_written = format!("{} was not written", path.display());
    store
        .back_up(temporary.path())
        .await
        .map_err(|error| Problem::from(error).help(not_written))?;
    temporary.persist_noclobber(path).map_err(|failed| cannot_create(failed.error))?;
    File::open(files::folder_of(path)).and_then(|it| it.sync_all()).map_err(cannot_create)?;

    let (_, survey) = survey(path, config.paths.keyring()?).await?;
    let entries = check_intact(&survey).map_err(|problem| {
        problem.help(format!("{} was written all the same, as the store has it", path.display()))
    })?;
    Ok((survey.proposals, entries))
}

/// Returns how many proposals the backup holds, and what became of the unfinished ones.
pub async fn restore(
    config: &StoreConfig,
    file: &Path,
    replace: bool,
    accept_damage: bool,
    warn: Warn<'_>,
) -> Result<(usize, Restored), Problem> {
    let (backup, survey) = survey(file, config.paths.keyring()?).await?;
    match check_intact(&survey) {
        Ok(_) => {}
        Err(problem) if accept_damage => warn(problem.to_string()),
        Err(problem) => Err(problem.help(
            "nothing was restored; check that these are the keys that signed it, use another \
                 backup, or pass --accept-damage",
        ))?,
    }
    // Check before `create` migrates the store: a refused restore must not lock an older server out.
    if let Some(store) = config.open_if_unserved(config.paths.keyring()?)? {
        store.check_restorable(replace).await.map_err(refusal)?;
    }
    let store = config.create(config.paths.keyring()?)?;
    let restored = store.restore(backup, crate::operator(), replace).await.map_err(refusal)?;
    config.mark_as_served(&store)?;
    Ok((survey.proposals, restored))
}

fn refusal(error: StoreError) -> Problem {
    match error {
        StoreError::NotEmpty(_) => Problem::bad_input(CommandCode::StoreNotEmpty, error)
            .help("keep it with `writgate backup`, then pass --replace"),
        StoreError::InUse => Problem::from(error)
            .help("stop every `writgate serve` and `writgate audit export --follow` first"),
        _ => error.into(),
    }
}

async fn survey(path: &Path, keys: Keyring) -> Result<(writgate_store::Backup, Survey), Problem> {
    File::open(path).or_cannot("read", path)?;
    let unreadable = |error| {
        let why = match error {
            StoreError::Foreign => "it is not a Writgate backup".into(),
            StoreError::Unavailable(why) => why,
            other => other.to_string(),
        };
        Problem::bad_input(CommandCode::BadBackup, format!("cannot use {}: {why}", path.display()))
    };
    let backup = writgate_store::Backup::open(path, keys).map_err(unreadable)?;
    let survey = backup.survey().await.map_err(unreadable)?;
    Ok((backup, survey))
}

/// Fails if anything in the backup is damaged. Returns the length of its audit log.
fn check_intact(survey: &Survey) -> Result<u64, Problem> {
    match &survey.audit {
        Verdict::Broken { first_bad, why } => Err(audit::broken(*first_bad, why)),
        Verdict::Whole(end) if survey.untrusted.is_empty() => Ok(end.id),
        Verdict::Whole(_) => {
            let ids = listed(&survey.untrusted).join(", ");
            Err(Problem::other(
                Code::StoreTampered,
                format!("these proposals are not what was signed: {ids}"),
            ))
        }
    }
}

/// The first few of `ids`, for a message.
pub fn listed(ids: &[ProposalId]) -> Vec<String> {
    let more = (ids.len() > MAX_LISTED).then(|| format!("and {} more", ids.len() - MAX_LISTED));
    ids.iter().take(MAX_LISTED).map(ToString::to_string).chain(more).collect()
}
