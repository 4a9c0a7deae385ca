//! What follows from a proposal's stage for the others: its queue, its locks and what it has used.
//!
//! A store writes all of this together with the proposal, and decides none of it.

use crate::{
    code::Code,
    digest::Digest,
    proposal::{HeldFor, Kind, Proposal, Stage},
    time::Timestamp,
};

/// The stored size of an audit entry without its detail, and of a proposal's row without its texts.
/// Both are estimates on the high side, with their indexes.
pub const ENTRY_BYTES: usize = 768;
const ROW_BYTES: usize = 2048;

/// Where a proposal waits for something to happen to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Queue {
    Inspecting,
    Inspected,
    Pending,
    /// A step that waits for its batch.
    Batched,
    Approved,
    /// Due when the lease ends.
    Running,
    Rereading,
    /// Final, and kept only so that a duplicate is recognised.
    Remembered,
}

impl Queue {
    pub const BEFORE_RUN: [Self; 5] =
        [Self::Inspecting, Self::Inspected, Self::Pending, Self::Batched, Self::Approved];

    /// Where the proposal belongs, and when it is due there.
    pub fn of(proposal: &Proposal) -> Option<(Self, Timestamp)> {
        let Some(due) = proposal.stage().due() else {
            return proposal.remembered_until().map(|until| (Self::Remembered, until));
        };
        let queue = match proposal.stage() {
            Stage::Inspecting { .. } => Self::Inspecting,
            Stage::Inspected { .. } if proposal.intent().batch.is_none() => Self::Inspected,
            Stage::Inspected { .. } | Stage::Held { .. } => Self::Batched,
            Stage::Pending { .. } => Self::Pending,
            Stage::Approved { .. } => Self::Approved,
            Stage::Running { .. } => Self::Running,
            _ => Self::Rereading,
        };
        Some((queue, due))
    }
}

/// What an unfinished write does to others for the same target. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LockState {
    /// It holds up nobody. A halt can find it by the target.
    Named = 0,
    /// Later proposals wait for it.
    InLine = 1,
    /// All others wait for it.
    Locked = 2,
}

/// One save of a proposal.
#[derive(Clone, Copy)]
pub struct Filing<'a> {
    pub proposal: &'a Proposal,
    pub is_new: bool,
    /// The gate's half has changed, so the targets may be other than those that it holds.
    pub is_rewritten: bool,
}

