//! Makes a `[read.NAME]`, page after page.

use std::collections::BTreeMap;

use minijinja::value::{Value, ValueKind};
use serde_json::{Map, Value as Json};
use writgate_sdk::{Reply, Result, fail, host};

use crate::{
    program::{Entries, Pages, Read, Request, Source},
    requests,
    scope::{IdPlaces, Scope},
    tools,
};

const MAX_PAGES: usize = 50;

pub(crate) fn read(scope: &Scope, read: &Read) -> Result<Value> {
    if !scope.holds(read.when.as_ref())? {
        return Ok(Value::UNDEFINED);
    }
    Ok(match (page(scope, read, Map::new())?, &read.pages) {
        (None, _) => Value::from(()),
        (Some(first), Some(pages)) => all_items(scope, read, pages, first)?,
        (Some(only), None) => only,
    })
}

pub(crate) fn body(reply: &Reply) -> Result<Value> {
    if reply.body.trim_ascii().is_empty() {
        return reply.check().map(|()| Value::from_pairs(BTreeMap::<String, Value>::new()));
    }
    reply.json()
}

/// `None` where the thing is missing, as it may be. `further` is added to the query, the variables or
/// the arguments, in place of what has the same name.
fn page(scope: &Scope, read: &Read, further: Map<String, Json>) -> Result<Option<Value>> {
    let is_first = further.is_empty();
    match &read.source {
        Source::Tool { call, missing_if } => {
            tools::read(scope, call, if is_first { missing_if } else { &[] }, further)
        }
        Source::Http { request, may_be_missing, document } => {
            let reply = http_page(scope, request, document.as_ref(), further)?;
            if *may_be_missing && is_first && matches!(reply.status, 404 | 410) {
                return reply.json_if_found();
            }
            body(&reply).map(Some)
        }
    }
}

fn http_page(
    scope: &Scope,
    request: &Request,
    document: Option<&(String, Entries)>,
    further: Map<String, Json>,
) -> Result<Reply> {
    let (mut request, _) = requests::request(scope, request)?;
    if let Some((name, variables)) = document {
        let mut variables = scope.sent_entries(variables, &mut IdPlaces::default())?;
        variables.extend(further);
        return host::documents::read(name, &request.path, &Json::from(variables).to_string());
    }
    request.query.retain(|(name, _)| !further.contains_key(name));
    request.query.extend(requests::query(further));
    if !request.headers.iter().any(|(name, _)| name == "accept") {
        request = request.header("accept", "application/json");
    }
    request.read()
}

fn all_items(scope: &Scope, read: &Read, pages: &Pages, mut body: Value) -> Result<Value> {
    let mut all = Vec::new();
    for number in 1..=MAX_PAGES {
        let enter = || {
            scope.set("reply", body.clone());
            scope.set("page", number.into());
        };
        enter();
        let items = scope.value(&pages.items)?;
        // Go writes an empty list as `null`. A list that is not there at all may be another answer.
        if !matches!(items.kind(), ValueKind::Seq | ValueKind::Iterable | ValueKind::None) {
            fail!("unexpected-reply", "The target's reply to `{}` holds no list", read.name);
        }
        let before = all.len();
        all.extend(items.try_iter().into_iter().flatten());
        // `items` may have made another read, with pages of its own.
        enter();
        let next = scope.sent_entries(&pages.next, &mut IdPlaces::default())?;
        let has_next = !next.is_empty()
            && next.len() == pages.next.len()
            && next.values().all(|value| !value.is_null() && value != "");
        if all.len() == before || !has_next || pages.stop_after.is_some_and(|most| all.len() > most)
        {
            return Ok(all.into());
        }
        let following = page(scope, read, next)?.unwrap_or_default();
        // A target that does not page this list answers with all of it again.
        if following == body {
            return Ok(all.into());
        }
        body = following;
    }
    fail!("too-many-pages", "The list `{}` has more than {MAX_PAGES} pages", read.name)
}
