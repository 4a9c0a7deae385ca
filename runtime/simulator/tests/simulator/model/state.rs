//! One state of the small world, and what tells it from another.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    mem::discriminant,
    sync::Arc,
};

use writgate_core::{
    code::Code,
    lifecycle::run::Ending,
    names::ProposalId,
    plan::Fate,
    proposal::{Doubt, FollowUp, Proposal, Stage, State as Public},
    value::Failure,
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

    pub(super) fn fate(self) -> Fate {
        match self {
            Self::Done | Self::Ignored => Fate::Accepted,
            Self::Refused => Fate::of_status(400, |code| Failure::new(code, "")),
            Self::LostBefore | Self::LostAfter => Fate::Unknown(Failure::new(Code::ReplyLost, "")),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) enum Phase {
    Spent,
    Undrifted,
    /// A write is on its way.
    Cleared,
    /// With the stage that it leads to if nothing comes between.
    Ended(Ending, Arc<Stage>),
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
    /// Only ever during a step.
    pub is_paused: bool,
    /// A person approves only once, or an expired grant could go back to them for ever.
    pub has_voted: bool,
    pub has_unlocked_write: bool,
    /// Some step of Writgate's own changed the state without [progress](Self::progress).
    pub has_circled: bool,
    pub has_passed_a_stop: bool,
    pub summary: u64,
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

    /// The promises about one proposal's outcome, each with whether it holds.
    pub(super) fn outcome_checks(&self, nth: usize) -> [bool; 4] {
        let state = self.proposal(nth).map(Proposal::state);
        [
            self.sent[nth].iter().all(|times| *times <= 1),
            state != Some(Public::Executed) || self.took_effect[nth] && self.was_shown[nth],
            state != Some(Public::Denied) || self.sent[nth] == [0, 0] && self.runs[nth].is_none(),
            state != Some(Public::Failed) || !self.took_effect[nth],
        ]
    }

    /// How far the proposal has come: its round, its run, and its rereads. All three have a ceiling,
    /// so if each step raises this, every path ends.
    pub(super) fn progress(&self, nth: usize) -> (u32, usize, u8) {
        let Some(proposal) = self.proposal(nth) else { return (0, 0, 0) };
        let stage = proposal.stage();
        let run = match (&self.runs[nth], stage) {
            (Some(run), _) => match run.phase {
                Phase::Spent => 4,
                Phase::Undrifted => 5 + 2 * run.replies.len(),
                Phase::Cleared => 6 + 2 * run.replies.len(),
                Phase::Ended(..) => 20,
            },
            (None, Stage::Inspecting { .. } | Stage::Inspected { .. }) => 1,
            (None, Stage::Pending { .. }) => 2,
            (None, Stage::Approved { .. }) => 3,
            (None, _) => 21,
        };
        let rereads = match stage {
            _ if stage.is_final() => 3,
            Stage::Unconfirmed(Doubt { follow_up: FollowUp::Reread { at, until }, .. }) => {
                1 + u8::from(at == until)
            }
            _ => 0,
        };
        let round = 2 * proposal.record().round + u32::from(proposal.new_facts().is_some());
        (if self.is_over(nth) { u32::MAX } else { round }, run, rereads)
    }

    /// Whether it is `executed`, or its run is about to record that.
    pub(super) fn rests_on_a_read(&self, nth: usize) -> bool {
        let ending = self.runs[nth].as_ref().and_then(|run| match &run.phase {
            Phase::Ended(_, stage) => Some(stage.state()),
            _ => None,
        });
        [ending, self.proposal(nth).map(Proposal::state)].contains(&Some(Public::Executed))
    }

    fn is_over(&self, nth: usize) -> bool {
        self.proposal(nth).is_some_and(|it| it.stage().is_final()) && self.runs[nth].is_none()
    }

    /// Whether the gate may yet decide on it, or it may yet wait in line.
    fn is_undecided(&self, nth: usize) -> bool {
        match self.runs[nth].as_ref().map(|run| &run.phase) {
            Some(Phase::Spent) => true,
            Some(Phase::Ended(_, stage)) => stage.state() == Public::Planning,
            Some(_) => false,
            None => self.proposal(nth).is_some_and(|it| {
                matches!(it.state(), Public::Planning | Public::Pending | Public::Approved)
            }),
        }
    }

    /// Hashes all that a later step or a property can depend on. Times are left out, since any
    /// deadline can pass at any moment, and so are the audit log, messages and executors' names.
    pub(super) fn summarise(&mut self) {
        let (store, hasher) = (&self.store, &mut DefaultHasher::new());
        (self.has_unlocked_write, self.has_passed_a_stop, self.has_circled).hash(hasher);
        let is_over = [0, 1, HALT].map(|nth| self.is_over(nth));
        let is_undecided = [0, 1, HALT].map(|nth| self.is_undecided(nth));
        let ran_last = self.ids.map(|id| store.last_runs.values().any(|last| id == Some(*last)));
        let may_read_value = is_over[..HALT].contains(&false);
        may_read_value.then_some(self.value).hash(hasher);
        for nth in 0..=HALT {
            self.ids[nth].is_some().hash(hasher);
            let Some(proposal) = self.proposal(nth) else { continue };
            let (id, record, run) = (proposal.id(), proposal.record(), &self.runs[nth]);
            let (row, lock) = (store.agenda.get(&id), store.holds.get(&id).map(|held| held.1));
            (lock, row.map(|row| row.queue), self.outcome_checks(nth)).hash(hasher);
            let is_in_doubt = may_read_value && proposal.stage().can_still_land();
            (is_over[nth], is_undecided[nth], ran_last[nth], is_in_doubt).hash(hasher);
            if is_over[nth] {
                continue;
            }
            let (round, step, rereads) = self.progress(nth);
            if is_undecided[nth] {
                (round, record.replans, record.votes.len(), record.escalations.len()).hash(hasher);
                (nth == 1 && self.has_voted).hash(hasher);
                // The order matters against those in line, and against the one that ran last.
                for other in (0..=HALT).filter(|other| is_undecided[*other] || ran_last[*other]) {
                    (self.ids[other] < Some(id)).hash(hasher);
                }
            }
            let is_only_reread = run.is_none() && proposal.state() == Public::Unconfirmed;
            (step, rereads, self.is_halted[nth] && !is_only_reread).hash(hasher);
            (self.sent[nth] == [0, 0], self.took_effect[nth], &proposal.intent().facts)
                .hash(hasher);
            store.grants.get(&(id, record.round)).map(Option::is_some).hash(hasher);
            hash_stage(proposal.stage(), hasher);
            if let Some(Run { proposal: own, replies, phase, .. }) = run {
                (own.revision() == proposal.revision()).hash(hasher);
                match phase {
                    Phase::Ended(_, stage) => {
                        (self.rests_on_a_read(nth) && self.was_shown[nth]).hash(hasher);
                        hash_stage(stage, hasher);
                    }
                    _ => replies.iter().for_each(|reply| discriminant(&reply.fate()).hash(hasher)),
                }
            }
        }
        self.summary = hasher.finish();
    }
}

fn hash_stage(stage: &Stage, hasher: &mut DefaultHasher) {
    discriminant(stage).hash(hasher);
    match stage {
        Stage::Inspected { facts, .. } => facts.hash(hasher),
        // It is held against the writes in doubt.
        Stage::Failed { observed, .. } => observed.hash(hasher),
        Stage::Unconfirmed(Doubt { delivery, follow_up, .. }) => {
            (discriminant(delivery), discriminant(follow_up)).hash(hasher);
        }
        _ => {}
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
        let each = [0, 1, HALT].map(|nth| {
            let run = self.runs[nth].as_ref().map(|run| (&run.phase, &run.replies));
            (self.proposal(nth).map(Proposal::stage), run)
        });
        (self.value, each).fmt(f)
    }
}
