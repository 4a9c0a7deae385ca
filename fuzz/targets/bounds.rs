//! A field's doc comment, on each kind of type. After a NUL comes a value for the field.
#![no_main]

use serde_json::{Value, json};
use writgate_core::schema::{Declared, DeclaredField, Record};
use writgate_fuzz::{check_record, check_typing};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (docs, value) = text.split_once('\0').unwrap_or((text, ""));
    let integer = Declared::Integer { min: i64::MIN.into(), max: i64::MAX.into() };
    let texts = Declared::Option(Declared::List(Declared::String.into()).into());
    for declared in [Declared::String, Declared::Bool, integer, texts] {
        let field = DeclaredField { wit_name: "x".into(), docs: docs.into(), declared };
        if let Ok(record) = Record::declare(&[field], &["zones", "rooms"]) {
            check_record(&record);
            check_typing(
                &record,
                &json!({ "x": value.parse().unwrap_or_else(|_| Value::from(value)) }),
            );
        }
    }
});
