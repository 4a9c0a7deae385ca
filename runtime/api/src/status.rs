//! What `GET /v1/status` and the status page show to people.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use writgate_core::{
    code::Code,
    names::{ConnectionName, ProposalId},
    pause::Pause,
    time::Timestamp,
    value::Fields,
};

use crate::in_force::InForce;
pub use crate::in_force::Stop;

/// How things stand, as far as this person may see.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Status {
    pub at: Timestamp,
    /// Why this gate grants no write, where its config or its command line says so.
    pub stopped: Option<Stop>,
    /// What does not work now, although nobody has stopped it, and where what runs is not what the files say.
    pub faults: Vec<Stop>,
    /// Empty for a person who sees only what their groups decide.
    pub outdated_pins: Vec<OutdatedPin>,
    pub pauses: Vec<Pause>,
    pub pending: Pending,
    /// Null for a person who sees only what their groups decide.
    #[schema(required)]
    pub in_force: Option<InForce>,
    /// What the status page charts, under `daily`, `actions`, `rules`, `unknown_actions` and `guards`.
    /// Null for a person who sees only what their groups decide.
    #[schema(value_type = Option<Object>)]
    pub figures: Option<Figures>,
}

impl Status {
    pub fn lacks_executor(&self) -> bool {
        self.faults.iter().any(|fault| fault.code == Code::NoExecutor)
    }
}

/// An action that is pinned to a shipped handler which has been corrected since.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct OutdatedPin {
    pub action: String,
    pub handler: String,
    pub version: String,
    pub corrections: Vec<String>,
}

impl fmt::Display for OutdatedPin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { action, handler, version, corrections } = self;
        write!(
            f,
            "`{action}` is pinned to {handler} {version}, which has a corrected successor; see \
             `writgate handler upgrade --dry-run`. {}",
            corrections.join(" ")
        )
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Pending {
    pub count: u32,
    /// There are too many to count, and `count` is the least.
    pub more: bool,
    /// Others may be pending, which this person may not see.
    pub partial: bool,
    pub by_agent: BTreeMap<String, u32>,
    pub oldest: Option<Oldest>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Oldest {
    pub proposal_id: ProposalId,
    pub created_at: Timestamp,
    pub age_seconds: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Figures {
    /// How many days they cover, today included.
    pub days: u32,
    /// The newest audit entries are not counted yet.
    pub behind: bool,
    /// Over all actions, oldest first.
    pub daily: Vec<DayTotals>,
    pub actions: Vec<ActionFigures>,
    pub rules: Vec<RuleFigures>,
    pub unknown_actions: Vec<UnknownActions>,
    pub guards: Vec<GuardFigures>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ActionFigures {
    pub action: String,
    pub proposed: u64,
    pub escalated: u64,
    /// From 0 to 1.
    pub escalation_rate: f64,
    /// Oldest first.
    pub daily: Vec<DayFigures>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DayFigures {
    pub day: Timestamp,
    pub proposed: u64,
    pub escalated: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DayTotals {
    pub day: Timestamp,
    pub proposed: u64,
    pub escalated: u64,
    /// How long those that people decided on that day, or that expired, had waited on average.
    pub mean_wait_seconds: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RuleFigures {
    pub rule: String,
    pub approved: u64,
    pub denied: u64,
    /// Nobody decided them in time.
    pub expired: u64,
    pub nearly_always_approved: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UnknownActions {
    pub agent: String,
    pub count: u64,
    /// Some of the names that it asked for, newest first.
    pub latest: Vec<Sighting>,
}

/// A guard as the config has it. Only an executor can read one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GuardSetup {
    pub name: String,
    /// Those whose writes it guards.
    pub connections: Vec<ConnectionName>,
    pub config: Fields,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GuardFigures {
    #[serde(flatten)]
    pub guard: GuardSetup,
    pub refusals: u64,
    /// The last refusal of each kind and day, newest first.
    pub latest: Vec<Sighting>,
}

/// One audit entry behind a count.
#[derive(Debug, Serialize, Deserialize)]
pub struct Sighting {
    pub at: Timestamp,
    pub proposal_id: Option<ProposalId>,
    pub action: String,
    pub message: String,
}
