//! Makes proposal ids that sort in the order in which this process made them.

use parking_lot::Mutex;
use writgate_core::{names::ProposalId, time::Timestamp};

/// The time and sequence number of the last id.
#[derive(Default)]
pub(crate) struct Ids(Mutex<(Timestamp, u16)>);

impl Ids {
    pub(crate) fn next(&self, now: Timestamp) -> Result<ProposalId, getrandom::Error> {
        let mut random = [0; 10];
        getrandom::fill(&mut random)?;
        let (at, sequence) = &mut *self.0.lock();
        *sequence = if now == *at { sequence.saturating_add(1) } else { 0 };
        *at = now;
        Ok(ProposalId::new(now, *sequence, random))
    }
}
