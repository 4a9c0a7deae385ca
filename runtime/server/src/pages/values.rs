//! An intent's params, facts and writes, as people read them.

use serde_json::Value;
use writgate_core::{
    intent::IntentContent,
    observation::Check,
    plan::{Body, Data, PlannedWrite},
    proposal::Proposal,
    value::Fields,
};
use writgate_schema::{Record, Shape};

use super::text::{Quoted, label};

/// Longer values keep the normal font size, even if they are marked `@risk`.
const MAX_LARGE_CHARS: usize = 48;

pub(super) struct Entry {
    pub label: String,
    /// Our own words before the items, or in their place: "one of", "none".
    pub lead: String,
    pub items: Vec<Quoted>,
    /// The number that an amount of money stands for.
    pub exact: Option<i64>,
    pub description: String,
    pub is_risk: bool,
    pub is_short: bool,
    /// The plan changes this value.
    pub changes: bool,
}

impl Entry {
    fn new(name: &str, value: &Value, intent: &IntentContent) -> Self {
        let money = value.as_i64().and_then(|amount| as_money(amount, intent));
        let (lead, items) = match value {
            Value::Null => ("nothing", Vec::new()),
            Value::Bool(flag) => ("", vec![if *flag { "yes" } else { "no" }.into()]),
            Value::String(text) if text.is_empty() => ("empty", Vec::new()),
            Value::Array(items) if items.is_empty() => ("none", Vec::new()),
            Value::Array(items) => ("", items.iter().map(plain).collect()),
            other => ("", vec![money.clone().unwrap_or_else(|| plain(other))]),
        };
        Self {
            label: label(name),
            lead: lead.into(),
            is_short: items.concat().chars().count() <= MAX_LARGE_CHARS,
            items: items.iter().map(|item| Quoted::value(item)).collect(),
            exact: money.and(value.as_i64()),
            description: String::new(),
            is_risk: false,
            changes: false,
        }
    }
}

pub(super) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// How the summary spells this number of a `currency`'s smallest units, if it does.
///
/// Only the handler knows how many decimals its service counts, so the page works none out itself.
fn as_money(amount: i64, intent: &IntentContent) -> Option<String> {
    let mut fields = intent.facts.iter().chain([&intent.params]);
    let currency = fields.find_map(|fields| fields.get("currency")?.as_str())?.to_ascii_uppercase();
    let words: Vec<_> = intent.plan.as_ref()?.summary.split([' ', '(', ')']).collect();
    let words: Vec<_> = words.iter().map(|word| word.trim_end_matches([',', '.'])).collect();
    let spells_it = |number: &str| number.replace([',', '.'], "").parse() == Ok(amount);
    let with_sign =
        words.iter().find(|word| word.strip_prefix(['$', '€', '£']).is_some_and(spells_it));
    let with_code = || words.windows(2).find(|pair| spells_it(pair[0]) && pair[1] == currency);
    with_sign.map(ToString::to_string).or_else(|| Some(with_code()?.join(" ")))
}

/// In the schema's order, where the handler that planned it is still pinned.
pub(super) fn entries(
    fields: &Fields,
    schema: Option<&Record>,
    intent: &IntentContent,
) -> Vec<Entry> {
    let place = |name: &str| schema?.fields.iter().position(|field| field.name == name);
    let mut fields: Vec<_> = fields.iter().collect();
    fields.sort_by_key(|(name, _)| place(name));
    let entries = fields.into_iter().map(|(name, value)| {
        let field = schema.and_then(|schema| schema.field(name));
        let entry = match (field.map(|field| &field.shape), value) {
            (Some(Shape::Map(_)), Value::Object(map)) => {
                // As JSON, so that a key cannot pass for a key and a part of its value.
                let pairs =
                    map.iter().map(|(key, value)| format!("{}: {value}", Value::from(&**key)));
                Entry::new(name, &pairs.collect(), intent)
            }
            (Some(Shape::Clears(_)), _) => {
                Entry { lead: "erases".into(), ..Entry::new(name, value, intent) }
            }
            _ => Entry::new(name, value, intent),
        };
        Entry {
            description: field.map(|field| field.description.clone()).unwrap_or_default(),
            is_risk: field.is_some_and(|field| field.is_prominent(value)),
            ..entry
        }
    });
    entries.collect()
}

