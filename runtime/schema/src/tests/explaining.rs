//! What a model is told: messages, examples and JSON Schema.

use proptest::prelude::*;

use super::*;

fn messages(record: &Record, sent: &Value) -> Vec<String> {
    type_text(record, &sent.to_string()).unwrap_err().iter().map(ToString::to_string).collect()
}

#[test]
fn a_refusal_gives_the_bound_an_example_and_the_description() {
    let sent = json!({"zone": "exmple.com", "nmae": "a", "type": "A", "ttl": 99.5});
    assert_eq!(
        messages(&dns(), &sent),
        [
            "`zone` is \"exmple.com\", which is not one of the choices (the nearest is \"example.com\"). \
         It must be one of \"example.com\", \"xn--bcher-kva.example\", for example \"example.com\".",
            "`name` is missing. It must be a DNS name, for example \"www.example.com\". \
         About this field: The full name.",
            "`ttl` is 99.5, which is not a whole number. It must be a whole number from 60 to 86400, \
         for example 60. About this field: In seconds.",
            "`nmae` is not a field; did you mean `name`?",
        ]
    );
}

#[test]
fn a_refusal_quotes_little_and_only_visibly() {
    let hostile = format!("\u{1B}\u{202E}{}", "a".repeat(5000));
    let mut sent = json!({"zone": hostile, "name": [hostile], "type": hostile, "ttl": hostile});
    for index in 0..500 {
        sent[format!("{hostile}{index}")] = json!(1);
    }
    let errors = type_text(&dns(), &sent.to_string()).unwrap_err();
    assert_eq!(errors.len(), 64);
    for FieldError { field, message, .. } in errors {
        let shown = field + &message;
        assert!(shown.len() < 500 && !shown.contains(['\u{1B}', '\u{202E}']), "{shown:?}");
    }
}

#[test]
fn an_example_fits_its_bounds() {
    for (docs, example) in [
        ("@max-length(64) @pattern(ch_[A-Za-z0-9]+)", Some("ch_aaaaaa")),
        (r"@max-length(20) @pattern(\+[1-9]\d{6,14})", Some("+111111111111")),
        ("@max-length(3) @pattern([A-Z]{3})", Some("AAA")),
        ("@max-length(2) @pattern(long|no)", Some("no")),
        ("@min-length(9) @max-length(9) @pattern(x-[0-9]*)", Some("x-1111111")),
        ("@min-length(9) @max-length(20)", Some("exampleex")),
        ("@max-length(2)", Some("ex")),
        ("@format(ip) @pattern(.*:.*)", Some("2001:db8::1")),
        ("@one-of-setting(rooms) @max-length(3)", Some("den")),
        ("@format(dns-name) @example( mail.test )", Some("mail.test")),
        ("@one-of-setting(none)", None),
        ("@max-length(2) @pattern(abc)", None),
        ("@min-length(4000000000) @max-length(4000000000)", None),
    ] {
        let found = single(docs, STRING).example(&settings());
        assert_eq!(found.get("x").and_then(Value::as_str), example, "{docs}");
    }
}

#[test]
fn the_json_schema_has_every_bound_and_the_choices() {
    let expected = json!({
        "type": "object",
        "properties": {
            "zone": {"type": "string", "enum": ["example.com", "xn--bcher-kva.example"]},
            "name": {"type": "string", "maxLength": 253, "description": "The full name. Must be a DNS name."},
            "type": {"type": "string", "enum": ["A", "AAAA", "TXT"]},
            "ttl": {"type": "integer", "minimum": 60, "maximum": 86400, "description": "In seconds."},
            "ipv6_address": {"type": "string", "maxLength": 39, "description": "Must be an IP address."},
            "address_line2": {
                "type": "array",
                "items": {"type": "string", "minLength": 1, "maxLength": 9, "pattern": r"^(?:\w+)$"},
                "maxItems": 2,
            },
        },
        "required": ["zone", "name", "type", "ttl"],
        "additionalProperties": false,
    });
    assert_eq!(dns().json_schema(&settings()), expected);
}

#[test]
fn what_json_schema_cannot_carry_goes_into_the_description() {
    for (bound, says) in [
        ("@one-of-setting(none)", "there are none"),
        ("@pattern((?i)a)", "(?i)a"),
        (r"@pattern(\p{Greek})", "Greek"),
        ("@pattern([[:alpha:]])", "alpha"),
        ("@pattern([a-z&&[^b]])", "&&"),
        ("@pattern(a{2, 3})", "{2, 3}"),
        ("@pattern(^?a)", "^?a"),
        ("@pattern((?P<n>a))", "<n>"),
        (r"@pattern(a\z)", r"a\z"),
        (r"@pattern(a\-b)", r"a\-b"),
    ] {
        let schema = single(&format!("@max-length(9) {bound}"), STRING).json_schema(&settings());
        let property = schema["properties"]["x"].as_object().unwrap();
        assert!(property.keys().eq(["type", "maxLength", "description"]), "{schema}");
        assert!(property["description"].as_str().unwrap().contains(says), "{schema}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_pattern_that_can_be_met_has_an_example_that_is_accepted_unchanged(
        source in r"((a|é|\\d|\\w|\[A-F\]|\[\^a\]|\(x\|yz\))(|\?|\*|\+|\{2,3\})){1,5}",
    ) {
        let record = single(&format!("@max-length(64) @pattern({source})"), STRING);
        let example = Value::from(record.example(&settings()));
        prop_assert_eq!(type_text(&record, &example.to_string()), Ok(example));
    }
}
