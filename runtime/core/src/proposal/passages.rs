//! Notes how long a traced proposal spent in each of its stages.
//!
//! Invariant: nothing is decided on these notes, and a proposal that is not traced gets none.

use super::{HeldFor, Proposal, Stage, State};
use crate::{
    names::ProposalId,
    time::Timestamp,
    trace::{Sampler, Trace, TraceParent},
};

/// What a proposal's time was spent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// All of it, from the request to the first outcome.
    Whole,
    Planning,
    Reading,
    WaitingForPeople,
    WaitingForSteps,
    Queued,
    Running,
    ReadingBack,
    ReadingAgain,
}

/// An activity that has ended.
#[derive(Clone, Copy, Debug)]
pub struct Passage {
    pub activity: Activity,
    pub began: Timestamp,
    pub ended: Timestamp,
    pub led_to: State,
    /// The revision that the proposal had then.
    revision: u32,
}

/// What is noted in memory, and never stored.
#[derive(Clone, Debug, Default)]
pub(super) struct Passages {
    ended: Vec<Passage>,
    read_back_began: Option<Timestamp>,
}

impl Passages {
    /// Drops those of earlier saves, before `revision` is saved as the next.
    pub(super) fn keep_those_of(&mut self, revision: u32) {
        self.ended.retain(|passage| passage.revision == revision);
    }
}

impl Activity {
    fn of(stage: &Stage) -> Option<Self> {
        match stage {
            Stage::Admitted | Stage::Inspected { .. } => Some(Self::Planning),
            Stage::Inspecting { .. } => Some(Self::Reading),
            Stage::Pending { .. } | Stage::Held { until: HeldFor::People, .. } => {
                Some(Self::WaitingForPeople)
            }
            Stage::Held { .. } => Some(Self::WaitingForSteps),
            Stage::Approved { .. } => Some(Self::Queued),
            Stage::Running { .. } => Some(Self::Running),
            Stage::Unconfirmed(_) => (!stage.is_final()).then_some(Self::ReadingAgain),
            Stage::Executed { .. }
            | Stage::Accepted { .. }
            | Stage::Denied(_)
            | Stage::Failed { .. } => None,
        }
    }
}

fn is_outcome(state: State) -> bool {
    !state.is_before_run() && state != State::Running
}

impl Proposal {
    /// For one that was just admitted.
    pub fn trace_if_sampled(&mut self, sampler: Sampler, parent: Option<TraceParent>) {
        if sampler.takes(self.trace_id_under(parent), parent) {
            self.record_mut().trace = Some(Trace { parent });
        }
    }

    /// `None` where it is not traced.
    pub fn trace_id(&self) -> Option<u128> {
        self.record.trace.map(|trace| self.trace_id_under(trace.parent))
    }

    fn trace_id_under(&self, parent: Option<TraceParent>) -> u128 {
        parent.map_or_else(|| self.first_of_trace().as_u128(), |parent| parent.trace_id)
    }

    /// Itself, or its batch's first step.
    pub fn first_of_trace(&self) -> ProposalId {
        self.intent.batch.map_or(self.id(), |place| place.id.step(0))
    }

    /// Right after a save, those that it has put on record.
    pub fn passages(&self) -> &[Passage] {
        &self.passages.ended
    }

    /// Its run had sent every write by then.
    pub fn note_read_back(&mut self, began: Option<Timestamp>) {
        self.passages.read_back_began = began;
    }

    /// Must come before it enters `next`.
    pub(super) fn note_passage(&mut self, next: &Stage, now: Timestamp) {
        if self.record.trace.is_none() {
            return;
        }
        let began = self.status.since.take().unwrap_or(self.status.at);
        let (from, led_to, revision) = (self.state(), next.state(), self.revision());
        let last = Passage { activity: Activity::Whole, began, ended: now, led_to, revision };
        let (activity, Passages { ended, read_back_began }) =
            (Activity::of(&self.status.stage), &mut self.passages);
        match (activity, read_back_began.take()) {
            // A vote that leaves it pending does not end the wait.
            (Some(_), _) if activity == Activity::of(next) => self.status.since = Some(began),
            (Some(activity @ Activity::Running), Some(sent)) => ended.extend([
                Passage { activity, ended: sent, led_to: from, ..last },
                Passage { activity: Activity::ReadingBack, began: sent, ..last },
            ]),
            (Some(activity), _) => ended.push(Passage { activity, ..last }),
            (None, _) => {}
        }
        if is_outcome(led_to) && !is_outcome(from) {
            ended.push(Passage { began: self.record.created_at, ..last });
        }
    }
}
