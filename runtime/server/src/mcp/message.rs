//! Reads one JSON-RPC message, with a tool's arguments apart from its envelope.
//!
//! Invariant: arguments are parsed once, from their own bytes, exactly as the body of
//! `POST /v1/proposals` is. rmcp never sees them, since it would keep the last of two equal keys.

use std::ops::Range;

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use writgate_core::caps::Caps;
use writgate_gate::Refusal;

use crate::request;

/// The envelope's own nesting limit. Clients describe themselves in `_meta`, where `caps.nesting`
/// does not apply.
const ENVELOPE_NESTING: usize = 32;

pub(super) struct Message {
    /// The message, with `{}` for its arguments.
    pub envelope: Value,
    /// The arguments, or their error. That goes back as a tool's result, which the model gets to
    /// read.
    pub arguments: Result<Value, Refusal>,
}

impl Message {
    pub(super) fn read(bytes: &[u8], caps: &Caps) -> Result<Self, Refusal> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let for_envelope = Caps { nesting: ENVELOPE_NESTING, ..*caps };
        let Some(place) = place_of_arguments(bytes) else {
            let envelope = request::parse_json(bytes, &for_envelope)?;
            return Ok(Self { envelope, arguments: Ok(json!({})) });
        };
        let without = [&bytes[..place.start], b"{}", &bytes[place.end..]].concat();
        Ok(Self {
            envelope: request::parse_json(&without, &for_envelope)?,
            arguments: parse(&bytes[place], caps),
        })
    }
}

/// Where `params` or `arguments` stands twice, the envelope is refused for it.
fn place_of_arguments(bytes: &[u8]) -> Option<Range<usize>> {
    #[derive(Deserialize)]
    struct Envelope<'a> {
        #[serde(borrow)]
        params: Params<'a>,
    }
    #[derive(Deserialize)]
    struct Params<'a> {
        #[serde(borrow)]
        arguments: &'a RawValue,
    }
    // A broken character in the arguments is their fault and not the envelope's. JSON's structure is
    // all ASCII, so masking the other bytes moves nothing.
    let masked: Vec<_> =
        bytes.iter().map(|&byte| if byte.is_ascii() { byte } else { b'?' }).collect();
    let raw = serde_json::from_slice::<Envelope>(&masked).ok()?.params.arguments.get();
    let start = raw.as_ptr().addr() - masked.as_ptr().addr();
    Some(start..start + raw.len())
}

fn parse(raw: &[u8], caps: &Caps) -> Result<Value, Refusal> {
    if raw.len() > caps.request_bytes {
        return Err(request::too_large(caps));
    }
    match request::parse_json(raw, caps)? {
        Value::Null => Ok(json!({})),
        // Model APIs hand over arguments as a string, and some clients pass it on as it is.
        Value::String(text) => request::parse_json(text.as_bytes(), caps),
        arguments => Ok(arguments),
    }
}
