//! Chooses the new proposals that are traced.

use writgate_core::{
    proposal::Proposal,
    trace::{Sampler, TraceParent},
};

use crate::Gate;

impl<S, C> Gate<S, C> {
    /// Until this is called, none is traced. Later calls do nothing.
    pub fn trace_by(&self, sampler: Sampler) {
        self.sampler.get_or_init(|| sampler);
    }

    pub(super) fn sample(&self, proposal: &mut Proposal, parent: Option<TraceParent>) {
        if let Some(sampler) = self.sampler.get() {
            proposal.trace_if_sampled(*sampler, parent);
        }
    }
}
