//! Version 1 of an entry, which is signed by itself, with its place. Commands still write it to a
//! store that has not been migrated.

use serde::{Deserialize, Serialize};

use super::{AuditId, Entry, Erasure, Head, Link, LinkError, Record, Salt, unsalted};
use crate::{digest::Digest, keys::Keyring, time::Timestamp};

const VERSION: u32 = 1;
const PURPOSE: &str = "audit";

/// As the store holds it, not yet checked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Single {
    pub id: AuditId,
    /// The JSON of a [`Link`], which is what is hashed and signed.
    pub link: String,
    pub detail: Option<String>,
    pub signature: String,
}

impl Single {
    pub fn after(
        head: Head,
        entry: &Entry,
        at: Timestamp,
        salt: Salt,
        keys: &Keyring,
    ) -> Result<Self, LinkError> {
        let (id, detail) = (head.id + 1, entry.salted_detail(salt)?);
        let link = serde_json::to_string(&Link {
            version: VERSION,
            id,
            heading: entry.heading(at),
            detail_hash: detail.as_ref().map(Digest::of),
            previous: head.hash,
        })?;
        let signature = keys.sign(entry.role, PURPOSE, &[Digest::of(&link).as_bytes()])?;
        Ok(Self { id, link, detail, signature: signature.to_string() })
    }

    /// The log's end, if this is its last entry.
    pub fn head(&self) -> Head {
        Head { id: self.id, hash: Digest::of(&self.link) }
    }

    /// Without its detail.
    pub(crate) fn authenticate(&self, keys: &Keyring) -> Result<Link, LinkError> {
        let link: Link = serde_json::from_str(&self.link)?;
        if link.version != VERSION {
            return Err(LinkError::Version(link.version));
        }
        let signed = self.head().hash;
        keys.verify_record(link.role, PURPOSE, &[signed.as_bytes()], &self.signature.parse()?)?;
        if link.id == self.id { Ok(link) } else { Err(LinkError::OutOfPlace) }
    }

    /// `link` is what [`Self::authenticate`] gave.
    pub(crate) fn record(&self, link: Link, erasure: Erasure) -> Result<Record, LinkError> {
        let may_lack_detail = self.detail.is_none() && self.id <= erasure.through();
        if !may_lack_detail && link.detail_hash != self.detail.as_ref().map(Digest::of) {
            return Err(LinkError::Detail);
        }
        Ok(Record {
            erased: link.detail_hash.is_some() && self.detail.is_none(),
            link,
            hash: self.head().hash,
            signature: self.signature.clone(),
            detail: unsalted(self.detail.as_deref())?,
        })
    }
}
