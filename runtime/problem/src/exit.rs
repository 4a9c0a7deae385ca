//! The exit codes that scripts can rely on.

use std::process::ExitCode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    Error = 1,
    BadInput = 2,
    Denied = 3,
    Failed = 4,
    Unconfirmed = 5,
    NoOutcomeYet = 6,
    Unreachable = 7,
    Refused = 8,
    Accepted = 9,
}

impl Exit {
    const MEANINGS: [(Self, &str); 10] = [
        (Self::Success, "Done; for a proposal, executed"),
        (Self::Error, "Something else went wrong"),
        (Self::BadInput, "Bad input: the command line, a file, or a proposal's fields"),
        (Self::Denied, "The proposal was denied; nothing was sent"),
        (Self::Failed, "The proposal failed"),
        (
            Self::Unconfirmed,
            "The proposal is unconfirmed: it may have happened, so do not repeat it",
        ),
        (Self::NoOutcomeYet, "The proposal has no outcome yet"),
        (Self::Unreachable, "The server did not answer, or cannot take requests now"),
        (Self::Refused, "The server refused the key or the request"),
        (Self::Accepted, "The target accepted the proposal, and no read can show more"),
    ];

    pub fn help() -> String {
        let lines = Self::MEANINGS.map(|(exit, meaning)| format!("  {}  {meaning}", exit as u8));
        format!("Exit codes:\n{}", lines.join("\n"))
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}
