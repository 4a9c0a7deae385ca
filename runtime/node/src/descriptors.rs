//! Divides the process's limit on open files, so that no listener can take what another needs.

use rustix::process::{Resource, getrlimit};
use writgate_core::caps::Caps;

/// Reserved for the store, credentials, compiled handlers, notifications and idle connections.
const OWN: usize = 128;
const FOR_METRICS: usize = 16;

/// How many connections each listener keeps open at most.
#[derive(Clone, Copy)]
pub(crate) struct MaxConnections {
    pub agents: usize,
    pub people: usize,
    pub metrics: usize,
}

impl MaxConnections {
    pub(crate) fn of(caps: &Caps, has_executor: bool) -> Self {
        let limit = getrlimit(Resource::Nofile).current;
        let limit = limit.and_then(|limit| usize::try_from(limit).ok()).unwrap_or(usize::MAX);
        // Each request to a target holds a sandbox instance, so there are at most that many.
        let for_targets = if has_executor { writgate_sandbox::max_instances(caps) } else { 0 };
        let left = limit.saturating_sub(OWN + FOR_METRICS).saturating_sub(for_targets);
        // People's connections, and those to the advisor, are each a quarter as many as agents'.
        let agents = caps.connections.min(left.max(limit / 4) / 3 * 2);
        Self { agents, people: (agents / 4).max(FOR_METRICS), metrics: FOR_METRICS }
    }
}
