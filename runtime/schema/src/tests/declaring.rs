//! What a doc comment declares, and what registration refuses.

use proptest::prelude::*;

use super::*;
use crate::Pattern;

#[test]
fn annotations_give_a_field_its_bounds() {
    for (docs, declared, bound) in [
        ("@range(1, 1_000_000)", U32, "a whole number from 1 to 1000000"),
        ("@range (-5,5)", option(S64), "a whole number from -5 to 5"),
        ("@min-length(2), @max-length(8)", STRING, "a text of 2 to 8 characters"),
        ("@min-length(1)@max-length(1)", STRING, "a text of exactly 1 character"),
        ("@format(dns-name)", STRING, "a DNS name"),
        ("@format( email ) @max-length(40)", STRING, "an e-mail address of at most 40 characters"),
        ("@one-of-setting(zones)", STRING, "one of the operator's `zones`"),
        (
            "@max-items(3)\r\n@format(ip)",
            option(list(STRING)),
            "a list of at most 3 items, each an IP address",
        ),
        (
            "@range(0, 9) @max-items(1)",
            list(U32),
            "a list of at most 1 item, each a whole number from 0 to 9",
        ),
    ] {
        assert_eq!(single(docs, declared).fields[0].shape.describe(None), bound);
    }
}

#[test]
fn a_pattern_ends_at_its_own_closing_parenthesis() {
    for source in ["(a|b c)+", r"\)\(", "[)(]", "[])]", "[^])]", "[[:alpha:])]", r".+@risk `\\"] {
        let record = single(&format!("@pattern({source}) @max-length(9)"), STRING);
        let bound = format!("a text of at most 9 characters that matches `{source}`");
        assert_eq!(record.fields[0].shape.describe(None), bound);
        assert!(!record.fields[0].risk);
    }
}

#[test]
fn prose_stays_prose() {
    for (docs, description, risk) in [
        (
            "Ask ops@example.com\n  or root@localhost.",
            "Ask ops@example.com or root@localhost.",
            false,
        ),
        ("Ends in @example.com; @ is the apex.", "Ends in @example.com; @ is the apex.", false),
        ("Like `@name`, not `a @risk`.", "Like `@name`, not `a @risk`.", false),
        ("Deletes it. @risk (for good)", "Deletes it. (for good)", true),
        ("A lone ` sign. @risk.", "A lone ` sign.", true),
        ("Turns\u{202E}round.", r"Turns\u{202e}round.", false),
    ] {
        let record = single(docs, Declared::Bool);
        assert_eq!((&*record.fields[0].description, record.fields[0].risk), (description, risk));
    }
}

#[test]
fn a_mistake_is_refused_with_its_remedy() {
    let unsupported = |name: &str| Declared::Unsupported(name.into());
    for (docs, declared, says) in [
        ("", STRING, "add `@max-length(N)`, `@format` or"),
        ("@pattern([a-z]{3})", STRING, "which `@pattern` does not imply"),
        ("", option(U32), "add `@range(MIN, MAX)`"),
        ("@max-length(9)", list(STRING), "add `@max-items(N)`"),
        ("@max-items(9)", list(STRING), "a string needs a bound"),
        ("@max-items(0)", list(Declared::Bool), "at least one"),
        ("@range(-1, 5)", U32, "holds 0 to 4294967295"),
        ("@range(0, 9007199254740993)", S64, "make a large id a string"),
        ("@range(-9007199254740993, 0)", S64, "beyond ±2^53"),
        ("@range(5, 1)", U32, "lower bound first"),
        ("@range(0, 1.5)", U32, "like `@range(1, 100)`"),
        ("@range(1, 1,000)", U32, "two whole numbers"),
        ("@range(1,\n5)", U32, "not closed on its line"),
        ("@range", U32, "needs an argument"),
        ("@range(1, 2) @range(1, 3)", U32, "stands twice"),
        ("@range(0, 1)", unsupported("f64"), "smallest unit"),
        ("@max-items(2) @range(0, 1)", list(unsupported("f32")), "is a float"),
        ("", unsupported("variant"), "cannot hold a `variant`"),
        ("", option(option(Declared::Bool)), "only the field itself"),
        ("@max-items(2)", list(list(Declared::Bool)), "in a record"),
        ("@maxLength(9)", STRING, "did you mean `@max-length`?"),
        ("Ask @octocat", Declared::Bool, "backticks"),
        ("@risk(high)", Declared::Bool, "takes no argument"),
        ("@max-length(-1)", STRING, "a whole number from 0"),
        ("@min-length(5) @max-length(4)", STRING, "above the maximum"),
        ("@format(dns)", STRING, "`dns-name`"),
        ("@one-of-setting(zone)", STRING, "did you mean `zones`?"),
        ("@max-length(2) @example(abc)", STRING, "within its bounds"),
        ("@one-of-setting(zones) @example(example.com)", STRING, "remove it"),
        ("@format(dns-name) @example(A.test.)", STRING, "write `@example(a.test)`"),
        ("@format(email) @example(A@b.test)", STRING, "write `@example(a@b.test)`"),
        ("@max-items(1) @format(ip) @example(0::1)", list(STRING), "write `@example(::1)`"),
        ("@max-length(9) @range(1, 2)", STRING, "put it on an integer"),
        ("@max-length(9) @max-items(2)", STRING, "put it on a list"),
        ("@pattern(a)", cases(&["a"]), "put it on a string"),
        ("@max-length(9) @pattern((?=a)a)", STRING, "look-around"),
        (r"@max-length(9) @pattern(\p{L}{9999})", STRING, "more than the limit"),
        ("", cases(&["not-set", "NOTSET"]), "collides with `not-set`"),
    ] {
        let errors = declare(&[field("x", docs, declared)]).unwrap_err();
        assert!(
            matches!(&*errors, [only] if only.to_string().contains(says)),
            "{docs}: {errors:?}"
        );
    }
}

