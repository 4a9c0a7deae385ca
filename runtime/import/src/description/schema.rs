//! JSON Schemas, seen one level at a time, with `$ref`, `allOf`, `oneOf` and `anyOf` worked out.
//!
//! Invariant: no description makes this take long. A cycle ends at a depth, and breadth at a count of steps.

use std::{
    cell::Cell,
    collections::{HashMap, HashSet},
    rc::Rc,
};

use serde_json::Value;

use super::{Description, entries, is_true, items};
use crate::names::{is_plain, letters};

const MAX_DEPTH: usize = 24;
/// For one operation. A step is a schema, a name or a choice that is looked at.
const MAX_STEPS: usize = 400_000;
const STEPS_A_PATTERN: usize = 200;
/// Of a description, only the start is looked at.
const DESCRIPTION_BYTES: usize = 2000;

/// A schema that has not been looked into yet.
#[derive(Clone, Debug, Default)]
pub(crate) enum Source<'d> {
    #[default]
    Anything,
    Written(&'d Value),
    Both(Rc<[Source<'d>; 2]>),
    Either(Rc<Vec<Source<'d>>>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Any,
    Null,
    Flag,
    Integer,
    Number,
    Text,
    List,
    Object,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Node<'d> {
    /// Of alternatives, the simplest. What the others say, such as properties, is kept beside it.
    pub kind: Kind,
    pub properties: Vec<(&'d str, Source<'d>)>,
    pub required: HashSet<&'d str>,
    /// A list's items.
    pub items: Source<'d>,
    /// A map's values.
    pub values: Option<Source<'d>>,
    pub choices: Vec<&'d Value>,
    pub formats: Vec<&'d str>,
    pub pattern: Option<&'d str>,
    pub minimum: Option<f64>,
    pub maximum: Option<f64>,
    pub min_length: Option<f64>,
    pub max_length: Option<f64>,
    pub max_items: Option<f64>,
    pub default: Option<&'d Value>,
    pub example: Option<&'d Value>,
    pub description: &'d str,
    pub is_nullable: bool,
    pub is_read_only: bool,
    pub is_write_only: bool,
    pub is_deprecated: bool,
    /// A `$ref` in it leads out of the description, or to nothing.
    pub is_unresolved: bool,
}

impl<'d> Node<'d> {
    pub(crate) fn is_scalar(&self) -> bool {
        matches!(self.kind, Kind::Flag | Kind::Integer | Kind::Number | Kind::Text)
    }

    pub(crate) fn is_record(&self) -> bool {
        self.kind == Kind::Object && !self.properties.is_empty()
    }

    /// An object, or anything at all, of which the description says no more.
    pub(crate) fn is_opaque(&self) -> bool {
        matches!(self.kind, Kind::Any | Kind::Object) && self.properties.is_empty()
    }

    pub(crate) fn has_format(&self, format: &str) -> bool {
        self.formats.contains(&format)
    }

    fn is_empty_text(&self) -> bool {
        !self.choices.is_empty() && self.choices.iter().all(|choice| *choice == "")
    }
}

/// Works out the schemas of one operation.
pub(crate) struct Schemas<'d> {
    description: &'d Description,
    steps: Cell<usize>,
}

impl<'d> Schemas<'d> {
    pub(crate) fn new(description: &'d Description) -> Self {
        Self { description, steps: Cell::new(0) }
    }

    pub(crate) fn steps(&self) -> usize {
        self.steps.get()
    }

    /// From then on every schema seems empty, so nothing that was derived may be used.
    pub(crate) fn is_exhausted(&self) -> bool {
        self.steps.get() > MAX_STEPS
    }

    pub(crate) fn spend(&self, steps: usize) {
        self.steps.set(self.steps.get().saturating_add(steps));
    }

    pub(crate) fn node(&self, source: &Source<'d>) -> Node<'d> {
        self.resolve(source, &mut Vec::new(), 0)
    }

    /// The property with this name in any spelling, and the API's own.
    pub(crate) fn property(&self, node: &Node<'d>, name: &str) -> Option<(&'d str, Node<'d>)> {
        self.spend(node.properties.len() / 8);
        let (properties, wanted) = (|| node.properties.iter(), letters(name));
        let is_alike = |key: &str| {
            let letters = key.bytes().filter(u8::is_ascii_alphanumeric);
            letters.map(|byte| byte.to_ascii_lowercase()).eq(wanted.bytes())
        };
        let exact = properties().find(|(key, _)| *key == name);
        let (key, source) = exact.or_else(|| properties().find(|(key, _)| is_alike(key)))?;
        is_plain(key).then(|| (*key, self.node(source)))
    }

    /// `open` holds the `$ref`s that are being worked out.
    fn resolve(&self, source: &Source<'d>, open: &mut Vec<&'d str>, depth: usize) -> Node<'d> {
        self.spend(1);
        if depth > MAX_DEPTH || self.is_exhausted() {
            return Node::default();
        }
        let mut inner = |source: &Source<'d>| self.resolve(source, open, depth + 1);
        match source {
            Source::Anything => Node::default(),
            Source::Both(pair) => self.both(inner(&pair[0]), inner(&pair[1])),
            Source::Either(sources) => self.either(sources.iter().map(inner).collect()),
            Source::Written(schema) => self.written(schema, open, depth + 1),
        }
    }

    fn written(&self, schema: &'d Value, open: &mut Vec<&'d str>, depth: usize) -> Node<'d> {
        let mut node = Node::default();
        if let Some(reference) = schema["$ref"].as_str().filter(|it| !open.contains(it)) {
            open.push(reference);
            match self.description.target(reference) {
                Some(target) => node = self.resolve(&Source::Written(target), open, depth),
                None => node.is_unresolved = true,
            }
            open.pop();
        }
        let mut inner = |schema| self.resolve(&Source::Written(schema), open, depth);
        for part in items(&schema["allOf"]) {
            node = self.both(node, inner(part));
        }
        for alternatives in [items(&schema["oneOf"]), items(&schema["anyOf"])] {
            if !alternatives.is_empty() {
                node = self.both(node, self.either(alternatives.iter().map(&mut inner).collect()));
            }
        }
        let own = own(schema);
        let texts = own.choices.iter().filter_map(|choice| choice.as_str());
        let texts = texts.chain(own.required.iter().copied()).chain(schema["$ref"].as_str());
        let texts = texts.chain(own.properties.iter().map(|(name, _)| *name));
        let compiling = own.pattern.map_or(0, |_| STEPS_A_PATTERN);
        self.spend(compiling + texts.map(|text| text.len() / 64).sum::<usize>());
        // Beside alternatives, `type` often names only one of them.
        let kind = Some(node.kind).filter(|kind| *kind != Kind::Any && own.kind == Kind::Object);
        let kind = kind.filter(|_| own.properties.is_empty());
        let node = self.both(node, own);
        Node { kind: kind.unwrap_or(node.kind), ..node }
    }

    /// Where they differ, the later one is taken as the more exact.
    fn both(&self, a: Node<'d>, b: Node<'d>) -> Node<'d> {
        let size = |it: &Node| it.properties.len() + it.required.len() + it.choices.len();
        self.spend(size(&a) + size(&b) + a.formats.len());
        let pair = |a, b| match (a, b) {
            (Source::Anything, one) | (one, Source::Anything) => one,
            (a, b) => Source::Both(Rc::new([a, b])),
        };
        let properties = match (a.properties, b.properties) {
            (one, none) | (none, one) if none.is_empty() => one,
            (a, b) => (grouped(a.into_iter().chain(b)).into_iter())
                .map(|(name, sources)| (name, sources.into_iter().fold(Source::Anything, pair)))
                .collect(),
        };
        Node {
            kind: if b.kind == Kind::Any { a.kind } else { b.kind },
            properties,
            required: a.required.into_iter().chain(b.required).collect(),
            items: pair(a.items, b.items),
            values: b.values.or(a.values),
            choices: if b.choices.is_empty() { a.choices } else { b.choices },
            formats: [a.formats, b.formats].concat(),
            pattern: b.pattern.or(a.pattern),
            minimum: b.minimum.or(a.minimum),
            maximum: b.maximum.or(a.maximum),
            min_length: b.min_length.or(a.min_length),
            max_length: b.max_length.or(a.max_length),
            max_items: b.max_items.or(a.max_items),
            default: b.default.or(a.default),
            example: b.example.or(a.example),
            description: if b.description.is_empty() { a.description } else { b.description },
            is_nullable: a.is_nullable || b.is_nullable,
            is_read_only: a.is_read_only || b.is_read_only,
            is_write_only: a.is_write_only || b.is_write_only,
            is_deprecated: a.is_deprecated || b.is_deprecated,
            is_unresolved: a.is_unresolved || b.is_unresolved,
        }
    }

    /// What any of the alternatives allows.
    fn either(&self, mut all: Vec<Node<'d>>) -> Node<'d> {
        // In a form, an empty text stands where JSON has `null`.
        let is_null = |node: &Node| node.kind == Kind::Null || node.is_empty_text();
        let is_nullable = all.iter().any(|node| node.is_nullable || is_null(node));
        all.retain(|node| !is_null(node));
        if all.len() <= 1 {
            return Node { is_nullable, ..all.pop().unwrap_or_default() };
        }
        let has = |kind| all.iter().any(|node| node.kind == kind);
        let simplest = [Kind::Text, Kind::Number, Kind::Integer, Kind::Flag, Kind::Object];
        let kind = simplest.into_iter().chain([Kind::List]).find(|kind| has(*kind));
        let kind = kind.unwrap_or_default();
        let alike = || all.iter().filter(|node| node.kind == kind);
        let records = || all.iter().filter(|node| !node.properties.is_empty());
        let either = |sources: Vec<_>| Source::Either(Rc::new(sources));
        let widest = |bound: fn(&Node) -> Option<f64>, wider: fn(f64, f64) -> f64| {
            alike().map(bound).collect::<Option<Vec<_>>>()?.into_iter().reduce(wider)
        };
        let mut required = records().next().map(|it| it.required.clone()).unwrap_or_default();
        records().for_each(|node| required.retain(|name| node.required.contains(name)));
        let properties = grouped(records().flat_map(|node| node.properties.iter().cloned()));
        let is_listed = alike().all(|node| !node.choices.is_empty());
        let pattern = alike().next().and_then(|node| node.pattern);
        let lists = all.iter().filter(|node| node.kind == Kind::List);
        Node {
            kind,
            properties: properties.into_iter().map(|(name, all)| (name, either(all))).collect(),
            required,
            items: either(lists.map(|node| node.items.clone()).collect()),
            values: all.iter().find_map(|node| node.values.clone()),
            choices: alike().filter(|_| is_listed).flat_map(|it| it.choices.clone()).collect(),
            // An empty name stands for an alternative without a format.
            formats: alike().map(|node| node.formats.last().copied().unwrap_or_default()).collect(),
            pattern: pattern.filter(|_| alike().all(|node| node.pattern == pattern)),
            minimum: widest(|node| node.minimum, f64::min),
            maximum: widest(|node| node.maximum, f64::max),
            min_length: widest(|node| node.min_length, f64::min),
            max_length: widest(|node| node.max_length, f64::max),
            max_items: widest(|node| node.max_items, f64::max),
            default: alike().find_map(|node| node.default),
            example: alike().find_map(|node| node.example),
            description: (alike().next().map(|node| node.description))
                .filter(|text| alike().all(|node| ["", text].contains(&node.description)))
                .unwrap_or_default(),
            is_nullable,
            is_read_only: all.iter().all(|node| node.is_read_only),
            is_write_only: all.iter().any(|node| node.is_write_only),
            is_deprecated: all.iter().all(|node| node.is_deprecated),
            is_unresolved: all.iter().any(|node| node.is_unresolved),
        }
    }
}

pub(crate) fn description_of(written: &Value) -> &str {
    let text = written["description"].as_str().unwrap_or_default();
    &text[..text.floor_char_boundary(DESCRIPTION_BYTES)]
}

/// In the order in which the names first stand.
fn grouped<'d, T>(named: impl Iterator<Item = (&'d str, T)>) -> Vec<(&'d str, Vec<T>)> {
    let (mut groups, mut places) = (Vec::new(), HashMap::new());
    for (name, item) in named {
        let place = *places.entry(name).or_insert(groups.len());
        if place == groups.len() {
            groups.push((name, Vec::new()));
        }
        groups[place].1.push(item);
    }
    groups
}

