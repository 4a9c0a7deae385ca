//! What the audit log records, and the chain that makes a change to it evident (P8).
//!
//! Each link holds the hash of the one before, and is signed by the role that wrote it. Whatever
//! agents, people and targets wrote stands in a separate `detail`, of which the link holds a salted
//! hash: retention can erase the detail and leave the chain whole.

use serde::{Deserialize, Serialize};

use crate::{
    code::Code,
    digest::Digest,
    keys::{Keyring, Role, SignatureError},
    names::{AgentName, ProposalId},
    time::Timestamp,
    value::Fields,
};

pub const AUDIT_VERSION: u32 = 1;
const PURPOSE: &str = "audit";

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
    /// An executor was handed a grant that it may not spend.
    GrantRefused,
    /// A stored proposal is not what a role signed.
    Tampered,
    Paused,
    Resumed,
    LoggedIn,
    KeyRevoked,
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
    /// Of a refused attempt, whatever the agent asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<Code>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvers: Vec<String>,
    /// Who voted, denied, resolved, paused, resumed or logged in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub person: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handler: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub intent_hash: Option<Digest>,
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
}

/// An entry in its place in the chain. Its JSON text is what is hashed and signed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    pub version: u32,
    pub id: AuditId,
    pub at: Timestamp,
    pub role: Role,
    pub event: Event,
    #[serde(flatten)]
    pub subject: Subject,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub erased_through: Option<AuditId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail_hash: Option<Digest>,
    pub previous: Digest,
}

/// A link as the store holds it, not yet checked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredLink {
    pub id: AuditId,
    pub link: String,
    pub detail: Option<String>,
    pub signature: String,
}

/// The id up to which retention has erased details. Only an entry that the gate signed raises it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Erasure(AuditId);

impl Erasure {
    /// For entries away from their log, where nothing says how far retention has come.
    pub(crate) const ANYWHERE: Self = Self(AuditId::MAX);

    pub fn vouched_by(stored: &StoredLink, keys: &Keyring) -> Self {
        let link = stored.authenticate(keys).ok().filter(|link| link.role == Role::Gate);
        Self(link.and_then(|link| link.erased_through).unwrap_or(0))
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
    #[error("it has format version {0}, and this Writgate reads version {AUDIT_VERSION}")]
    Version(u32),
    #[error(transparent)]
    Signature(#[from] SignatureError),
    #[error("it does not follow from the entry before it")]
    OutOfPlace,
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

    pub fn at(id: AuditId, link: &str) -> Self {
        Self { id, hash: Digest::of(link) }
    }

    pub fn append(
        &mut self,
        entry: &Entry,
        at: Timestamp,
        salt: [u8; 12],
        keys: &Keyring,
    ) -> Result<StoredLink, LinkError> {
        #[derive(Serialize)]
        struct Salted<'a> {
            #[serde(flatten)]
            detail: &'a Fields,
            salt: String,
        }
        let salted = (!entry.detail.is_empty())
            .then(|| Salted { detail: &entry.detail, salt: hex::encode(salt) });
        let detail = salted.as_ref().map(serde_json::to_string).transpose()?;
        let id = self.id + 1;
        let link = serde_json::to_string(&Link {
            version: AUDIT_VERSION,
            id,
            at,
            role: entry.role,
            event: entry.event,
            subject: entry.subject.clone(),
            erased_through: entry.erased_through,
            detail_hash: detail.as_ref().map(Digest::of),
            previous: self.hash,
        })?;
        let head = Self::at(id, &link);
        let signature = keys.sign(entry.role, PURPOSE, &[head.hash.as_bytes()])?.to_string();
        *self = head;
        Ok(StoredLink { id, link, detail, signature })
    }

    /// Checks that `stored` is the next link, and moves on to it.
    pub fn follow(
        &mut self,
        stored: &StoredLink,
        keys: &Keyring,
        erasure: Erasure,
    ) -> Result<(Link, Fields), LinkError> {
        if stored.id != self.id + 1 {
            return Err(LinkError::Missing);
        }
        let (link, detail) = stored.open(keys, erasure)?;
        if link.previous != self.hash {
            return Err(LinkError::OutOfPlace);
        }
        *self = Self::at(stored.id, &stored.link);
        Ok((link, detail))
    }
}

impl StoredLink {
    /// Authenticates this link alone, without its detail.
    pub fn authenticate(&self, keys: &Keyring) -> Result<Link, LinkError> {
        let link: Link = serde_json::from_str(&self.link)?;
        if link.version != AUDIT_VERSION {
            return Err(LinkError::Version(link.version));
        }
        keys.verify_record(
            link.role,
            PURPOSE,
            &[Digest::of(&self.link).as_bytes()],
            &self.signature.parse()?,
        )?;
        if link.id == self.id { Ok(link) } else { Err(LinkError::OutOfPlace) }
    }

