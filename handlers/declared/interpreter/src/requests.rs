//! Places values into requests. Each stays one segment, one field or one JSON value.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value as Json};
use writgate_sdk::{
    Request, Result, fail, failure,
    host::{bodies, placeholders::Place, types::Method},
};

use crate::{
    program::{self, Body, Content, Part, Template},
    scope::{IdPlaces, Scope},
    values,
};

/// Also returns where the id of an earlier write is to go.
pub(crate) fn request(scope: &Scope, declared: &program::Request) -> Result<(Request, Vec<Place>)> {
    let method = match declared.method.as_str() {
        "POST" => Method::Post,
        "PUT" => Method::Put,
        "PATCH" => Method::Patch,
        "DELETE" => Method::Delete,
        _ => Method::Get,
    };
    let mut request = Request { method, ..Request::get(&[]) };
    let mut places = Vec::new();
    for (index, template) in (0..).zip(&declared.path) {
        request.path.push(segment(scope, template)?);
        places.extend(matches!(template, Template::Id).then_some(Place::Segment(index)));
    }
    let mut ids = IdPlaces::default();
    request.query = query(scope.sent_entries(&declared.query, &mut ids)?);
    places.extend(ids.found.iter().map(|keys| Place::Query(bracketed(keys))));
    for (name, template) in &declared.headers {
        if let Some(value) = scope.sent_text(template)? {
            request = request.header(name, &value);
        }
    }
    Ok((request, places))
}

fn segment(scope: &Scope, template: &Template) -> Result<String> {
    match (scope.sent(template)?, template) {
        (Some(value @ (Json::String(_) | Json::Number(_) | Json::Bool(_))), _) => {
            Ok(values::text(&value))
        }
        (None, Template::Expression(source)) if source == "id" => {
            fail!("no-id", "No reply gave the id of what was created, so it cannot be read")
        }
        (_, Template::Expression(source)) => {
            fail!("expression-failed", "The path needs `{source}`, which is no text or number")
        }
        _ => fail!("expression-failed", "The path needs a value that is not there"),
    }
}

/// Gives the plan's write at `index` its body.
pub(crate) fn with_body(
    scope: &Scope,
    (mut request, mut places): (Request, Vec<Place>),
    body: &Body,
    index: u32,
) -> Result<(Request, Vec<Place>)> {
    let mut ids = IdPlaces::default();
    let mut whole = |template: &Template| match template {
        // A table is sent even where all of its values were left out.
        Template::Table(entries) => scope.sent_entries(entries, &mut ids).map(|it| Some(it.into())),
        _ => scope.sent_at(template, &mut ids),
    };
    let media_type = match body {
        Body::Json(template) => {
            request.body = whole(template)?.as_ref().map(Json::to_string);
            places.extend(ids.found.iter().map(|keys| Place::Json(pointer(keys))));
            "application/json"
        }
        Body::Form(template) => {
            let mut fields = Vec::new();
            match whole(template)? {
                Some(Json::Object(entries)) => {
                    entries.iter().for_each(|(key, value)| flatten(key, value, true, &mut fields));
                }
                None => {}
                Some(_) => fail!("expression-failed", "A form must be an object"),
            }
            let mut form = form_urlencoded::Serializer::new(String::new());
            request.body = Some(form.extend_pairs(fields).finish());
            places.extend(ids.found.iter().map(|keys| Place::Form(bracketed(keys))));
            "application/x-www-form-urlencoded"
        }
        Body::Raw(Content::Text(template)) => {
            request.body = scope.sent_text(template)?;
            "text/plain; charset=utf-8"
        }
        Body::Raw(content) => {
            bodies::set_bytes(index, &bytes(scope, content)?.unwrap_or_default());
            "application/octet-stream"
        }
        Body::Parts(parts) => {
            let parts = parts.iter().filter_map(|each| part(scope, each).transpose());
            bodies::set_parts(index, &parts.collect::<Result<Vec<_>>>()?);
            return Ok((request, places));
        }
    };
    if !request.headers.iter().any(|(name, _)| name == "content-type") {
        request = request.header("content-type", media_type);
    }
    Ok((request, places))
}

fn part(scope: &Scope, part: &Part) -> Result<Option<bodies::Part>> {
    let text = |it: &Option<Template>| it.as_ref().map_or(Ok(None), |it| scope.sent_text(it));
    let (file_name, content_type) = (text(&part.file_name)?, text(&part.content_type)?);
    let name = part.name.clone();
    Ok(bytes(scope, &part.content)?.map(|data| bodies::Part {
        name,
        file_name,
        content_type,
        data,
    }))
}

fn bytes(scope: &Scope, content: &Content) -> Result<Option<Vec<u8>>> {
    match content {
        Content::Text(template) => Ok(scope.sent_text(template)?.map(String::into_bytes)),
        Content::Base64(template) => {
            let bytes = scope.sent_text(template)?.map(|text| BASE64_STANDARD.decode(text));
            bytes
                .transpose()
                .map_err(|error| failure!("expression-failed", "A body is not in base64: {error}"))
        }
    }
}

pub(crate) fn query(entries: Map<String, Json>) -> Vec<(String, String)> {
    let mut pairs = Vec::new();
    entries.iter().for_each(|(key, value)| flatten(key, value, false, &mut pairs));
    pairs
}

/// A form numbers a list's items, and a query repeats its key.
fn flatten(key: &str, value: &Json, is_form: bool, pairs: &mut Vec<(String, String)>) {
    match value {
        // An empty value is how a form empties a list.
        Json::Array(items) if is_form && items.is_empty() => {
            pairs.push((key.into(), String::new()))
        }
        Json::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                let is_numbered = is_form || item.is_object();
                let key = if is_numbered { format!("{key}[{index}]") } else { key.into() };
                flatten(&key, item, is_form, pairs);
            }
        }
        Json::Object(entries) => {
            for (inner, item) in entries {
                // A bracket in a map's key would let the agent name a field of another level.
                let inner = inner.replace('[', "%5B").replace(']', "%5D");
                flatten(&format!("{key}[{inner}]"), item, is_form, pairs);
            }
        }
        _ => pairs.push((key.into(), values::text(value))),
    }
}

fn bracketed(keys: &[String]) -> String {
    let inner = keys.iter().skip(1).map(|key| format!("[{key}]"));
    keys.iter().take(1).cloned().chain(inner).collect()
}

fn pointer(keys: &[String]) -> String {
    keys.iter().map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1"))).collect()
}
