//! The flag that stops writes: for everything, or for one agent, action or connection.

use serde::{Deserialize, Serialize, Serializer};

use crate::{
    audit::Logged,
    code::Code,
    intent::IntentContent,
    names::{ActionName, AgentName, ConnectionName},
    time::Timestamp,
    value::Failure,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum PauseScope {
    #[display("all writes")]
    Everything,
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    #[display("writes by the agent {_0}")]
    Agent(AgentName),
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    #[display("the action {_0}")]
    Action(ActionName),
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    #[display("writes to the connection {_0}")]
    Connection(ConnectionName),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Pause {
    pub scope: PauseScope,
    pub by: String,
    pub at: Timestamp,
    pub reason: Option<String>,
    /// The latest of the times that it was paused again while this pause held.
    #[serde(default)]
    #[cfg_attr(feature = "openapi", schema(required))]
    pub repeats: Vec<Repeat>,
    /// The audit entry of the last time that it was paused.
    #[serde(default, serialize_with = "as_id")]
    #[cfg_attr(feature = "openapi", schema(value_type = i64, required))]
    pub audit_id: Logged,
}

fn as_id<S: Serializer>(entry: &Logged, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(entry.id().unwrap_or(0))
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Repeat {
    pub by: String,
    pub at: Timestamp,
    pub reason: Option<String>,
}

/// A script may pause again and again. The audit log has every time.
const MAX_REPEATS: usize = 8;

impl Pause {
    /// The first author and reason stay.
    pub fn repeat(&mut self, repeat: Repeat) {
        self.repeats
            .retain(|earlier| (&earlier.by, &earlier.reason) != (&repeat.by, &repeat.reason));
        self.repeats.push(repeat);
        self.repeats.drain(..self.repeats.len().saturating_sub(MAX_REPEATS));
    }

    /// Each once, the first one first.
    fn reasons(&self) -> Vec<&str> {
        let mut reasons = Vec::from_iter(self.reason.as_deref());
        for reason in self.repeats.iter().filter_map(|repeat| repeat.reason.as_deref()) {
            if !reasons.contains(&reason) {
                reasons.push(reason);
            }
        }
        reasons
    }

    /// Why this pause refuses the intent's writes, if it does.
    pub fn refusal(&self, intent: &IntentContent) -> Option<Failure> {
        let covers = match &self.scope {
            PauseScope::Everything => true,
            PauseScope::Agent(agent) => *agent == intent.agent.name,
            PauseScope::Action(action) => *action == intent.action,
            PauseScope::Connection(connection) => *connection == intent.connection,
        };
        covers.then(|| {
            let reasons = self.reasons().join("; ");
            let reason = if reasons.is_empty() { reasons } else { format!(" ({reasons})") };
            let message =
                format!("A person has paused {}{reason}. It will not run on resume.", self.scope);
            Failure::new(Code::Paused, message)
        })
    }
}

impl PauseScope {
    /// `None` where more than one is named.
    pub fn of(
        agent: Option<AgentName>,
        action: Option<ActionName>,
        connection: Option<ConnectionName>,
    ) -> Option<Self> {
        match (agent, action, connection) {
            (None, None, None) => Some(Self::Everything),
            (Some(agent), None, None) => Some(Self::Agent(agent)),
            (None, Some(action), None) => Some(Self::Action(action)),
            (None, None, Some(connection)) => Some(Self::Connection(connection)),
            _ => None,
        }
    }

    /// Such as `("agent", "support-bot")`. `None` for the pause of everything.
    pub fn kind_and_name(&self) -> Option<(&'static str, &str)> {
        match self {
            Self::Everything => None,
            Self::Agent(name) => Some(("agent", &**name)),
            Self::Action(name) => Some(("action", &**name)),
            Self::Connection(name) => Some(("connection", &**name)),
        }
    }
}

/// A stop that comes from how a process was configured or started, not from the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writing {
    Enabled,
    /// `enabled = false`.
    Disabled,
    /// `serve --reads-only`.
    ReadsOnly,
}

impl Writing {
    pub fn check(self) -> Result<(), Failure> {
        match self {
            Self::Enabled => Ok(()),
            Self::Disabled => Err(Failure::new(
                Code::Disabled,
                "An operator has turned all writes off in the config.",
            )),
            Self::ReadsOnly => {
                Err(Failure::new(Code::ReadsOnly, "Writgate is running for reads only."))
            }
        }
    }
}
