//! A call of an MCP server's tool, and its result.

use serde::{Deserialize, Serialize};

use super::Fate;
use crate::{
    code::Code,
    text::excerpt,
    value::{Failure, Fields},
};

const QUOTED_CHARS: usize = 300;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall {
    pub name: String,
    /// A JSON object on one line. As text, so that the intent's canonical form changes no number.
    pub arguments: String,
}

impl ToolCall {
    /// Writes the arguments anew, so that no key stands twice for a server to choose between.
    pub fn new(name: String, arguments: &str) -> Option<Self> {
        let arguments = serde_json::from_str::<Fields>(arguments).ok()?;
        Some(Self { name, arguments: serde_json::Value::from(arguments).to_string() })
    }

    /// Each argument's name and value, for people. A text stands without its quotes and escapes.
    pub fn shown(&self) -> impl Iterator<Item = (String, String)> {
        let arguments: Fields = serde_json::from_str(&self.arguments).unwrap_or_default();
        arguments.into_iter().map(|(name, value)| {
            (name, value.as_str().map_or_else(|| value.to_string(), Into::into))
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ToolResult {
    pub is_error: bool,
    pub text: String,
    /// JSON.
    pub structured: Option<String>,
}

impl ToolResult {
    /// A tool can report an error after half of its work, so only a read can make that a failure (P4).
    pub fn fate(&self) -> Fate {
        if !self.is_error {
            return Fate::Accepted;
        }
        let words: Vec<_> = self.text.split_whitespace().take(QUOTED_CHARS).collect();
        let words = excerpt(&words.join(" "), QUOTED_CHARS);
        let message = format!("The tool answered with an error: {words}");
        Fate::Declined(Failure::new(Code::ToolError, message))
    }
}
