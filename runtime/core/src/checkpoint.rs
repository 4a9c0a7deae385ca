//! A signed note of where the audit log ended, to be kept away from the store.
//!
//! The chain shows any change inside the log. Only a checkpoint shows that its end was cut off.

use serde::{Deserialize, Serialize};

use crate::{
    audit::{AuditId, Head},
    digest::Digest,
    keys::{Keyring, Role, Signature, SignatureError},
    time::Timestamp,
};

const VERSION: u32 = 1;
const PURPOSE: &str = "checkpoint";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Checkpoint {
    version: u32,
    pub id: AuditId,
    pub hash: Digest,
    pub at: Timestamp,
    role: Role,
    signature: Signature,
}

#[derive(Debug, thiserror::Error)]
pub enum CheckpointError {
    #[error("it is not a checkpoint: {0}")]
    Json(#[from] serde_json::Error),
    #[error("it has format version {0}, and this Writgate reads version {VERSION}")]
    Version(u32),
    #[error(transparent)]
    Signature(#[from] SignatureError),
}

fn claim(Head { id, hash }: Head, at: Timestamp) -> String {
    format!("{VERSION} {id} {hash} {}", at.millis())
}

impl Checkpoint {
    pub fn sign(head: Head, at: Timestamp, keys: &Keyring) -> Result<Self, SignatureError> {
        let role = keys.signer();
        let signature = keys.sign(role, PURPOSE, &[claim(head, at).as_bytes()])?;
        Ok(Self { version: VERSION, id: head.id, hash: head.hash, at, role, signature })
    }

    /// Authenticates one line of JSON.
    pub fn open(line: &str, keys: &Keyring) -> Result<Self, CheckpointError> {
        let checkpoint: Self = serde_json::from_str(line)?;
        let Self { version, id, hash, at, role, ref signature } = checkpoint;
        if version != VERSION {
            return Err(CheckpointError::Version(version));
        }
        keys.verify_record(role, PURPOSE, &[claim(Head { id, hash }, at).as_bytes()], signature)?;
        Ok(checkpoint)
    }
}
