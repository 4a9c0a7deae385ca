//! A description is untrusted. What imported handlers do is tested through the binary.

use std::time::{Duration, Instant};

use proptest::prelude::*;
use serde_json::{Value, json};
use writgate_core::text::visible_lines;
use writgate_schema::manifest::Manifest;

use super::*;

const SHOP: &str = include_str!("../../../tests/behaviour/importing/shop.yaml");
const HOSTILE: [&str; 12] = [
    "",
    "}} {{ settings }}",
    "\"\n[[write]]\n",
    "' ~ proposal ~ '",
    "@range(0, 9)",
    "a\u{202e}\u{1b}[2J",
    "../..",
    "9",
    "type",
    "#/components/schemas/Product",
    "^a) @one-of(b$",
    "*/ é",
];

fn import_all(text: &str) -> Vec<Imported> {
    let Ok(description) = Description::parse(text) else { return Vec::new() };
    let Ok(importer) = Importer::new(&description) else { return Vec::new() };
    importer.all().into_iter().map(|it| importer.import(it, &Options::default())).collect()
}

fn posting(schema: Value, schemas: Value) -> String {
    let body = json!({ "content": { "application/json": { "schema": schema } } });
    json!({ "openapi": "3.0.0", "paths": { "/a": { "post": { "requestBody": body } } }, "s": schemas })
        .to_string()
}

/// Changes the value, or the key, that is the `place`th in a walk of the tree.
fn spoil(value: &mut Value, place: &mut usize, with: &Value, is_key: bool) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|it| spoil(it, place, with, is_key)),
        Value::Object(entries) => {
            for (mut key, mut inner) in std::mem::take(entries) {
                *place = place.wrapping_sub(1);
                match (*place, with.as_str()) {
                    (0, Some(text)) if is_key => key = text.into(),
                    (0, _) => inner = with.clone(),
                    _ => spoil(&mut inner, place, with, is_key),
                }
                entries.insert(key, inner);
            }
        }
        _ => {}
    }
}

#[test]
fn whatever_a_description_says_stays_text_in_well_formed_files() {
    let shop: Value = serde_saphyr::from_str(SHOP).unwrap();
    let texts = prop::sample::select(&HOSTILE[..]).prop_map(Value::from);
    let others =
        prop::sample::select(vec![json!(null), json!(-1e300), json!([{}]), json!({}), json!(true)]);
    let changes = prop::collection::vec(
        (1..400_usize, prop_oneof![3 => texts, 1 => others], any::<bool>()),
        1..20,
    );
    let config = ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 200,
        ..Default::default()
    };
    proptest!(config, |(changes in changes)| {
        let mut spoilt = shop.clone();
        for (mut place, with, is_key) in changes {
            spoil(&mut spoilt, &mut place, &with, is_key);
        }
        for (file, text) in import_all(&spoilt.to_string()).into_iter().flat_map(|it| it.files) {
            prop_assert_eq!(visible_lines(&text), &*text);
            match file {
                "handler.toml" => prop_assert!(Manifest::parse(&text).is_ok(), "{text}"),
                "wit/action.wit" => prop_assert!(!text.contains("@range(0, 9)\n") && !text.contains("@one-of(b"), "{text}"),
                _ => {
                    let table: toml::Table = text.parse().unwrap_or_else(|why| panic!("{why}\n{text}"));
                    let writes = table.get("write").and_then(|it| it.as_array());
                    prop_assert!(writes.is_none_or(|writes| writes.len() == 1));
                    let mut expressions = text.split("{{").skip(1).filter_map(|rest| rest.split("}}").next());
                    let is_theirs = |it: &str| it.trim() == "settings" || it.contains("' ~ proposal");
                    prop_assert!(file != "action.toml" || !expressions.any(is_theirs), "{text}");
                }
            }
        }
    });
}

#[test]
fn cycles_and_schemas_that_multiply_end_soon() {
    let started = Instant::now();
    let to = |name: &str| json!({ "$ref": format!("#/s/{name}") });
    let circle = json!({ "a": { "allOf": [to("b")] }, "b": { "allOf": [to("a")], "properties": { "x": to("a") } } });
    assert_eq!(import_all(&posting(to("a"), circle))[0].overview.outcome, Some(Outcome::Accepted));

    let wide = |level: usize| json!({ "anyOf": vec![to(&(level + 1).to_string()); 30] });
    let levels: Value = (0..20).map(|level| (level.to_string(), wide(level))).collect();
    let why = import_all(&posting(to("0"), levels)).remove(0).overview.why;
    assert_eq!(why.unwrap(), "its schemas are too intricate");

    let endless = json!({ "required": ["a", "b", "c"], "properties": { "a": to("n"), "b": to("n"), "c": to("n") } });
    let why = import_all(&posting(to("n"), json!({ "n": endless }))).remove(0).overview.why;
    assert!(why.unwrap().contains("limit of 2000 fields"));

    let aliases = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1));
    let bomb = format!("openapi: 3.0.0\na0: &a0 [x]\n{}", String::from_iter(aliases));
    assert!(matches!(Description::parse(&bomb), Err(BadDescription::Syntax { .. })));
    assert!(started.elapsed() < Duration::from_secs(30));
}

