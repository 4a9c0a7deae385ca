//! What goes wrong at the target, in the store and at the operator's hands, each with its weight.

use std::{net::Ipv4Addr, time::Duration};

/// Longer than the connections' `timeout`.
pub const LATE: Duration = Duration::from_millis(1300);
/// Well inside every handler's settle time.
pub const STALE_FOR: Duration = Duration::from_millis(200);
/// Just past the settle time of a refund and of a record, so that only a reread can see the write.
pub const PROXY_DOWN_FOR: [Duration; 2] =
    [Duration::from_millis(5500), Duration::from_millis(2300)];
/// No wish asks for it, or for those that follow it.
pub const OUTSIDERS_ADDRESS: Ipv4Addr = Ipv4Addr::new(203, 0, 113, 1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    StatusBefore(u16),
    StatusAfter(u16),
    Ignored,
    LostBefore,
    LostAfter,
    CutReply,
    LateEffect,
    LateReply,
    StaleReads,
    /// It takes effect, and then a proxy answers the reads of its charge or name with this status.
    ReadsAnswered(u16),
    /// It takes effect, and someone else sets the name to another address at once.
    Overwritten,
}

impl Fault {
    pub fn takes_effect(self) -> bool {
        !matches!(self, Self::StatusBefore(_) | Self::LostBefore | Self::Ignored)
    }

    /// Whether the sender can learn from the reply what became of the write.
    pub fn is_answered(self) -> bool {
        let is_lost = matches!(self, Self::LostBefore | Self::LostAfter);
        !is_lost && !matches!(self, Self::StatusBefore(500..) | Self::StatusAfter(500..))
    }
}

pub const WRITE_FAULTS: [(usize, Fault); 20] = [
    (400, Fault::None),
    (4, Fault::StatusBefore(400)),
    (1, Fault::StatusBefore(429)),
    (1, Fault::StatusBefore(503)),
    (4, Fault::StatusAfter(429)),
    (4, Fault::StatusAfter(500)),
    (4, Fault::StatusAfter(504)),
    (2, Fault::Ignored),
    (1, Fault::LostBefore),
    (8, Fault::LostAfter),
    (8, Fault::CutReply),
    (2, Fault::LateEffect),
    (2, Fault::LateReply),
    (12, Fault::StaleReads),
    (1, Fault::StatusBefore(409)),
    (8, Fault::StatusAfter(409)),
    (4, Fault::StatusAfter(404)),
    (3, Fault::ReadsAnswered(404)),
    (3, Fault::ReadsAnswered(503)),
    (4, Fault::Overwritten),
];
pub const READ_FAULTS: [(usize, Fault); 6] = [
    (1000, Fault::None),
    (4, Fault::StatusBefore(429)),
    (4, Fault::StatusBefore(500)),
    (4, Fault::LostBefore),
    (4, Fault::CutReply),
    (1, Fault::LateReply),
];

/// Something happens about once in this many proposals.
pub const EVENT_EVERY: usize = 30;
/// How many proposals a stop lasts for.
pub const STOP_FOR: usize = 6;
pub const DISK_FULL_FOR: Duration = Duration::from_millis(400);

/// What the operator does, or what befalls a process.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    Pause,
    PauseAgent,
    GuardOff,
    Reload,
    NewSettings,
    Repin,
    NewAttributes,
    PermitRemoved,
    FullDisk,
    FailingReads,
    ClockForward,
    ClockBack,
}

pub const EVENTS: [(usize, Event); 12] = [
    (4, Event::Pause),
    (2, Event::PauseAgent),
    (4, Event::GuardOff),
    (1, Event::Reload),
    (2, Event::NewSettings),
    (1, Event::Repin),
    (2, Event::NewAttributes),
    (2, Event::PermitRemoved),
    (2, Event::FullDisk),
    (4, Event::FailingReads),
    (1, Event::ClockForward),
    (1, Event::ClockBack),
];

/// In milliseconds.
pub const CLOCK_JUMPS: [(usize, i64); 3] = [(1, 1_500), (1, 20_000), (1, 3_600_000)];
/// One commit in this many fails, and one loses its answer.
pub const UNLUCKY_COMMIT: usize = 300;
/// One halt in this many gets no reply, and has no effect.
pub const LOST_HALT: usize = 6;
