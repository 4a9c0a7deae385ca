//! Who is asking: static keys, workload tokens, single sign-on and sessions.
//!
//! Invariant (P6): agents and people are listed apart, so an agent's key never passes as a person's.

mod claims;
mod sessions;
mod sign_on;
pub mod workload;

use std::collections::BTreeMap;

use writgate_core::{
    identity::{Agent, Person, Roster},
    names::AgentName,
};

pub use crate::{
    claims::{Account, Claims},
    sessions::{Login, LoginError, NewSession, Proof, Ticket},
    sign_on::{Logins, Oidc},
};

/// The agents and people of a config.
#[derive(Clone, Default)]
pub struct Identities {
    pub agents: Roster<Agent>,
    pub people: Roster<Person>,
    pub logins: Logins,
    /// The agents that take tokens. `agents` has their names too.
    pub workloads: Vec<workload::Workload>,
    /// The agents that act for a person.
    pub delegations: BTreeMap<AgentName, workload::Delegation>,
}

impl Identities {
    /// Whether the agent is still listed, with the attributes that it had.
    pub fn has_agent(&self, agent: &Agent) -> bool {
        let own = agent.without_actor();
        let is_listed = self.agents.named(&own.name) == Some(&own)
            || self.workloads.iter().any(|each| each.could_produce(&own));
        is_listed && self.takes_actor_of(agent)
    }
}

/// Where agents and people are written down.
pub trait IdentitySource: Send {
    /// All of them, if any may have changed since the last call. It must be quick where none has.
    fn changed(&mut self) -> Option<Identities>;
}
