//! The stated limits of size and time: the config's `[caps]` and `[timing]`.

use serde::Deserialize;

use crate::time::Period;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Caps {
    pub request_bytes: usize,
    pub nesting: usize,
    pub reason_chars: usize,
    pub source_bytes: usize,
    pub wait: Period,
    pub pending_per_agent: u32,
    pub runs_per_agent: u32,
    pub component_bytes: usize,
    pub guest_memory_bytes: usize,
    pub guest_cpu: Period,
    pub reply_bytes: usize,
    pub host_calls: u32,
    pub connections: usize,
    pub waits_per_agent: usize,
    pub halts_per_agent: usize,
    pub instances: usize,
    pub handler_memory_bytes: usize,
    pub request_memory_bytes: usize,
    pub rereads_per_connection: usize,
    pub refusal_bytes_per_hour: u64,
}

impl Default for Caps {
    fn default() -> Self {
        Self {
            request_bytes: 64 * KIB,
            nesting: 16,
            reason_chars: 2_000,
            source_bytes: 16 * KIB,
            wait: Period::seconds(50),
            pending_per_agent: 1_000,
            runs_per_agent: 256,
            component_bytes: 64 * MIB,
            guest_memory_bytes: 64 * MIB,
            guest_cpu: Period::seconds(2),
            reply_bytes: 4 * MIB,
            host_calls: 100,
            connections: 2_048,
            waits_per_agent: 512,
            halts_per_agent: 64,
            instances: 384,
            handler_memory_bytes: 96 * MIB,
            request_memory_bytes: 32 * MIB,
            rereads_per_connection: 4,
            refusal_bytes_per_hour: 4_000_000,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Timing {
    /// How long a proposal may stay `planning`.
    pub planning: Period,
    /// How long a proposal waits for a person.
    pub pending: Period,
    /// The life of a grant that policy allowed.
    pub allowed_grant: Period,
    /// The life of a grant that a person approved.
    pub approved_grant: Period,
    /// How long after an executor's last sign of life its runs are taken for crashed.
    pub lease: Period,
    /// How long the same proposal counts as a duplicate after it was sent or a person denied it,
    /// where its handler is not repeatable.
    pub duplicates: Period,
    /// How long an `unconfirmed` write is read again, where its handler is not repeatable.
    pub reread: Period,
    /// `reread` for a repeatable handler. It is short, since the agent cannot propose that state again
    /// meanwhile.
    pub reread_repeatable: Period,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            planning: Period::seconds(30),
            pending: Period::seconds(24 * 3600),
            allowed_grant: Period::seconds(30),
            approved_grant: Period::seconds(300),
            lease: Period::seconds(15),
            duplicates: Period::seconds(600),
            reread: Period::seconds(72 * 3600),
            reread_repeatable: Period::seconds(120),
        }
    }
}
