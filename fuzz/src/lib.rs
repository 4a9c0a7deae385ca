//! What the fuzz targets share: the shipped handlers, and what must hold of any record.

// The source itself and not the sandbox crate, which would bring wasmtime into every instrumented build.
#[allow(dead_code, unused_imports, reason = "only the sandbox calls a component")]
#[path = "../../runtime/sandbox/src/package/mod.rs"]
mod package;

use std::sync::LazyLock;

pub use package::{Package, Source};
use serde_json::{Value, json};
use writgate_core::{caps::Caps, text::visible_lines, value::Fields};
use writgate_schema::Record;

pub static SHIPPED: LazyLock<Vec<Package>> = LazyLock::new(|| {
    let folder =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../handlers/dist")).unwrap();
    let mut files: Vec<_> =
        folder.map(|entry| entry.unwrap().path()).filter(|path| path.is_file()).collect();
    files.sort();
    files
        .iter()
        .map(|path| Package::open(std::fs::read(path).unwrap(), &Caps::default()).unwrap())
        .collect()
});

pub fn settings() -> Fields {
    let settings = json!({
        "zones": ["example.com"], "rooms": { "hall": ["light.a"] }, "repositories": ["a/b"], "namespaces": ["web"],
    });
    serde_json::from_value(settings).unwrap()
}

/// A message goes to terminals and logs, whatever it quotes.
pub fn assert_shows_safely(message: &str) {
    assert_eq!(visible_lines(message), message);
}

/// What is accepted is in its normal form: typing it again changes nothing, even without leniency.
pub fn check_typing(record: &Record, sent: &Value) {
    let settings = settings();
    match record.type_params(sent, &settings, &Caps::default()) {
        Ok(typed) => assert_eq!(record.check_facts(typed.clone(), &settings), Ok(typed)),
        Err(errors) => {
            assert!(!errors.is_empty());
            errors.iter().for_each(|error| assert_shows_safely(&error.message));
        }
    }
}

/// All that is derived from a record can be, and the example that agents see is accepted unchanged.
pub fn check_record(record: &Record) {
    let settings = settings();
    record.json_schema(&settings);
    for field in &record.fields {
        field.shape.describe(Some(&settings));
        let Some(example) = field.shape.example(&settings) else { continue };
        let alone = Record { fields: vec![field.clone()] };
        let sent = json!({ &field.name: example });
        let typed = alone.type_params(&sent, &settings, &Caps::default());
        assert_eq!(typed.map(Value::from), Ok(sent), "{field:?}");
    }
}
