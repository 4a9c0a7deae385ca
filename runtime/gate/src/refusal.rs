//! A request that is not taken.

use std::{fmt, sync::LazyLock, time::Duration};

use parking_lot::Mutex;
use writgate_core::{audit::Logged, code::Code, value::Failure};
use writgate_schema::FieldError;
use writgate_store::{FaultLog, StoreError};

#[derive(Debug)]
pub struct Refusal {
    pub cause: Cause,
    pub code: Code,
    pub message: String,
    pub fields: Vec<FieldError>,
    pub entry: Option<Box<Logged>>,
    /// Where it is known that trying sooner is of no use.
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Malformed,
    Unauthenticated,
    /// Answered like a denied proposal, though none was made.
    Denied,
    /// This person may not do it.
    Forbidden,
    NotFound,
    Conflict,
    TooLarge,
    /// It is well-formed, and one of its fields is wrong.
    Invalid,
    Busy,
    Unavailable,
}

impl Refusal {
    pub fn new(cause: Cause, code: Code, message: impl fmt::Display) -> Self {
        Self {
            cause,
            code,
            message: message.to_string(),
            fields: Vec::new(),
            entry: None,
            retry_after: None,
        }
    }

    pub fn invalid(code: Code, fields: Vec<FieldError>) -> Self {
        let messages: Vec<_> = fields.iter().map(|field| field.message.as_str()).collect();
        Self { message: messages.join("\n"), fields, ..Self::new(Cause::Invalid, code, "") }
    }

    pub fn bad_cursor() -> Self {
        let message = "This store gave no such cursor. List your proposals again, and go on from \
                       that list's `cursor`.";
        Self::new(Cause::Invalid, Code::InvalidCursor, message)
    }

    pub fn no_such_batch() -> Self {
        let message = "There is no such batch, or it is not yours to see.";
        Self::new(Cause::NotFound, Code::NotFound, message)
    }

    /// The same for a proposal that the asker may not see, so that its id tells them nothing.
    pub fn no_such_proposal() -> Self {
        Self::new(
            Cause::NotFound,
            Code::NotFound,
            "There is no such proposal, or it is not yours to see.",
        )
    }
}

/// A step of the lifecycle refuses only for who asks, or for where the proposal stands.
impl From<Failure> for Refusal {
    fn from(Failure { code, message, .. }: Failure) -> Self {
        let cause = if code == Code::NotAnApprover { Cause::Forbidden } else { Cause::Conflict };
        Self::new(cause, code, message)
    }
}

/// The store's own words can name paths and hosts, so they go to the log and not to the asker.
impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        static OUTAGES: LazyLock<Mutex<FaultLog>> = LazyLock::new(Mutex::default);
        let hits_everyone = matches!(error, StoreError::Unavailable(_) | StoreError::Overloaded);
        if !hits_everyone || OUTAGES.lock().is_due(&error) {
            tracing::error!(%error, "a request is refused");
        }
        let (code, message) = match error {
            StoreError::Overloaded => (
                Code::Overloaded,
                "Writgate has more requests than it can take. Try again shortly.",
            ),
            StoreError::Untrusted { .. } => (
                Code::StoreTampered,
                "The stored proposal is not what Writgate signed, so it is neither shown nor run. \
                 Tell an operator.",
            ),
            StoreError::InDoubt(_) => (
                Code::StoreInDoubt,
                "Writgate lost its store while saving this, so it may have been taken. \
                 Send the very same request again later: it is then recognised.",
            ),
            _ => (Code::StoreUnavailable, "Writgate cannot use its store now. Try again later."),
        };
        Self::new(Cause::Unavailable, code, message)
    }
}
