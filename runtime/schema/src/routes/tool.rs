//! A tool of an MCP server, as a route names it.

use serde_json::{Value, json};
use writgate_core::digest::Digest;

const MAX_NAME_BYTES: usize = 128;

/// The digest is in the manifest, so a handler's pin covers the tool's schema.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
#[display("TOOL {name} {schema}")]
pub struct Tool {
    pub name: String,
    pub schema: Digest,
}

impl Tool {
    /// From an entry of `tools/list`. `None` for a name that no route can hold.
    pub fn listed(entry: &Value) -> Option<Self> {
        let name = entry["name"].as_str().filter(|name| is_name(name))?;
        let schemas = json!({ "input": entry["inputSchema"], "output": entry["outputSchema"] });
        Some(Self { name: name.into(), schema: Digest::of_json(&schemas).ok()? })
    }

    pub(super) fn parse(name: Option<&str>, schema: Option<&str>) -> Result<Self, &'static str> {
        let tool = name.filter(|name| is_name(name)).zip(schema.and_then(|it| it.parse().ok()));
        tool.map(|(name, schema)| Self { name: name.into(), schema }).ok_or(
            "`TOOL` takes a tool's name and the digest of its schema, as \
             `writgate handler import --connection NAME --list` prints them",
        )
    }
}

fn is_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-/:".contains(&byte))
}
