//! Manifests, the settings that operators give them, and the plans that they allow.

use proptest::prelude::*;
use serde_json::{Value, from_value, json};
use writgate_core::{
    code::Code,
    plan::{DocumentRead, HttpRead},
};

use super::*;

const DNS: &str = r#"format = 1
name = "dns-record"
version = "1.0.0"
description = """
Sets one
  record."""
connection = "http"
settle = "2s"
repeatable = true

[routes]
read = ["GET /zones/*"]
write = ["PATCH /zones/*"]

[settings.zones]
type = "list"
description = "The zones that may change."
format = "dns-name"

[settings.rooms]
type = "map"
description = "Each room's lights."
pattern = 'light\.\w+'
default = {}

[settings.tries]
type = "integer"
description = "How often."
default = 3
"#;

fn minimal(connection: &str, write: &str) -> Manifest {
    let text = format!(
        "format = 1\nname = 'a'\nversion = '1'\ndescription = 'A.'\n\
         connection = '{connection}'\nroutes.write = ['{write}']"
    );
    Manifest::parse(&text).unwrap()
}

#[test]
fn a_manifest_is_the_same_with_crlf_or_a_byte_order_mark() {
    let manifest = Manifest::parse(DNS).unwrap();
    assert_eq!(manifest.description, "Sets one record.");
    assert_eq!((manifest.settle, manifest.repeatable), (Duration::from_secs(2), true));
    assert_eq!(manifest.routes.write, ["PATCH /zones/*".parse().unwrap()]);
    assert_eq!(Manifest::parse(&format!("\u{FEFF}{}", DNS.replace('\n', "\r\n"))), Ok(manifest));
}

#[test]
fn a_handler_is_not_repeatable_unless_it_says_so() {
    let manifest = minimal("smtp", "MAIL");
    assert_eq!((manifest.settle, manifest.repeatable), (Duration::from_secs(5), false));
}

#[test]
fn a_mistake_in_a_manifest_is_shown_in_its_place_with_the_remedy() {
    for (right, wrong, marked, says) in [
        ("format = 1", "format = 2\nnovelty = true", Some("2"), "reads format 1"),
        ("format = 1", "", None, "`format = 1`"),
        ("repeatable", "repeatible", Some("repeatible"), "did you mean `repeatable`?"),
        ("\"http\"", "\"https\"", Some("\"https\""), "did you mean `http`?"),
        ("dns-record", "../x", Some("\"../x\""), "cannot name a handler"),
        ("1.0.0", "latest", Some("\"latest\""), "like \"1.0.0\""),
        ("\"2s\"", "\"2\"", Some("\"2\""), "a number and a unit"),
        ("\"2s\"", "\"1h\"", Some("\"1h\""), "limit of 10m"),
        ("GET /zones/*", "POST /a", Some("\"POST /a\""), "move it to `write`"),
        ("PATCH /zones/*", "HEAD /a", Some("\"HEAD /a\""), "move it to `read`"),
        ("PATCH /zones/*", "MAIL", Some("\"MAIL\""), "needs `connection = \"smtp\"`"),
        ("GET /zones/*", "GET /{id}", Some("\"GET /{id}\""), "write `*`"),
        ("settings.tries", "settings.Tries", Some("Tries"), "cannot name a setting"),
        ("\"How often.\"", "\" \"", Some("\" \""), "a description needs"),
        ("default = 3", "default = 3.5", Some("3.5"), "3.5 is not a whole number"),
        ("default = 3", "format = 'ip'", Some("\"integer\""), "fit only a text"),
        (r"\w+", "(", Some(r"'light\.('"), "unclosed group"),
    ] {
        let text = format!("\u{FEFF}{}", DNS.replace(right, wrong));
        let error = Manifest::parse(&text).unwrap_err();
        assert!(error.message.contains(says), "{error}");
        assert_eq!(error.span.map(|span| &text[span]), marked, "{wrong}");
    }
}

fn check_settings(given: Value) -> Result<Value, Vec<String>> {
    let checked = Manifest::parse(DNS).unwrap().check_settings(&from_value(given).unwrap());
    checked.map(Value::from).map_err(|errors| errors.iter().map(ToString::to_string).collect())
}

