//! Says in what a run differs from its case.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use writgate_core::{
    plan::{Body, HttpRequest, PlannedWrite},
    value::Fields,
};

use super::{
    file::{Case, Expect, PROPOSAL, Part, Write, proposal_id},
    run::{Run, Trace},
};
use crate::cases;

pub(super) fn differences(case: &Case, run: &Run) -> Vec<String> {
    let Case { expect, script, .. } = case;
    let Trace { facts, plan, sent, faults, read_after, .. } = &run.trace;
    let unexpected = faults.iter().filter(|fault| expect.code.as_ref() != Some(&fault.code));
    let mut lines: Vec<_> = unexpected.map(|it| format!("{}: {}", it.code, it.message)).collect();
    // After a fault, any other difference is only its consequence.
    if !lines.is_empty() {
        return lines;
    }

    let Expect { state, code, summary, targets, .. } = expect;
    let expected = json!({
        "state": state, "code": code, "summary": summary, "targets": targets,
        "facts": expect.facts, "observed": expect.observed,
    });
    let found = json!({
        "state": run.end,
        "code": run.cause.as_ref().map(|cause| &cause.code),
        "summary": plan.as_ref().map(|plan| &plan.summary),
        "targets": plan.as_ref().map(|plan| &plan.targets),
        "facts": facts,
        "observed": run.observed,
    });
    lines.extend(where_given("", &expected, &found));
    if let Some(writes) = &case.writes {
        // Those that have left are compared as they left, with ids where the plan has stand-ins.
        let unsent = plan.iter().flat_map(|plan| &plan.writes).skip(sent.len());
        lines.extend(compare_writes(writes, &Vec::from_iter(sent.iter().chain(unsent))));
    }
    let message = run.cause.as_ref().map_or("", |cause| &cause.message);
    if let Some(part) = expect.message.as_ref().filter(|part| !message.contains(*part)) {
        lines.push(format!("message: expected it to hold {}", json!(part)));
    }
    // A misspelt key would otherwise pass wherever `before` gives the same outcome.
    let unread = script.after.keys().filter(|key| !read_after.contains(key));
    lines.extend(unread.map(|key| format!("after: the handler never read \"{key}\"")));

    if !lines.is_empty() && !message.is_empty() {
        lines.push(format!("the message was: {message}"));
    }
    let id = proposal_id().to_string();
    lines.iter().map(|line| line.replace(&id, PROPOSAL)).collect()
}

/// Compares each entry that the case gives, whole.
fn where_given(within: &str, expected: &Value, found: &Value) -> Vec<String> {
    let given = expected.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    given
        .flat_map(|(key, value)| cases::differences(&format!("{within}{key}"), value, &found[key]))
        .collect()
}

fn compare_writes(expected: &[Write], planned: &[&PlannedWrite]) -> Vec<String> {
    if expected.len() != planned.len() {
        let names: String = planned.iter().map(|write| format!("; {write}")).collect();
        let (expected, found) = (expected.len(), planned.len());
        return vec![format!("writes: expected {expected}, found {found}{names}")];
    }
    let pairs = expected.iter().zip(planned).enumerate();
    pairs
        .flat_map(|(index, (expected, planned))| {
            where_given(
                &format!("write {}: ", index + 1),
                &json!(expected),
                &as_case_fields(planned, expected),
            )
        })
        .collect()
}

/// A write under each key that a case may describe it by.
fn as_case_fields(write: &PlannedWrite, expected: &Write) -> Value {
    match write {
        PlannedWrite::Sql(statements) => {
            json!({ "request": write.to_string(), "statements": statements })
        }
        PlannedWrite::Tool(call) => {
            let arguments = serde_json::from_str::<Value>(&call.arguments).ok();
            json!({ "request": write.to_string(), "json": arguments })
        }
        PlannedWrite::Mail(mail) => json!({ "request": "MAIL", "mail": mail }),
        PlannedWrite::Http(HttpRequest { query, headers, body, .. }) => {
            let query: Vec<_> =
                query.iter().map(|(name, value)| format!("{name}={value}")).collect();
            let mark = if query.is_empty() { "" } else { "?" };
            let headers = headers.iter().map(|(name, value)| (name.to_lowercase(), json!(value)));
            let text = body.as_ref().and_then(Body::text);
            json!({
                "request": format!("{write}{mark}{}", query.join("&")),
                "headers": headers.collect::<Fields>(),
                "json": text.and_then(|body| serde_json::from_str::<Value>(body).ok()),
                "form": text.map(form),
                "body": text,
                "base64": body.as_ref().map(|body| STANDARD.encode(body.bytes())),
                "parts": parts(body.as_ref(), expected.parts.as_deref().unwrap_or_default()),
            })
        }
    }
}

/// A part's data is a text where it is one, unless the case gives it in base64.
fn parts(body: Option<&Body>, expected: &[Part]) -> Option<Vec<Part>> {
    let Body::Parts { parts, .. } = body? else { return None };
    let parts = parts.iter().enumerate().map(|(index, part)| {
        let is_encoded = expected.get(index).is_some_and(|it| it.base64.is_some());
        let text = part.data.text().filter(|_| !is_encoded).map(String::from);
        Part {
            name: part.name.clone(),
            file_name: part.file_name.clone(),
            content_type: part.content_type.clone(),
            base64: text.is_none().then(|| STANDARD.encode(part.data.bytes())),
            text,
        }
    });
    Some(parts.collect())
}

/// A name that stands twice gets a list, so that neither value goes unseen.
fn form(body: &str) -> Fields {
    let mut fields = Fields::new();
    for (name, value) in url::form_urlencoded::parse(body.as_bytes()) {
        let entry = fields.entry(name);
        entry.and_modify(|first| *first = json!([first, value])).or_insert_with(|| json!(value));
    }
    fields
}
