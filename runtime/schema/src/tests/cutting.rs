//! A read action's answer is cut to its bounds, and each cut is named.

use super::*;

fn issues() -> Record {
    let issue = Declared::Record(vec![
        field("id", "@max-length(3) @pattern([a-z]+)", STRING),
        field("body", "@max-length(4)", option(STRING)),
        field("by", "@format(email) @max-length(9)", option(STRING)),
    ]);
    let tags = Declared::Map(STRING.into());
    declare(&[
        field("issues", "@max-items(12)", list(issue)),
        field("tags", "@max-items(2) @key-max-length(2) @max-length(2)", option(tags)),
    ])
    .unwrap()
}

fn cut(record: &Record, facts: Value, max_bytes: usize) -> (Value, Vec<String>) {
    let mut facts = serde_json::from_value(facts).unwrap();
    let cut = record.cut(&mut facts, max_bytes).unwrap();
    (record.check_facts(facts, &settings()).unwrap().into(), cut)
}

#[test]
fn free_text_is_shortened_and_any_other_is_left_out_whole() {
    let facts = json!({
        "issues": [
            {"id": "a", "body": "éééé", "by": " A@b.test "},
            {"id": "long", "body": "dropped with its item"},
            {"id": "c", "body": "ééééé", "by": "ada@b.test"},
        ],
        "tags": [["long", "1"], ["a", "123"], ["b", "1"], ["c", "1"]],
    });
    let (facts, named) = cut(&issues(), facts, 1 << 20);
    let kept = json!([{"id": "a", "body": "éééé", "by": "a@b.test"}, {"id": "c", "body": "éééé"}]);
    assert_eq!(facts, json!({"issues": kept, "tags": {"a": "12", "b": "1"}}));
    assert_eq!(named, ["issues", "issues[1].body", "issues[1].by", "tags"]);
}

#[test]
fn an_answer_within_its_bounds_is_untouched_and_many_cuts_are_named_once() {
    let with = |count, body| json!({"issues": vec![json!({"id": "a", "body": body}); count]});
    assert_eq!(cut(&issues(), with(12, "1234"), 1 << 20), (with(12, "1234"), vec![]));
    let (facts, named) = cut(&issues(), with(13, "12345"), 1 << 20);
    assert_eq!(facts, with(12, "1234"));
    assert_eq!(named, ["issues", "issues[*].body"]);
}

#[test]
fn the_whole_answer_is_cut_to_its_size_whatever_the_bounds_allow() {
    let record = single("@max-items(100) @max-length(100000)", list(STRING));
    let (facts, named) = cut(&record, json!({"x": vec!["é".repeat(10_000); 100]}), 50_001);
    assert!((49_000..55_000).contains(&facts.to_string().len()));
    assert_eq!(named, ["x", "x[2]"]);

    let mut bytes = serde_json::from_value(json!({"x": "QUJD".repeat(20_000)})).unwrap();
    assert_eq!(single("@format(base64) @max-length(100000)", STRING).cut(&mut bytes, 50_000), None);
}

#[test]
fn what_is_wrong_or_cannot_be_left_out_still_fails() {
    for (docs, text, code) in [
        ("@max-length(3) @pattern([a-z]+)", "long", "too-long"),
        ("@one-of(a)", "other", "not-a-choice"),
        ("@format(date)", "2030-01-01T00:00:00Z", "wrong-format"),
    ] {
        let (record, mut facts) =
            (single(docs, STRING), Fields::from_iter([("x".into(), text.into())]));
        assert_eq!(record.cut(&mut facts, 1 << 20), Some(vec![]));
        assert_eq!(record.check_facts(facts, &settings()).unwrap_err()[0].code.as_str(), code);
    }
}
