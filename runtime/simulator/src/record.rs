//! What a run itself saw and did, which the checker holds against store and audit log.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use writgate_core::{audit::AuditId, names::ProposalId, proposal::State};

use crate::{
    faults::Fault,
    script::{Deed, Script, Wish},
};

/// How many of the latest writes are asked for again after a change.
const RETRIES: usize = 8;

/// A place in the order in which things were recorded. No clock is involved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tick(u64);

#[derive(Default)]
pub struct Record {
    last_tick: Tick,
    /// The target's ledger, in the order of arrival.
    pub writes: Vec<Write>,
    pub halts: Vec<Halt>,
    /// The wishes whose effect a read has shown.
    pub shown: BTreeSet<usize>,
    /// How often the target has said that the guard is on.
    pub guard_passes: usize,
    /// Every answer about a proposal that an agent or a person got.
    pub answers: Vec<Answer>,
    /// Each request that was told `denied`: its wish, and when it began.
    pub denials: Vec<(usize, Tick)>,
    /// Who tried to approve which proposal, and when they began.
    pub votes: Vec<(ProposalId, usize, Tick)>,
    pub stops: Vec<Stop>,
    pub changes: Vec<Change>,
    /// When each proposal was first about to be committed.
    pub first_seen: HashMap<ProposalId, Tick>,
    /// When each proposal's latest spend was about to be committed. A run that can tell moves it on
    /// to when a guard's read began. Stops are read after either.
    pub checked_after: HashMap<ProposalId, Tick>,
    /// The script's crashes that have happened.
    pub crashed: BTreeSet<usize>,
    pub disk_is_full: bool,
    /// Those that were seen as they happened.
    pub violations: Vec<String>,
    pub counts: BTreeMap<String, usize>,
}

impl Record {
    pub fn tick(&mut self) -> Tick {
        self.last_tick.0 += 1;
        self.last_tick
    }

    /// Gives the count so far.
    pub fn count(&mut self, what: impl Into<String>) -> usize {
        let count = self.counts.entry(what.into()).or_default();
        *count += 1;
        *count
    }

    pub fn guard_is_on(&self) -> bool {
        !self.stops.iter().any(|stop| stop.what == "guard" && stop.ended.is_none())
    }

    pub fn begin_stop(&mut self, what: &'static str, agent: Option<usize>) {
        let began = self.tick();
        self.stops.push(Stop { what, agent, began, ended: None });
    }

    pub fn end_stop(&mut self) {
        let ended = Some(self.tick());
        self.stops.iter_mut().for_each(|stop| stop.ended = stop.ended.or(ended));
    }

    pub fn before_commit(&mut self, proposal: ProposalId, is_spend: bool) {
        let now = self.tick();
        self.first_seen.entry(proposal).or_insert(now);
        if is_spend {
            self.checked_after.insert(proposal, now);
        }
    }

    /// Gives the write's place in the ledger.
    pub fn write_arrives(&mut self, proposal: ProposalId, deed: Deed) -> usize {
        let write = Write {
            proposal,
            deed,
            arrived: self.tick(),
            checked_after: self.checked_after.get(&proposal).copied(),
            guard_passes_before: self.guard_passes,
            took_effect: false,
            fault: Fault::LostBefore,
        };
        self.writes.push(write);
        self.writes.len() - 1
    }

    pub fn halt_arrives(&mut self, proposal: ProposalId) {
        let (arrived, checked_after) = (self.tick(), self.checked_after.get(&proposal).copied());
        self.halts.push(Halt { proposal, checked_after, arrived });
    }
}

impl Script {
    /// The crash that waits at this boundary once that many wishes have been begun. It is marked
    /// as one that has happened.
    pub fn take_crash(&self, record: &mut Record, boundary: &str, begun: usize) -> Option<usize> {
        let crashes = self.crashes.iter().enumerate();
        let mut due = crashes.filter(|(_, (from, at))| *from <= begun && *at == boundary);
        due.find(|(nth, _)| record.crashed.insert(*nth)).map(|(nth, _)| nth)
    }

    /// The latest wishes that were sent, to be proposed again as if their answers were lost.
    pub fn to_retry(&self, record: &Record) -> Vec<&Wish> {
        let sent = record.writes.iter().rev().map(|write| &self.wishes[write.deed.wish()]);
        sent.filter(|wish| wish.is_done_once() && wish.batch.is_none()).take(RETRIES).collect()
    }
}

#[derive(Debug)]
pub struct Write {
    pub proposal: ProposalId,
    pub deed: Deed,
    pub arrived: Tick,
    pub checked_after: Option<Tick>,
    pub guard_passes_before: usize,
    pub took_effect: bool,
    /// How the target treated it. One that it never came to treat was lost.
    pub fault: Fault,
}

/// A halt's write, as it reached the target.
pub struct Halt {
    pub proposal: ProposalId,
    pub checked_after: Option<Tick>,
    pub arrived: Tick,
}

#[derive(Debug)]
pub struct Answer {
    pub proposal: ProposalId,
    pub state: State,
    pub audit_id: Option<AuditId>,
}

/// A pause or a guard that was off, for at least this long.
pub struct Stop {
    pub what: &'static str,
    pub agent: Option<usize>,
    pub began: Tick,
    pub ended: Option<Tick>,
}

/// A new pin or new settings for an action. No change is ever taken back.
pub struct Change {
    pub action: &'static str,
    pub began: Tick,
    /// Every process has loaded it.
    pub done: Tick,
}
