//! A handler's exact writes, and what came of sending one.

mod body;
mod placeholder;
mod tool;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::{
    body::{Body, Data, Part},
    placeholder::{Filled, Ids, MAX_PLACEHOLDERS, Place, Placeholder},
    tool::{ToolCall, ToolResult},
};
use crate::{
    code::Code,
    observation::Expectation,
    reversal::Undo,
    value::{Failure, NamedValues},
};

/// The exact writes, and what a read must show afterwards.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Plan {
    pub summary: String,
    // Ids within the action's connection.
    pub targets: Vec<String>,
    /// Each has one of `http`, `sql`, `mail` and `tool`.
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<Object>))]
    pub writes: Vec<PlannedWrite>,
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<Object>))]
    pub expect: Vec<Expectation>,
    /// What it reads and changes of its targets. Without any, the whole of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<String>,
    /// Has `by`, the proposals that would reverse it, or `ruled-out`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
    pub undo: Option<Undo>,
}

impl Plan {
    /// For two plans with a target in common.
    pub(crate) fn shares_a_part_with(&self, other: &Self) -> bool {
        self.parts.is_empty()
            || other.parts.is_empty()
            || self.parts.iter().any(|part| other.parts.contains(part))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PlannedWrite {
    Http(HttpRequest),
    /// One transaction.
    Sql(Vec<SqlStatement>),
    Mail(Mail),
    Tool(ToolCall),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Method {
    Get,
    Head,
    Post,
    Put,
    Patch,
    Delete,
}

impl Method {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HttpRequest {
    pub method: Method,
    /// Segments under the connection's URL, not encoded.
    pub path: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub query: Vec<(String, String)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<(String, String)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body: Option<Body>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub placeholders: Vec<Placeholder>,
}

impl HttpRequest {
    pub fn new(method: Method, path: Vec<String>) -> Self {
        let (query, headers, placeholders) = Default::default();
        Self { method, path, query, headers, body: None, placeholders }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(each, _)| each.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    /// A multipart body's boundary also goes into `content-type`.
    pub fn set_body(&mut self, body: Body) {
        if let Body::Parts { boundary, .. } = &body {
            let kind = self.header("content-type").unwrap_or("multipart/form-data");
            let kind = format!("{kind}; boundary={boundary}");
            self.headers.retain(|(name, _)| !name.eq_ignore_ascii_case("content-type"));
            self.headers.push(("content-type".into(), kind));
        }
        self.body = Some(body);
    }
}

impl PlannedWrite {
    pub fn placeholders(&self) -> &[Placeholder] {
        match self {
            Self::Http(request) => &request.placeholders,
            Self::Sql(_) | Self::Mail(_) | Self::Tool(_) => &[],
        }
    }
}

/// What a handler's `inspect` or `observe` asks of an `http` connection.
#[derive(Clone, Debug)]
pub enum HttpRead {
    Request(HttpRequest),
    Document(DocumentRead),
}

/// What a handler asks of `documents.read`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DocumentRead {
    pub name: String,
    pub path: Vec<String>,
    /// A JSON object, not yet checked.
    pub variables: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HttpReply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl HttpReply {
    /// `name` is in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(each, _)| each == name).map(|(_, value)| value.as_str())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SqlStatement {
    pub name: String,
    pub arguments: NamedValues,
    /// How many rows it must change.
    pub rows: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mail {
    pub sender: String,
    pub recipients: Vec<String>,
    pub subject: String,
    pub body: String,
    #[serde(flatten)]
    pub headers: MailHeaders,
}

/// What a mail may have beside its sender, recipients, subject and body.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MailHeaders {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cc: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reply_to: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_reply_to: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub references: Vec<String>,
}

impl MailHeaders {
    pub fn addresses(&self) -> impl Iterator<Item = &String> {
        self.cc.iter().chain(&self.reply_to)
    }

    pub fn message_ids(&self) -> impl Iterator<Item = &String> {
        self.in_reply_to.iter().chain(&self.references)
    }

    pub fn values(&self) -> impl Iterator<Item = &String> {
        self.addresses().chain(self.message_ids())
    }

    /// Each header that is set, with its name, for an approver.
    pub fn shown(&self) -> impl Iterator<Item = (&'static str, String)> {
        let all = [
            ("cc", self.cc.join(", ")),
            ("reply to", self.reply_to.join(", ")),
            ("in reply to", self.in_reply_to.clone().unwrap_or_default()),
            ("references", self.references.join(" ")),
        ];
        all.into_iter().filter(|(_, value)| !value.is_empty())
    }
}

/// Names a write in a few words, without its content.
impl fmt::Display for PlannedWrite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Http(request) => {
                write!(f, "{} /{}", request.method.as_str(), request.path.join("/"))
            }
            Self::Sql(statements) => {
                let names: Vec<_> = statements.iter().map(|each| each.name.as_str()).collect();
                write!(f, "SQL {}", names.join(", "))
            }
            Self::Tool(call) => write!(f, "TOOL {}", call.name),
            Self::Mail(mail) => {
                write!(
                    f,
                    "mail to {}",
                    [&mail.recipients[..], &mail.headers.cc].concat().join(", ")
                )
            }
        }
    }
}

/// What the host itself saw become of a write. A handler has no say in it (P4).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "fate")]
pub enum Fate {
    /// No byte of it can have reached the target, or it broke off before the step that commits it.
    NotSent(Failure),
    Accepted,
    /// Accepted, to be carried out later: HTTP 202.
    Deferred,
    /// The target definitely did not carry it out: most 4xx, a rollback, a refused recipient.
    Refused(Failure),
    /// Nearly always a refusal. But a proxy can say it after the effect, and so does a target to
    /// which a proxy has sent the write twice. So the read-back decides.
    Declined(Failure),
    /// A lost reply, a time-out, a redirect, 408 or a 5xx.
    Unknown(Failure),
}

impl Fate {
    /// Why no further write may follow this one.
    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Accepted | Self::Deferred => None,
            Self::NotSent(why) | Self::Refused(why) | Self::Declined(why) | Self::Unknown(why) => {
                Some(why)
            }
        }
    }

