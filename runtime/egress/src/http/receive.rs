//! Reads a reply, withholds one that holds a secret (P1), and says what it means for a write.

use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use writgate_core::{
    budget::CallMemory,
    code::Code,
    plan::{Fate, HttpReply},
    value::Failure,
};

use super::{
    Head, Http, Secrets,
    body::{self, BodyError},
};
use crate::{Lane, failures, scrub::short};

/// A session cookie is as good as the credential that earned it.
const WITHHELD_HEADERS: [HeaderName; 3] =
    [header::SET_COOKIE, header::AUTHORIZATION, header::PROXY_AUTHORIZATION];

const REFUSED_SIGNATURE: &str = "The reply quoted the signature or the session token, so none of it was \
     passed on. AWS does that when it refuses a signature: check the keys, `region`, `service` and the clock.";

impl Http {
    pub(super) async fn receive(
        &self,
        lane: Lane,
        Head { response, deadline }: Head,
        secrets: &Secrets,
        memory: &CallMemory,
    ) -> Result<HttpReply, Failure> {
        let status = response.status().as_u16();
        if self.auth_of(lane).is_refusal(status) {
            self.auth_of(lane).forget_token(&secrets.login);
        }
        let headers = shown_headers(response.headers());
        let is_compressed =
            headers.iter().any(|(name, value)| name == "content-encoding" && value != "identity");
        let body = body::collect(response, self.reply_bytes, deadline, memory).await;
        let body = body.map_err(|error| match error {
            BodyError::TooLarge => failures::too_large(&self.name, self.reply_bytes),
            BodyError::TimedOut => self.timed_out(),
            BodyError::Lost(error) => self.describe(&error),
        })?;
        // A guest could unpack what the scrubber cannot see into.
        if is_compressed && !body.is_empty() {
            let message =
                format!("`{}` compressed its reply, though it was not asked to", self.name);
            return Err(Failure::new(Code::ReplyUnreadable, message));
        }
        let texts = headers.iter().flat_map(|(name, value)| [name.as_bytes(), value.as_bytes()]);
        if texts.chain([&body[..]]).any(|bytes| secrets.are_in(bytes)) {
            return Err(self.withheld(lane, status));
        }
        Ok(HttpReply { status, headers, body })
    }

    /// The failure for a reply that holds a secret. A refused login is still named: many targets
    /// quote the credential that they refuse, and the refusal is no secret.
    pub(super) fn withheld(&self, lane: Lane, status: u16) -> Failure {
        let withheld = Failure::withheld_reply(&self.name);
        let message = format!("`{}` answered HTTP {status}", self.name);
        match status {
            401 => Failure { message, ..withheld },
            _ if self.auth_of(lane).is_refusal(status) => {
                Failure { message, ..withheld }.with_private(REFUSED_SIGNATURE.to_owned())
            }
            _ => withheld,
        }
    }

    pub(super) fn fate(&self, status: u16, reply: &Result<HttpReply, Failure>) -> Fate {
        let failure = |code| {
            let (words, private) = match reply {
                Ok(reply) => (short(&String::from_utf8_lossy(&reply.body)), None),
                Err(unread) => (String::new(), unread.private.clone()),
            };
            let colon = if words.is_empty() { "" } else { ": " };
            let message = format!("`{}` answered HTTP {status}{colon}{words}", self.name);
            Failure { private, ..Failure::new(code, message) }
        };
        // A target answers 409 to a repeated idempotency key while it still works on the first
        // request, so the write may yet happen.
        if status == 409 && self.idempotency_header.is_some() {
            return Fate::Unknown(failure(Code::TargetRefused));
        }
        Fate::of_status(status, failure)
    }
}

fn shown_headers(headers: &HeaderMap) -> Vec<(String, String)> {
    let shown = headers.iter().filter(|(name, _)| !WITHHELD_HEADERS.contains(name));
    let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
    shown.map(|(name, value)| (name.to_string(), text(value))).collect()
}
