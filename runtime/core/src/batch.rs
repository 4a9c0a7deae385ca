//! Several writes that are decided together and run in order. Each step is a proposal of its own, and
//! a batch is nothing but its steps.
//!
//! Invariant (P2, P7): a step's signed intent says which batch it is of, its place there and how many
//! steps there are. So no step can be added, dropped or moved.

mod wording;

use std::{fmt, str::FromStr};

pub use crate::intent::Place;
use crate::{
    code::Code,
    digest::Digest,
    names::{BadProposalId, BatchId, ProposalId},
    proposal::{Proposal, Stage, State},
    time::Timestamp,
};

pub const MAX_STEPS: usize = 100;

#[derive(Clone, Debug)]
pub struct Batch {
    id: BatchId,
    /// At least one.
    steps: Vec<Proposal>,
}

impl Batch {
    /// `None` unless these are all the steps of one batch, in their order.
    pub fn of(steps: Vec<Proposal>) -> Option<Self> {
        let id = steps.first()?.intent().batch?.id;
        let is_in_place = |(index, step): (usize, &Proposal)| {
            step.intent().batch == Some(Place { id, index, steps: steps.len() })
        };
        steps.iter().enumerate().all(is_in_place).then_some(Self { id, steps })
    }

    pub fn id(&self) -> BatchId {
        self.id
    }

    pub fn steps(&self) -> &[Proposal] {
        &self.steps
    }

    /// For saving them.
    pub fn steps_mut(&mut self) -> &mut [Proposal] {
        &mut self.steps
    }

    /// It stands for the batch before people: only it is `Pending`, and it takes their votes. It also
    /// has the request's source and idempotency key.
    pub fn first(&self) -> &Proposal {
        &self.steps[0]
    }

    pub(crate) fn first_mut(&mut self) -> &mut Proposal {
        &mut self.steps[0]
    }

    /// Whether policy has judged all its steps.
    pub fn is_judged(&self) -> bool {
        self.steps.iter().all(|step| step.record().round > 0)
    }

    /// Stands for all its intents, in their order. `None` until policy has judged them.
    pub fn intent_hash(&self) -> Option<Digest> {
        self.hash_of(Proposal::intent_hash)
    }

    pub fn intent_hash_for_agent(&self) -> Option<Digest> {
        self.hash_of(Proposal::intent_hash_for_agent)
    }

    fn hash_of(&self, hash: fn(&Proposal) -> Option<Digest>) -> Option<Digest> {
        let hashes: Vec<_> = self.steps.iter().map(hash).collect::<Option<_>>()?;
        let parts = hashes.iter().map(|hash| &hash.as_bytes()[..]);
        Some(Digest::of_parts(&Vec::from_iter([&b"batch"[..]].into_iter().chain(parts))))
    }

    pub fn is_final(&self) -> bool {
        self.steps.iter().all(|step| step.stage().is_final())
    }

    pub fn updated_at(&self) -> Timestamp {
        self.steps.iter().map(Proposal::updated_at).max().unwrap_or_default()
    }

    /// The steps that have ended it by their own outcome, each with its number from 1.
    pub fn obstacles(&self) -> impl Iterator<Item = (usize, &Proposal)> {
        (1..).zip(&self.steps).filter(|(_, step)| {
            matches!(step.state(), State::Denied | State::Failed | State::Unconfirmed)
                && step.code() != Code::BatchEnded
        })
    }

    /// Each state claims of the whole what it claims of one proposal (P4). So a batch that was
    /// carried out only in part is `unconfirmed`.
    pub fn state(&self) -> State {
        let has = |state| self.steps.iter().any(|step| step.state() == state);
        let is_open =
            |step: &Proposal| step.state().is_under_way() || step.state() == State::Pending;
        if self.steps.iter().any(is_open) {
            return match self.first().stage() {
                _ if self.steps.iter().any(|step| step.spent_at().is_some()) => State::Running,
                // The other steps are about to be ended.
                _ if self.obstacles().next().is_some() || !self.is_judged() => State::Planning,
                Stage::Pending { .. } => State::Pending,
                _ => State::Approved,
            };
        }
        match (has(State::Executed) || has(State::Accepted), has(State::Failed), has(State::Denied))
        {
            _ if has(State::Unconfirmed) => State::Unconfirmed,
            (true, false, false) if has(State::Accepted) => State::Accepted,
            (true, false, false) => State::Executed,
            (true, ..) => State::Unconfirmed,
            (false, true, _) => State::Failed,
            (false, false, _) => State::Denied,
        }
    }
}

/// What one request has led to.
#[derive(Clone, Debug, derive_more::From)]
#[expect(clippy::large_enum_variant, reason = "nearly all are one proposal")]
pub enum Proposed {
    One(Proposal),
    Batch(Batch),
}

impl Proposed {
    pub fn id(&self) -> AnyId {
        match self {
            Self::One(proposal) => AnyId::Proposal(proposal.id()),
            Self::Batch(batch) => AnyId::Batch(batch.id()),
        }
    }

    pub fn steps(&self) -> &[Proposal] {
        match self {
            Self::One(proposal) => std::slice::from_ref(proposal),
            Self::Batch(batch) => batch.steps(),
        }
    }

    pub fn first(&self) -> &Proposal {
        &self.steps()[0]
    }

    pub fn state(&self) -> State {
        match self {
            Self::One(proposal) => proposal.state(),
            Self::Batch(batch) => batch.state(),
        }
    }

    pub fn code(&self) -> Code {
        match self {
            Self::One(proposal) => proposal.code(),
            Self::Batch(batch) => batch.code(),
        }
    }

    pub fn updated_at(&self) -> Timestamp {
        self.steps().iter().map(Proposal::updated_at).max().unwrap_or_default()
    }
}

/// An id says by itself which of the two it is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::From)]
pub enum AnyId {
    Proposal(ProposalId),
    Batch(BatchId),
}

impl AnyId {
    /// Its first segment in the paths of the API and the pages.
    pub fn collection(self) -> &'static str {
        match self {
            Self::Proposal(_) => "proposals",
            Self::Batch(_) => "batches",
        }
    }

    /// The proposal itself, or the batch's first step.
    pub fn first(self) -> ProposalId {
        match self {
            Self::Proposal(id) => id,
            Self::Batch(batch) => batch.step(0),
        }
    }

    pub fn includes(self, proposal: ProposalId) -> bool {
        match self {
            Self::Proposal(id) => id == proposal,
            Self::Batch(batch) => batch.has_step(proposal),
        }
    }
}

impl fmt::Display for AnyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Proposal(id) => id.fmt(f),
            Self::Batch(id) => id.fmt(f),
        }
    }
}

impl FromStr for AnyId {
    type Err = BadProposalId;

    fn from_str(text: &str) -> Result<Self, BadProposalId> {
        text.parse().map(Self::Batch).or_else(|_| text.parse().map(Self::Proposal))
    }
}
