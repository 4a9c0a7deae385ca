//! A field's doc comment, on each kind of type. After a NUL comes a value for the field.
#![no_main]

use serde_json::{Value, json};
use writgate_fuzz::{assert_shows_safely, check_record, check_typing, settings};
use writgate_schema::{Declared, DeclaredField, Record, SettingNames};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (docs, value) = text.split_once('\0').unwrap_or((text, ""));
    let sent = json!({ "x": value.parse().unwrap_or_else(|_| Value::from(value)) });
    let settings = settings();
    let settings: Vec<_> = settings.keys().map(String::as_str).collect();
    let integer = Declared::Integer { min: i64::MIN.into(), max: i64::MAX.into() };
    let integers = Declared::List(integer.clone().into());
    let texts = Declared::Option(Declared::List(Declared::String.into()).into());
    let map = Declared::Map(Declared::String.into());
    for declared in [Declared::String, Declared::Bool, integer, integers, texts, map] {
        let field = DeclaredField { wit_name: "x".into(), docs: docs.into(), declared };
        match Record::declare(&[field], SettingNames { texts: &settings, integers: &settings }) {
            Ok(record) => {
                check_record(&record);
                check_typing(&record, &sent);
            }
            Err(errors) => errors.iter().for_each(|error| assert_shows_safely(&error.to_string())),
        }
    }
});
