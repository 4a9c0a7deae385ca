//! JSON from outside has one meaning, or is refused.

use proptest::prelude::*;
use serde_json::json;

use super::*;

#[test]
fn json_with_more_or_less_than_one_meaning_is_refused() {
    for (text, expected) in [
        (&b"\xEF\xBB\xBF {\"a\": [1]}\r\n"[..], Ok(json!({"a": [1]}))),
        (br#"[{"a":1},{"a":2}]"#, Ok(json!([{"a": 1}, {"a": 2}]))),
        (br#"{"a":1,"a":1}"#, Err(Code::DuplicateKey)),
        (br#"[{"a":1,"\u0061":2}]"#, Err(Code::DuplicateKey)),
        (b"[[[]]]", Err(Code::TooDeep)),
        (br#"{"a":{"b":{}}}"#, Err(Code::TooDeep)),
        (b"", Err(Code::MalformedJson)),
        (br#"{"a":1,"#, Err(Code::MalformedJson)),
        (b"{} {}", Err(Code::MalformedJson)),
        (b"\"\xFF\"", Err(Code::MalformedJson)),
        (br#""\ud800""#, Err(Code::MalformedJson)),
        (b"NaN", Err(Code::MalformedJson)),
    ] {
        let parsed = parse(text, 2).map_err(|error| error.code());
        assert_eq!(parsed, expected, "{}", text.escape_ascii());
    }
}

#[test]
fn no_setting_of_the_nesting_limit_lets_the_stack_overflow() {
    assert_eq!(parse(&[b'['; 60_000], usize::MAX), Err(JsonError::TooDeep(DEEPEST)));
}

#[test]
fn a_number_that_a_float_would_make_whole_keeps_its_digits() {
    let text = r#"{"1.5 \" 2.5": [7, -0, 49.99, "8.5\\", -3, 3e2, 300.00000000000000001,
                   9007199254740993.0, 1e-400, 99999999999999999999]}"#;
    let items = json!([
        7,
        0.0,
        49.99,
        "8.5\\",
        -3,
        300.0,
        "300.00000000000000001",
        "9007199254740993.0",
        "1e-400",
        "99999999999999999999"
    ]);
    assert_eq!(parse(text.as_bytes(), 2), Ok(json!({"1.5 \" 2.5": items})));
}

#[test]
fn the_key_that_serde_json_reserves_is_an_ordinary_key() {
    let parsed = parse(br#"{"$serde_json::private::RawValue":"1"}"#, 2);
    assert_eq!(parsed, Ok(json!({"$serde_json::private::RawValue": "1"})));
}

#[test]
fn a_whole_number_is_worked_out_on_its_digits() {
    for (literal, expected) in [
        ("-300", Ok(-300)),
        ("0.03E+4", Ok(300)),
        ("30000e-2", Ok(300)),
        ("0e99999999999999999999", Ok(0)),
        ("9007199254740992.0", Ok(MAX_INTEGER)),
        ("9007199254740993", Err(NotWhole::TooLarge)),
        ("1e99999999999999999999", Err(NotWhole::TooLarge)),
        ("1e-99999999999999999999", Err(NotWhole::Fraction)),
        ("301e-1", Err(NotWhole::Fraction)),
        ("0300", Err(NotWhole::NotANumber)),
        ("3.", Err(NotWhole::NotANumber)),
        ("--3", Err(NotWhole::NotANumber)),
        ("", Err(NotWhole::NotANumber)),
    ] {
        assert_eq!(whole_number(literal), expected, "{literal}");
    }
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<i32>().prop_map(|quarters| json!(f64::from(quarters) / 4.0)),
        r#"["\\0-9.e\né-]{0,6}"#.prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 32, 6, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..6).prop_map(Value::from),
            prop::collection::vec((r#"["\\0-9a.]{0,4}"#, inner), 0..6).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn what_serde_json_writes_is_read_back_unchanged(value in any_json()) {
        prop_assert_eq!(parse(format!("{value:#}").as_bytes(), 16), Ok(value));
    }

    #[test]
    fn nothing_is_accepted_that_is_not_json(text in r#"[\[\]{}",:\\0-9.e+ a-]{0,12}"#) {
        if parse(text.as_bytes(), 16).is_ok() {
            prop_assert!(serde_json::from_str::<Value>(&text).is_ok());
        }
    }
}
