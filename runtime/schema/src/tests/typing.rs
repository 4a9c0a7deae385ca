//! Strictness with one meaning give one normal form, and all others are refused.

use proptest::prelude::*;
use writgate_core::{code::Code, value::MAX_INTEGER};

use super::*;
use crate::Format;

const DNS: &str = r#"{"zone":"example.com","name":"www.example.com","type":"A","ttl":300}"#;

fn check(docs: &str, declared: Declared, rows: &[(&str, Result<Value, Code>)]) {
    let record = single(docs, declared);
    for (sent, expected) in rows {
        let typed = type_text(&record, &format!(r#"{{"x":{sent}}}"#));
        let typed =
            typed.map(|fields| fields["x"].clone()).map_err(|errors| errors[0].code.clone());
        assert_eq!(&typed, expected, "{sent}");
    }
}

fn faults(errors: &[FieldError]) -> Vec<(&str, &str)> {
    errors.iter().map(|error| (error.field.as_str(), error.code.as_str())).collect()
}

#[test]
fn an_integer_is_never_rounded_or_guessed() {
    check(
        "@range(1, 1000000)",
        U32,
        &[
            ("1", Ok(json!(1))),
            ("1000000", Ok(json!(1_000_000))),
            ("300.0", Ok(json!(300))),
            ("3e2", Ok(json!(300))),
            (r#"" 300 ""#, Ok(json!(300))),
            (r#""300.0""#, Ok(json!(300))),
            ("0", Err(Code::OutOfRange)),
            ("1000001", Err(Code::OutOfRange)),
            ("4294967596", Err(Code::OutOfRange)),
            ("18446744073709551615", Err(Code::OutOfRange)),
            ("1e30", Err(Code::OutOfRange)),
            ("49.99", Err(Code::NotWhole)),
            ("300.00000000000000001", Err(Code::NotWhole)),
            ("299.99999999999999999", Err(Code::NotWhole)),
            (r#""$50""#, Err(Code::WrongType)),
            (r#""5,000""#, Err(Code::WrongType)),
            (r#""5.000""#, Err(Code::WrongType)),
            (r#""0x10""#, Err(Code::WrongType)),
            (r#""""#, Err(Code::WrongType)),
            ("true", Err(Code::WrongType)),
            ("null", Err(Code::WrongType)),
            ("[1]", Err(Code::WrongType)),
        ],
    );
    check(
        "@range(-9007199254740992, 9007199254740992)",
        S64,
        &[
            ("-9007199254740992", Ok(json!(-MAX_INTEGER))),
            ("9007199254740992.0", Ok(json!(MAX_INTEGER))),
            ("9007199254740993.0", Err(Code::OutOfRange)),
            ("4503599627370497.5", Err(Code::NotWhole)),
        ],
    );
}

#[test]
fn a_flag_is_true_or_false() {
    check(
        "",
        Declared::Bool,
        &[
            (r#""true""#, Ok(json!(true))),
            (r#""False""#, Ok(json!(false))),
            (r#""maybe""#, Err(Code::WrongType)),
            ("1", Err(Code::WrongType)),
        ],
    );
}

#[test]
fn a_text_is_kept_as_it_is_and_measured_in_characters() {
    check(
        "@min-length(2) @max-length(3) @pattern([^!]*)",
        STRING,
        &[
            (r#"" A\n""#, Ok(json!(" A\n"))),
            (r#""é😀é""#, Ok(json!("é😀é"))),
            ("42", Ok(json!("42"))),
            ("1.0", Err(Code::WrongType)),
            (r#""😀""#, Err(Code::TooShort)),
            (r#""abcd""#, Err(Code::TooLong)),
            (r#""a!""#, Err(Code::PatternMismatch)),
        ],
    );
}

#[test]
fn an_enum_case_comes_out_as_the_wit_spells_it() {
    check(
        "",
        cases(&["A", "not-planned"]),
        &[
            (r#""a""#, Ok(json!("A"))),
            (r#""NOT_PLANNED""#, Ok(json!("not-planned"))),
            (r#""not planned""#, Ok(json!("not-planned"))),
            (r#""A-""#, Err(Code::NotAChoice)),
            ("0", Err(Code::WrongType)),
        ],
    );
}

#[test]
fn a_choice_is_compared_after_normalising() {
    check(
        "@format(dns-name) @one-of-setting(zones)",
        STRING,
        &[
            (r#""Example.COM.""#, Ok(json!("example.com"))),
            (r#""bücher.example""#, Ok(json!("xn--bcher-kva.example"))),
            (r#""www.example.com""#, Err(Code::NotAChoice)),
        ],
    );
    check(
        "@one-of-setting(rooms)",
        STRING,
        &[
            (r#""kitchen ""#, Ok(json!("Kitchen"))),
            (r#""DEN""#, Ok(json!("DEN"))),
            (r#""Den""#, Err(Code::AmbiguousChoice)),
            (r#""light.a""#, Err(Code::NotAChoice)),
        ],
    );
    check("@one-of-setting(none)", STRING, &[(r#""""#, Err(Code::NotAChoice))]);
}

#[test]
fn a_list_is_bounded_and_a_lone_item_counts_only_where_it_has_one_meaning() {
    check(
        "@max-items(2) @max-length(20)",
        list(STRING),
        &[
            ("[]", Ok(json!([]))),
            (r#""[\"a\", \"b\"]""#, Ok(json!(["a", "b"]))),
            (r#"["a","b","c"]"#, Err(Code::TooManyItems)),
            (r#"["a",null]"#, Err(Code::WrongType)),
            (r#""bug, urgent""#, Err(Code::WrongType)),
        ],
    );
    check(
        "@max-items(2) @format(email)",
        list(STRING),
        &[
            (r#""A@b.test""#, Ok(json!(["a@b.test"]))),
            (r#""a@b.test, c@b.test""#, Err(Code::WrongFormat)),
        ],
    );
}

#[test]
fn a_placeholder_is_a_value_only_where_the_schema_names_it() {
    const LEFT_OUT: Result<Value, Code> = Ok(Value::Null);
    const REFUSED: Result<Value, Code> = Err(Code::Placeholder);
    for (docs, declared, sent, expected) in [
        ("@range(1, 9)", U32, r#"" ""#, LEFT_OUT),
        ("@range(1, 9) @risk", U32, r#""""#, REFUSED),
        ("@range(1, 2000000000)", U32, r#""""#, REFUSED),
        ("", Declared::Bool, r#""<None>""#, LEFT_OUT),
        ("", cases(&["a"]), r#""null""#, REFUSED),
        ("", cases(&["not-set"]), r#""NOT_SET""#, Ok(json!("not-set"))),
        ("@max-length(99)", STRING, r#""""#, REFUSED),
        ("@max-length(99)", STRING, r#""N/A""#, REFUSED),
        ("@max-length(99)", STRING, r#""Nullarbor""#, Ok(json!("Nullarbor"))),
        ("@min-length(0) @max-length(99)", STRING, r#""""#, Ok(json!(""))),
        ("@max-length(9) @pattern(none|low)", STRING, r#""none""#, Ok(json!("none"))),
        ("@max-length(9) @pattern([a-z]+)", STRING, r#""none""#, REFUSED),
        ("@one-of-setting(rooms)", STRING, r#""undefined""#, REFUSED),
        ("@min-length(1) @max-length(9999)", STRING, r#""""#, LEFT_OUT),
        ("@min-length(1) @max-length(9999)", STRING, r#""None""#, REFUSED),
        ("@max-length(9999)", STRING, r#""""#, REFUSED),
        ("@max-items(2) @max-length(9)", list(STRING), r#""null""#, LEFT_OUT),
        ("@max-items(2) @max-length(9)", list(STRING), r#"[""]"#, LEFT_OUT),
        ("@max-items(2) @max-length(9)", list(STRING), r#"["null"]"#, REFUSED),
        ("@max-items(2) @max-length(9)", list(STRING), r#""[]""#, Ok(json!([]))),
        ("@max-items(2) @format(email)", list(STRING), r#""""#, REFUSED),
    ] {
        check(docs, option(declared), &[(sent, expected)]);
    }
    check("@max-length(9)", STRING, &[(r#""None""#, Ok(json!("None")))]);
    let fact = Fields::from_iter([("x".into(), json!("unknown"))]);
    let facts = single("@max-length(9)", option(STRING));
    assert_eq!(facts.check_facts(fact.clone(), &settings()), Ok(fact));
}

#[test]
fn each_format_has_one_normal_form() {
    use Format::{DnsName, Email, Ip};
    for (format, text, normal) in [
        (DnsName, " WWW.Example.com. ", Some("www.example.com")),
        (DnsName, "ＥＸＡＭＰＬＥ。com。", Some("example.com")),
        (DnsName, "exam\u{200B}ple.com", Some("example.com")),
        (DnsName, "faß.example", Some("xn--fa-hia.example")),
        (DnsName, "_acme-challenge.example.com", Some("_acme-challenge.example.com")),
        (DnsName, "*.example.com", Some("*.example.com")),
        (DnsName, "a.*.example.com", None),
        (DnsName, "*", None),
        (DnsName, "example.com..", None),
        (DnsName, ".example.com", None),
        (DnsName, "-a.example.com", None),
        (DnsName, "a／b.example", None),
        (DnsName, "xn--.example", None),
        (DnsName, "192.0.2.1", None),
        (DnsName, "", None),
        (DnsName, &format!("{}.example", "a".repeat(64)), None),
        (DnsName, &"a.".repeat(128), None),
        (Email, "First.Last+tag@Example.COM.", Some("first.last+tag@example.com")),
        (Email, "o'neil@bücher.example", Some("o'neil@xn--bcher-kva.example")),
        (Email, "Name <a@example.com>", None),
        (Email, "a@other.test@example.com", None),
        (Email, "a%other.test@example.com", None),
        (Email, "a@example.com\r\nBcc: b", None),
        (Email, "a..b@example.com", None),
        (Email, "@example.com", None),
        (Email, "a@*.example.com", None),
        (Ip, "2001:0DB8:0:0:0:0:0:1", Some("2001:db8::1")),
        (Ip, "::ffff:192.0.2.1", Some("192.0.2.1")),
        (Ip, "192.0.2.01", None),
        (Ip, "3221225985", None),
        (Ip, "192.0.2.0/24", None),
    ] {
        assert_eq!(format.normalise(text).as_deref(), normal, "{text:?}");
    }
}

#[test]
fn every_form_of_a_record_gives_the_same_bytes() {
    let full = DNS.replace('}', r#","ipv6_address":"::1"}"#);
    for (sent, expected) in [
        (r#"{"ttl":"300","type":"a","name":"WWW.Example.com.","Zone":"example.com"}"#.into(), DNS),
        (json!(format!(" {DNS}\n")).to_string(), DNS),
        (DNS.replace('}', r#","ipv6_address":null}"#), DNS),
        (full.replace("ipv6_address", "ipv6-address"), &full),
        (full.replace("ipv6_address", "ipv6Address"), &full),
    ] {
        assert_eq!(type_text(&dns(), &sent).unwrap().to_string(), expected, "{sent}");
    }
}

#[test]
fn params_that_are_no_object_are_never_read_as_an_empty_one() {
    let record = single("", option(Declared::Bool));
    assert_eq!(type_text(&record, "{}"), Ok(json!({})));
    for (sent, code) in [
        (json!(null), "wrong-type"),
        (json!([]), "wrong-type"),
        (json!(""), "wrong-type"),
        (json!("null"), "wrong-type"),
        (json!(r#"{"x":true,"#), "malformed-json"),
        (json!(r#"{"x":true,"x":false}"#), "duplicate-key"),
        (json!(format!(r#"{{"x":{}"#, "[".repeat(16))), "too-deep"),
    ] {
        let errors = type_text(&record, &sent.to_string()).unwrap_err();
        assert_eq!(faults(&errors), [("params", code)], "{sent}");
    }
}

#[test]
fn all_bad_fields_are_reported_at_once() {
    let sent = r#"{"zone":"example.com","type":"MX","ttl":1,"tenant":"acme","__proto__":{},
                   "ipv6_address":null,"ipv6-address":"::1","address_line2":["a","b c"]}"#;
    assert_eq!(
        faults(&type_text(&dns(), sent).unwrap_err()),
        [
            ("name", "missing-field"),
            ("type", "not-a-choice"),
            ("ttl", "out-of-range"),
            ("ipv6_address", "duplicate-key"),
            ("address_line2[1]", "pattern-mismatch"),
            ("tenant", "unknown-field"),
            ("__proto__", "unknown-field"),
        ]
    );
}

#[test]
fn a_nested_record_is_typed_like_the_outer_one() {
    let line = Declared::Record(vec![field("unit-price", "@range(1, 9)", U32)]);
    let record = single("@max-items(3)", list(line));
    let typed = type_text(&record, r#"{"x":[{"unit-price":"2"},"{\"unit_price\":3}"]}"#);
    assert_eq!(typed, Ok(json!({"x": [{"unit_price": 2}, {"unit_price": 3}]})));
    let errors = type_text(&record, r#"{"x":[{"unit_price":1,"tax":1},{"unit_price":0},1]}"#);
    assert_eq!(
        faults(&errors.unwrap_err()),
        [
            ("x[0].tax", "unknown-field"),
            ("x[1].unit_price", "out-of-range"),
            ("x[2]", "wrong-type"),
        ]
    );
}

#[test]
fn facts_are_normalised_but_get_no_other_leniency() {
    let check = |text: &str| dns().check_facts(serde_json::from_str(text).unwrap(), &settings());
    assert_eq!(json!(check(&DNS.replace("example.com", "Example.com.")).unwrap()).to_string(), DNS);
    for (right, wrong) in
        [("300", r#""300""#), ("300", "300.0"), ("300", "59"), (r#""A""#, r#""a""#), ("ttl", "TTL")]
    {
        assert!(check(&DNS.replace(right, wrong)).is_err(), "{wrong}");
    }
}

#[test]
fn a_fact_must_have_its_own_type_and_spelling() {
    for (docs, declared, right, wrong, code) in [
        ("", Declared::Bool, json!(true), json!("true"), "wrong-type"),
        ("@max-length(9)", STRING, json!("42"), json!(42), "wrong-type"),
        ("@max-items(2)", list(Declared::Bool), json!([true]), json!(true), "wrong-type"),
        ("@max-items(2)", list(Declared::Bool), json!([true]), json!("[true]"), "wrong-type"),
        ("@one-of-setting(rooms)", STRING, json!("Kitchen"), json!("kitchen"), "not-a-choice"),
    ] {
        let record = single(docs, declared);
        let check = |fact: &Value| {
            record.check_facts(Fields::from_iter([("x".into(), fact.clone())]), &settings())
        };
        assert_eq!(check(&right).unwrap()["x"], right);
        assert_eq!(faults(&check(&wrong).unwrap_err()), [("x", code)], "{wrong}");
    }
}

#[test]
fn a_float_too_large_to_be_exact_is_refused_whoever_parsed_it() {
    let record = single("@range(-9007199254740992, 9007199254740992)", S64);
    for (float, expected) in [
        (9_007_199_254_740_991.0, Ok(json!(MAX_INTEGER - 1))),
        (9_007_199_254_740_992.0, Err(Code::OutOfRange)),
        (-9_007_199_254_740_992.0, Err(Code::OutOfRange)),
    ] {
        let typed = record.type_params(&json!({"x": float}), &settings(), &Caps::default());
        let typed =
            typed.map(|fields| fields["x"].clone()).map_err(|errors| errors[0].code.clone());
        assert_eq!(typed, expected, "{float}");
    }
}

#[test]
fn decimals_that_may_be_a_price_or_a_group_of_thousands_are_refused() {
    check(
        "@range(1, 1000000)",
        U32,
        &[
            (r#""5.0""#, Ok(json!(5))),
            (r#""5.00""#, Err(Code::NotWhole)),
            ("5.00", Err(Code::NotWhole)),
            (r#""5.000""#, Err(Code::WrongType)),
            (r#""5.0000""#, Ok(json!(5))),
            (r#""5.0e2""#, Ok(json!(500))),
        ],
    );
}

#[test]
fn a_lone_record_flag_or_choice_is_a_list_of_one() {
    let line = Declared::Record(vec![field("n", "@range(1, 9)", U32)]);
    for (docs, item, lone, no_item) in [
        ("@max-items(2)", line, json!({"n": 1}), json!(1)),
        ("@max-items(2)", Declared::Bool, json!(true), json!(null)),
        ("@max-items(2) @one-of-setting(rooms)", STRING, json!("Kitchen"), json!(null)),
    ] {
        let record = single(docs, list(item));
        let typed = |sent: &Value| type_text(&record, &json!({"x": sent}).to_string());
        assert_eq!(typed(&lone), Ok(json!({"x": [lone]})));
        assert_eq!(faults(&typed(&no_item).unwrap_err()), [("x", "wrong-type")], "{no_item}");
    }
}

#[test]
fn no_more_than_64_bad_values_are_reported() {
    let record = single("@max-items(100)", list(Declared::Bool));
    for (bad, reported) in [(63, 63), (64, 64), (65, 64)] {
        let errors = type_text(&record, &json!({"x": vec![0; bad]}).to_string()).unwrap_err();
        assert_eq!(errors.len(), reported, "{bad} bad values");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_number_is_accepted_exactly_if_its_digits_are_whole(
        number in -MAX_INTEGER..=MAX_INTEGER,
        shift in 0..53_u32,
        zeros in "0{4,30}",
        quote in "\"?",
    ) {
        let record = single("@range(-9007199254740992, 9007199254740992)", S64);
        let typed = |literal: String| type_text(&record, &format!(r#"{{"x":{quote}{literal}{quote}}}"#));
        let number = number >> shift;
        let (whole, fraction) = (typed(format!("{number}.{zeros}")), typed(format!("{number}.{zeros}1")));
        prop_assert_eq!(whole, Ok(json!({"x": number})));
        prop_assert_eq!(&fraction.unwrap_err()[0].code, &Code::NotWhole);
    }

    #[test]
    fn a_normal_form_is_its_own_normal_form(
        text in r"(\*\.|A@)?([aZ9ßé_ａ]{1,3}[.。-]?){1,4}|[0-9a-fA-F:]{0,6}::[0-9F]{0,4}",
    ) {
        for format in Format::ALL {
            if let Some(normal) = format.normalise(&text) {
                prop_assert_eq!(format.normalise(&normal), Some(normal.to_ascii_lowercase()));
            }
        }
    }
}
