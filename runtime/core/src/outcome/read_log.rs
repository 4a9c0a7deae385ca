//! What the host itself saw of the reads of one guest call, whatever the guest made of them.

use std::time::Duration;

use jiff::fmt::rfc2822::DateTimeParser;

use crate::{
    plan::{HttpReply, ToolResult},
    time::Timestamp,
    value::Failure,
};

/// A target cannot put a read-back off for longer than this.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, Default)]
pub struct ReadLog {
    /// The target answered some read with content, or with its own "not found".
    pub(super) was_answered: bool,
    /// Some read was answered 404 or 410, which a proxy says too when it has lost its route.
    pub(super) has_absence: bool,
    /// One of those came in a form that no API uses.
    pub(super) has_foreign_absence: bool,
    /// A read tool answered with an error, which is how a tool says "not found".
    pub(super) has_tool_error: bool,
    /// Some read got no answer, or an error.
    pub(super) has_failure: bool,
    withheld: Option<Failure>,
    retry_at: Option<Timestamp>,
}

impl ReadLog {
    pub fn note_http(&mut self, reply: &HttpReply, now: Timestamp) {
        match reply.status {
            200..=299 => self.was_answered = true,
            404 | 410 => {
                let is_own = reply.header("content-type").is_some_and(is_for_programs);
                self.was_answered |= is_own;
                self.has_absence = true;
                self.has_foreign_absence |= !is_own;
            }
            _ => {
                self.has_failure = true;
                let asked = reply.header("retry-after").and_then(|value| retry_at(value, now));
                self.retry_at = self.retry_at.max(asked);
            }
        }
    }

    pub fn note_tool(&mut self, result: &ToolResult) {
        self.was_answered = true;
        self.has_tool_error |= result.is_error;
    }

    pub fn note_rows(&mut self) {
        self.was_answered = true;
    }

    pub fn note_failure(&mut self, failure: &Failure) {
        self.has_failure = true;
        if failure.is_withheld_reply() {
            self.withheld = Some(failure.clone());
        }
    }

    /// A guest that was kept from a reply may have guessed at it, so nothing that it returns counts.
    pub fn unless_withheld<T>(&self, returned: Result<T, Failure>) -> Result<T, Failure> {
        self.withheld.clone().map_or(returned, Err)
    }

    /// When the target asked to be read again.
    pub fn retry_at(&self) -> Option<Timestamp> {
        self.retry_at
    }
}

/// JSON or XML. Proxies and web servers answer in HTML, in plain text, or with no body.
fn is_for_programs(content_type: &str) -> bool {
    let media_type = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    ["json", "xml"].iter().any(|format| media_type.ends_with(format))
        && !media_type.contains("html")
}

/// `Retry-After` is a number of seconds, or a date.
fn retry_at(value: &str, now: Timestamp) -> Option<Timestamp> {
    let asked = match value.trim().parse() {
        Ok(seconds) => now + Duration::from_secs(seconds),
        Err(_) => Timestamp::from_millis(
            DateTimeParser::new().parse_timestamp(value.trim()).ok()?.as_millisecond(),
        ),
    };
    Some(asked.min(now + LONGEST_RETRY_AFTER))
}
