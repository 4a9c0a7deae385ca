//! Writes a message in either of OTLP's encodings.

use serde_json::{Value, json};

#[derive(Clone, Copy)]
pub(crate) enum Encoding {
    Protobuf,
    Json,
}

/// A field's number in protobuf, its name in JSON, and its content.
pub(crate) struct Field(pub u64, pub &'static str, pub Content);

pub(crate) enum Content {
    Text(String),
    Id(Vec<u8>),
    Number(u64),
    Nanoseconds(u64),
    Message(Vec<Field>),
    Messages(Vec<Vec<Field>>),
}

/// Protobuf's wire types.
const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const WITH_LENGTH: u64 = 2;

impl Encoding {
    pub(crate) fn content_type(self) -> &'static str {
        match self {
            Self::Protobuf => "application/x-protobuf",
            Self::Json => "application/json",
        }
    }

    pub(crate) fn write(self, message: &[Field]) -> Vec<u8> {
        match self {
            Self::Protobuf => to_protobuf(message),
            Self::Json => to_json(message).to_string().into(),
        }
    }
}

fn to_json(message: &[Field]) -> Value {
    let value = |content: &Content| match content {
        Content::Text(text) => json!(text),
        Content::Id(bytes) => json!(hex::encode(bytes)),
        Content::Number(number) => json!(number),
        // As a number it would lose digits in many readers.
        Content::Nanoseconds(time) => json!(time.to_string()),
        Content::Message(fields) => to_json(fields),
        Content::Messages(all) => all.iter().map(|fields| to_json(fields)).collect(),
    };
    message.iter().map(|Field(_, name, content)| (*name, value(content))).collect()
}

fn to_protobuf(message: &[Field]) -> Vec<u8> {
    let mut out = Vec::new();
    for Field(number, _, content) in message {
        let mut with_length = |bytes: &[u8]| {
            put_varint(&mut out, number << 3 | WITH_LENGTH);
            put_varint(&mut out, bytes.len() as u64);
            out.extend(bytes);
        };
        match content {
            Content::Text(text) => with_length(text.as_bytes()),
            Content::Id(bytes) => with_length(bytes),
            Content::Message(fields) => with_length(&to_protobuf(fields)),
            Content::Messages(all) => all.iter().for_each(|it| with_length(&to_protobuf(it))),
            Content::Number(value) => {
                put_varint(&mut out, number << 3 | VARINT);
                put_varint(&mut out, *value);
            }
            Content::Nanoseconds(time) => {
                put_varint(&mut out, number << 3 | FIXED_64);
                out.extend(time.to_le_bytes());
            }
        }
    }
    out
}

fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}
