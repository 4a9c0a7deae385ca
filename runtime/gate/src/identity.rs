//! Says who is asking.
//!
//! Invariant (P6): agents and people are looked up apart, so neither's key opens the other's door.

use std::sync::atomic::Ordering;

use writgate_core::{
    audit::{Entry, Event, Subject},
    identity::{Agent, Person},
    intent::IntentContent,
    keys::Role,
    value::Failure,
};
use writgate_store::Result;

use crate::{Cause, Gate, Refusal, Setup};

impl Gate {
    pub async fn authenticate_agent(&self, key: Option<&str>) -> Result<Agent, Refusal> {
        let setup = self.setup.load();
        let agent = key.and_then(|key| setup.agents.holder_of(key, self.store.now()));
        agent.cloned().ok_or_else(|| self.unauthenticated("an agent's"))
    }

    pub fn authenticate_person(&self, key: Option<&str>) -> Result<Person, Refusal> {
        let setup = self.setup.load();
        let person = key.and_then(|key| setup.people.holder_of(key, self.store.now()));
        person.cloned().ok_or_else(|| self.unauthenticated("a person's"))
    }

    /// Only counted: anyone can cause one, and must not be able to fill the disk.
    fn unauthenticated(&self, whose: &str) -> Refusal {
        self.unauthenticated.fetch_add(1, Ordering::Relaxed);
        let message = format!("Send {whose} valid key, as `Authorization: Bearer KEY`.");
        Refusal::new(Cause::Unauthenticated, "unauthenticated", message)
    }

    pub(crate) async fn audit_unauthenticated(&self) -> Result<()> {
        let count = self.unauthenticated.swap(0, Ordering::Relaxed);
        if count == 0 {
            return Ok(());
        }
        let entry = Entry::new(Role::Gate, Event::Unauthenticated, Subject::default());
        let audited = self.store.write(move |tx| tx.audit(&entry.with("count", count))).await;
        if audited.is_err() {
            self.unauthenticated.fetch_add(count, Ordering::Relaxed);
        }
        audited.map(drop)
    }
}

impl Setup {
    /// Whether the agent and the action are still what the intent says they were.
    pub(crate) fn check_unchanged(&self, intent: &IntentContent) -> Result<(), Failure> {
        if self.agents.named(&intent.agent.name) != Some(&intent.agent) {
            let message =
                "The agent was removed, or its attributes changed, after it proposed this.";
            return Err(Failure::new("agent-changed", message));
        }
        self.action_of(intent).map(drop).ok_or_else(Failure::action_changed)
    }
}