    /// What an HTTP status says of a write. `failure` gives a code its message.
    pub fn of_status(status: u16, failure: impl FnOnce(Code) -> Failure) -> Self {
        match status {
            202 => Self::Deferred,
            200..=299 => Self::Accepted,
            // A form that was carried out is often answered with a redirect.
            300..=399 => Self::Unknown(failure(Code::TargetRedirected)),
            // A proxy says these when it gives up waiting, perhaps for a target that is at work.
            408 | 499 => Self::Unknown(failure(Code::TargetTimeout)),
            429 => Self::Declined(failure(Code::TargetThrottled)),
            404 | 409 | 410 | 412 => Self::Declined(failure(Code::TargetRefused)),
            400..=498 => Self::Refused(failure(Code::TargetRefused)),
            _ => Self::Unknown(failure(Code::TargetError)),
        }
    }
}

/// What a handler is told of a write that left: the host package's `sent`, or its `tool-result`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sent {
    Http(HttpReply),
    Sql,
    Mail,
    Tool(ToolResult),
}

/// One request that reached a target, for the timeline.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exchange {
    /// Such as `GET /zones/example.com`. It has no query and no body.
    pub request: String,
    /// Such as `200`, or the code of why there is none.
    pub reply: String,
    pub ms: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    /// The target's id for what was created.
    pub id: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_keeps_its_stored_form_whatever_its_body() {
        for body in [
            "",
            r#","body":"{\"base64\":\"\u0000\"}""#,
            r#","body":{"base64":"/wA="}"#,
            r#","body":{"boundary":"b","parts":[{"name":"a","data":{"base64":"/w=="}}]}"#,
        ] {
            let stored = format!(r#"{{"method":"PUT","path":["a"]{body}}}"#);
            let request: HttpRequest = serde_json::from_str(&stored).unwrap();
            assert_eq!(serde_json::to_string(&request).unwrap(), stored);
        }
    }

    #[test]
    fn a_mail_without_further_headers_is_stored_without_their_names() {
        let stored = r#"{"sender":"a@b.test","recipients":["c@b.test"],"subject":"s","body":"b"}"#;
        let mail: Mail = serde_json::from_str(stored).unwrap();
        assert_eq!(serde_json::to_string(&mail).unwrap(), stored);
    }
}
