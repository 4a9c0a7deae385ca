//! Spans as an `ExportTraceServiceRequest`, with the numbers and names of OTLP's `trace.proto`.

use std::collections::BTreeMap;

use writgate_core::{
    proposal::{Activity, Passage, State},
    time::Timestamp,
};

use crate::{
    span::Span,
    wire::{
        Content::{self, Id, Message, Messages, Nanoseconds, Number, Text},
        Field,
    },
};

const KIND_INTERNAL: u64 = 1;
const KIND_SERVER: u64 = 2;
const STATUS_ERROR: u64 = 2;

pub(crate) fn request(resource: &BTreeMap<String, String>, spans: &[Span]) -> Vec<Field> {
    let scope = vec![
        Field(1, "name", Text("writgate".into())),
        Field(2, "version", Text(env!("CARGO_PKG_VERSION").into())),
    ];
    let of_scope = vec![
        Field(1, "scope", Message(scope)),
        Field(2, "spans", Messages(spans.iter().map(fields_of).collect())),
    ];
    let resource = resource.iter().map(|(key, value)| text(key, value)).collect();
    let of_resource = vec![
        Field(1, "resource", Message(vec![Field(1, "attributes", Messages(resource))])),
        Field(2, "scopeSpans", Messages(vec![of_scope])),
    ];
    vec![Field(1, "resourceSpans", Messages(vec![of_resource]))]
}

fn fields_of(span: &Span) -> Vec<Field> {
    let Passage { activity, began, ended, led_to, .. } = span.passage;
    let mut fields = vec![
        Field(1, "traceId", Id(span.trace_id.to_be_bytes().into())),
        Field(2, "spanId", Id(span.id.to_be_bytes().into())),
    ];
    fields.extend(span.parent_id.map(|id| Field(4, "parentSpanId", Id(id.to_be_bytes().into()))));
    let kind = if activity == Activity::Whole { KIND_SERVER } else { KIND_INTERNAL };
    fields.extend([
        Field(5, "name", Text(span.name())),
        Field(6, "kind", Number(kind)),
        Field(7, "startTimeUnixNano", nanoseconds(began)),
        // The two times can be from the clocks of two machines.
        Field(8, "endTimeUnixNano", nanoseconds(ended.max(began))),
        Field(9, "attributes", Messages(attributes(span))),
    ]);
    // A denial is the gate doing its job, and no error.
    if matches!(led_to, State::Failed | State::Unconfirmed) {
        fields.push(Field(15, "status", Message(vec![Field(3, "code", Number(STATUS_ERROR))])));
    }
    fields
}

fn attributes(span: &Span) -> Vec<Vec<Field>> {
    let mut all = vec![
        text("writgate.proposal_id", span.proposal),
        text("writgate.agent", &span.agent),
        text("writgate.action", &span.action),
        text("writgate.connection", &span.connection),
        text("writgate.state", span.passage.led_to),
    ];
    all.extend(span.code.as_ref().map(|code| text("writgate.code", code)));
    if let Some((batch, step)) = span.batch {
        let step = Field(3, "intValue", Number(step));
        all.extend([text("writgate.batch_id", batch), attribute("writgate.step", step)]);
    }
    all
}

fn text(key: &str, value: impl ToString) -> Vec<Field> {
    attribute(key, Field(1, "stringValue", Text(value.to_string())))
}

fn attribute(key: &str, value: Field) -> Vec<Field> {
    vec![Field(1, "key", Text(key.into())), Field(2, "value", Message(vec![value]))]
}

fn nanoseconds(time: Timestamp) -> Content {
    Nanoseconds(u64::try_from(time.millis()).unwrap_or(0).saturating_mul(1_000_000))
}
