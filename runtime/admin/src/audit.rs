//! Verifies the audit log, and reads it or its checkpoint out for keeping elsewhere.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use miette::{Report, Result};
use serde::Serialize;
use serde_json::json;
use writgate_config::StoreConfig;
use writgate_core::{
    audit::{AuditId, Event, Head, Heading, LinkError},
    batch::AnyId,
    checkpoint::Checkpoint,
    keys::{Keyring, SignatureError},
    names::{AgentName, ProposalId},
    time::Timestamp,
};
use writgate_problem::{CommandCode, FileResult, Problem, Warn};
use writgate_store::{AuditRecord, Store, StoreError, Verdict};

/// How long an export that follows the log waits before it asks an unavailable store again.
const RETRY_DELAY: Duration = Duration::from_secs(1);

pub(crate) fn broken(first_bad: AuditId, why: &LinkError) -> Problem {
    let message = format!("the audit log is broken at entry {first_bad}: {why}");
    let problem = Problem::other(CommandCode::AuditBroken, message)
        .with_reply(json!({ "first_bad": first_bad }));
    match why {
        LinkError::Signature(SignatureError::UnknownKey { .. }) => problem.help(
            "if that key was yours, put its line back into the key file, below the current one",
        ),
        _ => problem,
    }
}

/// Returns the end of the log, and the checkpoints in `files` that it was checked against.
pub async fn verify(store: &Store, files: &[PathBuf]) -> Result<(Head, Vec<Checkpoint>), Problem> {
    let mut checkpoints = Vec::new();
    for file in files {
        checkpoints.extend(read_checkpoints(file, &store.keys())?);
    }
    match store.verify_audit(&checkpoints).await? {
        Verdict::Whole(end) => Ok((end, checkpoints)),
        Verdict::Broken { first_bad, why } => Err(broken(first_bad, &why)),
    }
}

fn read_checkpoints(path: &Path, keys: &Keyring) -> Result<Vec<Checkpoint>, Problem> {
    let text = fs::read_to_string(path).or_cannot("read", path)?;
    let bad = |message| {
        Problem::bad_input(CommandCode::BadCheckpoint, message)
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

/// A signed note of where the log ends.
pub async fn checkpoint(store: &Store) -> Result<impl Serialize, Problem> {
    store.read(|view| view.checkpoint()).await?.map_err(|(id, why)| broken(id, &why))
}

/// Why a walk through the log was given up.
#[derive(derive_more::From)]
enum Stop {
    #[from]
    Store(StoreError),
    Output(Report),
    ReaderLeft,
}

/// Which entries an export prints. It verifies the others too.
#[derive(Default)]
pub struct Filter {
    pub proposal: Option<AnyId>,
    pub agent: Option<AgentName>,
    pub since: Option<Timestamp>,
    /// Not included.
    pub until: Option<Timestamp>,
}

impl Filter {
    /// Empty output alone would read as "nothing happened".
    fn why_nothing_matches(&self) -> Option<&'static str> {
        match self {
            Self { since: Some(since), until: Some(until), .. } if since >= until => {
                Some("--until is not included, so it must be later than --since")
            }
            Self { proposal: Some(_), .. } | Self { agent: Some(_), .. } => {
                Some("an id or an agent's name must be exactly as the log has it")
            }
            Self { since: None, until: None, .. } => None,
            _ => Some("a date without a time means midnight UTC"),
        }
    }

    /// `granted` keeps the agent's proposals that may be spent next, since a `spent` entry of 0.1.0 names no agent.
    fn admits(
        &self,
        Heading { subject, event, at, .. }: &Heading,
        granted: &mut HashSet<ProposalId>,
    ) -> bool {
        let is_agents = match (&self.agent, subject.proposal_id) {
            (None, _) => true,
            (agent, None) => subject.agent == *agent,
            (agent, Some(id)) if *event == Event::Granted => {
                granted.extend((subject.agent == *agent).then_some(id));
                subject.agent == *agent
            }
            (agent, Some(id)) => granted.remove(&id) || subject.agent == *agent,
        };
        is_agents
            && self
                .proposal
                .is_none_or(|only| subject.proposal_id.is_some_and(|id| only.includes(id)))
            && self.since.is_none_or(|since| *at >= since)
            && self.until.is_none_or(|until| *at < until)
    }
}

/// Hands each verified entry to `emit`, which returns whether it wants more.
pub async fn export(
    store: &Store,
    config: &StoreConfig,
    after: AuditId,
    follow: bool,
    filter: &Filter,
    mut emit: impl FnMut(&AuditRecord) -> Result<bool>,
    warn: Warn<'_>,
) -> Result<()> {
    let only = filter.proposal;
    let start = store.read(move |view| {
        // Nothing stands before a proposal's first entry. One that is erased or damaged is sought in all of the log.
        let stored = only.and_then(|id| view.load(id.first()).ok().flatten());
        let first = stored.as_ref().and_then(|proposal| proposal.timeline().first());
        let first = first.map(|first| view.id_of(first)).transpose()?.flatten();
        view.audit_after(after.max(first.unwrap_or(0).saturating_sub(1)))
    });
    let (start, mut granted) = (start.await.map_err(Problem::from)?, HashSet::new());
    let mut head = start.ok_or_else(|| {
        Problem::bad_input(CommandCode::NoSuchEntry, format!("the audit log has no entry {after}"))
    })?;
    let (mut is_store_lost, mut keys_read_for, mut has_matched) = (false, None, false);
    loop {
        let pass = async {
            if follow {
                store.audit_grew(head.id).await?;
            }
            let walk = store.walk_audit(head, |record| {
                let matches = filter.admits(&record.link, &mut granted);
                let wants_more = !matches || emit(&record).map_err(Stop::Output)?;
                has_matched |= matches;
                (head.id, head.hash) = (record.link.id, record.hash);
                if wants_more { Ok(()) } else { Err(Stop::ReaderLeft) }
            });
            walk.await
        };
        match pass.await {
            Ok(Verdict::Whole(_)) if follow => is_store_lost = false,
            // A collector that resumes with `--after` often finds nothing new.
            Ok(Verdict::Whole(_)) if !has_matched && after == 0 => {
                if let Some(why) = filter.why_nothing_matches() {
                    warn(format!("no entry matches; {why}"));
                }
                return Ok(());
            }
            Ok(Verdict::Whole(_)) | Err(Stop::ReaderLeft) => return Ok(()),
            Ok(Verdict::Broken { first_bad, why }) => {
                // The signing key may have been rotated meanwhile: reload it and retry once.
                if keys_read_for.replace(first_bad) != Some(first_bad) {
                    store.set_keys(config.paths.keyring()?);
                    continue;
                }
                let last = store.read(move |view| view.signed_through(first_bad)).await;
                let help =
                    format!("`--after {}` exports what follows it", last.map_err(Problem::from)?);
                Err(broken(first_bad, &why).help(help))?
            }
            Err(Stop::Store(error @ StoreError::Unavailable(_))) if follow => {
                if !std::mem::replace(&mut is_store_lost, true) {
                    warn(format!("{error}; waiting for it"));
                }
                tokio::time::sleep(RETRY_DELAY).await;
            }
            Err(Stop::Store(error)) => Err(Problem::from(error))?,
            Err(Stop::Output(report)) => return Err(report),
        }
    }
}