/// A bound in quotes still counts: without it, the action would take more than the description allows.
fn number(written: &Value) -> Option<f64> {
    let quoted = || written.as_str()?.trim().parse().ok().filter(|it: &f64| it.is_finite());
    written.as_f64().or_else(quoted)
}

/// What a schema says itself, apart from those that it is composed of.
fn own(schema: &Value) -> Node<'_> {
    let types = || items(&schema["type"]).iter().chain([&schema["type"]]).filter_map(Value::as_str);
    let listed = || items(&schema["enum"]).iter().chain(schema.get("const"));
    let choices: Vec<_> = listed().filter(|choice| !choice.is_null()).collect();
    let values = schema.get("additionalProperties").filter(|values| **values != false);
    let kind = match types().find(|name| *name != "null").or(types().next()) {
        _ if schema["properties"].as_object().is_some_and(|it| !it.is_empty()) => Kind::Object,
        Some("null") => Kind::Null,
        Some("boolean") => Kind::Flag,
        Some("integer") => Kind::Integer,
        Some("number") => Kind::Number,
        Some("string" | "file") => Kind::Text,
        Some("array") => Kind::List,
        Some("object") => Kind::Object,
        _ if schema["items"].is_object() => Kind::List,
        _ if values.is_some() => Kind::Object,
        _ => match choices.first() {
            Some(Value::String(_)) => Kind::Text,
            Some(Value::Number(_)) => Kind::Number,
            Some(Value::Bool(_)) => Kind::Flag,
            _ => Kind::Any,
        },
    };
    let is_set = |key: &str| is_true(&schema[key]);
    let numbers = || choices.iter().filter_map(|choice| choice.as_f64());
    // OpenAPI 3.1 writes an exclusive end as a number, and the older versions as a flag.
    let end = |inclusive: &str, exclusive: &str, step: f64| {
        let step = if kind == Kind::Integer { step } else { 0.0 };
        let stated = number(&schema[inclusive]);
        let stated = stated.map(|end| if is_set(exclusive) { end + step } else { end });
        stated.or(number(&schema[exclusive]).map(|end| end + step))
    };
    let is_file = schema["type"] == "file" || schema["contentMediaType"].is_string();
    let format = schema["format"].as_str().or(schema["contentEncoding"].as_str());
    let required = items(&schema["required"]).iter().filter_map(Value::as_str);
    Node {
        kind,
        properties: entries(&schema["properties"]).map(|(k, v)| (k, Source::Written(v))).collect(),
        required: required.collect(),
        items: schema.get("items").map_or(Source::Anything, Source::Written),
        values: values.map(Source::Written),
        formats: format.or(is_file.then_some("binary")).into_iter().collect(),
        pattern: schema["pattern"].as_str(),
        minimum: end("minimum", "exclusiveMinimum", 1.0).or(numbers().reduce(f64::min)),
        maximum: end("maximum", "exclusiveMaximum", -1.0).or(numbers().reduce(f64::max)),
        min_length: number(&schema["minLength"]),
        max_length: number(&schema["maxLength"]),
        max_items: number(&schema["maxItems"]).or(number(&schema["maxProperties"])),
        default: schema.get("default"),
        example: schema.get("example").or(schema["examples"].get(0)),
        description: description_of(schema),
        is_nullable: is_set("nullable") || is_set("x-nullable") || types().any(|it| it == "null"),
        is_read_only: is_set("readOnly"),
        is_write_only: is_set("writeOnly"),
        is_deprecated: is_set("deprecated"),
        is_unresolved: false,
        choices,
    }
}
