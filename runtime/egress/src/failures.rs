//! The failures that every transport has. They reach agents, so they name the connection and
//! not its address.

use std::{fmt::Display, time::Duration};

use writgate_core::{names::ConnectionName, time::Period, value::Failure};

pub(crate) const UNREACHABLE: &str = "target-unreachable";
pub(crate) const TIMEOUT: &str = "target-timeout";
pub(crate) const LOST: &str = "reply-lost";

pub(crate) fn unreachable(name: &ConnectionName, why: impl Display) -> Failure {
    Failure::new(UNREACHABLE, format!("the connection `{name}` could not be opened: {why}"))
}

pub(crate) fn timeout(name: &ConnectionName, after: Duration) -> Failure {
    Failure::new(TIMEOUT, format!("`{name}` did not answer within {}", Period(after)))
}

pub(crate) fn lost(name: &ConnectionName, why: impl Display) -> Failure {
    Failure::new(LOST, format!("the reply from `{name}` was lost: {why}"))
}

pub(crate) fn refused(name: &ConnectionName, why: impl Display) -> Failure {
    Failure::new("target-refused", format!("`{name}` refused: {why}"))
}

pub(crate) fn login_refused(name: &ConnectionName, why: impl Display) -> Failure {
    Failure::new("credential-refused", format!("`{name}` did not accept the credential: {why}"))
}

pub(crate) fn too_large(name: &ConnectionName, max_bytes: usize) -> Failure {
    let message =
        format!("the reply from `{name}` is larger than `caps.reply_bytes`, {max_bytes} bytes");
    Failure::new("reply-too-large", message)
}
