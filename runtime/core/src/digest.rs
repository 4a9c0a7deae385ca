//! SHA-256 digests, written `sha256:` and 64 hex digits.

use std::{fmt, str::FromStr};

use sha2::{Digest as _, Sha256};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Debug)]
#[debug("{self}")]
pub struct Digest([u8; 32]);

impl From<[u8; 32]> for Digest {
    fn from(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("a digest is `sha256:` followed by 64 hex digits")]
pub struct BadDigest;

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Each part is hashed with its length, so that no two lists of parts share a digest.
    pub fn of_parts(parts: &[&[u8]]) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            hasher.update((part.len() as u64).to_be_bytes());
            hasher.update(part);
        }
        Self(hasher.finalize().into())
    }

    /// The digest of a value's RFC 8785 form, which does not depend on the order of its keys.
    pub fn of_json(value: &impl serde::Serialize) -> Result<Self, serde_json::Error> {
        serde_json_canonicalizer::to_vec(value).map(Self::of)
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    pub fn hex(&self) -> String {
        self.with_hex(str::to_owned)
    }

    /// Enough of it for a person to tell two apart.
    pub fn abbreviated(self) -> String {
        self.hex().chars().take(12).collect()
    }

    /// The first 128 bits in hex, for the key of an index.
    pub fn short(&self) -> String {
        self.with_hex(|hex| hex[..32].to_owned())
    }

    /// Several times as quick as `hex::encode`, and every proposal writes dozens of digests.
    fn with_hex<T>(&self, read: impl FnOnce(&str) -> T) -> T {
        let mut digits = [b'0'; 64];
        // It fails only where the lengths do not fit, and writes only ASCII.
        let _ = hex::encode_to_slice(self.0, &mut digits);
        read(str::from_utf8(&digits).unwrap_or_default())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with_hex(|hex| write!(f, "sha256:{hex}"))
    }
}

impl FromStr for Digest {
    type Err = BadDigest;

    fn from_str(text: &str) -> Result<Self, BadDigest> {
        let mut bytes = [0; 32];
        let digits = text.strip_prefix("sha256:").ok_or(BadDigest)?;
        hex::decode_to_slice(digits, &mut bytes).map_err(|_| BadDigest)?;
        Ok(Self(bytes))
    }
}

crate::serde_as_text!(Digest);
