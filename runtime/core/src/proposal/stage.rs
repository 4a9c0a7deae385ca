//! Where a proposal stands, where it may go from there, and which role may take it.

use std::{str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};

use crate::{
    audit::{Event, Record},
    keys::Role,
    outcome::Delivery,
    plan::Receipt,
    time::Timestamp,
    value::{Failure, Fields},
};

/// The states that users see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum State {
    Planning,
    Pending,
    Approved,
    Running,
    Executed,
    Accepted,
    Denied,
    Failed,
    Unconfirmed,
}

impl State {
    pub const ALL: [Self; 9] = [
        Self::Planning,
        Self::Pending,
        Self::Approved,
        Self::Running,
        Self::Executed,
        Self::Accepted,
        Self::Denied,
        Self::Failed,
        Self::Unconfirmed,
    ];

    /// How a run has ended after a person's finding, if that is what the entry records.
    pub fn of_late_end(entry: &Record) -> Option<Self> {
        let state = entry.detail.get("state").filter(|_| entry.link.event == Event::EndedLate)?;
        Self::deserialize(state).ok()
    }

    pub fn as_str(self) -> &'static str {
        self.into()
    }

    pub fn is_before_run(self) -> bool {
        matches!(self, Self::Planning | Self::Pending | Self::Approved)
    }

    /// Writgate is working on it, and will have moved it on within moments.
    pub fn is_under_way(self) -> bool {
        matches!(self, Self::Planning | Self::Approved | Self::Running)
    }
}

impl FromStr for State {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found =
            Self::ALL.into_iter().find(|state| state.as_str().eq_ignore_ascii_case(text.trim()));
        found.ok_or_else(|| format!("a state is one of {}", Self::ALL.map(Self::as_str).join(", ")))
    }
}

crate::serde_as_text!(State);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// Just typed. Never stored.
    Admitted,
    /// Waits for an executor to read the target.
    Inspecting {
        deadline: Timestamp,
    },
    /// Waits for a gate to plan and decide.
    Inspected {
        facts: Fields,
        deadline: Timestamp,
    },
    Pending {
        deadline: Timestamp,
    },
    /// A step of a batch, which waits for the other steps.
    Held {
        until: HeldFor,
        deadline: Timestamp,
    },
    /// Waits for an executor to spend the grant, which expires at the deadline.
    Approved {
        deadline: Timestamp,
    },
    /// The grant is spent. The store renews the lease without signing the proposal anew.
    Running {
        node: String,
        lease: Timestamp,
    },
    Executed {
        observed: Fields,
    },
    /// The target took every write, and no read can show more.
    Accepted {
        /// The handler's words for why not.
        why: String,
    },
    Denied(Denial),
    Failed {
        cause: Failure,
        observed: Option<Fields>,
    },
    Unconfirmed(Doubt),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HeldFor {
    /// It needs no facts, and the others' are being read.
    Plans,
    /// People decide on the batch.
    People,
    /// The batch is allowed, and the steps before this one must end first.
    Turn,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Denial {
    pub cause: Failure,
    /// Who denied it, if a person did.
    pub person: Option<String>,
    /// When a limit will have room for it.
    pub retry_at: Option<Timestamp>,
    /// On drift, the old and the new facts.
    pub observed: Option<Fields>,
}

impl From<Failure> for Denial {
    fn from(cause: Failure) -> Self {
        Self { cause, person: None, retry_at: None, observed: None }
    }
}

/// Why a write is `unconfirmed`, and what is done about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Doubt {
    pub cause: Failure,
    pub observed: Option<Fields>,
    pub delivery: Delivery,
    pub receipt: Option<Receipt>,
    pub follow_up: FollowUp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FollowUp {
    Reread {
        at: Timestamp,
        until: Timestamp,
    },
    /// Only a person can take it further.
    None,
    Resolved(Resolution),
}

/// What a person found at the target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Resolution {
    pub person: String,
    pub happened: bool,
    pub note: Option<String>,
    pub at: Timestamp,
}

impl Resolution {
    /// For people, where a run that ended after the finding shows it to be wrong. `person` is the
    /// name as it may be shown.
    pub fn contradiction_by(&self, run_ended: State, person: &str) -> Option<String> {
        match (self.happened, run_ended) {
            (false, State::Executed | State::Accepted) => Some(format!(
                "{person} recorded that it did not happen, but its run ended {run_ended}, which \
                 replaces that finding. Check whether the agent has repeated the write meanwhile."
            )),
            (true, State::Denied | State::Failed) => Some(format!(
                "{person} recorded that it happened, but its run ended {run_ended}. Look at the \
                 target again, and correct the finding if it is wrong."
            )),
            _ => None,
        }
    }
}

const SHORTEST_REREAD_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_REREAD_PAUSE: Duration = Duration::from_secs(3600);

impl Doubt {
    /// Nothing is known of what was sent.
    pub(crate) fn unknown(cause: Failure, follow_up: FollowUp) -> Self {
        let delivery = Delivery::Unknown(cause.clone());
        Self { cause, observed: None, delivery, receipt: None, follow_up }
    }
}

impl FollowUp {
    /// Backs off by waiting half as long as has passed since the spend.
    pub fn reread(spent_at: Timestamp, until: Timestamp, now: Timestamp) -> Self {
        let pause = (now.since(spent_at) / 2).clamp(SHORTEST_REREAD_PAUSE, LONGEST_REREAD_PAUSE);
        if now < until { Self::Reread { at: until.min(now + pause), until } } else { Self::None }
    }