#[test]
fn settings_are_normalised_and_defaults_filled_in() {
    for (given, expected) in [
        (
            json!({"zones": ["Example.COM.", "example.com", "b.test"]}),
            json!({"rooms": {}, "tries": 3, "zones": ["example.com", "b.test"]}),
        ),
        (
            json!({"zones": "a.test", "tries": 1, "rooms": {"hall": "light.hall"}}),
            json!({"rooms": {"hall": ["light.hall"]}, "tries": 1, "zones": ["a.test"]}),
        ),
    ] {
        assert_eq!(check_settings(given).unwrap().to_string(), expected.to_string());
    }
}

#[test]
fn every_bad_setting_is_named() {
    let given = json!({"zone": [], "tries": "3", "rooms": {"hall": ["lock.door"]}});
    assert_eq!(
        check_settings(given).unwrap_err(),
        [
            "`dns-record` has no setting `zone`; did you mean `zones`?",
            r#"in the setting `rooms`, under `hall`, "lock.door" is not of the form `light\.\w+`"#,
            r#"in the setting `tries`, "3" is not a whole number"#,
            "`dns-record` needs the setting `zones` (a list of texts): The zones that may change.",
        ]
    );
}

#[test]
fn a_plan_is_complete_bounded_and_inside_its_manifest() {
    let patch = json!({"http": {"method": "PATCH", "path": ["zones", "a.test"]}});
    let large =
        json!({"http": {"method": "PATCH", "path": ["zones", "a"], "body": "a".repeat(1 << 20)}});
    let sql = |id: i64| json!({"sql": [{"name": "set", "arguments": {"id": id}, "rows": 1}]});
    let mail = |recipients: &[&str], subject: &str| json!({"mail": {"sender": "a@b.test", "recipients": recipients, "subject": subject, "body": "a\nb"}});
    let expect = |check: Value| json!({"expect": [{"name": "x", "check": check}]});
    let http = &minimal("http", "PATCH /zones/*");
    let (postgres, smtp) = (&minimal("postgres", "SQL set"), &minimal("smtp", "MAIL"));
    for (manifest, changes, refusal) in [
        (http, json!({}), None),
        (http, json!({"summary": " "}), Some("no summary")),
        (http, json!({"targets": []}), Some("no targets")),
        (http, json!({"targets": [""]}), Some("no characters in a target's id")),
        (http, json!({"targets": ["a", "a"]}), Some("twice")),
        (http, json!({"targets": ["a\u{0}"]}), Some("control character")),
        (http, json!({"writes": []}), Some("no writes")),
        (http, json!({"writes": vec![&patch; 65]}), Some("limit of 64")),
        (http, json!({"writes": [large]}), Some("limit of 1048576")),
        (
            http,
            json!({"writes": [patch, {"http": {"method": "DELETE", "path": ["zones", "a"]}}]}),
            Some("outside"),
        ),
        (http, json!({"writes": [sql(1)]}), Some("of kind `http`")),
        (http, expect(json!({"equals": 1_i64 << 53})), None),
        (http, expect(json!({"equals": i64::MIN})), Some("beyond ±2^53")),
        (http, expect(json!({"one-of": [1, i64::MAX]})), Some("beyond ±2^53")),
        (http, expect(json!({"between": [0, i64::MAX]})), Some("beyond ±2^53")),
        (http, expect(json!({"between": [2, 1]})), Some("no value can meet")),
        (postgres, json!({"writes": [sql(1)]}), None),
        (postgres, json!({"writes": [sql(1), sql(2)]}), Some("one SQL write")),
        (postgres, json!({"writes": [sql((1 << 53) + 1)]}), Some("beyond ±2^53")),
        (smtp, json!({"writes": [mail(&["c@d.test"], "Hi")]}), None),
        (smtp, json!({"writes": [mail(&[], "Hi")]}), Some("no recipients")),
        (
            smtp,
            json!({"writes": [mail(&["c@d.test"], "Hi\r\nBcc: e@f.test")]}),
            Some("control character"),
        ),
    ] {
        let mut plan =
            json!({"summary": "Set it.", "targets": ["a"], "writes": [patch], "expect": []});
        plan.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        match (manifest.check_plan(&from_value(plan).unwrap()), refusal) {
            (Ok(()), None) => {}
            (Err(failure), Some(says)) => {
                assert!(
                    failure.code == Code::InvalidPlan && failure.message.contains(says),
                    "{failure}"
                );
            }
            (found, _) => panic!("{found:?}, not {refusal:?}"),
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_damaged_manifest_gives_an_error_that_can_be_shown(
        at in 0..DNS.len(),
        cut in 0..8_usize,
        inserted in r#"[\["=.*\n\x1Béa1 ]{0,3}"#,
    ) {
        let text = [&DNS[..at], &inserted, &DNS[DNS.len().min(at + cut)..]].concat();
        if let Err(ManifestError { message, span }) = Manifest::parse(&text) {
            prop_assert!(!message.is_empty() && !message.contains('\x1B'), "{message:?}");
            prop_assert!(span.is_none_or(|span| span.end <= text.len()));
        }
    }
}

#[test]
fn a_document_that_could_write_or_is_not_whole_is_refused() {
    let graphql = |text: &str| format!("route = 'POST /graphql'\ngraphql = {}", json!(text));
    let json = |keys: &str| format!("route = 'POST /search'\n{keys}");
    for (keys, refusal) in [
        (graphql("{ mutation { subscription } }"), None),
        (
            graphql("# mutation { a }\nquery Q($a: In = {b: \"} mutation {\"}) @c { d(e: $a) }"),
            None,
        ),
        (graphql("fragment F on T { a }, query { ...F b(c: \"\"\"\\\"\"\" }\"\"\") }"), None),
        (graphql("mutation { a }"), Some("may only read")),
        (graphql("query A { a } # b\r,mutation B { b }"), Some("may only read")),
        (graphql("{ a(b: \"#\") } subscription { c }"), Some("may only read")),
        (graphql("{ a } { b }"), Some("exactly one query")),
        (graphql(""), Some("exactly one query")),
        (graphql("type A { b: C }"), Some("only a query and its fragments")),
        (graphql("{ a { b }"), Some("do not close")),
        (graphql("{ a(b: \") } mutation { c }"), Some("do not close")),
        (json("json = '{\"a\": null, \"b\": [\"$b\"]}'\nvariables = ['b']"), None),
        (json("json.q = '$txet'\nvariables = ['text']"), Some("no value \"$text\"")),
        (json("json = '\"$all\"'\nvariables = ['all']"), Some("an object or a list")),
        (json("json.query = 'mutation { a }'"), Some("give it as `graphql`")),
        (json("json = {}\nheaders.authorization = 'a'"), Some("not one that a handler may set")),
        (json(""), Some("either `graphql` or `json`")),
        (
            "route = 'POST /graphql'\njson.query = '$q'\nvariables = ['q']".into(),
            Some("as `graphql`"),
        ),
        ("route = 'DELETE /a'\njson = {}".into(), Some("that is a POST")),
    ] {
        match (Manifest::parse(&format!("{DNS}[documents.a]\n{keys}")), refusal) {
            (Ok(_), None) => {}
            (Err(error), Some(why)) if error.message.contains(why) => {}
            (found, _) => panic!("{keys}: {:?}", found.map(drop)),
        }
    }
}

#[test]
fn no_path_or_variable_makes_a_write_of_a_search() {
    let keys = "route = 'POST /*'\njson = { query = '$q', _method = '$m' }\nvariables = ['q', 'm']";
    let text = format!("{}[documents.a]\n{keys}", DNS.replace("PATCH /zones/*", "POST /zones"));
    let routes = Manifest::parse(&text).unwrap().routes;
    for (path, variables, is_allowed) in [
        ("search", json!({ "q": "mutation rates" }), true),
        ("zones", json!({}), false),
        ("search", json!({ "q": "{ a } mutation B { b }" }), false),
        ("search", json!({ "m": "DELETE" }), false),
    ] {
        let (name, path) = ("a".into(), vec![path.into()]);
        let read = DocumentRead { name, path, variables: variables.to_string() };
        assert_eq!(routes.allow_read(HttpRead::Document(read)).is_ok(), is_allowed, "{variables}");
    }
}
