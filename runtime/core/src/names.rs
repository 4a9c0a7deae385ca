//! The names that an operator gives to things, and the ids of proposals and batches.

use std::{borrow::Borrow, str::FromStr, sync::Arc};

use derive_more::{Deref, Display};
use uuid::Uuid;

use crate::time::Timestamp;

const MAX_NAME_LENGTH: usize = 100;

#[derive(Debug, thiserror::Error)]
#[error(
    "`{}` cannot name {what}: use 1 to {MAX_NAME_LENGTH} ASCII letters, digits, `.`, `-`, `_` or `@`, \
     starting with a letter or digit",
    crate::text::excerpt(.name, MAX_NAME_LENGTH)
)]
pub struct BadName {
    what: &'static str,
    name: String,
}

/// A name is safe as it stands in a URL, a metric's label, a log line and a Cedar entity.
fn is_name(text: &str) -> bool {
    text.len() <= MAX_NAME_LENGTH
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_@".contains(&byte))
}

macro_rules! name {
    ($type:ident, $what:literal) => {
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deref, Display)]
        #[deref(forward)]
        pub struct $type(Arc<str>);

        impl FromStr for $type {
            type Err = BadName;

            fn from_str(text: &str) -> Result<Self, BadName> {
                if is_name(text) {
                    Ok(Self(text.into()))
                } else {
                    Err(BadName { what: $what, name: text.into() })
                }
            }
        }

        impl Borrow<str> for $type {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        crate::serde_as_text!($type);
    };
}

name!(ActionName, "an action");
name!(AgentName, "an agent");
name!(ConnectionName, "a connection");

/// A version 7 UUID, so that ids sort by the time of their proposal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
pub struct ProposalId(Uuid);

impl ProposalId {
    /// `sequence` orders the ids that one process makes within a millisecond.
    pub fn new(at: Timestamp, sequence: u16, mut random: [u8; 10]) -> Self {
        // The UUID's version takes the top four of these sixteen bits.
        random[..2].copy_from_slice(&sequence.min(0x0fff).to_be_bytes());
        let millis = at.millis().try_into().unwrap_or(0);
        Self(uuid::Builder::from_unix_timestamp_millis(millis, &random).into_uuid())
    }

    /// Sorts before every id that was made at `at` or later, and after every earlier one.
    pub fn first_at(at: Timestamp) -> Self {
        Self::new(at, 0, [0; 10])
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(Uuid::from_bytes(bytes))
    }

    pub fn to_bytes(self) -> [u8; 16] {
        self.0.into_bytes()
    }

    pub fn as_u128(self) -> u128 {
        self.0.as_u128()
    }

    pub fn made_at(self) -> Timestamp {
        Timestamp::from_millis((self.0.as_u128() >> 80) as i64)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("a proposal's id looks like 019b5d2c-7f00-7a31-8c55-3f1e9a7b2c40")]
pub struct BadProposalId;

impl FromStr for ProposalId {
    type Err = BadProposalId;

    fn from_str(text: &str) -> Result<Self, BadProposalId> {
        text.trim().parse().map(Self).map_err(|_| BadProposalId)
    }
}

crate::serde_as_text!(ProposalId);

/// The id of a batch's first step, written as a version 8 UUID. The other steps' ids follow it, so
/// they are found without a list, and keep their order among all proposals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
#[display("{}", uuid::Builder::from_u128(*_0).with_version(uuid::Version::Custom).into_uuid())]
pub struct BatchId(u128);

impl BatchId {
    /// The bits that number the steps.
    const STEP: u128 = 0xff;

    /// Takes the place of an id that no proposal has.
    pub fn new(unused: ProposalId) -> Self {
        Self(unused.0.as_u128() & !Self::STEP)
    }

    /// `index` counts from 0.
    pub fn step(self, index: usize) -> ProposalId {
        ProposalId(Uuid::from_u128(self.0 | index as u128 & Self::STEP))
    }

    pub fn has_step(self, id: ProposalId) -> bool {
        Self::new(id) == self
    }
}

#[derive(Debug, thiserror::Error)]
#[error("a batch's id looks like 019b5d2c-7f00-8a31-8c55-3f1e9a7b2c00")]
pub struct BadBatchId;

impl FromStr for BatchId {
    type Err = BadBatchId;

    fn from_str(text: &str) -> Result<Self, BadBatchId> {
        let id = Uuid::from_str(text.trim()).map_err(|_| BadBatchId)?;
        let first = uuid::Builder::from_u128(id.as_u128()).with_version(uuid::Version::SortRand);
        let is_one = id.get_version_num() == 8 && id.as_u128() & Self::STEP == 0;
        is_one.then_some(Self(first.into_uuid().as_u128())).ok_or(BadBatchId)
    }
}

crate::serde_as_text!(BatchId);

/// Whether a credential's name stays inside its folder, and is the file's only spelling.
pub fn is_file_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('.') && !name.contains('/')
}