    /// The target has asked not to be read before `earliest`. One read is still made then.
    pub fn not_before(self, earliest: Option<Timestamp>) -> Self {
        match (self, earliest) {
            (Self::Reread { at, until }, Some(earliest)) => {
                Self::Reread { at: at.max(earliest), until: until.max(earliest) }
            }
            (other, _) => other,
        }
    }
}

impl Stage {
    /// Whether a write of it got no answer or was put off, and neither a read nor a person has said
    /// what became of it.
    pub fn can_still_land(&self) -> bool {
        let Self::Unconfirmed(Doubt { delivery, follow_up, .. }) = self else { return false };
        !matches!(follow_up, FollowUp::Resolved(_))
            && matches!(delivery, Delivery::Deferred | Delivery::Unknown(_) | Delivery::Partial(_))
    }

    pub fn state(&self) -> State {
        match self {
            Self::Admitted | Self::Inspecting { .. } | Self::Inspected { .. } => State::Planning,
            Self::Held { until: HeldFor::Plans, .. } => State::Planning,
            Self::Pending { .. } | Self::Held { until: HeldFor::People, .. } => State::Pending,
            Self::Approved { .. } | Self::Held { until: HeldFor::Turn, .. } => State::Approved,
            Self::Running { .. } => State::Running,
            Self::Executed { .. } => State::Executed,
            Self::Accepted { .. } => State::Accepted,
            Self::Denied(_) => State::Denied,
            Self::Failed { .. } => State::Failed,
            Self::Unconfirmed(_) => State::Unconfirmed,
        }
    }

    /// When something must next happen to it. `None` exactly where the stage is final.
    pub fn due(&self) -> Option<Timestamp> {
        match self {
            Self::Admitted => Some(Timestamp::default()),
            Self::Inspecting { deadline }
            | Self::Inspected { deadline, .. }
            | Self::Pending { deadline }
            | Self::Held { deadline, .. }
            | Self::Approved { deadline } => Some(*deadline),
            Self::Running { lease, .. } => Some(*lease),
            Self::Unconfirmed(Doubt { follow_up: FollowUp::Reread { at, .. }, .. }) => Some(*at),
            Self::Executed { .. }
            | Self::Accepted { .. }
            | Self::Denied(_)
            | Self::Failed { .. }
            | Self::Unconfirmed(_) => None,
        }
    }

    pub fn is_final(&self) -> bool {
        self.due().is_none()
    }

    /// The gate never vouches for what a target showed, nor an executor for a decision (P7).
    pub(super) fn may_be_signed_by(&self, role: Role) -> bool {
        match self {
            Self::Admitted => false,
            Self::Inspecting { .. }
            | Self::Pending { .. }
            | Self::Held { .. }
            | Self::Approved { .. } => role == Role::Gate,
            Self::Inspected { .. }
            | Self::Running { .. }
            | Self::Executed { .. }
            | Self::Accepted { .. }
            | Self::Failed { .. } => role == Role::Executor,
            Self::Denied(denial) => denial.person.is_none() || role == Role::Gate,
            Self::Unconfirmed(doubt) => {
                !matches!(doubt.follow_up, FollowUp::Resolved(_)) || role == Role::Gate
            }
        }
    }

    pub(super) fn may_become(&self, next: &Self, by: Role) -> bool {
        use Stage::*;
        let follows = match (self, next) {
            (Admitted, Inspecting { .. } | Pending { .. } | Approved { .. } | Denied(_))
            | (Inspecting { .. }, Inspected { .. } | Executed { .. } | Failed { .. } | Denied(_))
            | (Inspected { .. }, Pending { .. } | Approved { .. } | Denied(_))
            | (Pending { .. }, Pending { .. } | Inspecting { .. } | Approved { .. } | Denied(_))
            | (Approved { .. }, Running { .. } | Pending { .. } | Denied(_) | Unconfirmed(_))
            | (
                Running { .. },
                Executed { .. } | Accepted { .. } | Failed { .. } | Unconfirmed(_),
            ) => true,
            // The steps of a batch. Each is read a second time before the first of them is granted.
            (Admitted | Inspected { .. } | Pending { .. } | Held { .. }, Held { .. })
            | (Inspected { .. } | Held { .. }, Inspecting { .. })
            | (Held { .. }, Pending { .. } | Denied(_))
            | (Held { until: HeldFor::Turn, .. }, Approved { .. }) => true,
            // Once the grant is spent, only the executor that holds it knows that nothing left (P4).
            (Running { .. }, Inspected { .. } | Denied(_)) => by == Role::Executor,
            // A read that was allowed, and that a later policy puts to people.
            (Inspecting { .. }, Pending { .. }) => true,
            // A finding gives way to a correction, or to evidence of an effect. `failed` would invite
            // a repeat of what the person may have done by hand.
            (Unconfirmed(Doubt { follow_up: FollowUp::Resolved(_), .. }), _) => {
                matches!(
                    next,
                    Executed { .. }
                        | Accepted { .. }
                        | Unconfirmed(Doubt { follow_up: FollowUp::Resolved(_), .. })
                )
            }
            (
                Unconfirmed(_),
                Executed { .. } | Accepted { .. } | Failed { .. } | Unconfirmed(_),
            ) => true,
            (Unconfirmed(_), Denied(_)) => by == Role::Executor,
            _ => false,
        };
        follows && next.may_be_signed_by(by)
    }
}
