//! Finds the values at the edges of a record's bounds, for trying a handler with.

use std::collections::BTreeSet;

use serde_json::Value;
use writgate_core::{text::excerpt, value::Fields};

use super::{MapBounds, Record, Shape, TextBounds, example::samples, highest, typing::Strictness};

const MAX_CHOICES: usize = 16;
/// At how many places a text is stretched, from its end.
const PLACES: usize = 16;
/// Two bytes long. Texts of it with and without one byte in front break every cut by bytes.
const NOT_ASCII: char = 'é';

/// Fields that are within their bounds, one of them only just.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edge {
    /// Such as "`amount` at its highest, 1000000".
    pub what: String,
    pub fields: Fields,
}

impl Record {
    /// `base` with one field at a time at an edge. No value is much longer than `max_bytes`.
    pub fn edges(&self, base: &Fields, settings: &Fields, max_bytes: usize) -> Vec<Edge> {
        let found = Search { settings, max_bytes }.record(self, base, "");
        found.into_iter().map(|(what, fields)| Edge { what, fields }).collect()
    }
}

struct Search<'a> {
    settings: &'a Fields,
    max_bytes: usize,
}

impl Search<'_> {
    fn record(&self, record: &Record, base: &Fields, within: &str) -> Vec<(String, Fields)> {
        let mut edges: Vec<(String, Fields)> = Vec::new();
        for field in &record.fields {
            let path = format!("{within}{}", field.name);
            let values = self.shape(&field.shape, base.get(&field.name), &path).into_iter();
            let absent = field.optional.then(|| (format!("`{path}` left out"), None));
            for (what, value) in values.map(|(what, value)| (what, Some(value))).chain(absent) {
                let mut fields = base.clone();
                match value {
                    Some(value) => fields.insert(field.name.clone(), value),
                    None => fields.shift_remove(&field.name),
                };
                keep_apart(record, &field.name, &mut fields);
                if fields != *base && edges.iter().all(|(_, earlier)| *earlier != fields) {
                    edges.push((what, fields));
                }
            }
        }
        edges
    }

    fn shape(&self, shape: &Shape, given: Option<&Value>, path: &str) -> Vec<(String, Value)> {
        let edge = |what: String, value: Value| (format!("`{path}` {what}"), value);
        let usual = given.cloned().or_else(|| shape.example(self.settings));
        match shape {
            Shape::Flag => [false, true].map(|flag| edge(format!("as {flag}"), flag.into())).into(),
            Shape::Integer { min, max, max_setting } => {
                let max = highest(*max, max_setting.as_deref(), self.settings);
                let ends = [("lowest", *min), ("highest", max)].into_iter().filter(|_| *min <= max);
                ends.map(|(end, value)| edge(format!("at its {end}, {value}"), value.into()))
                    .collect()
            }
            Shape::Decimal(bounds) => {
                [("lowest", bounds.min), ("highest", bounds.max), ("finest", bounds.finest())]
                    .map(|(end, value)| {
                        edge(format!("at its {end}, {value}"), value.to_string().into())
                    })
                    .into()
            }
            Shape::Map(map) => self.map(map, usual.as_ref().and_then(Value::as_object), path),
            Shape::Clears(clearable) => {
                let names: Vec<_> = clearable.iter().map(|field| field.name.as_str()).collect();
                let each =
                    names.iter().map(|name| edge(format!("naming `{name}`"), vec![*name].into()));
                each.chain([edge("naming every field".into(), names.clone().into())]).collect()
            }
            Shape::Enum(cases) => {
                cases.iter().map(|case| edge(format!("as {case}"), case.as_str().into())).collect()
            }
            Shape::Text(bounds) => {
                let texts = self.texts(bounds, usual.as_ref().and_then(Value::as_str));
                texts.into_iter().map(|(what, text)| edge(what, text.into())).collect()
            }
            Shape::List { item, max_items } => {
                let mut edges = vec![edge("empty".into(), Value::Array(Vec::new()))];
                let first = usual.and_then(|list| list.get(0).cloned());
                if let Some(first) = first.or_else(|| item.example(self.settings)) {
                    let count = (self.max_bytes / first.to_string().len()).min(*max_items);
                    edges.push(edge(
                        format!("with {count} items"),
                        vec![first.clone(); count].into(),
                    ));
                    let items = self.shape(item, Some(&first), &format!("{path}[0]")).into_iter();
                    edges.extend(items.map(|(what, item)| (what, vec![item].into())));
                }
                edges
            }
            Shape::Record(record) => {
                let Some(Value::Object(base)) = usual else { return Vec::new() };
                let inner = self.record(record, &base, &format!("{path}.")).into_iter();
                let inner = inner.map(|(what, fields)| (what, fields.into()));
                inner.chain([edge("given".into(), base.into())]).collect()
            }
        }
    }

    fn map(&self, map: &MapBounds, usual: Option<&Fields>, path: &str) -> Vec<(String, Value)> {
        let mut edges = vec![(format!("`{path}` empty"), Fields::new().into())];
        let first = usual.and_then(|entries| entries.clone().into_iter().next());
        let example = || map.key.example(self.settings).zip(map.value.example(self.settings));
        let Some((key, value)) = first.or_else(example) else { return edges };

        let count = (self.max_bytes / (key.len() + value.to_string().len() + 8)).min(map.max_items);
        let fits = |key: &String| map.key.admit(key, self.settings, Strictness::Exact).is_ok();
        let keys: BTreeSet<_> = variants(&key, count).filter(fits).take(count).collect();
        let full = keys.iter().map(|key| (key, value.clone()));
        edges.push((format!("`{path}` with {} keys", keys.len()), full.collect()));

        let one = |key: &str, value: Value| Value::from_iter([(key, value)]);
        let keys = self.texts(&map.key, Some(&key)).into_iter();
        edges.extend(
            keys.map(|(what, key)| (format!("a key of `{path}` {what}"), one(&key, value.clone()))),
        );
        let values =
            self.shape(&map.value, Some(&value), &format!("{path}[\"{}\"]", excerpt(&key, 20)));
        edges.extend(values.into_iter().map(|(what, value)| (what, one(&key, value))));
        edges
    }

    fn texts(&self, bounds: &TextBounds, usual: Option<&str>) -> Vec<(String, String)> {
        if let Some(choices) = bounds.choices(self.settings) {
            let choices = choices.iter().take(MAX_CHOICES);
            return choices
                .map(|choice| (format!("as \"{}\"", excerpt(choice, 60)), choice.to_string()))
                .collect();
        }
        let fits = |text: &String| {
            bounds.admit(text, self.settings, Strictness::Exact).is_ok_and(|normal| normal == *text)
        };
        let length = |text: &String| text.chars().count();
        let (fewest, most) =
            (bounds.min_length.min(self.max_bytes), bounds.max_length.min(self.max_bytes));

        let mut seeds: Vec<String> = usual.into_iter().map(Into::into).collect();
        seeds.extend(bounds.pattern.iter().flat_map(|pattern| samples(pattern, fewest)));
        seeds.extend(bounds.format.iter().flat_map(|it| it.examples()).map(ToString::to_string));
        seeds.extend(["a".repeat(fewest), "a".into()]);

        let shortest = seeds.iter().filter(|seed| fits(seed)).min_by_key(|seed| length(seed));
        let longest = seeds.iter().flat_map(|seed| stretched(seed, most)).find(fits);
        let wide = ["", "a"].into_iter().filter_map(|start| {
            let text = start.chars().chain(std::iter::repeat(NOT_ASCII));
            Some(text.take(most.min(self.max_bytes / NOT_ASCII.len_utf8())).collect()).filter(fits)
        });
        let sized = |what: &str, text: String| {
            (format!("{what}, \"{}\" (length {})", excerpt(&text, 12), length(&text)), text)
        };
        (shortest.map(|text| sized("at its shortest", text.clone())).into_iter())
            .chain(longest.map(|text| sized("at its longest", text)))
            .chain(wide.map(|text| sized("outside ASCII", text)))
            .collect()
    }
}

