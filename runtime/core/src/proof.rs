//! The signed record of one proposal, in a form that can be verified away from the store.
//!
//! The signed status lists the proposal's audit entries, so none of those can be left out or added.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::{
    audit::{Event, LinkError, ProvenEntry, SignedEntry},
    keys::{Keyring, Signature},
    names::ProposalId,
    proposal::{Proposal, SealError, Sealed, SealedRecord},
    time::Timestamp,
};

const VERSION: u32 = 1;

/// The texts are kept as they were signed.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proof {
    proof: u32,
    proposal_id: ProposalId,
    intent: String,
    request: String,
    request_signature: String,
    status: String,
    status_signature: String,
    entries: Vec<SignedEntry>,
}

pub struct Proven {
    pub proposal: Proposal,
    pub entries: Vec<ProvenEntry>,
}

#[derive(Debug, thiserror::Error)]
pub enum ProofError {
    #[error("it has format version {0}, and this Writgate reads version {VERSION}")]
    Version(u32),
    #[error("its proposal cannot be trusted: {0}")]
    Proposal(#[from] SealError),
    #[error("its entry {0} cannot be trusted: {1}")]
    Entry(usize, LinkError),
    #[error("its entries are not those of its proposal")]
    OtherEntries,
}

impl Proof {
    pub fn new(proposal_id: ProposalId, sealed: Sealed, entries: Vec<SignedEntry>) -> Self {
        let Sealed { record, status, status_signature } = sealed;
        let SealedRecord { intent, record: request, signature: request_signature } = record;
        Self {
            proof: VERSION,
            proposal_id,
            intent,
            request,
            request_signature,
            status,
            status_signature,
            entries,
        }
    }

    /// Whether it is signed with HMAC, so that whoever can verify it could also have made it.
    pub fn has_shared_key(&self) -> bool {
        let signatures = [&self.request_signature, &self.status_signature].into_iter();
        let mut signatures = signatures.chain(self.entries.iter().map(SignedEntry::signature));
        signatures.any(|text| text.parse().is_ok_and(|it: Signature| it.is_hmac()))
    }

    pub fn verify(&self, keys: &Keyring) -> Result<Proven, ProofError> {
        if self.proof != VERSION {
            return Err(ProofError::Version(self.proof));
        }
        let record = SealedRecord {
            intent: self.intent.clone(),
            record: self.request.clone(),
            signature: self.request_signature.clone(),
        };
        let (status, status_signature) = (self.status.clone(), self.status_signature.clone());
        let proposal =
            Proposal::open(self.proposal_id, Sealed { record, status, status_signature }, keys)?;
        let opened = self.entries.iter().zip(1..).map(|(entry, number)| {
            entry.verify(keys).map_err(|why| ProofError::Entry(number, why))
        });
        let entries = opened.collect::<Result<Vec<_>, _>>()?;
        // A run logs these without saving the proposal, so the status lacks them.
        let unlisted = [Event::Filled, Event::EndedLate];
        let (mut others, mut entries): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|entry| unlisted.contains(&entry.heading.event));
        let has_all_listed = entries.iter().map(|entry| &entry.logged).eq(proposal.timeline());
        // Nothing signed gives their place, so their time does, and not the file.
        others.sort_by_key(|entry| entry.heading.at);
        for other in others {
            let when = |entry: &ProvenEntry| moment(entry.heading.event, entry.heading.at);
            let before = entries.iter().rposition(|entry| when(entry) <= when(&other));
            entries.insert(before.map_or(0, |place| place + 1), other);
        }
        let mut seen = HashSet::new();
        let is_own = has_all_listed
            && entries.iter().all(|entry| seen.insert(entry.logged.key()))
            && entries.iter().all(|entry| entry.heading.subject.proposal_id == Some(proposal.id()));
        if is_own { Ok(Proven { proposal, entries }) } else { Err(ProofError::OtherEntries) }
    }
}

/// Orders entries by their time, and those of one millisecond as a run makes them.
fn moment(event: Event, at: Timestamp) -> (Timestamp, bool) {
    use Event::*;
    (
        at,
        matches!(event, Executed | Accepted | Denied | Failed | Unconfirmed | Resolved | EndedLate),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_filled_after_the_spend_and_before_the_outcome_of_the_same_millisecond() {
        let [now, later] = [1, 2].map(Timestamp::from_millis);
        assert!(moment(Event::Spent, now) <= moment(Event::Filled, now));
        assert!(moment(Event::Accepted, now) > moment(Event::Filled, now));
        assert!(moment(Event::Unconfirmed, now) < moment(Event::Filled, later));
        assert!(moment(Event::Resolved, now) <= moment(Event::EndedLate, now));
    }
}
