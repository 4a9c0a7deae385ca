//! What reads and writes have in common: method, path, query, headers and condition.

use serde_json::Value as Json;
use writgate_core::text::excerpt;
use writgate_schema::routes::{self, Route};

use crate::{
    Checked,
    expressions::{Scope, Uses},
    node::{Node, Table},
    program::{Request, Template},
    templates::pieces,
};

pub(crate) const KEYS: [&str; 4] = ["request", "query", "headers", "when"];

/// The `when` of a read or a write, and what it uses.
pub(crate) fn condition(table: &Table, scope: Scope) -> Checked<(Option<Template>, Uses)> {
    let scope = scope.without_placeholder();
    let (when, uses) = table.get("when").map(|it| scope.condition(&it)).transpose()?.unzip();
    Ok((when, uses.unwrap_or_default()))
}

pub(crate) fn request(table: &Table, scope: Scope, methods: &[&str]) -> Checked<(Request, Uses)> {
    let example = format!("request = \"{} /issues/{{{{ params.index }}}}\"", methods[0]);
    let line = table.require("request", &example)?;
    let (method, path) = line.text()?.trim().split_once(char::is_whitespace).unwrap_or_default();
    let method = method.to_ascii_uppercase();
    if !methods.contains(&method.as_str()) {
        let message = format!("this must be {}, and a path", methods.join(" or "));
        return Err(line.mistake(message, format_args!("write it like: {example}")));
    }
    let mut uses = Uses::default();
    let segments = segments(path.trim_start(), &line)?.into_iter();
    let path = segments.map(|it| scope.joined(it, &line, &mut uses)).collect::<Checked<_>>()?;
    let query = scope.entries(table.get("query"), &mut uses)?;
    let scope = scope.without_placeholder();
    let headers = scope.entries(table.get("headers"), &mut uses)?;
    if let Some(node) = table.get("headers") {
        let names: Vec<_> = headers.iter().map(|(name, _)| (name.clone(), String::new())).collect();
        routes::check_headers(&names).map_err(|failure| {
            node.mistake(failure.message, "set any other header in the connection's `headers`")
        })?;
    }
    Ok((Request { method, path, query, headers }, uses))
}

/// Splits only at the slashes that the author wrote, so no value can add a segment.
fn segments(path: &str, line: &Node) -> Checked<Vec<Vec<Template>>> {
    let Some(path) = path.strip_prefix('/') else {
        let remedy = "write the path under the connection's URL, such as /issues/7";
        return Err(line.mistake("the path must start with `/`", remedy));
    };
    let (mut segments, mut segment) = (Vec::new(), Vec::new());
    for piece in pieces(path, line)? {
        let Template::Constant(Json::String(text)) = &piece else {
            segment.push(piece);
            continue;
        };
        if text.contains('?') {
            return Err(line.mistake("a path has no query", "put it into `query = { name = … }`"));
        }
        if text.contains(['{', '}']) {
            return Err(
                line.mistake("a value needs two braces", "write it like {{ params.owner }}")
            );
        }
        for (index, part) in text.split('/').enumerate() {
            if index > 0 {
                segments.push(std::mem::take(&mut segment));
            }
            segment.extend((!part.is_empty()).then(|| Template::Constant(part.into())));
        }
    }
    segments.push(segment);
    Ok(segments)
}

/// Finds a request that no value can bring within the routes. The host judges each real one.
pub(crate) fn check_route(
    table: &Table,
    request: &Request,
    routes: &[Route],
    list: &str,
) -> Checked<()> {
    let constants: Vec<_> = (request.path.iter())
        .map(|segment| match segment {
            Template::Constant(Json::String(text)) => Some(text.as_str()),
            _ => None,
        })
        .collect();
    let may_cover = |route: &Route| {
        let route = route.to_string();
        let Some((method, path)) = route.split_once(" /") else { return false };
        let own: Vec<_> = path.split('/').collect();
        let fits = |(own, constant): (&&str, &Option<&str>)| {
            own.contains('*') || constant.is_none_or(|constant| constant == *own)
        };
        method == request.method
            && own.len() == constants.len()
            && own.iter().zip(&constants).all(fits)
    };
    if routes.iter().any(may_cover) {
        return Ok(());
    }
    let path: Vec<_> = constants.iter().map(|constant| constant.unwrap_or("*")).collect();
    let route = excerpt(&format!("{} /{}", request.method, path.join("/")), 300);
    Err(table.require("request", "")?.mistake(
        format_args!("no `{list}` route in handler.toml covers this request"),
        format_args!("add \"{route}\" to `{list}` under [routes]"),
    ))
}
