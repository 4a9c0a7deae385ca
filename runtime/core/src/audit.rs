//! What the audit log records, and the chain that makes a change to it evident (P8).
//!
//! Each entry holds the hash of the one before, and is signed by the role that wrote it. Whatever
//! agents, people and targets wrote stands in a separate `detail`, of which only a salted hash is
//! signed: retention can erase the detail and leave the chain whole.
//!
//! The entries of one commit are stored and signed together, as a [`Block`]. Version 1 of the store
//! keeps each by itself, as a [`Single`].

mod block;
mod logged;
mod signed;
mod single;
mod stored;
mod tree;

use serde::{Deserialize, Serialize};

pub use self::{
    block::{Block, Draft, Excerpt, Header, SignedBlock},
    logged::{Commit, Logged},
    signed::{ProvenEntry, SignedEntry},
    single::Single,
    stored::{Authentic, Stored},
};
use crate::{
    code::Code,
    digest::Digest,
    keys::{Role, SignatureError},
    names::{AgentName, ProposalId},
    time::Timestamp,
    value::Fields,
};

/// An entry's place in the log, from 1.
pub type AuditId = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Event {
    Proposed,
    /// An attempt that became no proposal: an unknown action, bad params, a cap.
    Refused,
    /// An attempt that was answered with an earlier proposal.
    Duplicate,
    Escalated,
    Voted,
    Granted,
    Spent,
    /// The facts changed before the write, and the proposal is planned anew.
    Drifted,
    /// The ids that the host has put at a write's placeholders. It is stored before that write leaves.
    Filled,
    Executed,
    Accepted,
    Denied,
    Failed,
    Unconfirmed,
    Recheck,
    Resolved,
    /// A run that was taken for crashed has ended after a person's finding.
    EndedLate,
    /// An executor was handed a grant that it may not spend.
    GrantRefused,
    /// A stored proposal is not what a role signed.
    Tampered,
    Paused,
    Resumed,
    LoggedIn,
    KeyAdded,
    KeyRevoked,
    /// An OAuth login was stored: a person's own account, or else a connection's.
    Linked,
    Unlinked,
    /// Its provider no longer refreshes such a login.
    RefreshRefused,
    /// A process has taken in its config, policy and pins.
    Loaded,
    ReloadFailed,
    /// How many requests had no valid key since the last such entry.
    Unauthenticated,
    /// Retention erased the details of the entries up to `erased_through`.
    Erased,
    /// The store was loaded from a backup, whose log ends just before this entry.
    Restored,
}

impl Event {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// The part of an entry that is never erased.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subject {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proposal_id: Option<ProposalId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentName>,
    /// For whom the agent said that it acts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actor: Option<String>,
    /// For whom it acts, as their token has shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verified_actor: Option<String>,
    /// Of a refused attempt, whatever the agent asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<Code>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvers: Vec<String>,
    /// Who voted, denied, resolved, paused, resumed, logged in or linked an account.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub person: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handler: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub intent_hash: Option<Digest>,
    /// The policy that a decision was made under, or that a load read or failed to take in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<Digest>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub role: Role,
    pub event: Event,
    pub subject: Subject,
    pub detail: Fields,
    erased_through: Option<AuditId>,
}

impl Entry {
    pub fn new(role: Role, event: Event, subject: Subject) -> Self {
        Self { role, event, subject, detail: Fields::new(), erased_through: None }
    }

    /// Vouches that the details up to that entry were erased on purpose.
    pub fn erasure(through: AuditId) -> Self {
        Self {
            erased_through: Some(through),
            ..Self::new(Role::Gate, Event::Erased, Subject::default())
        }
    }

    /// Adds to the detail. `None` adds nothing.
    pub fn with(mut self, name: &str, value: impl Serialize) -> Self {
        if let Some(value) = serde_json::to_value(value).ok().filter(|value| !value.is_null()) {
            self.detail.insert(name.into(), value);
        }
        self
    }

    fn heading(&self, at: Timestamp) -> Heading {
        let Self { role, event, erased_through, .. } = *self;
        Heading { at, role, event, subject: self.subject.clone(), erased_through }
    }

