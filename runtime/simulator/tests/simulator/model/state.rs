//! One state of the small world, and what tells it from another.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    mem::discriminant,
    sync::Arc,
};

use writgate_core::{
    lifecycle::run::Ending,
    names::ProposalId,
    proposal::{FollowUp, Proposal, Stage, State as Public},
};

use crate::memory::Memory;

/// The two writes come before it.
pub(super) const HALT: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Reply {
    Done,
    /// A 200, and nothing changes.
    Ignored,
    Refused,
    LostBefore,
    LostAfter,
}

impl Reply {
    pub(super) const ALL: [Self; 5] =
        [Self::Done, Self::Ignored, Self::Refused, Self::LostBefore, Self::LostAfter];
}

#[derive(Clone)]
pub(super) enum Phase {
    Spent,
    Undrifted,
    /// A write is on its way.
    Cleared,
    /// No further write leaves. The flag says that a stop was the cause.
    Delivered(bool),
    Ended(Ending),
}

/// What an executor holds in memory, and loses in a crash. The lifecycle's types for a run cannot be
/// cloned, so they are made anew from this for each step.
#[derive(Clone)]
pub(super) struct Run {
    pub executor: usize,
    /// As the spend saved it.
    pub proposal: Arc<Proposal>,
    pub replies: Vec<Reply>,
    pub phase: Phase,
}

/// Each array has a place for each of the three proposals.
#[derive(Clone, Default)]
pub(super) struct State {
    pub store: Memory,
    pub ids: [Option<ProposalId>; 3],
    pub runs: [Option<Run>; 3],
    /// What the target holds.
    pub value: &'static str,
    /// How often each planned write has left.
    pub sent: [[u8; 2]; 3],
    pub took_effect: [bool; 3],
    pub was_shown: [bool; 3],
    /// The halt was granted after it was proposed.
    pub is_halted: [bool; 3],
    /// 1 while it is paused.
    pub switches: u8,
    pub has_voted: bool,
    pub has_crashed: bool,
    pub has_unlocked_write: bool,
    pub has_passed_a_stop: bool,
    summary: u64,
}

impl State {
    pub(super) fn proposal(&self, nth: usize) -> Option<&Proposal> {
        self.ids[nth].map(|id| &*self.store.proposals[&id])
    }

    pub(super) fn all_in(&self, state: Public) -> impl Iterator<Item = usize> {
        (0..=HALT).filter(move |nth| self.proposal(*nth).is_some_and(|it| it.state() == state))
    }

    /// Everything is final, and nothing runs, waits or holds a lock.
    pub(super) fn is_at_rest(&self) -> bool {
        self.store.proposals.values().all(|proposal| proposal.stage().is_final())
            && self.runs.iter().all(Option::is_none)
            && self.store.agenda.is_empty()
            && self.store.holds.is_empty()
    }

    /// Hashes all that a later step or a property can depend on. Times are left out, since any
    /// deadline can pass at any moment, and so are the audit log and the words of messages.
    pub(super) fn summarise(&mut self) {
        let (store, hasher) = (&self.store, &mut DefaultHasher::new());
        (self.value, self.sent, self.took_effect, self.was_shown).hash(hasher);
        (self.switches, self.has_voted, self.has_crashed).hash(hasher);
        (self.has_unlocked_write, self.has_passed_a_stop).hash(hasher);
        for nth in 0..=HALT {
            let Some(proposal) = self.proposal(nth) else {
                0.hash(hasher);
                continue;
            };
            let (id, record, run) = (proposal.id(), proposal.record(), &self.runs[nth]);
            (1, discriminant(proposal.stage()), proposal.spent_at().is_some()).hash(hasher);
            (store.holds.get(&id).map(|held| held.1), store.agenda.get(&id).map(|row| row.queue))
                .hash(hasher);
            (self.ids.map(|other| other < Some(id)), store.last_runs.values().any(|it| *it == id))
                .hash(hasher);
            if proposal.stage().is_final() && run.is_none() {
                continue;
            }
            (proposal.revision(), record.round, record.replans, record.votes.len()).hash(hasher);
            (self.is_halted[nth], record.escalations.len(), &proposal.intent().facts).hash(hasher);
            (proposal.new_facts(), store.agenda.get(&id).map(|row| &row.node)).hash(hasher);
            store.grants.get(&(id, record.round)).map(Option::is_some).hash(hasher);
            if let Stage::Unconfirmed(doubt) = proposal.stage() {
                let is_last =
                    matches!(doubt.follow_up, FollowUp::Reread { at, until } if at == until);
                (discriminant(&doubt.delivery), discriminant(&doubt.follow_up), is_last)
                    .hash(hasher);
            }
            if let Some(Run { executor, proposal: own, replies, phase }) = run {
                (executor, own.revision(), replies, discriminant(phase)).hash(hasher);
                match phase {
                    Phase::Delivered(is_stopped) => is_stopped.hash(hasher),
                    Phase::Ended(ending) => format!("{ending:?}").hash(hasher),
                    _ => {}
                }
            }
        }
        self.summary = hasher.finish();
    }
}

impl Hash for State {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.summary.hash(hasher);
    }
}

impl PartialEq for State {
    fn eq(&self, other: &Self) -> bool {
        self.summary == other.summary
    }
}

impl std::fmt::Debug for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.store.proposals.values().map(|it| it.stage())).finish()
    }
}
