//! Holds an agent to `runs_per_agent`.

use std::collections::HashSet;

use parking_lot::Mutex;
use writgate_core::{names::AgentName, proposal::Kind};
use writgate_store::{Result, Snapshot};

use super::Budgets;

/// The agents that were at their cap when last seen, each with whether that was for its reads.
#[derive(Default)]
pub(super) struct Runs(Mutex<HashSet<(AgentName, bool)>>);

impl Budgets {
    pub(crate) fn has_no_run_left(
        &self,
        view: &mut dyn Snapshot,
        agent: &AgentName,
        kind: Kind,
        max: u32,
    ) -> Result<bool> {
        let is_full = view.has_runs(agent, kind, max)?;
        let (mut full, counter) = (self.runs.0.lock(), (agent.clone(), kind == Kind::Read));
        if is_full {
            full.insert(counter);
        } else {
            full.remove(&counter);
        }
        Ok(is_full)
    }

    pub(super) fn had_no_run_left(&self, agent: &AgentName, kind: Kind) -> bool {
        self.runs.0.lock().contains(&(agent.clone(), kind == Kind::Read))
    }
}
