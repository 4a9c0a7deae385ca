//! Records to test with.

mod cutting;
mod declaring;
mod edges;
mod exact_types;
mod explaining;
mod typing;

use serde_json::{Value, json};
use writgate_core::{caps::Caps, value::Fields};

use super::{Declared, DeclaredField, FieldError, Record, SchemaError, SettingNames};

const U32: Declared = Declared::Integer { min: 0, max: u32::MAX as i128 };
const S64: Declared = Declared::Integer { min: i64::MIN as i128, max: i64::MAX as i128 };
const STRING: Declared = Declared::String;

fn field(wit_name: &str, docs: &str, declared: Declared) -> DeclaredField {
    DeclaredField { wit_name: wit_name.into(), docs: docs.into(), declared }
}

fn option(inner: Declared) -> Declared {
    Declared::Option(inner.into())
}

fn list(item: Declared) -> Declared {
    Declared::List(item.into())
}

fn cases(names: &[&str]) -> Declared {
    Declared::Enum(names.iter().map(ToString::to_string).collect())
}

fn settings() -> Fields {
    let settings = json!({
        "zones": ["example.com", "Bücher.Example."],
        "rooms": {"Kitchen": ["light.a"], "den": ["light.b"], "DEN": ["light.c"]},
        "none": [],
        "most": 50,
    });
    serde_json::from_value(settings).unwrap()
}

fn declare(fields: &[DeclaredField]) -> Result<Record, Vec<SchemaError>> {
    Record::declare(
        fields,
        SettingNames { texts: &["zones", "rooms", "none"], integers: &["most"] },
    )
}

/// A record with the one field `x`.
fn single(docs: &str, declared: Declared) -> Record {
    declare(&[field("x", docs, declared)]).unwrap()
}

fn dns() -> Record {
    declare(&[
        field("zone", "@format(dns-name) @one-of-setting(zones)", STRING),
        field("name", "The full name.\n@format(dns-name)", STRING),
        field("%type", "", cases(&["A", "AAAA", "TXT"])),
        field("ttl", "In seconds. @range(60, 86400) @risk", U32),
        field("ipv6-address", "@format(ip)", option(STRING)),
        field(
            "address-line2",
            r"@max-items(2) @min-length(1) @max-length(9) @pattern(\w+)",
            option(list(STRING)),
        ),
    ])
    .unwrap()
}

/// Types a request's text, as the gate does.
fn type_text(record: &Record, text: &str) -> Result<Value, Vec<FieldError>> {
    let sent = crate::json::parse(text.as_bytes(), 16).unwrap();
    record.type_params(&sent, &settings(), &Caps::default()).map(Value::from)
}
