//! The body of a planned request: a text, bytes, or the parts of a multipart body.
//!
//! Invariant (P2): the bytes that leave follow from the stored form alone.

use std::borrow::Cow;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{digest::Digest, text::excerpt};

const MAX_PARTS: usize = 100;
const MAX_LABEL_BYTES: usize = 255;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Body {
    Whole(Data),
    Parts { boundary: String, parts: Vec<Part> },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Data {
    Text(String),
    Bytes {
        #[serde(rename = "base64", serialize_with = "to_base64", deserialize_with = "from_base64")]
        bytes: Vec<u8>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file_name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
    pub data: Data,
}

fn to_base64<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&STANDARD.encode(bytes))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    STANDARD.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)
}

/// Whatever can be read as text is kept as text, so that an approver is shown it.
impl From<Vec<u8>> for Data {
    fn from(bytes: Vec<u8>) -> Self {
        match String::from_utf8(bytes) {
            Ok(text) if !text.contains('\0') => Self::Text(text),
            Ok(text) => Self::Bytes { bytes: text.into_bytes() },
            Err(error) => Self::Bytes { bytes: error.into_bytes() },
        }
    }
}

impl From<String> for Body {
    fn from(text: String) -> Self {
        Self::Whole(Data::Text(text))
    }
}

impl From<&str> for Body {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl Data {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Bytes { bytes } => bytes,
        }
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Bytes { .. } => None,
        }
    }

    /// Its size and digest, by which a person can tell it from a file that they have.
    pub fn measures(&self) -> String {
        let unit = if self.bytes().len() == 1 { "byte" } else { "bytes" };
        format!("{} {unit}, {}", self.bytes().len(), Digest::of(self.bytes()))
    }
}

impl Body {
    /// The boundary is a digest of the parts, so none of them holds it, and equal plans stay equal.
    pub fn of_parts(parts: Vec<Part>) -> Self {
        let data: Vec<_> = parts.iter().map(|part| part.data.bytes()).collect();
        Self::Parts { boundary: Digest::of_parts(&data).short(), parts }
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Whole(data) => data.text(),
            Self::Parts { .. } => None,
        }
    }

    /// What is sent.
    pub fn bytes(&self) -> Cow<'_, [u8]> {
        let (boundary, parts) = match self {
            Self::Whole(data) => return data.bytes().into(),
            Self::Parts { boundary, parts } => (boundary, parts),
        };
        let mut bytes = Vec::new();
        for part in parts {
            bytes.extend(format!("--{boundary}\r\n{}\r\n", part.headers()).bytes());
            bytes.extend(part.data.bytes());
            bytes.extend(b"\r\n");
        }
        bytes.extend(format!("--{boundary}--\r\n").bytes());
        bytes.into()
    }

    /// Says why a target could find other parts in it than those that people are shown.
    pub fn check(&self, content_type: Option<&str>) -> Result<(), String> {
        let Self::Parts { boundary, parts } = self else { return Ok(()) };
        if !(1..=MAX_PARTS).contains(&parts.len()) {
            return Err(format!("a multipart body has 1 to {MAX_PARTS} parts"));
        }
        let subtype = content_type
            .and_then(|it| it.strip_prefix("multipart/")?.strip_suffix(boundary.as_str()))
            .and_then(|it| it.strip_suffix("; boundary="));
        if !matches!(subtype, Some("form-data" | "mixed" | "related")) {
            return Err("with parts, leave `content-type` out, or give just `multipart/mixed` or \
                        `multipart/related`; the host adds the boundary"
                .into());
        }
        parts.iter().try_for_each(|part| {
            let fault = |fault| format!("the part `{}` {fault}", excerpt(&part.name, 60));
            part.check(boundary).map_err(fault)
        })
    }
}

impl Part {
    fn headers(&self) -> String {
        // Parsers disagree on what a backslash escapes, and agree on this.
        let quoted = |text: &str| format!("\"{}\"", text.replace('"', "%22").replace('\\', "%5C"));
        let mut headers = format!("Content-Disposition: form-data; name={}", quoted(&self.name));
        headers.extend(self.file_name.iter().map(|name| format!("; filename={}", quoted(name))));
        headers.extend(self.content_type.iter().map(|kind| format!("\r\nContent-Type: {kind}")));
        headers + "\r\n"
    }

    /// Its name, file name and content type, as far as it has them.
    pub fn labels(&self) -> impl Iterator<Item = &String> {
        [&self.name].into_iter().chain(&self.file_name).chain(&self.content_type)
    }

    fn check(&self, boundary: &str) -> Result<(), String> {
        let is_plain = |label: &String| {
            (1..=MAX_LABEL_BYTES).contains(&label.len()) && !label.contains(char::is_control)
        };
        if !self.labels().all(is_plain) {
            return Err(format!(
                "needs a name, file name and content type of 1 to {MAX_LABEL_BYTES} bytes each, \
                 without control characters"
            ));
        }
        let mut texts = self.labels().map(String::as_bytes).chain([self.data.bytes()]);
        if texts.any(|text| String::from_utf8_lossy(text).contains(boundary)) {
            return Err("holds the boundary".into());
        }
        Ok(())
    }

    /// All that is said of it but its content, for an approver.
    pub fn heading(&self) -> String {
        let file = self.file_name.iter().map(|name| format!("file {name:?}"));
        let kind = self.content_type.iter().map(|kind| format!("type {kind:?}"));
        let words = [format!("{:?}", self.name)].into_iter().chain(file).chain(kind);
        words.chain([self.data.measures()]).collect::<Vec<_>>().join(", ")
    }
}