    /// Authenticates this link alone, and gives its detail unless that was erased.
    pub fn open(&self, keys: &Keyring, erasure: Erasure) -> Result<(Link, Fields), LinkError> {
        let link = self.authenticate(keys)?;
        let is_erased = self.detail.is_none() && self.id <= erasure.0;
        if !is_erased && link.detail_hash != self.detail.as_ref().map(Digest::of) {
            return Err(LinkError::Detail);
        }
        let mut detail: Fields =
            self.detail.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default();
        detail.shift_remove("salt");
        Ok((link, detail))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proposal::samples;

    fn chain(amount: u32) -> Vec<StoredLink> {
        let mut head = Head::of_empty_log();
        let entry =
            Entry::new(Role::Gate, Event::Proposed, Subject::default()).with("amount", amount);
        (0..3)
            .map(|_| head.append(&entry, Timestamp::default(), [7; 12], &samples::keys()).unwrap())
            .collect()
    }

    #[test]
    fn the_first_changed_link_is_the_one_that_fails() {
        type Edit = fn(&mut Vec<StoredLink>);
        let edits: [(Edit, Option<AuditId>); 8] = [
            (|_| {}, None),
            (|log| log[1].link = log[1].link.replace("proposed", "executed"), Some(2)),
            (
                |log| log[1].detail = log[1].detail.as_ref().map(|text| text.replace("50", "51")),
                Some(2),
            ),
            (|log| log[1].detail = None, Some(2)),
            (|log| log[2].signature = log[1].signature.clone(), Some(3)),
            (|log| _ = log.remove(0), Some(1)),
            (|log| log[2] = StoredLink { id: 3, ..log[1].clone() }, Some(3)),
            (|log| log[1] = chain(60).remove(1), Some(2)),
        ];
        for (number, (edit, first_bad)) in edits.into_iter().enumerate() {
            let (mut log, mut head) = (chain(50), Head::of_empty_log());
            edit(&mut log);
            let whole =
                log.iter().all(|link| head.follow(link, &samples::keys(), Erasure(0)).is_ok());
            assert_eq!((!whole).then_some(head.id + 1), first_bad, "edit {number}");
        }
    }

    #[test]
    fn a_detail_may_be_missing_only_as_far_as_the_gate_has_vouched() {
        let keys = samples::keys();
        let erasure_by = |role| {
            let (entry, mut head) = (Entry { role, ..Entry::erasure(2) }, Head::of_empty_log());
            let stored = head.append(&entry, Timestamp::default(), [7; 12], &keys).unwrap();
            Erasure::vouched_by(&stored, &keys)
        };
        let holds = |role, detail: Option<&str>| -> Vec<_> {
            let edit = |link| StoredLink { detail: detail.map(Into::into), ..link };
            let log = chain(50).into_iter().map(edit);
            log.map(|link| link.open(&keys, erasure_by(role)).is_ok()).collect()
        };
        assert_eq!(holds(Role::Gate, None), [true, true, false]);
        assert_eq!(holds(Role::Gate, Some("{}")), [false; 3]);
        assert_eq!(holds(Role::Executor, None), [false; 3]);
    }
}
