//! What a declared handler reads, and the outcomes that follow.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Folder, Gateway};
use crate::harness::*;

const ID: &str = "/// @range(1, 99)\nnumber: u8";

const UPDATE: Folder = Folder {
    params: "/// @max-length(9)\ntitle: option<string>,\n/// @format(date-time)\ndue: option<string>,\n\
             /// @decimal(0, 99, 2)\nprice: option<string>,\n/// @max-length(9)\nsecret: option<string>",
    facts: "/// @max-length(9)\ntitle: string,\n/// @format(date-time)\ndue: option<string>,\n\
            /// @decimal(0, 99, 2)\nprice: option<string>",
    routes: "read = ['GET /thing']\nwrite = ['PATCH /thing']",
    action: r#"
summary = "Update"
targets = "thing"
unchecked = ["secret"]
read.thing.request = "GET /thing"
facts = { title = "{{ thing.title }}", due = "{{ thing.due }}", price = "{{ thing.price }}" }
expect = { title = "{{ params.title }}", due = "{{ params.due }}", price = "{{ params.price }}" }
[[write]]
request = "PATCH /thing"
json = "{{ params }}"
"#,
    types: "",
};

const CREATE: Folder = Folder {
    params: ID,
    routes: "read = ['GET /notes/*']\nwrite = ['POST /notes']",
    action: r#"
summary = "Create"
targets = "notes/{{ params.number }}"
read.note.request = "GET /notes/{{ id }}"
expect.number = { shows = "{{ note.number }}", equals = "{{ params.number }}" }
[[write]]
request = "POST /notes"
id = "{{ reply.id }}"
"#,
    facts: "",
    types: "",
};

const DELETE: Folder = Folder {
    params: ID,
    facts: "exists: bool",
    routes: "read = ['GET /members/*']\nwrite = ['DELETE /members/*']",
    action: r#"
summary = "Delete"
targets = "members/{{ params.number }}"
read.member = { request = "GET /members/{{ params.number }}", may_be_missing = true }
facts.exists = "{{ member is not none }}"
refuse = { when = "not facts.exists", code = "no-member", message = "There is no member {{ params.number }}" }
expect.exists = false
[[write]]
request = "DELETE /members/{{ params.number }}"
"#,
    types: "",
};

const LIST: Folder = Folder {
    params: "/// @max-length(9)\nname: string",
    facts: "/// @max-items(5)\nitems: list<item>",
    types: "record item {\n/// @max-length(9)\nshort-id: string }",
    routes: "read = ['GET /lists/*']",
    action: r#"
facts.items = "{{ list }}"
[read.list]
request = "GET /lists/{{ params.name }}"
items = "{{ reply.data }}"
next = { page = "{{ page + 1 }}" }
stop_after = 5
"#,
};

const QUERY: Folder = Folder {
    params: ID,
    facts: "/// @max-length(9)\ntitle: string",
    routes: "[documents.issue]\nroute = 'POST /graphql'\ngraphql = 'query ($n: Int!) { issue(number: $n) { title } }'",
    action: r#"
read.answer = { request = "POST /graphql", document = "issue", variables.n = "{{ params.number }}" }
facts.title = "{{ answer.data.issue.title }}"
"#,
    types: "",
};

const ONE: Folder = Folder {
    params: ID,
    facts: "/// @max-length(9)\nname: option<string>",
    routes: "read = ['GET /one']",
    action: "read.one.request = 'GET /one'\nfacts.name = '{{ one.name }}'",
    types: "",
};