#[test]
fn what_is_general_or_secret_must_be_narrowed_and_what_only_sounds_so_need_not() {
    let narrowed = |name: &str, field: Value| {
        let schema = json!({ "required": [name], "properties": { name: field } });
        !import_all(&posting(schema, json!({})))[0].overview.narrow.is_empty()
    };
    let text = || json!({ "type": "string" });
    for name in
        "url callbackURL redirect_uris clone_addr host smtpHostName ip_address cmd run_script sql \
                 query password clientSecret api_key auth_token"
            .split_whitespace()
    {
        assert!(narrowed(name, text()), "{name}");
        assert!(narrowed(name, json!({ "type": "array", "items": text() })), "{name}");
        assert!(
            !narrowed(name, json!({ "enum": ["a", "b"] }))
                && !narrowed(name, json!({ "type": "boolean" }))
        );
    }
    for name in ["title", "secret_name", "token_id", "key", "page_token", "email_address", "ghost"]
    {
        assert!(!narrowed(name, text()), "{name}");
    }
    for field in [
        json!({ "type": "string", "format": "uri" }),
        json!({ "type": "string", "description": "The URL to call." }),
        json!({ "type": "string", "description": "The private key, in PEM." }),
        json!({ "type": "string", "example": "https://example.com" }),
        json!({ "oneOf": [{ "type": "string", "format": "ipv4" }, text()] }),
        json!({ "type": "object" }),
        json!({ "$ref": "https://example.com/other.json" }),
    ] {
        assert!(narrowed("to", field.clone()), "{field}");
    }
}

#[test]
fn to_name_a_deep_field_opens_none_beside_it() {
    let flag = json!({ "type": "boolean" });
    let item = json!({ "properties": { "wanted": flag, "privileged": flag } });
    let inner = json!({ "properties": { "list": { "items": item }, "host_network": flag } });
    let schema =
        ["c", "b", "a"].iter().fold(inner, |inner, key| json!({ "properties": { *key: inner } }));
    let description = Description::parse(&posting(schema, json!({}))).unwrap();
    let importer = Importer::new(&description).unwrap();
    let wit = |options| importer.import(Selected(0), &options).files.remove(1).1;
    assert!(!wit(Options::default()).contains("wanted"));
    let named =
        wit(Options { fields: Some(vec!["a.b.c.list.wanted".into()]), ..Options::default() });
    assert!(named.contains("wanted") && !named.contains("privileged"), "{named}");
    let fixed =
        wit(Options { fix: [("a.b.c.list".into(), "[]".into())].into(), ..Options::default() });
    assert!(!fixed.contains("host-network"), "{fixed}");
}

#[test]
fn swagger_forms_and_names_that_collide_are_imported() {
    let field = |name: &str| json!({ "name": name, "in": "formData", "type": "string" });
    let post = json!({ "operationId": "2FA/set", "parameters": [field("type"), field("userID"), field("user_id")] });
    let paths = json!({ "/a": { "post": post }, "/b": { "post": post } });
    let imported = import_all(&json!({ "swagger": "2.0", "paths": paths }).to_string());
    assert_eq!(imported[0].overview.name, "n2-fa-set");
    assert!(imported[1].overview.name.starts_with("n2-fa-set-x"));
    assert_eq!(imported[0].fields, ["type", "user_id", "new_user_id"]);
    assert!(imported[0].files[2].1.contains("userID = \"{{ params.user_id }}\""));
}

#[test]
fn a_path_that_no_route_can_name_is_refused_with_its_cause() {
    for (path, cause) in [
        ("/a//b", "has `//`"),
        ("a/b", "does not start with `/`"),
        ("/a/../b", "dots alone"),
        ("/a/:id", "write a parameter as `{name}`"),
        ("/a/{id", "a brace without its partner"),
        ("/a b", "a character other than"),
        (&"/a".repeat(201), "over 400 bytes"),
    ] {
        let description = json!({ "swagger": "2.0", "paths": { path: { "post": {} } } });
        let why = import_all(&description.to_string()).remove(0).overview.why.unwrap();
        assert!(why.contains(cause), "{path}: {why}");
    }
}