impl Filing<'_> {
    /// `None` where it holds no target. A halt never does, and never waits (P9).
    pub fn lock(&self) -> Option<LockState> {
        match self.proposal.stage() {
            stage if stage.is_final() || self.kind() == Kind::Halt => None,
            Stage::Running { .. } => Some(LockState::Locked),
            // It keeps its place while it is read and planned, also anew after drift, so that a later
            // write with a quicker read does not land first.
            Stage::Inspecting { .. }
            | Stage::Inspected { .. }
            | Stage::Held { until: HeldFor::Plans | HeldFor::Turn, .. }
            | Stage::Approved { .. } => Some(LockState::InLine),
            _ => Some(LockState::Named),
        }
    }

    /// The executor that runs it.
    pub fn node(&self) -> Option<&str> {
        match self.proposal.stage() {
            Stage::Running { node, .. } => Some(node),
            _ => None,
        }
    }

    /// By which a retry finds it, should it enter the agenda now: that of its params in their normal
    /// form, and that of the params as they were sent.
    pub fn fingerprints(&self) -> [Option<Digest>; 2] {
        let record = self.proposal.record();
        match record.kind {
            // A state that a later proposal has overtaken does not become a duplicate again. By a
            // halt's fingerprint, equal halts find the one whose write they can share.
            Kind::Repeatable | Kind::Halt | Kind::Once { .. } if self.is_new => {
                [Some(record.fingerprint), record.as_sent]
            }
            // It comes back when a person corrects "it did not happen". The stored fingerprint may
            // be in an earlier release's form.
            Kind::Once { .. } => [Some(self.proposal.intent().fingerprint()), record.as_sent],
            _ => [None, None],
        }
    }

    /// Whether its run is over and may have changed its targets, which outdates facts read before.
    pub fn has_touched_targets(&self) -> bool {
        matches!(
            self.proposal.stage(),
            Stage::Executed { .. }
                | Stage::Accepted { .. }
                | Stage::Failed { .. }
                | Stage::Unconfirmed(_)
        )
    }

    /// Whether it may just have let go of targets for which others are in line.
    pub fn frees_targets(&self) -> bool {
        !self.is_new && !matches!(self.lock(), Some(LockState::Locked | LockState::InLine))
    }

    /// Whether its unspent grants are withdrawn, and its charges given back.
    pub fn voids_grants(&self) -> bool {
        !self.is_new && matches!(self.proposal.stage(), Stage::Denied(_) | Stage::Pending { .. })
    }

    /// A halt that is only read back no longer counts as on its way.
    pub fn is_sent_halt(&self) -> bool {
        self.kind() == Kind::Halt && matches!(self.proposal.stage(), Stage::Unconfirmed(_))
    }

    /// The queue in which it now waits for a role that can take it up by its id alone. A halt is
    /// begun only with its agent's others in view.
    pub fn handed_to(&self) -> Option<Queue> {
        let (queue, _) = Queue::of(self.proposal).filter(|_| self.kind() != Kind::Halt)?;
        matches!(queue, Queue::Inspecting | Queue::Inspected | Queue::Approved).then_some(queue)
    }

    /// Whether a gate should look at the agenda, for more than [`Self::handed_to`] says.
    pub fn has_work_for_gate(&self) -> bool {
        match self.proposal.stage() {
            Stage::Inspected { .. } => self.handed_to().is_none(),
            Stage::Held { until: HeldFor::Plans, .. } => true,
            Stage::Denied(_) => self.proposal.intent().batch.is_some(),
            _ => self.proposal.intent().batch.is_some() && self.has_touched_targets(),
        }
    }

    /// The same for an executor, beside the case of [`Self::frees_targets`].
    pub fn has_work_for_executor(&self, now: Timestamp) -> bool {
        let (proposal, is_stored) = (self.proposal, !self.is_new);
        let is_due = match Queue::of(proposal) {
            Some((Queue::Inspecting | Queue::Approved, _)) => self.handed_to().is_none(),
            Some((Queue::Rereading, due)) => due <= now,
            _ => false,
        };
        let makes_room_for_a_halt = is_stored && self.kind() == Kind::Halt && self.node().is_none();
        // Later proposals may have waited to learn its targets.
        let names_its_targets = is_stored
            && proposal.sets_unnamed_targets()
            && (self.is_rewritten || proposal.intent().targets().is_empty());
        // A new plan may have left a target for which others are in line.
        let is_replanned = self.is_rewritten && proposal.record().replans > 0;
        is_due || makes_room_for_a_halt || names_its_targets || is_replanned
    }

    /// For one that has just been denied: all that is stored of it, which counts against its agent's
    /// `refusal_bytes_per_hour`, and whether the agent's next write must wait for that.
    pub fn denial_bytes(&self) -> Option<(usize, bool)> {
        let (proposal, record) = (self.proposal, self.proposal.record());
        let Stage::Denied(denial) = proposal.stage() else { return None };
        let is_write = !matches!(record.kind, Kind::Read | Kind::Halt);
        // No agent can bring these about again and again.
        let is_excused = denial.person.is_some()
            || matches!(
                denial.cause.code,
                Code::Expired | Code::ActionChanged | Code::AgentChanged
            );
        // A read or a halt that was let in, and that needed no person, is free.
        if !self.is_new && (is_excused || !is_write && record.escalations.is_empty()) {
            return None;
        }
        // Each text stands in the row and in the audit log.
        let texts = serde_json::to_vec(&(&record.request, denial)).map_or(0, |json| json.len())
            + proposal.intent().text().len();
        // A stop denies without a read, so once it is lifted the agent has nothing to wait for.
        let is_stopped =
            matches!(denial.cause.code, Code::Paused | Code::Disabled | Code::ReadsOnly);
        Some((
            ROW_BYTES + 2 * texts + ENTRY_BYTES * proposal.timeline().len(),
            is_write && !is_stopped,
        ))
    }

    fn kind(&self) -> Kind {
        self.proposal.record().kind
    }
}
