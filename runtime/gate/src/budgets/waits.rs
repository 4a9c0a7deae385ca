//! Rations the requests that are held open for an outcome, since each keeps a connection.

use writgate_core::{
    budget::{Pool, Share},
    caps::Caps,
    code::Code,
    names::AgentName,
};
use writgate_store::Storage;

use crate::{Cause, Config, Gate, Refusal};

pub(super) struct Waits(Pool<AgentName>);

impl Waits {
    /// A quarter of the listener's connections is left for requests that are answered at once.
    pub(super) fn new(caps: &Caps) -> Self {
        Self(Pool::new(caps.connections - caps.connections / 4))
    }
}

impl<S: Storage, C: Config> Gate<S, C> {
    /// The right to keep one request waiting, for as long as it is held.
    pub(crate) fn begin_wait(&self, agent: &AgentName) -> Result<Share<AgentName>, Refusal> {
        let (Waits(waits), most) = (&self.budgets.waits, self.setup.load().caps().waits_per_agent);
        waits.try_take(agent, 1, most).ok_or_else(|| {
            let held = waits.held_by(agent);
            let cap = match held >= most {
                true => "your cap (`waits_per_agent`)",
                false => "your share of the gate's `connections`",
            };
            let message = format!(
                "{held} of your requests are waiting already, which is {cap}. \
                 Ask without waiting, or when some have been answered."
            );
            Refusal::new(Cause::Busy, Code::TooManyWaits, message)
        })
    }
}
