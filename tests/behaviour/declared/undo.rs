//! A creation that another handler takes back.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Folder, Gateway};
use crate::harness::*;

const ID: &str = "/// @range(1, 99)\nid: u8";

const ADD: Folder = Folder {
    params: "/// @max-length(9)\ntext: string",
    routes: "read = ['GET /notes/*']\nwrite = ['POST /notes']",
    action: r#"
summary = "Add"
targets = "notes"
read.note.request = "GET /notes/{{ id }}"
expect.text = { shows = "{{ note.text }}", equals = "{{ params.text }}" }
undo = { handler = "remove", id_param = "id", params = {} }
[[write]]
request = "POST /notes"
json = "{{ params }}"
id = "{{ reply.id }}"
"#,
    facts: "",
    types: "",
};

const REMOVE: Folder = Folder {
    params: ID,
    facts: "exists: bool,\n/// @max-length(9)\ntext: string",
    routes: "read = ['GET /notes/*']\nwrite = ['DELETE /notes/*']",
    action: r#"
summary = "Remove"
targets = "notes/{{ params.id }}"
read.note = { request = "GET /notes/{{ params.id }}", may_be_missing = true }
facts = { exists = "{{ note is not none }}", text = "{{ note.text if note else '' }}" }
expect.exists = false
[[write]]
request = "DELETE /notes/{{ params.id }}"
"#,
    types: "",
};

#[test]
fn a_creation_that_was_undone_is_made_anew_when_it_is_proposed_again_and_then_only_once() {
    let gateway = Gateway::with(&[("add", ADD), ("remove", REMOVE)]);
    let note = Arc::new(Mutex::new(None));
    let (added, shown, removed) = (note.clone(), note.clone(), note.clone());
    let target = &gateway.target;
    target.route("POST /notes", move |request| {
        *added.lock() = Some(request.json());
        Response::json(json!({ "id": 7 }))
    });
    target.route("GET /notes/7", move |_| {
        shown.lock().clone().map_or(Response::error(404, "no"), Response::json)
    });
    target.route("DELETE /notes/7", move |_| Response::json(json!(removed.lock().take())));

    let add = || gateway.bot.propose("add", json!({ "text": "Hello" })).assert_state("executed");
    let first = add();
    gateway.owner.take_back(&first);
    assert_eq!(*note.lock(), None);
    let again = add();
    assert!(again.id() != first.id() && note.lock().is_some());
    assert_eq!((add().id(), target.writes().len()), (again.id(), 3));
}
