//! What a declared handler sends.

use url::form_urlencoded;

use super::{Folder, Gateway};
use crate::harness::*;

const AWKWARD: &str = "a\"b&c=d?e#f {{ 7*7 }}\\\n[x]";

const PLACES: Folder = Folder {
    params: "/// @max-length(99)\nname: string,\n/// @max-length(99)\ntext: option<string>,\n\
             /// @decimal(-1000, 1000, 8)\nprice: option<string>,\n\
             /// @max-items(3) @key-max-length(20) @max-length(99)\ntags: option<list<tuple<string, string>>>,\n\
             /// @max-items(3)\nlines: option<list<line>>,\n/// @clears\nclear: option<list<clearable>>",
    types: "enum clearable { text }\nrecord line {\n/// @range(0, 9)\nunit-count: u8 }",
    routes: "write = ['POST /json/*', 'POST /form/**']",
    action: r#"
summary = "Send {{ params.text }}"
targets = "{{ params.name }}"
[[write]]
request = "POST /json/{{ params.name | replace('/', '-') }}"
query = { q = "{{ params.text }}", both = [1, true] }
[write.json]
text = "{{ params.text }}"
inner = { upper = "{{ params.text | upper if params.text }}", quoted = "<{{ params.price }}>{{ '!' if params.text }}" }
price = "{{ params.price }}"
lines = "{{ params.lines | rename(unit_count='unitCount') }}"
[[write]]
request = "POST /form/{{ params.name }}"
form = { text = "{{ params.text }}", price = "{{ params.price }}", tags = "{{ params.tags }}", lines = "{{ params.lines }}" }
"#,
    facts: "",
};

const INEXACT: Folder = Folder {
    params: "/// @decimal(0, 10, 2)\nprice: string",
    routes: "write = ['POST /json/*']",
    action: "summary = 'Pay'\ntargets = 't'\n[[write]]\nrequest = 'POST /json/a'\njson.cents = '{{ params.price * 100 }}'",
    facts: "",
    types: "",
};

const UPLOAD: Folder = Folder {
    params: "/// @format(base64) @max-length(99)\nfile: string,\n/// @max-length(9)\nnote: option<string>",
    routes: "write = ['POST /json/*']",
    action: r#"
summary = "Upload"
targets = "file"
[[write]]
request = "POST /json/raw"
headers.content-type = "image/png"
base64 = "{{ params.file }}"
[[write]]
request = "POST /json/parts"
parts = [{ name = "attachment", file_name = "a.txt", base64 = "{{ params.file }}" }, { name = "note", text = "{{ params.note }}" }]
"#,
    facts: "",
    types: "",
};

const CHAINED: Folder = Folder {
    params: "/// @max-length(9)\nlabel: string",
    routes: "write = ['POST /issues', 'POST /issues/*/labels']",
    action: r#"
summary = "Create and label"
targets = "issues"
[[write]]
request = "POST /issues"
id = "{{ reply.data.number }}"
id_pattern = "[0-9]+"
[[write]]
request = "POST /issues/{{ id }}/labels"
json = { issue = "{{ id }}", label = "{{ params.label }}" }
"#,
    facts: "",
    types: "",
};

fn pairs(encoded: &str) -> Value {
    json!(form_urlencoded::parse(encoded.as_bytes()).collect::<Vec<_>>())
}

#[test]
fn a_value_is_placed_as_a_value_and_one_that_was_left_out_is_not_sent() {
    let gateway = Gateway::with(&[
        ("places", PLACES),
        ("inexact", INEXACT),
        ("upload", UPLOAD),
        ("chained", CHAINED),
    ]);
    for route in ["POST /json/*", "POST /form/*", "POST /issues/*"] {
        gateway.answer(route, json!({}));
    }
    let sent = |action: &str, params: Value| {
        gateway.bot.propose(action, params).assert_state("accepted");
        let mut writes = gateway.target.writes();
        (writes.remove(writes.len() - 2), gateway.last_write())
    };

    let (as_json, as_form) = sent(
        "places",
        json!({
            "name": "a?b/c", "text": AWKWARD, "price": "0.00000001",
            "tags": { "k][x": "v" }, "lines": [{ "unit_count": 2 }],
        }),
    );
    assert_eq!((&*as_json.path, &*as_form.path), ("/json/a%3Fb-c", "/form/a%3Fb/c"));
    assert_eq!(pairs(&as_json.query), json!([["both", "1"], ["both", "true"], ["q", AWKWARD]]));
    let inner = json!({ "upper": AWKWARD.to_uppercase(), "quoted": "<0.00000001>!" });
    assert_eq!(
        as_json.json(),
        json!({ "text": AWKWARD, "inner": inner, "price": 0.000_000_01, "lines": [{ "unitCount": 2 }] })
    );
    assert_eq!(
        pairs(&as_form.body),
        json!([
            ["lines[0][unit_count]", "2"],
            ["price", "0.00000001"],
            ["tags[k%5D%5Bx]", "v"],
            ["text", AWKWARD]
        ])
    );

    let (as_json, as_form) = sent("places", json!({ "name": "a" }));
    assert_eq!((&*as_json.body, &*as_form.body), ("{}", ""));
    let (as_json, as_form) =
        sent("places", json!({ "name": "a", "clear": ["text"], "price": 12.5 }));
    assert_eq!(
        as_json.json(),
        json!({ "text": null, "price": 12.5, "inner": { "quoted": "<12.5>" } })
    );
    assert_eq!(as_form.body, "price=12.5&text=");
    gateway.bot.propose("places", json!({ "name": "a/../b" })).assert_state("denied");

    gateway.bot.propose("inexact", json!({ "price": 1.1 })).assert_code("expression-failed");
    gateway.bot.propose("inexact", json!({ "price": 1.5 })).assert_state("accepted");
    assert_eq!(gateway.last_write().body, r#"{"cents":150}"#);

    let (raw, parts) = sent("upload", json!({ "file": "aGkAIQ==" }));
    assert_eq!((&*raw.body, raw.header("content-type")), ("hi\0!", Some("image/png")));
    assert!(parts.body.contains("filename=\"a.txt\"") && parts.body.contains("\r\n\r\nhi\0!\r\n"));
    assert!(!parts.body.contains("note"));

    gateway.answer("POST /issues", json!({ "data": { "number": 7 } }));
    let (_, second) = sent("chained", json!({ "label": "id" }));
    assert_eq!(
        (&*second.path, second.json()),
        ("/issues/7/labels", json!({ "issue": 7, "label": "id" }))
    );
}
