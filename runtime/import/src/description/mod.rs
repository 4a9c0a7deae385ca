//! An OpenAPI 3 or Swagger 2 description, read leniently and trusted with nothing.

mod operation;
mod schema;

use serde_json::Value;
use writgate_core::text::excerpt;

pub(crate) use self::{
    operation::{Body, Encoding, Method, Operation, Operations, Parameter, Place, Segment},
    schema::{Kind, Node, Schemas, Source, description_of},
};

/// The largest description that is read.
pub const MAX_BYTES: usize = 64 << 20;
const MAX_OPERATIONS: usize = 20_000;
/// How many `$ref`s may lead to one another.
const MAX_HOPS: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum BadDescription {
    #[error("it is larger than the limit of {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("it has more than the limit of {MAX_OPERATIONS} operations")]
    TooManyOperations,
    #[error("it is not valid {format}: {cause}")]
    Syntax { format: &'static str, cause: String },
    #[error("it is a web page, and not the description that the page shows")]
    WebPage,
    #[error("it has neither `openapi: 3.x` nor `swagger: 2.0` at its top")]
    NotOpenApi,
    #[error("it describes no operations under `paths`")]
    NoOperations,
}

/// A parsed description.
pub struct Description {
    root: Value,
}

impl Description {
    /// Takes JSON or YAML.
    pub fn parse(text: &str) -> Result<Self, BadDescription> {
        if text.len() > MAX_BYTES {
            return Err(BadDescription::TooLarge);
        }
        let text = text.trim_start_matches('\u{feff}');
        let syntax =
            |format, cause: String| BadDescription::Syntax { format, cause: excerpt(&cause, 200) };
        let root: Value = match text.trim_start().chars().next() {
            Some('<') => return Err(BadDescription::WebPage),
            Some('{') => serde_json::from_str(text).map_err(|it| syntax("JSON", it.to_string()))?,
            _ => yaml(text).map_err(|cause| syntax("YAML", cause))?,
        };
        let version = |key: &str| root[key].to_string().trim_matches('"').chars().next();
        if version("openapi") != Some('3') && version("swagger") != Some('2') {
            return Err(BadDescription::NotOpenApi);
        }
        Ok(Self { root })
    }

    /// For what is no API's description, such as one JSON Schema.
    pub(crate) fn of_json(root: Value) -> Self {
        Self { root }
    }

    /// The whole of it, as a schema.
    pub(crate) fn source(&self) -> Source<'_> {
        Source::Written(&self.root)
    }

    /// The path that stands before every operation's, and so belongs to the connection's URL.
    pub fn base_path(&self) -> Option<String> {
        let url = self.root["basePath"].as_str().or(self.root["servers"][0]["url"].as_str())?;
        let path = match url.split_once("//") {
            Some((_, rest)) => &rest[rest.find('/')?..],
            None => url,
        };
        Some(excerpt(path.trim_end_matches('/'), 100)).filter(|path| path.starts_with('/'))
    }

    /// What one `$ref` names. Only the description itself is looked into.
    fn target(&self, reference: &str) -> Option<&Value> {
        let pointer = reference.strip_prefix('#')?;
        let decoded = || pointer.replace("%7B", "{").replace("%7D", "}").replace("%20", " ");
        self.root.pointer(pointer).or_else(|| self.root.pointer(&decoded()))
    }

    /// `None` where a `$ref` leads out of the description, to nothing, or in a circle.
    fn follow<'d>(&'d self, mut value: &'d Value) -> Option<&'d Value> {
        for _ in 0..MAX_HOPS {
            let Some(reference) = value["$ref"].as_str() else { return Some(value) };
            value = self.target(reference)?;
        }
        None
    }
}

fn yaml(text: &str) -> Result<Value, String> {
    // Aliases can make a short text a huge tree, so the tree may only be as large as the text allows.
    let most = text.len() + 10_000;
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_events: 2 * most,
            max_nodes: most,
            max_total_scalar_bytes: 4 * most,
            max_depth: 64,
            enforce_alias_anchor_ratio: false,
        },
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        strict_booleans: true,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| error.to_string())
}

/// People who write a description by hand put quotes around flags too.
fn is_true(written: &Value) -> bool {
    *written == true || *written == "true"
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn entries(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}
