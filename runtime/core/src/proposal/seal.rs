//! Signs a proposal for the store, and authenticates one that comes from it.
//!
//! Invariant (P7): the gate's signature covers intent, request, votes and grant together, and the
//! status is signed together with all that by a role that may vouch for its stage. No part can be
//! edited, or moved to another proposal or round.

use super::{FollowUp, Proposal, Stage, State, Status};
use crate::{
    audit::{Entry, Logged},
    code::Code,
    digest::Digest,
    intent::{Intent, IntentError},
    keys::{Keyring, Role, SignatureError},
    names::ProposalId,
    time::Timestamp,
    value::Failure,
};

pub(super) const STATUS_VERSION: u32 = 1;

#[derive(Clone, Debug)]
pub struct Sealed {
    pub record: SealedRecord,
    pub status: String,
    pub status_signature: String,
}

#[derive(Clone, Debug)]
pub struct SealedRecord {
    pub intent: String,
    pub record: String,
    pub signature: String,
}

/// What a save must write.
#[derive(Debug)]
pub struct Changes {
    /// `None` where the gate's half is as it was.
    pub record: Option<SealedRecord>,
    pub status: String,
    pub status_signature: String,
    pub entries: Vec<Entry>,
    /// Its write [could still land](super::Stage::can_still_land) before this save.
    pub was_in_doubt: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum SealError {
    #[error(transparent)]
    Signature(#[from] SignatureError),
    #[error("it is not valid: {0}")]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Intent(#[from] IntentError),
    #[error("it has format version {0}, and this Writgate reads version {STATUS_VERSION}")]
    Version(u32),
    #[error("the {0} role cannot vouch for its state")]
    WrongRole(Role),
    #[error("it is another proposal")]
    OtherProposal,
    #[error("it is stored as another revision than was signed")]
    OtherRevision,
}

fn digest(intent: &str, record: &str) -> Digest {
    Digest::of_parts(&[intent.as_bytes(), record.as_bytes()])
}

impl Proposal {
    /// Makes this the next revision. Its audit entries must be logged from `next` on.
    pub fn seal(&mut self, next: &Logged, keys: &Keyring) -> Result<Changes, SealError> {
        let by = self.status.by;
        if !self.stage().may_be_signed_by(by) {
            return Err(SealError::WrongRole(by));
        }
        let (record_digest, record) = match self.record_digest {
            Some(stored) => (stored, None),
            None => {
                let (intent, record) =
                    (self.intent.text().to_owned(), serde_json::to_string(&self.record)?);
                let digest = digest(&intent, &record);
                let signature = keys.sign(Role::Gate, "docket", &[digest.as_bytes()])?.to_string();
                (digest, Some(SealedRecord { intent, record, signature }))
            }
        };
        let entries = std::mem::take(&mut self.unsaved);
        self.record_digest = Some(record_digest);
        self.has_moved = false;
        self.policy = None;
        let was_in_doubt = std::mem::take(&mut self.was_in_doubt);
        self.passages.keep_those_of(self.status.revision);
        self.status.revision += 1;
        self.status.timeline.extend(next.onwards().take(entries.len()));
        let is_for_executor = by == Role::Gate
            && matches!(self.stage(), Stage::Inspecting { .. } | Stage::Approved { .. });
        self.status.docket_signature =
            record.as_ref().filter(|_| is_for_executor).map(|it| Digest::of(&it.signature));
        let status = serde_json::to_string(&self.status)?;
        let signature = keys.sign(by, "status", &[record_digest.as_bytes(), status.as_bytes()])?;
        Ok(Changes {
            record,
            status,
            status_signature: signature.to_string(),
            entries,
            was_in_doubt,
        })
    }

    /// Authenticates what the store holds under `id`.
    pub fn open(id: ProposalId, sealed: Sealed, keys: &Keyring) -> Result<Self, SealError> {
        Self::authenticate(id, sealed, keys, false)
    }

    /// Opens an unfinished proposal that [`Self::open`] refuses because its key was retired. It comes
    /// out `unconfirmed`, so it leads to no write. It is not called `denied`, since nothing that
    /// this key said of it can be believed (P4).
    pub fn open_retired(
        id: ProposalId,
        sealed: Sealed,
        keys: &Keyring,
        now: Timestamp,
    ) -> Result<Self, SealError> {
        let mut proposal = Self::authenticate(id, sealed, keys, true)?;
        let cause = Failure::new(
            Code::KeyRetired,
            "The key that signed it was retired before it had ended.",
        );
        proposal.put_in_doubt(cause, FollowUp::None, now);
        Ok(proposal)
    }

    fn authenticate(
        id: ProposalId,
        sealed: Sealed,
        keys: &Keyring,
        is_ending: bool,
    ) -> Result<Self, SealError> {
        let SealedRecord { intent, record, signature } = sealed.record;
        let record_digest = digest(&intent, &record);
        let status: Status = serde_json::from_str(&sealed.status)?;
        // No write follows from an outcome, so a retired key may still vouch for one.
        let is_over = status.stage.is_final() || status.stage.state() == State::Unconfirmed;
        let verify = |role, purpose: &str, parts: &[&[u8]], signature: &str| {
            if is_over || is_ending {
                keys.verify_record(role, purpose, parts, &signature.parse()?).map(drop)
            } else {
                keys.verify(role, purpose, parts, &signature.parse()?)
            }
        };
        let is_countersigned = status.by == Role::Gate
            && status.docket_signature.is_some_and(|digest| digest == Digest::of(&signature));
        if !is_countersigned {
            verify(Role::Gate, "docket", &[record_digest.as_bytes()], &signature)?;
        }
        let signed: [&[u8]; 2] = [record_digest.as_bytes(), sealed.status.as_bytes()];
        verify(status.by, "status", &signed, &sealed.status_signature)?;
        if status.version != STATUS_VERSION {
            return Err(SealError::Version(status.version));
        }
        if !status.stage.may_be_signed_by(status.by) {
            return Err(SealError::WrongRole(status.by));
        }
        let intent = Intent::parse(intent)?;
        if intent.proposal_id != id {
            return Err(SealError::OtherProposal);
        }
        let record = serde_json::from_str(&record)?;
        Ok(Self {
            intent,
            record,
            record_digest: Some(record_digest),
            status,
            unsaved: Vec::new(),
            has_moved: false,
            was_in_doubt: false,
            policy: None,
            passages: Default::default(),
        })
    }
}