    /// The salt keeps an erased detail from being guessed by its hash.
    fn salted_detail(&self, salt: Salt) -> serde_json::Result<Option<String>> {
        #[derive(Serialize)]
        struct Salted<'a> {
            #[serde(flatten)]
            detail: &'a Fields,
            salt: String,
        }
        let salted = || Salted { detail: &self.detail, salt: hex::encode(salt) };
        (!self.detail.is_empty()).then(|| serde_json::to_string(&salted())).transpose()
    }
}

pub type Salt = [u8; 12];

fn unsalted(detail: Option<&str>) -> serde_json::Result<Fields> {
    let mut detail: Fields = detail.map(serde_json::from_str).transpose()?.unwrap_or_default();
    detail.shift_remove("salt");
    Ok(detail)
}

/// An entry without its detail and its place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Heading {
    pub at: Timestamp,
    pub role: Role,
    pub event: Event,
    #[serde(flatten)]
    pub subject: Subject,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub erased_through: Option<AuditId>,
}

/// Whether the JSON of a heading has one of these events, which is quicker than parsing it. No text
/// in it can pass for the event, since its quotes are escaped.
fn names_one_of(heading: &str, events: &[Event]) -> bool {
    let name = heading.split_once(r#""event":""#).and_then(|(_, rest)| rest.split('"').next());
    events.iter().any(|event| name == Some(event.as_str()))
}

/// An entry in its place in the chain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Deref)]
pub struct Link {
    pub version: u32,
    pub id: AuditId,
    #[deref]
    #[serde(flatten)]
    pub heading: Heading,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail_hash: Option<Digest>,
    pub previous: Digest,
}

/// An authenticated entry.
#[derive(Clone, Debug, Serialize)]
pub struct Record {
    #[serde(flatten)]
    pub link: Link,
    /// What the next entry has as `previous`.
    pub hash: Digest,
    pub signature: String,
    #[serde(skip_serializing_if = "Fields::is_empty")]
    pub detail: Fields,
    /// Retention has erased its detail.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub erased: bool,
}

impl Record {
    /// What the agent or the person was told.
    pub fn message(&self) -> Option<&str> {
        self.detail.get("message")?.as_str()
    }
}

/// The id up to which retention has erased details. Only an entry that the gate signed raises it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Erasure(AuditId);

impl Erasure {
    /// For where it does not matter whether a detail is rightly missing.
    pub const ANYWHERE: Self = Self(AuditId::MAX);

    pub fn vouched_by(Record { link, .. }: &Record) -> Self {
        Self(link.erased_through.filter(|_| link.role == Role::Gate).unwrap_or(0))
    }

    pub fn through(self) -> AuditId {
        self.0
    }
}

/// The end of a chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    pub id: AuditId,
    pub hash: Digest,
}

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("it is missing")]
    Missing,
    #[error("it is not a valid entry: {0}")]
    Json(#[from] serde_json::Error),
    #[error("it has format version {0}, which this Writgate does not read")]
    Version(u32),
    #[error(transparent)]
    Signature(#[from] SignatureError),
    #[error("it does not follow from the entry before it")]
    OutOfPlace,
    #[error(
        "it was written after entry {0}, and that or an earlier one was removed or moved since"
    )]
    OtherPast(AuditId),
    #[error("its detail was changed or removed")]
    Detail,
    #[error("it is missing: the log was cut short, and once reached entry {0}")]
    Cut(AuditId),
    #[error(
        "it is not the entry that the checkpoint of {0} saw; it or an earlier one was replaced"
    )]
    Replaced(Timestamp),
}

impl Head {
    pub fn of_empty_log() -> Self {
        Self { id: 0, hash: Digest::of("") }
    }

    /// Checks that `next` is the next entry, and moves on to it.
    pub fn follow(&mut self, next: &Record) -> Result<(), LinkError> {
        if next.link.id != self.id + 1 {
            return Err(LinkError::Missing);
        } else if next.link.previous != self.hash {
            return Err(LinkError::OutOfPlace);
        }
        *self = Self { id: next.link.id, hash: next.hash };
        Ok(())
    }
}

#[cfg(test)]
mod tests;
