//! Keeps a flood of halts small, without refusing one (P9).
//!
//! An agent runs only so many halts of one action at once. The surplus waits in the store.

use std::collections::{HashMap, HashSet};

use writgate_core::{
    lifecycle::Queue,
    names::ProposalId,
    proposal::{EQUAL_HALTS_AT_ONCE, Kind, Proposal},
};
use writgate_store::{Halt, Result, Snapshot};

/// An agent's halts of one action that have begun.
#[derive(Default)]
struct Begun {
    all: usize,
    /// By their fingerprints, those that are not just being read back.
    on_their_way: HashMap<String, usize>,
}

impl Begun {
    fn add(&mut self, fingerprint: Option<String>) {
        self.all += 1;
        if let Some(fingerprint) = fingerprint {
            *self.on_their_way.entry(fingerprint).or_default() += 1;
        }
    }

    /// A read-back holds up no halt until there are so many that they would crowd one out.
    fn leave_room(&self, fingerprint: &str, max: usize) -> bool {
        self.on_their_way.values().sum::<usize>() < max
            && self.on_their_way.get(fingerprint).is_none_or(|equal| *equal < EQUAL_HALTS_AT_ONCE)
            && self.all < max.saturating_mul(4)
    }
}

/// Whether the proposal is a halt whose agent runs `max` of that action, or enough equal ones.
pub(crate) fn is_surplus(view: &mut dyn Snapshot, halt: &Proposal, max: usize) -> Result<bool> {
    if halt.record().kind != Kind::Halt {
        return Ok(false);
    }
    let (intent, mut begun) = (halt.intent(), Begun::default());
    for other in view.halts_in([Queue::Running; 2])? {
        if (&other.agent, &other.action) == (&intent.agent.name, &intent.action) {
            begun.add(other.fingerprint);
        }
    }
    Ok(!begun.leave_room(&halt.record().fingerprint.short(), max))
}

/// The same for all halts that wait in `queue`, which is `Inspecting` or `Approved`, if those
/// before them were begun.
pub(crate) fn surplus(
    view: &mut dyn Snapshot,
    queue: Queue,
    max: usize,
) -> Result<HashSet<ProposalId>> {
    let begun_in = if queue == Queue::Approved { Queue::Running } else { queue };
    let (mut by_action, mut surplus) = (HashMap::<_, Begun>::new(), HashSet::new());
    for Halt { id, agent, action, fingerprint } in view.halts_in([queue, begun_in])? {
        let begun = by_action.entry((agent, action)).or_default();
        if fingerprint.as_ref().is_none_or(|fingerprint| begun.leave_room(fingerprint, max)) {
            begun.add(fingerprint);
        } else {
            surplus.insert(id);
        }
    }
    Ok(surplus)
}
