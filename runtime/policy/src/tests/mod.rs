//! A small gate to load rules into: three agents, and actions for refunds, DNS and a house.

mod deciding;
mod explaining;
mod loading;
mod typed_fields;

use serde_json::{Value as Json, json};
use writgate_core::{
    action::Binding,
    digest::Digest,
    identity::Agent,
    intent::{INTENT_VERSION, IntentContent},
    names::{ActionName, ConnectionName, ProposalId},
    plan::Plan,
    ruling::{Ruling, Verdict},
    time::Timestamp,
};
use writgate_schema::{Field, Format, Record, Schema, Shape, TextBounds};

use crate::{ActionSchema, Policies, PolicyErrors, PolicyFile, Principals};

const PERMIT_ALL: &str = r#"@id("all") permit (principal, action, resource);"#;

struct Pin {
    name: ActionName,
    connection: ConnectionName,
    schema: Schema,
    is_read: bool,
}

fn text(format: Option<Format>) -> Shape {
    Shape::Text(TextBounds { max_length: 100, format, ..TextBounds::default() })
}

fn pin(name: &str, connection: &str, params: Vec<Field>, facts: Option<Vec<Field>>) -> Pin {
    Pin {
        name: name.parse().unwrap(),
        connection: connection.parse().unwrap(),
        schema: Schema {
            params: Record { fields: params },
            facts: facts.map(|fields| Record { fields }),
        },
        is_read: name.ends_with(".get"),
    }
}

fn pins() -> Vec<Pin> {
    let field = Field::plain;
    let number = || Shape::integer(0, 1_000_000);
    let optional = |name, shape| Field { optional: true, ..field(name, shape) };
    let kinds = || Shape::Enum(vec!["A".into(), "CNAME".into()]);
    let list = |item| Shape::List { item: Box::new(item), max_items: 5 };
    let nested = Shape::Record(Record { fields: vec![field("kind", kinds())] });
    vec![
        pin(
            "refund",
            "pay",
            vec![field("amount", number())],
            Some(vec![field("refunded", number())]),
        ),
        pin(
            "dns.update",
            "dns",
            vec![
                field("zone", text(Some(Format::DnsName))),
                field("type", kinds()),
                optional("also", list(kinds())),
                optional("old", nested),
                optional("in", text(None)),
                optional("owner", text(Some(Format::Email))),
                optional("address", text(Some(Format::Ip))),
            ],
            None,
        ),
        pin("home.light.set", "home", vec![optional("brightness", number())], None),
        pin("home.state.get", "home", vec![], Some(vec![field("on", Shape::Flag)])),
    ]
}

fn agent(name: &str) -> Agent {
    let attributes = match name {
        "bot" => json!({ "tenant": "acme", "level": 3, "teams": ["ops"] }),
        _ => json!({ "tenant": "other" }),
    };
    Agent { name: name.parse().unwrap(), attributes: serde_json::from_value(attributes).unwrap() }
}

fn load_with(pins: &[Pin], files: &[(&str, &str)]) -> Result<Policies, PolicyErrors> {
    let actions: Vec<_> = (pins.iter())
        .map(|Pin { name, connection, schema, is_read }| ActionSchema {
            name,
            connection,
            schema,
            is_read: *is_read,
        })
        .collect();
    let mut principals = Principals::of(&["bot", "intern", "guest"].map(agent)).unwrap();
    principals.groups = Some(["finance".into(), "ops".into()].into());
    let files: Vec<_> = (files.iter())
        .map(|(name, text)| PolicyFile { name: (*name).into(), text: (*text).into() })
        .collect();
    Policies::load(&files, &actions, &principals)
}

fn load(text: &str) -> Result<Policies, PolicyErrors> {
    load_with(&pins(), &[("a.cedar", text)])
}

fn loaded(text: &str) -> Policies {
    load(text).unwrap_or_else(|errors| panic!("{text}\n{:#?}", lines(&errors)))
}

fn lines(errors: &PolicyErrors) -> Vec<String> {
    let remedy = |error: &crate::PolicyError| error.remedy.clone().unwrap_or_default();
    errors.iter().map(|error| format!("{error} | {}", remedy(error))).collect()
}

fn intent(name: &str, action: &str, params: Json, targets: &[&str]) -> IntentContent {
    let pin = pins().into_iter().find(|pin| *pin.name == *action).unwrap();
    let plan = Plan {
        summary: String::new(),
        targets: targets.iter().map(|id| (*id).into()).collect(),
        ..Plan::default()
    };
    IntentContent {
        version: INTENT_VERSION,
        proposal_id: ProposalId::first_at(Timestamp::default()),
        agent: agent(name),
        action: pin.name,
        connection: pin.connection,
        binding: Binding { handler: Digest::of("handler"), setup: Digest::of("setup") },
        params: serde_json::from_value(params).unwrap(),
        named_targets: Vec::new(),
        facts: json!({ "refunded": 1000 }).as_object().cloned().filter(|_| action == "refund"),
        plan: (!pin.is_read).then_some(plan),
        batch: None,
        undoes: None,
    }
}

fn refund(name: &str, amount: i64) -> IntentContent {
    intent(name, "refund", json!({ "amount": amount }), &["ch_1"])
}

/// `allow`, `escalate` or the block's code, then the rules that decided.
fn brief(ruling: &Ruling) -> String {
    let verdict = match &ruling.verdict {
        Verdict::Allow => "allow",
        Verdict::Escalate(_) => "escalate",
        Verdict::Block(failure) => failure.code.as_str(),
    };
    format!("{verdict} {}", ruling.rules.join(" ")).trim().into()
}

fn decide(policies: &Policies, intent: &IntentContent) -> String {
    brief(&policies.decide(intent, Timestamp::default()))
}
