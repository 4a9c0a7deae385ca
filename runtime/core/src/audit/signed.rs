//! One entry, verified away from its log.

use serde::{Deserialize, Serialize};

use super::{Erasure, Excerpt, Heading, LinkError, Logged, Single, unsalted};
use crate::{keys::Keyring, value::Fields};

/// An audit entry with all that it takes to verify it.
#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "an entry lacks a field, or has one of the wrong kind")]
pub enum SignedEntry {
    Single(Single),
    OfBlock(Excerpt),
}

/// It has no id, since no role signs the place that PostgreSQL gives it.
#[derive(Serialize)]
pub struct ProvenEntry {
    #[serde(flatten)]
    pub heading: Heading,
    pub detail: Fields,
    /// It has a detail, of which only the hash is here.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub erased: bool,
    #[serde(skip)]
    pub(crate) logged: Logged,
}

impl SignedEntry {
    pub(crate) fn signature(&self) -> &String {
        match self {
            Self::Single(single) => &single.signature,
            Self::OfBlock(excerpt) => &excerpt.signature,
        }
    }

    pub(crate) fn verify(&self, keys: &Keyring) -> Result<ProvenEntry, LinkError> {
        match self {
            Self::Single(single) => {
                let record = single.record(single.authenticate(keys)?, Erasure::ANYWHERE)?;
                let (heading, logged) = (record.link.heading, Logged::At(single.id));
                Ok(ProvenEntry { heading, detail: record.detail, erased: record.erased, logged })
            }
            Self::OfBlock(excerpt) => {
                let (heading, detail, logged) = excerpt.verify(keys)?;
                Ok(ProvenEntry {
                    heading,
                    detail: unsalted(detail)?,
                    erased: excerpt.is_erased(),
                    logged,
                })
            }
        }
    }
}
