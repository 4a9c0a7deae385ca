//! Imported handlers at a target that the test plays.

use super::trial::Trial;
use crate::harness::*;

fn product(fields: Value) -> Response {
    Response::json(json!({ "success": true, "result": fields }))
}

#[test]
fn an_update_is_executed_only_where_a_read_shows_every_field_that_was_given() {
    let trial = Trial::of("updateProduct", "--setting shop", "settings.shop = \"acme\"");
    let old = json!({ "title": "Old", "note": "Hi", "price": 3, "attributes": { "a": "1" } });
    let mut id = 0;
    let mut update = |mut params: Value, after: &Value| {
        id += 1;
        params["product_id"] = id.into();
        trial.propose(params, product(old.clone()), product(after.clone()))
    };
    let params = json!({
        "price": "12.50", "clear": ["note"], "attributes": { "b": "2" }, "tags": ["x", "y"],
        "available_from": "2030-01-01T01:00:00+01:00", "variants": [{ "colour_name": "red" }],
    });
    let new = json!({
        "price": 12.5, "note": null, "attributes": { "a": "1", "b": "2" }, "tags": ["y", "x"],
        "availableFrom": "2029-12-31T19:00:00-05:00", "variants": [{ "colourName": "red", "inStock": 0 }],
    });
    let id = update(params.clone(), &new).assert_state("executed").id();
    assert_eq!(trial.person.show(&id)["facts"]["note"], "Hi");
    assert_eq!(trial.last_write().path, "/shops/acme/products/1");
    let sent = json!({
        "note": null, "price": 12.5, "availableFrom": "2030-01-01T00:00:00Z", "tags": ["x", "y"],
        "attributes": { "b": "2" }, "variants": [{ "colourName": "red" }],
    });
    assert_eq!(trial.last_write().json(), sent);
    for (field, other) in [
        ("price", json!(12.51)),
        ("note", json!("Hi")),
        ("attributes", json!({ "b": "3" })),
        ("tags", json!(["x"])),
        ("availableFrom", json!("2030-01-01T01:00:00Z")),
        ("variants", json!([{ "colourName": "red" }, { "colourName": "blue" }])),
    ] {
        let mut partly = new.clone();
        partly[field] = other;
        update(params.clone(), &partly).assert_state("unconfirmed");
    }
    update(json!({ "title": "New" }), &old).assert_state("failed");
    update(json!({ "title": "New", "notify": true }), &json!({ "title": "New" }))
        .assert_state("accepted");
    update(json!({}), &old).assert_code("nothing-to-change");
}

#[test]
fn an_update_is_undone_by_setting_the_fields_that_it_gave_to_what_they_were() {
    let trial = Trial::of("updateProduct", "--fix shop=acme", "");
    let held = std::sync::Arc::new(parking_lot::Mutex::new(json!({ "title": "Old", "price": 3 })));
    let (shown, written) = (held.clone(), held.clone());
    trial.target.route("GET /shops/acme/products/1", move |_| product(shown.lock().clone()));
    trial.target.route("PATCH /shops/acme/products/1", move |request| {
        let given = request.json().as_object().unwrap().clone();
        written.lock().as_object_mut().unwrap().extend(given);
        product(json!({}))
    });
    let retitle = |title: &str| {
        let params = json!({ "product_id": 1, "title": title });
        trial.agent.propose("it", params).assert_state("executed")
    };
    let done = retitle("New");
    held.lock()["price"] = 4.into();
    trial.person.take_back(&done);
    assert_eq!(*held.lock(), json!({ "title": "Old", "price": 4 }));

    let done = retitle("Newer");
    held.lock()["title"] = "A person's".into();
    trial.person.undo(&done.path()).assert_code("changed-since");
}

#[test]
fn a_creation_is_read_by_the_id_in_its_reply() {
    let trial = Trial::of("createProduct", "--fix shop=acme --fields=", "");
    let create =
        |title: &str, shown| trial.propose(json!({ "title": title }), product(json!({})), shown);
    create("A", product(json!({ "id": 5, "title": "A" }))).assert_state("executed");
    assert_eq!(trial.target.reads().pop().unwrap().path, "/shops/acme/products/5");
    create("B", product(json!({ "id": 5, "title": "An older one" }))).assert_state("unconfirmed");
    create("C", product(json!({ "id": 6, "title": "C" }))).assert_state("unconfirmed");
    create("D", Response::error(404, "no")).assert_state("unconfirmed");
}

#[test]
fn a_deletion_needs_the_thing_before_and_the_targets_own_word_afterwards() {
    let trial = Trial::of("deleteCustomer", "", "");
    let there = || Response::json(json!({ "id": "c", "name": "Ada" }));
    let marked = || Response::json(json!({ "id": "c", "deleted": true }));
    let delete = |id: &str, before, after| trial.propose(json!({ "customer": id }), before, after);
    delete("a", there(), Response::error(404, "no")).assert_state("executed");
    delete("b", there(), marked()).assert_state("executed");
    delete("c", there(), there()).assert_state("failed");
    let proxy = Response::new(404, "<h1>Not found</h1>").header("content-type", "text/html");
    delete("d", there(), proxy).assert_state("unconfirmed");
    delete("e", marked(), marked()).assert_code("not-found");
    delete("f", Response::error(404, "no"), there()).assert_code("not-found");
    assert_eq!(trial.target.writes().len(), 4);
}

#[test]
fn a_form_has_nested_keys_and_the_agent_sees_flat_fields() {
    let trial = Trial::of("updateCustomer", "", "");
    let after = Response::json(json!({ "address": { "city": "A&B=C" } }));
    let params = json!({ "customer": "c", "city": "A&B=C" });
    trial.propose(params, Response::json(json!({})), after).assert_state("executed");
    assert_eq!(trial.last_write().body, "address%5Bcity%5D=A%26B%3DC");
}

#[test]
fn a_value_in_a_path_cannot_name_another_operation() {
    let trial = Trial::of("removeStaff", "--fix shop=acme", "");
    let staff = |name: &str| Response::json(json!([{ "id": 1, "login": name }]));
    let remove = |name: &str| trial.propose(json!({ "username": name }), staff(name), staff("bo"));
    remove("All").assert_state("denied").assert_code("another-operation");
    remove("ada").assert_state("executed");
    assert_eq!(trial.target.writes().len(), 1);
}

#[test]
fn a_list_is_read_page_by_page() {
    let trial = Trial::of("listProducts", "--fix shop=acme", "");
    trial.target.route("GET /shops/acme/products", |request| {
        Response::json(match request.query.contains("cursor=more") {
            false => json!({ "data": [{ "id": 1 }, { "id": 2 }], "next_cursor": "more" }),
            true => {
                json!({ "data": [{ "id": 3, "title": "x".repeat(5000) }], "next_cursor": null })
            }
        })
    });
    let answer = trial.agent.propose("it", json!({ "tags": ["a", "b"] })).assert_state("executed");
    assert_eq!(answer["observed"]["items"][2]["id"], 3);
    let queries = Vec::from_iter(trial.target.reads().into_iter().map(|read| read.query));
    assert_eq!(queries, ["limit=2&tags=a%2Cb", "limit=2&tags=a%2Cb&cursor=more"]);
}