/// No field may be both set and cleared. The one that was just `changed` wins.
fn keep_apart(record: &Record, changed: &str, fields: &mut Fields) {
    let Some((clears, _)) = record.clears() else { return };
    let Some(Value::Array(cleared)) = fields.get_mut(&clears.name) else { return };
    if changed == clears.name {
        let cleared = cleared.clone();
        fields.retain(|name, _| !cleared.iter().any(|each| each == name));
    } else {
        cleared.retain(|name| name != changed);
        if cleared.is_empty() {
            fields.shift_remove(&clears.name);
        }
    }
}

/// `seed`, and texts like it that end in other letters or digits.
fn variants(seed: &str, count: usize) -> impl Iterator<Item = String> {
    let endings = (0..count).flat_map(|number| {
        let digits = number.to_string();
        let letters: String = digits.bytes().map(|digit| char::from(digit - b'0' + b'a')).collect();
        [letters.to_ascii_uppercase(), letters, digits]
    });
    let stem = move |ending: &str| seed.chars().count().saturating_sub(ending.len());
    let others = endings.map(move |end| seed.chars().take(stem(&end)).chain(end.chars()).collect());
    std::iter::once(seed.to_owned()).chain(others.filter(move |other: &String| other != seed))
}

/// Texts of this length that are likely to have the form of `seed`.
fn stretched(seed: &str, length: usize) -> impl Iterator<Item = String> {
    let missing = length.saturating_sub(seed.chars().count());
    let with = move |at: usize, filling: String| [&seed[..at], &filling, &seed[at..]].concat();
    let repeated = seed.char_indices().rev().take(PLACES);
    let repeated = repeated.map(move |(at, each)| with(at, each.to_string().repeat(missing)));
    // A host name, alone or in an address, grows by labels, since each is short.
    let labels =
        (1..=missing).rev().map(|left| if left % 50 == 2 && left < missing { '.' } else { 'a' });
    repeated.chain([with(seed.find('@').map_or(0, |at| at + 1), labels.collect())])
}
