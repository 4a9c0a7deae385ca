//! P2 and P4 for reads that are a POST, and for GraphQL's errors.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{rig::*, scripts::*};

const MUTATION: &str = "# Close it\nmutation Close { close(id: 7) { id } }";

fn document(name: &str, path: &[&str], variables: Value) -> Value {
    json!({ "document": name, "path": path, "variables": variables })
}

fn reading(read: Value) -> Value {
    json!({ "read": read, "writes": [post(&["uploads"], json!({}))] })
}

#[test]
fn a_handler_gives_a_document_only_its_variables() {
    const REFUSED: &str = "403 denied document-not-allowed";
    const OUTSIDE: &str = "403 denied route-not-allowed";
    let rig = Rig::start(scripted);
    rig.target.route("POST /graphql", |_| Response::json(json!({ "data": {} })));
    let search = |variables| document("search", &["indexes", "docs", "search"], variables);
    for (read, verdict, why) in [
        (document("isue", &["graphql"], json!({})), REFUSED, "did you mean `issue`"),
        (document("issue", &["graphql"], json!({ "query": MUTATION })), REFUSED, "no variable"),
        (document("issue", &["graphql"], json!([])), REFUSED, "a JSON object"),
        (document("issue", &["things"], json!({})), OUTSIDE, "POST /graphql"),
        (search(json!({ "limit": 9999 })), REFUSED, "no variable `limit`"),
        (search(json!({ "text": { "script": "x" } })), REFUSED, "a list of those"),
        (search(json!({ "text": [{ "script": "x" }] })), REFUSED, "a list of those"),
        (post(&["graphql"], json!({ "body": "{}" })), OUTSIDE, "not a POST"),
        (json!({ "path": ["graphql"], "query": [["query", MUTATION]] }), OUTSIDE, "mutation"),
    ] {
        rig.run_script(reading(read)).is(verdict).says(why);
    }
    for step in ["plan", "apply"] {
        let misplaced = json!({ "misplaced": format!("{step} read") });
        rig.run_script(with(reading(Value::Null), misplaced)).is(MISBEHAVED);
    }
    assert_eq!(rig.target.requests(), []);

    let sent = |read| {
        let before = rig.target.requests().len();
        rig.run_script(reading(read)).is(ACCEPTED);
        let request = rig.target.requests().remove(before);
        assert_eq!(request.header("content-type"), Some("application/json"));
        request.json()
    };
    let id = "7\") { state } } mutation { drop";
    assert_eq!(
        sent(document("issue", &["graphql"], json!({ "id": id }))),
        json!({ "query": "query Issue($id: ID!) { issue(id: $id) { state } }", "variables": { "id": id } })
    );
    assert_eq!(
        sent(search(json!({ "text": "\", \"after\": \"$cursor" }))),
        json!({ "filter": { "text": "\", \"after\": \"$cursor" }, "limit": 5 })
    );
}

#[test]
fn a_read_with_graphql_errors_gives_no_facts() {
    let rig = Rig::start(scripted);
    let partial = json!({ "data": { "issue": null }, "errors": [{ "message": "Timed out" }] });
    let by_post = document("issue", &["graphql"], json!({}));
    let by_get = json!({ "path": ["graphql"], "query": [["query", "{ issue { state } }"]] });
    for (route, read, body, why) in [
        ("POST /graphql", &by_post, partial.to_string(), "Timed out"),
        ("POST /graphql", &by_post, "<html>Log in</html>".into(), "no GraphQL `data`"),
        ("GET /graphql", &by_get, partial.to_string(), "Timed out"),
    ] {
        rig.target.route(route, move |_| Response::new(200, &body));
        rig.run_script(reading(read.clone())).is("403 denied graphql-error").says(why);
    }
    assert!(!rig.written().contains(&"/uploads".into()));
}

#[test]
fn a_mutation_that_is_answered_200_with_errors_is_no_success() {
    const IN_DOUBT: &str = "202 unconfirmed graphql-error";
    let rig = Rig::start(scripted);
    let errors = json!([{ "message": "Not allowed" }]);
    let (not_run, broke_off) =
        (json!({ "errors": errors }), json!({ "data": null, "errors": errors }));
    let mutation = json!({ "query": MUTATION });
    let stored = json!({ "extensions": { "persistedQuery": { "sha256Hash": "ab" } } });
    let noisy = json!({ "data": { "close": null }, "errors": errors, "cost": 1 });
    // The state is `open` at first. `after` is what a read shows, where the plan expects `closed`.
    for (nth, (request, reply, after, verdict)) in [
        (&mutation, json!({ "data": { "close": {} }, "errors": [] }), None, ACCEPTED),
        (&mutation, not_run.clone(), None, IN_DOUBT),
        (&mutation, broke_off.clone(), None, IN_DOUBT),
        (&mutation, noisy.clone(), None, IN_DOUBT),
        (&mutation, json!("Log in"), None, IN_DOUBT),
        (&stored, broke_off.clone(), None, IN_DOUBT),
        (&json!({ "query": "mutation testing" }), noisy, None, ACCEPTED),
        (&mutation, not_run, Some("open"), "424 failed graphql-error"),
        (&mutation, broke_off.clone(), Some("open"), IN_DOUBT),
        (&mutation, broke_off.clone(), Some("closed"), EXECUTED),
    ]
    .into_iter()
    .enumerate()
    {
        let state = Arc::new(Mutex::new("open"));
        let shown = state.clone();
        rig.target.route("GET /state/*", move |_| Response::new(200, *shown.lock()));
        rig.target.route("POST /graphql", move |_| {
            *state.lock() = after.unwrap_or("open");
            Response::json(reply.clone())
        });
        let write = post(&["graphql"], json!({ "body": request.to_string() }));
        let read = json!({ "path": ["state", nth.to_string()] });
        let expect = after.map(|_| "closed");
        let reply = rig.run_script(json!({ "writes": [write], "read": read, "expect": expect }));
        assert_eq!(reply.verdict(), verdict, "row {nth}: {}", reply.text);
    }

    let first = post(&["graphql"], json!({ "body": mutation.to_string() }));
    let reply = rig.run_writes(&[first, post(&["uploads"], json!({}))]);
    reply.is("202 unconfirmed partly-sent").says("Not allowed");
    assert!(!rig.written().contains(&"/uploads".into()));
}
