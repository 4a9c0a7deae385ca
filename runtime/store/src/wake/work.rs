//! What a role is woken for: proposals that it can take up by their ids, or a look at the agenda.

use parking_lot::Mutex;
use tokio::sync::Notify;
use writgate_core::{
    action::{ActionSpec, Binding},
    keys::Role,
    lifecycle::{Filing, Queue},
    names::ProposalId,
};

/// Past this, one look at the agenda is the cheaper way. It also bounds what is kept for a role that
/// the process does not have.
const MAX_HANDED: usize = 1024;

/// A proposal that another process has left in a queue. It is only a hint, like the agenda's lists (P7).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handover {
    pub id: ProposalId,
    pub queue: Queue,
    /// Enough of its binding to tell whose work it is.
    pub(super) tag: u32,
}

fn tag(Binding { handler, setup }: Binding) -> u32 {
    let ([a, b, ..], [c, d, ..]) = (*handler.as_bytes(), *setup.as_bytes());
    u32::from_be_bytes([a, b, c, d])
}

impl Handover {
    pub(super) fn of(filing: Filing) -> Option<Self> {
        let (queue, intent) = (filing.handed_to()?, filing.proposal.intent());
        Some(Self { id: intent.proposal_id, queue, tag: tag(intent.binding) })
    }

    pub fn may_be_bound_to(&self, action: &ActionSpec) -> bool {
        action.bindings().any(|binding| tag(binding) == self.tag)
    }

    pub(super) fn role(&self) -> Role {
        if self.queue == Queue::Inspected { Role::Gate } else { Role::Executor }
    }
}

#[derive(Debug, Default)]
pub struct Work {
    pub handed: Vec<Handover>,
    /// The agenda may have more than that.
    pub needs_look: bool,
}

/// What has come for one role since it last asked.
#[derive(Default)]
pub(super) struct Inbox {
    work: Mutex<Work>,
    has_work: Notify,
}

impl Inbox {
    pub(super) fn add(&self, handed: impl Iterator<Item = Handover>, needs_look: bool) {
        let mut work = self.work.lock();
        work.handed.extend(handed);
        work.needs_look |= needs_look || work.handed.len() > MAX_HANDED;
        work.handed.truncate(MAX_HANDED);
        if work.needs_look || !work.handed.is_empty() {
            self.has_work.notify_one();
        }
    }

    /// Dropping the future loses nothing.
    pub(super) async fn take(&self) -> Work {
        self.has_work.notified().await;
        std::mem::take(&mut *self.work.lock())
    }
}
