//! Signed, one-use permissions, and the proofs that they were checked.
//!
//! Invariant (P1, P3): a [`ReadPermit`] comes only from a verified grant, and a [`SpentGrant`] only
//! from the one spend of it, once that is on disk. Egress attaches no credential without either.

use std::str::FromStr;

use derive_more::Display;

use crate::{
    code::Code,
    digest::Digest,
    intent::Intent,
    keys::{Keyring, Role, Signature, SignatureError},
    names::ProposalId,
    time::Timestamp,
    value::Failure,
};

const VERSION: &str = "wg1";
const PURPOSE: &str = "grant";

/// A proposal has one grant for each round of deciding. The id follows from the two, so the votes
/// of a round cannot yield a second grant (P7).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[display("{proposal}/{round}")]
pub struct GrantId {
    pub proposal: ProposalId,
    pub round: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[display(rename_all = "lowercase")]
pub enum Scope {
    Read,
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[display("{VERSION} {id} {intent} {scope} {}", expires.millis())]
pub struct Claims {
    pub id: GrantId,
    pub intent: Digest,
    pub scope: Scope,
    pub expires: Timestamp,
}

/// A grant as it is stored, not yet checked: version, id, intent hash, scope, expiry in
/// milliseconds, and the signature with its key's id, separated by spaces.
#[derive(Clone, Debug, PartialEq, Eq, Display)]
#[display("{claims} {signature}")]
pub struct Grant {
    claims: Claims,
    signature: Signature,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GrantError {
    #[error("the grant is malformed")]
    Malformed,
    #[error("the grant is not the gate's: {0}")]
    Forged(SignatureError),
    #[error("the grant is for another intent")]
    OtherIntent,
    #[error("the grant's scope does not cover this")]
    Scope,
    #[error("the grant expired at {0}")]
    Expired(Timestamp),
    #[error("the grant was already spent at {0}")]
    Spent(Timestamp),
    #[error("the grant was withdrawn or never recorded")]
    Void,
}

impl GrantError {
    pub fn code(&self) -> Code {
        match self {
            Self::Malformed | Self::Forged(_) | Self::OtherIntent | Self::Scope => {
                Code::GrantInvalid
            }
            Self::Expired(_) => Code::GrantExpired,
            Self::Spent(_) => Code::GrantSpent,
            Self::Void => Code::GrantVoid,
        }
    }
}

impl From<GrantError> for Failure {
    fn from(error: GrantError) -> Self {
        Self::new(error.code(), error.to_string())
    }
}

impl Grant {
    pub(crate) fn mint(claims: Claims, keys: &Keyring) -> Result<Self, SignatureError> {
        let signature = keys.sign(Role::Gate, PURPOSE, &[claims.to_string().as_bytes()])?;
        Ok(Self { claims, signature })
    }

    /// What the grant says of itself, which proves nothing.
    pub fn unverified_claims(&self) -> &Claims {
        &self.claims
    }

    pub fn verify(&self, intent: &Intent, keys: &Keyring) -> Result<VerifiedGrant, GrantError> {
        keys.verify(Role::Gate, PURPOSE, &[self.claims.to_string().as_bytes()], &self.signature)
            .map_err(GrantError::Forged)?;
        if self.claims.intent != intent.hash() || self.claims.id.proposal != intent.proposal_id {
            return Err(GrantError::OtherIntent);
        }
        Ok(VerifiedGrant { claims: self.claims, intent: intent.clone() })
    }
}

impl FromStr for Grant {
    type Err = GrantError;

    fn from_str(text: &str) -> Result<Self, GrantError> {
        let parse = || {
            let fields: Vec<_> = text.splitn(7, ' ').collect();
            let [VERSION, id, intent, scope, expires, signature] = fields[..] else { return None };
            let (proposal, round) = id.split_once('/')?;
            let claims = Claims {
                id: GrantId { proposal: proposal.parse().ok()?, round: round.parse().ok()? },
                intent: intent.parse().ok()?,
                scope: match scope {
                    "read" => Scope::Read,
                    "write" => Scope::Write,
                    _ => return None,
                },
                expires: Timestamp::from_millis(expires.parse().ok()?),
            };
            Some(Self { claims, signature: signature.parse().ok()? })
        };
        // One grant has one spelling: `+5` is not `5`.
        parse().filter(|grant| grant.to_string() == text).ok_or(GrantError::Malformed)
    }
}

crate::serde_as_text!(Grant);

/// The record of which write grants are spent.
pub trait Ledger {
    type Error;

    /// Marks the grant spent in one conditional step. `false` if it is not there to be spent.
    fn mark_spent(&mut self, id: GrantId, now: Timestamp) -> Result<bool, Self::Error>;

    fn spent_at(&mut self, id: GrantId) -> Result<Option<Timestamp>, Self::Error>;

    /// Runs `action` once the changes so far are on disk, and never otherwise. It must not block.
    fn after_commit(&mut self, action: Box<dyn FnOnce() + Send>);
}

/// A grant that the gate signed for this very intent.
#[derive(Debug)]
pub struct VerifiedGrant {
    claims: Claims,
    intent: Intent,
}

impl VerifiedGrant {
    /// The permit of a `read` grant, for `inspect`.
    pub fn into_read_permit(self, now: Timestamp) -> Result<ReadPermit, GrantError> {
        match self.claims.scope {
            Scope::Write => Err(GrantError::Scope),
            Scope::Read if now >= self.claims.expires => {
                Err(GrantError::Expired(self.claims.expires))
            }
            Scope::Read => Ok(ReadPermit { intent: self.intent }),
        }
    }

    pub fn spend<L: Ledger + ?Sized>(
        self,
        ledger: &mut L,
        now: Timestamp,
    ) -> Result<Result<PendingSpend, GrantError>, L::Error> {
        let Claims { id, scope, expires, .. } = self.claims;
        if scope != Scope::Write {
            return Ok(Err(GrantError::Scope));
        }
        if now < expires && ledger.mark_spent(id, now)? {
            return Ok(Ok(PendingSpend(SpentGrant { permit: ReadPermit { intent: self.intent } })));
        }
        Ok(Err(match ledger.spent_at(id)? {
            Some(at) => GrantError::Spent(at),
            None if now >= expires => GrantError::Expired(expires),
            None => GrantError::Void,
        }))
    }

    /// A spent grant still covers its own read-backs, however old it is.
    pub fn into_read_back<L: Ledger + ?Sized>(
        self,
        ledger: &mut L,
    ) -> Result<Option<ReadPermit>, L::Error> {
        let spent = self.claims.scope == Scope::Write && ledger.spent_at(self.claims.id)?.is_some();
        Ok(spent.then_some(ReadPermit { intent: self.intent }))
    }
}

/// A spend that a crash or a failed commit can still undo, so no write may follow from it yet.
#[derive(Debug)]
pub struct PendingSpend(SpentGrant);

impl PendingSpend {
    pub fn after_commit<L: Ledger + ?Sized>(
        self,
        ledger: &mut L,
        run: impl FnOnce(SpentGrant) + Send + 'static,
    ) {
        ledger.after_commit(Box::new(move || run(self.0)));
    }
}

/// Not `Clone`, so it starts one run.
#[derive(Debug)]
pub struct SpentGrant {
    pub(crate) permit: ReadPermit,
}

impl SpentGrant {
    pub fn read_permit(&self) -> ReadPermit {
        self.permit.clone()
    }
}

#[derive(Clone, Debug)]
pub struct ReadPermit {
    intent: Intent,
}

impl ReadPermit {
    pub fn intent(&self) -> &Intent {
        &self.intent
    }
}

#[cfg(test)]
mod tests;
