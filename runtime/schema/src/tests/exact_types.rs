//! Decimals, dates, fixed choices, maps and clearing: how they are declared, and what they take.

use proptest::prelude::*;

use super::*;
use crate::{Decimal, Field, Format};

fn map(value: Declared) -> Declared {
    Declared::Map(value.into())
}

/// Each row has what is sent for `x`, and its normal form or the refusal's code.
#[track_caller]
fn check(record: &Record, rows: &[(&str, &str)]) {
    for (sent, expected) in rows {
        let found = match type_text(record, &format!(r#"{{"x": {sent}}}"#)) {
            Ok(typed) => typed["x"].to_string(),
            Err(errors) => errors[0].code.to_string(),
        };
        assert_eq!(found, *expected, "{sent}");
    }
}

fn ticket() -> Record {
    declare(&[
        field("title", "@min-length(1) @max-length(9)", option(STRING)),
        field("due-date", "@format(date)", option(STRING)),
        field("rank", "@range(0, 9)", option(U32)),
        field("price", "@decimal(0.05, 10, 2)", option(STRING)),
        field(
            "labels",
            "@max-items(40) @key-max-length(9) @key-pattern([a-z]+) @max-length(3)",
            option(map(STRING)),
        ),
        field("clear", "@clears", option(list(cases(&["due-date", "rank"])))),
    ])
    .unwrap()
}

#[test]
fn a_decimal_keeps_every_digit_or_is_refused() {
    check(
        &single("@decimal(-10, 99999999999999999999, 18)", STRING),
        &[
            ("12.50", r#""12.5""#),
            ("3", r#""3""#),
            ("20.00", r#""20""#),
            ("-0.0", r#""0""#),
            ("1e-7", r#""0.0000001""#),
            ("1.25E+3", r#""1250""#),
            (r#"" +.5 ""#, r#""0.5""#),
            (r#""1.250""#, r#""1.25""#),
            ("0.100000000000000001", r#""0.100000000000000001""#),
            ("9007199254740991.0", r#""9007199254740991""#),
            ("98765432109876543210.5", r#""98765432109876543210.5""#),
            ("0.1000000000000000001", "too-many-places"),
            ("1e-99999999999999999999", "too-many-places"),
            ("-10.000000000000000001", "out-of-range"),
            ("1e20", "out-of-range"),
            (r#""1e99999999999999999999""#, "out-of-range"),
            (r#""1,5""#, "wrong-type"),
            (r#""$5""#, "wrong-type"),
            (r#""NaN""#, "wrong-type"),
            ("true", "wrong-type"),
        ],
    );
    check(
        &single("@decimal(0.01, 10000, 2)", STRING),
        &[
            ("49.99", r#""49.99""#),
            (r#""0.500""#, r#""0.5""#),
            (r#""5.000""#, "too-many-places"),
            ("49.999", "too-many-places"),
            ("0", "out-of-range"),
        ],
    );
}

#[test]
fn a_float_from_another_parser_counts_only_where_it_cannot_have_been_rounded() {
    let record = single("@decimal(0, 1, 18)", STRING);
    let typed = |x: f64| record.type_params(&json!({ "x": x }), &settings(), &Caps::default());
    assert_eq!(typed(0.3).unwrap()["x"], "0.3");
    assert!(typed(0.1 + 0.2).unwrap_err()[0].message.contains("send it as a string"));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_json_number_reaches_the_handler_with_its_own_digits(
        literal in r"-?[1-9][0-9]{0,18}(\.[0-9]{0,17}[1-9])?|0\.[0-9]{0,17}[1-9]"
    ) {
        let record = single("@decimal(-1e19, 1e19, 18)", STRING);
        prop_assert_eq!(type_text(&record, &format!(r#"{{"x": {literal}}}"#)), Ok(json!({"x": literal})));
    }

    #[test]
    fn decimals_are_ordered_as_numbers(a in any::<i32>(), b in any::<i32>(), places in 0..18) {
        let decimal = |digits| format!("{digits}e-{places}").parse::<Decimal>().unwrap();
        prop_assert_eq!(decimal(a).cmp(&decimal(b)), a.cmp(&b));
    }

    #[test]
    fn a_moment_in_any_zone_is_what_jiff_prints_for_it(
        second in -60_000_000_000_i64..250_000_000_000, millis in 0..1000, minutes in -1439..1440
    ) {
        let moment = jiff::Timestamp::new(second, millis * 1_000_000).unwrap();
        let offset = jiff::tz::Offset::from_seconds(minutes * 60).unwrap();
        let written = moment.display_with_offset(offset).to_string();
        prop_assert_eq!(Format::DateTime.normalise(&written), Some(moment.to_string()));
    }
}

#[test]
fn dates_times_and_bytes_have_one_normal_form() {
    for (format, written, normal) in [
        (Format::Date, " 2030/1/5", Some("2030-01-05")),
        (Format::Date, "2030-02-29", None),
        (Format::Date, "01/05/2030", None),
        (Format::Date, "2030-01-05T23:00:00-05:00", None),
        (Format::Time, "9:30", Some("09:30:00")),
        (Format::Time, "23:59:59.250", Some("23:59:59.25")),
        (Format::Time, "24:00", None),
        (Format::Time, "23:59:60", None),
        (Format::Time, "09:30:00+02:00", None),
        (Format::Time, "09:30:00.0000000001", None),
        (Format::DateTime, "2030-01-01 00:30+0100", Some("2029-12-31T23:30:00Z")),
        (Format::DateTime, "2030-01-01t00:00:00.000z", Some("2030-01-01T00:00:00Z")),
        (Format::DateTime, "2030-01-01 09:00 UTC", Some("2030-01-01T09:00:00Z")),
        (Format::DateTime, "0001-01-01T00:00:00Z", Some("0001-01-01T00:00:00Z")),
        (Format::DateTime, "9999-12-31T23:59:59Z", Some("9999-12-31T23:59:59Z")),
        (Format::DateTime, "9999-12-31T23:59:59-01:00", None),
        (Format::DateTime, "0000-01-01T00:00:00+01:00", None),
        (Format::Base64, "-_8", Some("+/8=")),
        (Format::Base64, "aGVs\r\nbG8=\n", Some("aGVsbG8=")),
        (Format::Base64, "hello world", None),
        (Format::Base64, "aGVsbG9=", None),
    ] {
        assert_eq!(format.normalise(written).as_deref(), normal, "{written}");
    }
    let long = "QUJD".repeat(2000);
    assert_eq!(Format::Base64.normalise(&long), Some(long));
    for local in ["2030-01-01T09:00:00", "2030-01-01"] {
        let sent = json!({ "x": local }).to_string();
        let errors = type_text(&single("@format(date-time)", STRING), &sent).unwrap_err();
        assert!(errors[0].message.contains("each time zone"), "{errors:?}");
    }
}

#[test]
fn a_fixed_choice_may_be_any_text() {
    let docs = r#"@one-of(APPROVED, */*, "a, \"b\")", m, M, none, 7) @risk"#;
    let record = single(docs, option(STRING));
    check(
        &record,
        &[
            (r#"" approved""#, r#""APPROVED""#),
            (r#""*/*""#, r#""*/*""#),
            (r#""a, \"b\")""#, r#""a, \"b\")""#),
            (r#""M""#, r#""M""#),
            (r#"" m""#, "ambiguous-choice"),
            (r#""None""#, r#""none""#),
            ("7", r#""7""#),
            (r#""null""#, "placeholder"),
            (r#""APPROVE""#, "not-a-choice"),
        ],
    );
    assert!(record.fields[0].risk);
    assert_eq!(record.json_schema(&settings())["properties"]["x"]["enum"][1], "*/*");
}

#[test]
fn a_map_is_an_object_with_bounded_keys_and_values() {
    let docs = "@max-items(2) @key-max-length(3) @key-pattern([a-zA-Z]+) @range(0, 9)";
    check(
        &single(docs, option(map(U32))),
        &[
            (r#"{"b": "2", "B": 1}"#, r#"{"B":1,"b":2}"#),
            (r#""{\"a\": 1}""#, r#"{"a":1}"#),
            (r#"[{"key": "a", "value": 1}, ["b", 2]]"#, r#"{"a":1,"b":2}"#),
            ("[]", "{}"),
            (r#"[["a", 1], ["a", 1]]"#, "duplicate-key"),
            (r#"{"a": 1, "b": 1, "c": 1}"#, "too-many-items"),
            (r#"{"long": 1}"#, "too-long"),
            (r#"{"": 1}"#, "too-short"),
            (r#"{"a-": 1}"#, "pattern-mismatch"),
            (r#"{"a": 10}"#, "out-of-range"),
            (r#"{"a": null}"#, "wrong-type"),
            (r#""a=1""#, "wrong-type"),
            (r#""none""#, "placeholder"),
        ],
    );
    let errors = type_text(&single(docs, map(U32)), r#"{"x": {"a": 10}}"#).unwrap_err();
    assert_eq!(errors[0].field, r#"x["a"]"#);
}

#[test]
fn a_field_is_set_or_cleared_or_left_and_the_agent_is_told_how() {
    let how = r#"send `"clear": ["rank"]`"#;
    for (sent, expected) in [
        (json!({"clear": ["rank", "dueDate", "rank"]}), Ok(json!({"clear": ["due_date", "rank"]}))),
        (json!({"clear": "due-date", "due_date": ""}), Ok(json!({"clear": ["due_date"]}))),
        (json!({"clear": [], "due_date": null}), Ok(json!({}))),
        (json!({"clear": "none"}), Ok(json!({}))),
        (json!({"clear": ["title"]}), Err(("not-a-choice", r#"one of "due_date", "rank""#))),
        (json!({"clear": ["rank"], "Rank": 0}), Err(("set-and-cleared", "take it out of `clear`"))),
        // Where it could not be cleared, such a number would be left out.
        (json!({"rank": ""}), Err(("placeholder", how))),
        (json!({"title": ""}), Err(("placeholder", "Leave the field out"))),
    ] {
        match (type_text(&ticket(), &sent.to_string()), expected) {
            (Err(errors), Err((code, part))) => {
                let [error] = &errors[..] else { panic!("{errors:?}") };
                assert!(error.code.as_str() == code && error.message.contains(part), "{error:?}");
            }
            (found, expected) => assert_eq!(found.ok(), expected.ok(), "{sent}"),
        }
    }
}

#[test]
fn every_edge_and_example_is_accepted_as_it_stands() {
    let record = ticket();
    for base in [json!({"rank": 1, "due_date": "2030-01-01"}), json!({"clear": ["rank"]})] {
        let edges = record.edges(base.as_object().unwrap(), &settings(), 4096);
        for edge in &edges {
            let sent = Value::from(edge.fields.clone());
            assert_eq!(type_text(&record, &sent.to_string()), Ok(sent), "{}", edge.what);
        }
        for what in ["`labels` with 40 keys", "`price` at its finest, 0.06", "`clear` naming every"]
        {
            assert!(edges.iter().any(|edge| edge.what.starts_with(what)), "{what}");
        }
    }
    for Field { name, shape, .. } in &record.fields {
        let sent = json!({ name: shape.example(&settings()).unwrap() });
        assert_eq!(type_text(&record, &sent.to_string()), Ok(sent));
    }
}

#[test]
fn a_mistake_in_these_bounds_has_a_remedy() {
    let clearable = || option(list(cases(&["y"])));
    for (docs, declared, expected) in [
        ("@decimal(0, 1)", STRING, "how many decimal places"),
        ("@decimal(0, 1, 19)", STRING, "from 0 to 18"),
        ("@decimal(0.001, 1, 2)", STRING, "and 2 after it"),
        ("@decimal(2, 1, 2)", STRING, "lower bound first"),
        ("@decimal(0, 1, 2) @max-length(9)", STRING, "no meaning beside `@decimal`"),
        ("@decimal(0, 1, 2) @range(0, 1)", U32, "put it on a string"),
        ("@format(base64)", STRING, "this `@format` does not imply"),
        ("@one-of(a,, b)", STRING, "as a JSON string"),
        ("@one-of(a, \"a\")", STRING, "twice"),
        ("@one-of(a, \"b)", STRING, "not closed"),
        ("@one-of(a, bb) @max-length(1)", STRING, "the choice `bb`"),
        ("@one-of(a) @one-of-setting(zones)", STRING, "remove one"),
        ("@max-items(1)", map(Declared::Bool), "`@key-max-length(N)`"),
        ("@key-max-length(1)", map(Declared::Bool), "`@max-items(N)`"),
        ("@max-items(1) @key-max-length(1)", map(list(Declared::Bool)), "a list of records"),
        ("@max-length(1) @key-pattern(a)", STRING, "`list<tuple<string, T>>`"),
        ("@clears", list(cases(&["y"])), "`option<list<E>>`"),
        ("@clears", clearable(), "make that field an `option`"),
    ] {
        let errors = declare(&[field("x", docs, declared), field("y", "", Declared::Bool)]);
        let errors = errors.unwrap_err();
        assert!(errors[0].to_string().contains(expected), "{docs}: {errors:?}");
    }
    let twice = ["a", "b"].map(|name| field(name, "@clears", clearable()));
    let errors = declare(&[&twice[..], &[field("y", "", option(Declared::Bool))]].concat());
    assert!(errors.unwrap_err()[0].message.contains("`@clears` too"));
}
