//! The failures that every transport has. They reach agents, so they name the connection and
//! not its address.

use std::{fmt::Display, time::Duration};

use writgate_core::{code::Code, names::ConnectionName, time::Period, value::Failure};

pub(crate) fn unreachable(name: &ConnectionName, why: impl Display) -> Failure {
    Failure::new(
        Code::TargetUnreachable,
        format!("the connection `{name}` could not be opened: {why}"),
    )
}

pub(crate) fn timeout(name: &ConnectionName, after: Duration) -> Failure {
    Failure::new(Code::TargetTimeout, format!("`{name}` did not answer within {}", Period(after)))
}

pub(crate) fn lost(name: &ConnectionName, why: impl Display) -> Failure {
    Failure::new(Code::ReplyLost, format!("the reply from `{name}` was lost: {why}"))
}

pub(crate) fn refused(name: &ConnectionName, why: impl Display) -> Failure {
    Failure::new(Code::TargetRefused, format!("`{name}` refused: {why}"))
}

pub(crate) fn login_refused(name: &ConnectionName, why: impl Display) -> Failure {
    Failure::new(Code::CredentialRefused, format!("`{name}` did not accept the credential: {why}"))
}

pub(crate) fn too_large(name: &ConnectionName, max_bytes: usize) -> Failure {
    let message =
        format!("the reply from `{name}` is larger than `caps.reply_bytes`, {max_bytes} bytes");
    Failure::new(Code::ReplyTooLarge, message)
}
