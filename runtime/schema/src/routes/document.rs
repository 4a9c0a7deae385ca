//! A read that is a POST. Its body is fixed in the manifest, but for the values of its variables.
//!
//! Invariant (P2): a guest supplies no key and no structure of a search, and no text of a query.

use std::{collections::BTreeMap, fmt};

use serde::Deserialize;
use serde_json::{Value as Json, json};
use writgate_core::{
    plan::{HttpRequest, Method},
    text::{excerpt, suggest},
    value::Fields,
};

use super::{PathPattern, Route, headers};
use crate::graphql;

const MAX_VARIABLES_BYTES: usize = 64 * 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Document {
    pub(super) path: PathPattern,
    query: Vec<(String, String)>,
    headers: Vec<(String, String)>,
    content: Content,
    variables: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Content {
    Graphql(String),
    /// A text that is `$` and a variable's name is that variable's place.
    Json(Json),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WrittenDocument {
    route: Route,
    graphql: Option<String>,
    /// A table, or a text of JSON, since TOML has no `null`.
    json: Option<Json>,
    variables: Option<Vec<String>>,
    #[serde(default)]
    query: BTreeMap<String, String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
}

impl WrittenDocument {
    /// The error completes "the document …".
    pub(crate) fn checked(self) -> Result<Document, String> {
        let Route::Http(Method::Post, path) = self.route else {
            return Err("needs a `route` that is a POST, such as \"POST /graphql\"".into());
        };
        let (content, variables) = match (self.graphql, self.json, self.variables) {
            (Some(text), None, None) => {
                let variables = graphql::variables_of_query(&text)?;
                (Content::Graphql(text), variables)
            }
            (Some(_), None, Some(_)) => {
                return Err("declares its variables in its query; remove `variables`".into());
            }
            (None, Some(json), variables) => {
                let variables = variables.unwrap_or_default();
                (Content::Json(checked_json(json, &variables, &path)?), variables)
            }
            _ => return Err("needs either `graphql` or `json`".into()),
        };
        let mut headers: Vec<_> = self.headers.into_iter().collect();
        for name in ["accept", "content-type"] {
            if !headers.iter().any(|(given, _)| given.eq_ignore_ascii_case(name)) {
                headers.push((name.into(), "application/json".into()));
            }
        }
        headers::check(&headers).map_err(|why| format!("is refused: {}", why.message))?;
        Ok(Document { path, query: self.query.into_iter().collect(), headers, content, variables })
    }
}

fn checked_json(written: Json, variables: &[String], path: &PathPattern) -> Result<Json, String> {
    let json = match written {
        Json::String(text) => serde_json::from_str(&text)
            .map_err(|error| format!("has a `json` that is not JSON: {error}"))?,
        table => table,
    };
    if !json.is_object() && !json.is_array() {
        return Err("needs a `json` that is an object or a list".into());
    }
    let is_for_graphql = path.to_string().to_ascii_lowercase().contains("graphql");
    if is_for_graphql || json["query"].as_str().is_some_and(graphql::holds_write) {
        return Err("is GraphQL, so give it as `graphql`, which the host can check".into());
    }
    match variables.iter().find(|name| !has_place(&json, name)) {
        Some(name) => Err(format!("has no value \"${}\" in its `json`", excerpt(name, 60))),
        None => Ok(json),
    }
}

fn has_place(json: &Json, name: &str) -> bool {
    match json {
        Json::String(text) => text.strip_prefix('$') == Some(name),
        Json::Array(items) => items.iter().any(|item| has_place(item, name)),
        Json::Object(members) => members.values().any(|member| has_place(member, name)),
        _ => false,
    }
}

impl Document {
    pub(super) fn is_graphql(&self) -> bool {
        matches!(self.content, Content::Graphql(_))
    }

    /// The error completes "the document …".
    pub(super) fn request(&self, path: Vec<String>, given: &str) -> Result<HttpRequest, String> {
        if given.len() > MAX_VARIABLES_BYTES {
            return Err(format!("takes at most {MAX_VARIABLES_BYTES} bytes of variables"));
        }
        let given: Fields =
            serde_json::from_str(given).map_err(|_| "takes its variables as a JSON object")?;
        if let Some(name) = given.keys().find(|name| !self.variables.contains(name)) {
            let known: Vec<_> = self.variables.iter().map(String::as_str).collect();
            let hint = if known.is_empty() {
                String::new()
            } else {
                format!("; {}", suggest(name, &known))
            };
            return Err(format!("has no variable `{}`{hint}", excerpt(name, 60)));
        }
        let body = match &self.content {
            Content::Graphql(query) => json!({ "query": query, "variables": given }),
            Content::Json(json) => {
                if let Some((name, _)) = given.iter().find(|(_, value)| !is_plain(value)) {
                    return Err(format!(
                        "takes a text, a number, a flag or a list of those for `{name}`"
                    ));
                }
                self.filled(json, &given).unwrap_or_default()
            }
        };
        Ok(HttpRequest {
            query: self.query.clone(),
            headers: self.headers.clone(),
            body: Some(body.to_string().into()),
            ..HttpRequest::new(Method::Post, path)
        })
    }

    /// `None` for the place of a variable that was not given, which is left out.
    fn filled(&self, json: &Json, given: &Fields) -> Option<Json> {
        Some(match json {
            Json::String(text) => match text.strip_prefix('$') {
                Some(name) if self.variables.iter().any(|it| it == name) => {
                    given.get(name)?.clone()
                }
                _ => json.clone(),
            },
            Json::Array(items) => items.iter().filter_map(|it| self.filled(it, given)).collect(),
            Json::Object(members) => {
                let filled =
                    |(key, member): (&String, _)| Some((key.clone(), self.filled(member, given)?));
                Json::Object(members.iter().filter_map(filled).collect())
            }
            _ => json.clone(),
        })
    }
}

/// In a search, an object could be an operator or a script.
fn is_plain(value: &Json) -> bool {
    match value {
        Json::Array(items) => items.iter().all(|item| !item.is_array() && !item.is_object()),
        other => !other.is_object(),
    }
}

/// All of it on one line, for an operator who reviews the handler.
impl fmt::Display for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "POST {}", self.path)?;
        for (index, (name, value)) in self.query.iter().enumerate() {
            write!(f, "{}{name}={value}", if index == 0 { '?' } else { '&' })?;
        }
        let mut own = self.headers.iter().filter(|(_, value)| value != "application/json");
        own.try_for_each(|(name, value)| write!(f, " ({name}: {value})"))?;
        match &self.content {
            Content::Graphql(query) => {
                let lines = query.lines().map(str::trim).filter(|line| !line.is_empty());
                // A comment ends with its line, so there the line's end must show.
                let end = if query.contains('#') { " \\n " } else { " " };
                write!(f, " {}", lines.collect::<Vec<_>>().join(end))
            }
            Content::Json(json) => write!(f, " {json}"),
        }
    }
}