#[test]
fn every_mistake_is_reported_under_its_wit_names() {
    let line = Declared::Record(vec![field("unit-price", "", U32)]);
    let errors = declare(&[
        field("user-id", "", Declared::Bool),
        field("user-ID", "", Declared::Bool),
        field("order-lines", "@max-items(5)", list(line)),
    ]);
    let places: Vec<_> = errors.unwrap_err().iter().map(|error| error.field.join(".")).collect();
    assert_eq!(places, ["user-ID", "order-lines.unit-price"]);
}

#[test]
fn wit_names_become_snake_case() {
    let record = dns();
    for (name, wit_name) in
        [("type", "type"), ("ipv6_address", "ipv6-address"), ("address_line2", "address-line2")]
    {
        assert_eq!(record.field(name).unwrap().wit_name, wit_name);
    }
}

#[test]
fn a_pattern_matches_only_the_whole_value() {
    for (source, text, matches) in [
        ("a|ab", "ab", true),
        ("a|b", "ab", false),
        ("^a$", "a", true),
        ("a", "a\n", false),
        ("(?m)^a$", "a\nb", false),
        (r"\d+", "١٢", false),
        (r"[\w-]+\D", "a-1é", true),
        (r"[^\W\d]{200}", &"a".repeat(200), true),
        ("(a*)*b", &"a".repeat(50_000), false),
    ] {
        assert_eq!(source.parse::<Pattern>().unwrap().matches(text), matches, "{source}");
    }
    assert!("a)|(b".parse::<Pattern>().is_err());
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_doc_comment_gives_bounds_that_hold_or_a_remedy(
        docs in r"(@(max-length\(9\)|pattern\(|risk|min-length\()|[@()\[\]\\`^é1, \n]){0,10}",
    ) {
        let too_long = r#"{"x":"1111111111"}"#;
        match declare(&[field("x", &docs, STRING)]) {
            Ok(record) => prop_assert!(type_text(&record, too_long).is_err()),
            Err(errors) => prop_assert!(errors.iter().all(|error| !error.remedy.is_empty())),
        }
    }
}

#[test]
fn a_setting_lowers_a_maximum_and_never_raises_it() {
    for (range, highest) in [("1, 100", 50), ("1, 10", 10)] {
        let record = single(&format!("@range({range}) @max-setting(most)"), U32);
        assert!(type_text(&record, &format!(r#"{{"x": {highest}}}"#)).is_ok());
        let errors = type_text(&record, &format!(r#"{{"x": {}}}"#, highest + 1)).unwrap_err();
        assert_eq!(errors[0].bound, format!("a whole number from 1 to {highest}"));
        assert_eq!(record.json_schema(&settings())["properties"]["x"]["maximum"], highest);
    }
    let errors = declare(&[field("x", "@range(1, 9) @max-setting(zones)", U32)]).unwrap_err();
    assert!(errors[0].message.contains("no setting `zones` that is an integer"));
}
