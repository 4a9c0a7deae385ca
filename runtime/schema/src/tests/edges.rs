//! The values that `handler test` tries.

use super::*;

fn edges(record: &Record, base: Value) -> Vec<Fields> {
    let base: Fields = serde_json::from_value(base).unwrap();
    let edges = record.edges(&base, &settings(), 1000).into_iter().map(|edge| edge.fields);
    let edges: Vec<_> = edges.collect();
    for edge in edges.iter().cloned().map(Value::from) {
        assert_eq!(type_text(record, &edge.to_string()), Ok(edge));
    }
    edges
}

#[test]
fn a_text_is_tried_at_both_ends_of_its_length_in_the_form_that_it_needs() {
    for (docs, usual, lengths) in [
        ("@max-length(9)", "hello", &[0, 9, 9, 9][..]),
        ("@max-length(4000000000)", "hello", &[0, 1000, 500, 500]),
        ("@max-length(64) @pattern((ch|py)_[A-Za-z0-9]+)", "ch_12", &[4, 64]),
        (r"@min-length(3) @max-length(40) @pattern([0-9]+ kg)", "12 kg", &[4, 40]),
        ("@max-length(253) @format(dns-name)", "www.example.com", &[1, 253]),
        ("@max-length(254) @format(email)", "name@example.com", &[8, 254]),
        ("@one-of-setting(rooms)", "den", &[7, 3]),
    ] {
        let found = edges(&single(docs, STRING), json!({ "x": usual }));
        let found = found.iter().map(|edge| edge["x"].as_str().unwrap().chars().count());
        assert_eq!(found.collect::<Vec<_>>(), lengths, "{docs}");
    }
}

#[test]
fn one_field_at_a_time_goes_to_an_edge_also_within_lists_and_records() {
    let line = Declared::Record(vec![field("count", "@range(1, 9)", U32)]);
    let record = declare(&[
        field("kind", "", cases(&["a", "b"])),
        field("lines", "@max-items(2)", option(list(line))),
    ]);
    let found = edges(&record.unwrap(), json!({"kind": "a", "lines": [{"count": 5}]}));
    let expected = json!([
        {"kind": "b", "lines": [{"count": 5}]},
        {"kind": "a", "lines": []},
        {"kind": "a", "lines": [{"count": 5}, {"count": 5}]},
        {"kind": "a", "lines": [{"count": 1}]},
        {"kind": "a", "lines": [{"count": 9}]},
        {"kind": "a"},
    ]);
    assert_eq!(json!(found), expected);
}
