//! What runs now: the processes, and the actions, rules and limits that the answering gate has loaded.

use std::{collections::BTreeSet, fmt, time::Duration};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use writgate_core::{code::Code, digest::Digest, time::Timestamp};

/// A process reports every 10 s.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct InForce {
    /// The one that answers comes first.
    pub processes: Vec<Process>,
    pub actions: Vec<RunningAction>,
    pub rules: Vec<RunningRule>,
    pub limits: Vec<RunningLimit>,
    pub channels: Vec<ChannelHealth>,
}

/// A process as it last reported itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Process {
    pub id: String,
    /// `gate`, `executor`, `gate and executor`, or `reader` for an executor that only reads.
    pub roles: String,
    pub host: String,
    pub pid: u32,
    pub version: String,
    pub started_at: Timestamp,
    pub loaded_at: Timestamp,
    pub seen_at: Timestamp,
    pub running: Digests,
    /// Those of its files as they are now. Null where they cannot be read.
    #[schema(required)]
    pub files: Option<Digests>,
    /// Its last reload, if that failed.
    #[schema(required)]
    pub failed_reload: Option<FailedReload>,
    /// False while `enabled = false` holds in it. Null for one that only reads.
    #[schema(required)]
    pub enabled: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Digests {
    /// Of the config's settings, without comments, pins and the identities, which need no reload.
    pub config: Digest,
    pub pins: Digest,
    /// Null for an executor, which has none.
    #[schema(required)]
    pub policy: Option<Digest>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct FailedReload {
    pub at: Timestamp,
    pub message: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RunningAction {
    pub name: String,
    /// `read`, `write` or `halt`.
    pub kind: String,
    pub connection: String,
    pub handler: String,
    pub version: String,
    pub pin: Digest,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RunningRule {
    pub id: String,
    /// `FILE:LINE`, as it was loaded.
    pub place: String,
    /// Such as `permit`, or `escalate to 2 of finance`.
    pub effect: String,
    /// As it was loaded.
    pub text: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RunningLimit {
    pub name: String,
    pub description: String,
    pub max: u64,
    /// The fullest of its totals, the fullest first.
    pub uses: Vec<LimitUse>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct LimitUse {
    /// The agent, turn, target or value that it is counted for. Empty under `per = "all"`.
    pub of: String,
    pub used: u64,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ChannelHealth {
    pub name: String,
    /// How many tries in a row have failed.
    pub failures: u32,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Stop {
    #[schema(value_type = String)]
    pub code: Code,
    pub message: String,
}

impl Digests {
    /// The names of those that are not the same in both.
    pub fn differences(&self, other: &Self) -> Vec<&'static str> {
        let policies_differ = self.policy.zip(other.policy).is_some_and(|(a, b)| a != b);
        let all = [
            ("config", self.config != other.config),
            ("pins", self.pins != other.pins),
            ("policy", policies_differ),
        ];
        all.into_iter().filter_map(|(name, differs)| differs.then_some(name)).collect()
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} on {} (process {})", self.roles, self.host, self.pid)
    }
}

impl Process {
    pub fn is_alive(&self, now: Timestamp) -> bool {
        now.since(self.seen_at) <= LONGEST_SILENCE
    }

    /// Where what runs is not what the files say, or not the same everywhere.
    pub fn warnings(all: &[Self], now: Timestamp) -> Vec<Stop> {
        let alive = Vec::from_iter(all.iter().filter(|process| process.is_alive(now)));
        let mut warnings = Vec::new();
        let mut warn = |code, message| warnings.push(Stop { code, message });
        for process in &alive {
            if let Some(FailedReload { at, message }) = &process.failed_reload {
                let loaded_at = process.loaded_at;
                let message = format!(
                    "A reload of {process} failed at {at}, so it still runs what it loaded at {loaded_at}: {message}"
                );
                warn(Code::ReloadFailed, message);
            }
            let message = match process.files.map(|files| files.differences(&process.running)) {
                Some(changed) if changed.is_empty() => continue,
                Some(changed) => format!(
                    "The files differ from what {process} runs, in: {}. They take effect with a reload (SIGHUP).",
                    changed.join(", ")
                ),
                None => {
                    format!("The files of {process} cannot be read now. `writgate check` says why.")
                }
            };
            warn(Code::FilesDiffer, message);
        }
        let with = |enabled| alive.iter().find(|process| process.enabled == Some(enabled));
        if let Some((stopped, going)) = with(false).zip(with(true)) {
            let message = format!(
                "`enabled = false` holds in {stopped}, which refuses writes, but not in {going}. Send SIGHUP to every process."
            );
            warn(Code::NodesDiffer, message);
        }
        let mut told = BTreeSet::new();
        for (index, one) in alive.iter().enumerate() {
            for other in &alive[..index] {
                let mut differences = one.running.differences(&other.running);
                // Each role may have a config of its own.
                differences.retain(|name| *name != "config" || one.roles == other.roles);
                differences.extend((one.version != other.version).then_some("version"));
                differences.retain(|name| told.insert(*name));
                if !differences.is_empty() {
                    let message = format!(
                        "The processes do not all run the same: {other} and {one} differ in: {}.",
                        differences.join(", ")
                    );
                    warn(Code::NodesDiffer, message);
                }
            }
        }
        warnings
    }
}
