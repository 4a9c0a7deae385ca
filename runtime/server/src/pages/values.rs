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

use super::{
    money::Money,
    text::{Quoted, label},
};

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
    /// In place of the items, for a list of records.
    pub table: Option<Table>,
}

pub(super) struct Table {
    pub columns: Vec<String>,
    /// Each with whether the plan changes it.
    pub rows: Vec<(Vec<Quoted>, bool)>,
}

impl Table {
    /// `None` unless all items are records.
    fn of(name: &str, items: &[Value], intent: &IntentContent) -> Option<Self> {
        let records: Vec<_> = items.iter().map(Value::as_object).collect::<Option<_>>()?;
        let mut columns = Vec::new();
        for key in records.iter().flat_map(|record| record.keys()) {
            if !columns.contains(&key) {
                columns.push(key);
            }
        }
        let sides =
            [intent.facts.as_ref(), Some(&intent.params)].map(|it| it?.get(name)?.as_array());
        let targets = intent.plan.as_ref().map_or(&[][..], |plan| &plan.targets);
        let rows = items.iter().zip(&records).map(|(item, record)| {
            let changes = match sides {
                [Some(before), Some(after)] => !(before.contains(item) && after.contains(item)),
                _ => record
                    .values()
                    .filter_map(Value::as_str)
                    .any(|it| targets.iter().any(|id| id == it)),
            };
            let cell =
                |key: &&String| Quoted::value(&record.get(*key).map(in_words).unwrap_or_default());
            (columns.iter().map(cell).collect(), changes)
        });
        let rows = rows.collect();
        (!columns.is_empty())
            .then(|| Self { columns: columns.into_iter().map(|it| label(it)).collect(), rows })
    }
}

fn in_words(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Bool(flag) => if *flag { "yes" } else { "no" }.into(),
        other => plain(other),
    }
}

impl Entry {
    fn new(name: &str, value: &Value, intent: &IntentContent) -> Self {
        let money = value.as_i64().and_then(|amount| {
            Some(
                Money::of_field(name, intent)
                    .or_else(|| Money::spelling(amount, intent))?
                    .show(amount),
            )
        });
        let table = value.as_array().and_then(|items| Table::of(name, items, intent));
        let (lead, items) = match value {
            Value::Null => ("not set", Vec::new()),
            Value::Array(_) if table.is_some() => ("", Vec::new()),
            Value::String(text) if text.is_empty() => ("empty", Vec::new()),
            Value::Array(items) if items.is_empty() => ("none", Vec::new()),
            Value::Array(items) => ("", items.iter().map(plain).collect()),
            other => ("", vec![money.clone().unwrap_or_else(|| in_words(other))]),
        };
        Self {
            label: label(name),
            lead: lead.into(),
            is_short: table.is_none() && items.concat().chars().count() <= MAX_LARGE_CHARS,
            items: items.iter().map(|item| Quoted::value(item)).collect(),
            exact: money.and(value.as_i64()),
            description: String::new(),
            is_risk: false,
            changes: false,
            table,
        }
    }
}

pub(super) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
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
    /// Nothing is there yet of all that it sets, so `before` has only other facts.
    pub is_new: bool,
    /// How many of `before` stand beside a value in `after`.
    paired: usize,
}

impl Change {
    pub(super) fn of(intent: &IntentContent, facts_schema: Option<&Record>) -> Self {
        let mut facts = intent.facts.clone().unwrap_or_default();
        let (mut before, mut after, mut further) = (Vec::new(), Vec::new(), Vec::new());
        let mut is_new = true;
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
                    is_new &= old.is_null() || old.as_array().is_some_and(Vec::is_empty);
                    before
                        .push(Entry { changes: entry.changes, ..Entry::new(&name, &old, intent) });
                    after.push(entry);
                }
                None => further.push(entry),
            }
        }
        // Such a fact only repeats a param in its normal form, and says nothing of the target now.
        // Nor do a target's internal ids, which the exact writes have.
        facts.retain(|name, _| !name.starts_with("new_") && !name.ends_with("_ids"));
        // One value that is not set is told as such.
        let is_new = is_new && before.len() > 1;
        if is_new {
            before.clear();
        }
        let paired = before.len();
        before.extend(entries(&facts, facts_schema, intent));
        after.extend(further);
        Self { before, after, is_new, paired }
    }

    /// Without the facts that the plan does not change, unless it has no others.
    pub(super) fn only_planned(mut self) -> Self {
        if self.paired > 0 {
            self.before.truncate(self.paired);
        }
        self
    }
}

/// For a denial for drift: each fact that has changed, as it was and as it is.
pub(super) fn drift(observed: &Fields, intent: &IntentContent) -> Option<Vec<[Entry; 2]>> {
    let sides @ [old, new] = [observed.get("old")?.as_object()?, observed.get("new")?.as_object()?];
    let names = old.keys().chain(new.keys().filter(|name| !old.contains_key(*name)));
    let changed = names.filter(|name| old.get(*name) != new.get(*name));
    let both = |name: &String| {
        sides.map(|side| Entry::new(name, side.get(name).unwrap_or(&Value::Null), intent))
    };
    Some(changed.map(both).collect())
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
