//! Keeps what a read showed from an agent that policy may keep from the target.

use super::{Proposal, RequestRecord, Stage};
use crate::{
    digest::Digest,
    value::{Failure, Fields},
};

impl Failure {
    /// Tells the agent this failure in place of `cause`, which only people are shown.
    pub(crate) fn masking(self, cause: &Self) -> Self {
        let more = cause.private.as_ref().map(|more| format!(" {more}")).unwrap_or_default();
        self.with_private(format!("The cause is `{}`: {}{more}", cause.code, cause.message))
    }
}

impl RequestRecord {
    /// A refusal that rests on what the target showed, as the agent may hear it.
    pub fn masked(&self, cause: Failure) -> Failure {
        match &self.mask {
            Some(mask) => mask.clone().masking(&cause),
            None => cause,
        }
    }
}

impl Proposal {
    /// Sets [`RequestRecord::mask`].
    pub(crate) fn set_mask(&mut self, mask: Option<Failure>) {
        if self.record.mask != mask {
            self.record_mut().mask = mask;
        }
    }

    /// A denial for drift holds new facts that policy never judged. Where those could keep the
    /// target from the agent, it is not shown them.
    pub fn observed_for_agent(&self) -> Option<&Fields> {
        let is_masked = matches!(self.stage(), Stage::Denied(_)) && self.record.mask.is_some();
        self.observed().filter(|_| !is_masked)
    }

    /// `None` until policy has judged it.
    pub fn intent_hash(&self) -> Option<Digest> {
        (self.record.round > 0).then(|| self.intent.hash())
    }

    /// `None` for a masked denial: a hash would show that there was a plan, and let the agent test
    /// guesses at the facts.
    pub fn intent_hash_for_agent(&self) -> Option<Digest> {
        let is_masked = matches!(self.stage(), Stage::Denied(it) if it.cause.private.is_some());
        self.intent_hash().filter(|_| !is_masked)
    }
}