/// What the target showed, beside what a read must show afterwards.
pub(super) struct Change {
    pub before: Vec<Entry>,
    pub after: Vec<Entry>,
}

impl Change {
    pub(super) fn of(intent: &IntentContent, facts_schema: Option<&Record>) -> Self {
        let mut facts = intent.facts.clone().unwrap_or_default();
        let (mut before, mut after, mut further) = (Vec::new(), Vec::new(), Vec::new());
        for expectation in intent.plan.iter().flat_map(|plan| &plan.expect) {
            let name = expectation.name.replace('-', "_");
            let (lead, value) = expected(&expectation.check);
            let mut entry = Entry::new(&name, &value, intent);
            entry.lead.insert_str(0, lead);
            // An optional fact that is absent has no entry.
            let is_fact = facts_schema.is_some_and(|schema| schema.field(&name).is_some());
            match facts.shift_remove(&name).or(is_fact.then_some(Value::Null)) {
                Some(old) => {
                    entry.changes = old != value;
                    before
                        .push(Entry { changes: entry.changes, ..Entry::new(&name, &old, intent) });
                    after.push(entry);
                }
                None => further.push(entry),
            }
        }
        // Such a fact only repeats a param in its normal form, and says nothing of the target now.
        facts.retain(|name, _| !name.starts_with("new_"));
        before.extend(entries(&facts, facts_schema, intent));
        after.extend(further);
        Self { before, after }
    }
}

fn expected(check: &Check) -> (&'static str, Value) {
    match check {
        Check::Equals(value) => ("", value.clone().into()),
        Check::Between(low, high) => ("", format!("{low} to {high}").into()),
        Check::OneOf(choices) => ("one of ", choices.iter().cloned().collect()),
        Check::Contains(part) => ("containing ", part.as_str().into()),
        Check::Absent => ("", Value::Null),
    }
}

/// One planned write, with all that it holds.
pub(super) struct Write {
    pub title: Quoted,
    pub parts: Vec<(String, Quoted)>,
}

impl Write {
    pub(super) fn of(write: &PlannedWrite) -> Self {
        let mut parts = Vec::new();
        let mut add = |name: String, text: &str| parts.push((name, Quoted::value(text)));
        match write {
            PlannedWrite::Http(request) => {
                request.query.iter().for_each(|(name, value)| add(format!("?{name}"), value));
                request.headers.iter().for_each(|(name, value)| add(name.clone(), value));
                match &request.body {
                    None => {}
                    Some(Body::Whole(Data::Text(text))) => add("body".into(), text),
                    Some(Body::Whole(bytes)) => add("binary body".into(), &bytes.measures()),
                    Some(Body::Parts { parts, .. }) => {
                        for part in parts {
                            add("part".into(), &part.heading());
                            part.data
                                .text()
                                .into_iter()
                                .for_each(|text| add("its text".into(), text));
                        }
                    }
                }
                for placeholder in &request.placeholders {
                    add("Writgate fills".into(), &placeholder.to_string());
                }
            }
            PlannedWrite::Sql(statements) => {
                for statement in statements {
                    add(statement.name.clone(), &format!("must change {} row(s)", statement.rows));
                    for (name, value) in &statement.arguments {
                        add(name.clone(), &value.to_string());
                    }
                }
            }
            PlannedWrite::Tool(call) => call.shown().for_each(|(name, value)| add(name, &value)),
            PlannedWrite::Mail(mail) => {
                add("from".into(), &mail.sender);
                mail.headers.shown().for_each(|(name, value)| add(name.into(), &value));
                add("subject".into(), &mail.subject);
                add("body".into(), &mail.body);
            }
        }
        Self { title: Quoted::value(&write.to_string()), parts }
    }
}

/// The proposal in one sentence, and the remark in brackets that it may end with.
pub(super) fn headline(proposal: &Proposal) -> (String, String) {
    let intent = proposal.intent();
    let Some(plan) = &intent.plan else { return (intent.action.to_string(), String::new()) };
    match plan.summary.rsplit_once(" (") {
        Some((sentence, remark)) if remark.ends_with(')') => {
            (sentence.into(), format!("({remark}"))
        }
        _ => (plan.summary.clone(), String::new()),
    }
}