#[test]
fn only_a_read_that_shows_the_write_makes_it_executed() {
    let gateway = Gateway::with(&[("update", UPDATE), ("create", CREATE), ("delete", DELETE)]);
    let Gateway { bot, target, .. } = &gateway;
    // Each write is answered 200, and makes the next of these the thing's state, if there is one.
    let states = Arc::new(Mutex::new(vec![json!({ "title": "old", "due": "" })]));
    let (shown, written) = (states.clone(), states.clone());
    target.route("GET /thing", move |_| Response::json(shown.lock()[0].clone()));
    target.route("PATCH /thing", move |_| {
        let mut states = written.lock();
        let done = states.len() - 1;
        states.drain(..done);
        Response::new(200, "")
    });
    bot.propose("update", json!({ "title": "new" })).assert_state("failed");
    bot.propose("update", json!({ "title": "old", "secret": "s" })).assert_state("accepted");
    bot.propose("update", json!({ "title": "odd", "secret": "s" })).assert_state("unconfirmed");
    states
        .lock()
        .push(json!({ "title": "old", "due": "2030-01-01T13:00:00+01:00", "price": "12.50" }));
    bot.propose("update", json!({ "due": "2030-01-01T07:00:00-05:00", "price": 12.5 }))
        .assert_state("executed");
    states.lock().push(json!({ "title": "ne" }));
    bot.propose("update", json!({ "title": "next" })).assert_state("unconfirmed");
    // The reply has no such field, as when the handler has misspelt it.
    *states.lock() = vec![json!({ "title": "old" })];
    bot.propose("update", json!({ "price": 1 })).assert_state("unconfirmed");
    // The target keeps the title, and then refuses the rest.
    for (title, now, state) in [("a", "old", "failed"), ("b", "b", "unconfirmed")] {
        let written = states.clone();
        target.route("PATCH /thing", move |_| {
            written.lock()[0]["title"] = now.into();
            Response::error(422, "The secret is too short")
        });
        bot.propose("update", json!({ "title": title, "secret": "s" })).assert_state(state);
    }
    *states.lock() = vec![json!({ "title": ["a list"] })];
    bot.propose("update", json!({ "title": "other" }))
        .assert_state("denied")
        .assert_code("unexpected-reply");

    gateway.answer("POST /notes", json!({ "id": 41 }));
    gateway.answer("GET /notes/41", json!({ "number": 1 }));
    assert_eq!(
        bot.propose("create", json!({ "number": 1 })).assert_state("executed").json["observed"]["id"],
        "41"
    );
    bot.propose("create", json!({ "number": 2 })).assert_state("unconfirmed");
    target.on_next_write(Fault::DropAfter);
    bot.propose("create", json!({ "number": 3 })).assert_state("unconfirmed");

    // Member 1 goes, 2 stays, and once 3 is deleted a proxy answers for it.
    let deleted = Arc::new(Mutex::new(vec!["4".to_owned()]));
    let gone = deleted.clone();
    target.route("DELETE /members/*", move |request| {
        deleted.lock().push(request.last_segment().into());
        Response::new(204, "")
    });
    target.route("GET /members/*", move |request| match request.last_segment() {
        number if number == "2" || !gone.lock().iter().any(|it| it == number) => {
            Response::new(204, "")
        }
        "3" => Response::new(404, "<h1>Not Found</h1>"),
        _ => Response::error(404, "No such member"),
    });
    for (number, state) in [(1, "executed"), (2, "failed"), (3, "unconfirmed"), (4, "denied")] {
        bot.propose("delete", json!({ "number": number })).assert_state(state);
    }
}

#[test]
fn a_list_is_read_page_by_page_and_a_document_by_post() {
    let gateway = Gateway::with(&[("list", LIST), ("query", QUERY), ("one", ONE)]);
    gateway.answer("GET /one", json!([{ "name": "a" }]));
    gateway.bot.propose("one", json!({ "number": 1 })).assert_code("unexpected-reply");
    gateway.target.route("GET /lists/*", |request| {
        let page: usize = request.query.strip_prefix("page=").map_or(1, |it| it.parse().unwrap());
        Response::json(match request.last_segment() {
            "short" if page > 2 => json!({ "data": null }),
            "unpaged" => json!({ "data": [{ "shortId": 1 }] }),
            "odd" => json!({ "message": "Welcome" }),
            _ => json!({ "data": [{ "shortId": 2 * page - 1 }, { "SHORT_ID": 2 * page }] }),
        })
    });
    for (list, items, reads) in [("short", 4, 3), ("unpaged", 1, 2), ("endless", 5, 3)] {
        let before = gateway.target.reads().len();
        let answer = gateway.bot.propose("list", json!({ "name": list })).assert_state("executed");
        let expected: Vec<_> =
            (1..=items).map(|id| json!({ "short_id": id.to_string() })).collect();
        assert_eq!(answer.json["observed"]["items"], json!(expected), "{list}");
        assert_eq!(gateway.target.reads().len() - before, reads, "{list}");
    }
    gateway.bot.propose("list", json!({ "name": "odd" })).assert_code("unexpected-reply");

    gateway.target.route("POST /graphql", |request| {
        Response::json(match request.json()["variables"]["n"].as_u64() {
            Some(1) => json!({ "data": { "issue": { "title": "First" } } }),
            _ => json!({ "data": { "issue": { "title": "Partial" } }, "errors": [{ "message": "No" }] }),
        })
    });
    let answer = gateway.bot.propose("query", json!({ "number": 1 })).assert_state("executed");
    assert_eq!(answer.json["observed"]["title"], "First");
    gateway.bot.propose("query", json!({ "number": 2 })).assert_state("failed");
}
