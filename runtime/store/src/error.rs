//! Why the store could not do what it was asked.

use std::sync::Arc;

use writgate_core::{
    audit::{AuditId, LinkError},
    keys::SignatureError,
    lifecycle::StepError,
    names::ProposalId,
    proposal::{IllegalMove, SealError},
};

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// The change may be on disk or not. Either way, no `after_commit` action of it runs.
    #[error("the store was lost during a commit, so the change may or may not be recorded: {0}")]
    InDoubt(String),
    #[error("the store has more changes queued than it can take")]
    Overloaded,
    #[error(
        "the store has schema version {found}, and this Writgate reads version {known}; upgrade Writgate"
    )]
    NewerSchema { found: i64, known: usize },
    #[error("the database is not a Writgate store; give Writgate one of its own")]
    Foreign,
    /// Served as it is, it could send again what was sent after the backup.
    #[error(
        "the store's file is a backup that was copied into its place; move it away, and load it \
         with `writgate restore`"
    )]
    CopiedBackup,
    #[error("there is no store")]
    Missing,
    /// It lasts until the process ends.
    #[error(
        "the store is no longer the one that this process opened, so it must be restarted: {0}"
    )]
    Lost(String),
    #[error("the store is in use")]
    InUse,
    #[error(
        "PostgreSQL is reached through a pooler in transaction or statement mode, such as PgBouncer with \
         `pool_mode = transaction`; connect directly, or use `pool_mode = session`"
    )]
    Pooled,
    #[error("the stored proposal {id} cannot be trusted: {why}")]
    Untrusted { id: ProposalId, why: Arc<SealError> },
    #[error("the proposal was changed by someone else meanwhile")]
    Conflict,
    #[error("the store is not empty: its audit log has {0} entries")]
    NotEmpty(AuditId),
    #[error("{0}")]
    Invalid(String),
}

impl StoreError {
    pub(crate) fn is_of_retired_key(&self) -> bool {
        let Self::Untrusted { why, .. } = self else { return false };
        matches!(**why, SealError::Signature(SignatureError::Retired(_)))
    }

    /// Whether a process with newer keys or a newer version may be able to read the proposal.
    pub fn is_for_other_processes(&self) -> bool {
        let Self::Untrusted { why, .. } = self else { return false };
        matches!(
            **why,
            SealError::Signature(SignatureError::UnknownKey { .. }) | SealError::Version(_)
        )
    }
}

macro_rules! invalid_from {
    ($($error:ty),*) => {$(
        impl From<$error> for StoreError {
            fn from(error: $error) -> Self {
                Self::Invalid(error.to_string())
            }
        }
    )*};
}
invalid_from!(
    IllegalMove,
    StepError,
    LinkError,
    SealError,
    SignatureError,
    serde_json::Error,
    getrandom::Error
);

pub type Result<T, E = StoreError> = std::result::Result<T, E>;
