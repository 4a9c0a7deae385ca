//! Finds where a read shows a field that a write sends.

use serde_json::{Value, json};

use super::{
    Context, FACT_ITEMS, fact_text, fact_texts,
    subject::{Subject, merge},
};
use crate::{
    description::{Kind, Method, Node, Place},
    handler::{Expectation, Reading, plain},
    inputs::{
        Bound, Input, Inputs, Member, Type,
        danger::{self, Danger},
    },
    names::{access, among, last_word, literal, snake, template, words},
    reply::{item_of, nest},
};

/// Objects in which a thing may keep what a request has at its top.
const HOLDERS: &str = "object properties attributes config settings spec";
/// In the name of a date and time, these say that a target may keep only its day.
const DAYS: &str = "date day due deadline";
/// How many optional fields a case gives.
const MOST_GIVEN: usize = 3;

/// One field, as a read shows it.
pub(super) struct Shown {
    shows: String,
    check: &'static str,
    expected: Value,
    /// A part of the field, and the condition on which the read does not show it.
    unchecked: Option<(String, Option<String>)>,
    /// `None` where a fact could stop the write, or could call it failed, by a wrong guess.
    fact: Option<Type>,
    /// The thing with the sample in this field.
    sample: Value,
}

impl Shown {
    /// Where the read has the start or the end of the given day, it shows the day and not the time.
    fn or_that_day(self, name: &str, given: &str) -> Self {
        let ends = ["00:00:00", "23:59:59"].map(|it| format!("({given} | utc)[:10] ~ 'T{it}Z'"));
        let (shows, either) = (&self.shows, ends.join(", "));
        let is_moved =
            format!("{given} is string and {shows} in [{either}] and {shows} != {given} | utc");
        let unchecked = Some((format!("time_of_{name}"), Some(is_moved)));
        let ends = ends.map(|end| template(&format!("{end} if {given} is string")).into());
        let expected = [self.expected].into_iter().chain::<[Value; 2]>(ends).collect();
        Self { check: "one_of", expected, unchecked, ..self }
    }
}

/// What became of a write's fields.
pub(super) struct Compared<'i> {
    /// The thing as the write leaves it, in the cases.
    pub after: Value,
    pub count: usize,
    pub unshown: Vec<&'i Input>,
    /// Those whose present value is a fact, each with that fact's name.
    pub known: Vec<(&'i Input, String)>,
}

impl<'a, 'd> Context<'a, 'd> {
    /// Expects each field that the subject shows. With `has_facts`, its present value becomes a fact.
    pub(super) fn compare<'i>(
        &self,
        subject: &Subject<'a, 'd>,
        fields: impl Iterator<Item = &'i Input>,
        inputs: &Inputs,
        has_facts: bool,
        reading: &mut Reading,
    ) -> Compared<'i> {
        let mut compared =
            Compared { after: json!({}), count: 0, unshown: Vec::new(), known: Vec::new() };
        for input in fields.filter(|input| !subject.is_selector(input) && !input.is_constant()) {
            let Some(shown) = self.shown(subject, input, &inputs.bound(input)) else {
                compared.unshown.push(input);
                continue;
            };
            compared.count += 1;
            let is_given = !input.is_always_sent() && reading.script.given.len() < MOST_GIVEN;
            reading.script.given.extend(is_given.then(|| input.name().into()));
            if is_given || input.is_always_sent() {
                merge(&mut compared.after, shown.sample);
            }
            reading.unchecked_when.extend(shown.unchecked);
            match shown.fact.filter(|_| has_facts) {
                Some(ty) => {
                    let is_optional = !matches!(ty, Type::List(..));
                    let name = reading.fact(input.name(), ty, is_optional, shown.shows);
                    compared.known.push((input, name.clone()));
                    reading.expect_fact(name, shown.expected);
                }
                None => reading.expect.push(Expectation {
                    name: reading.fresh(input.name()),
                    shows: Some(shown.shows),
                    check: shown.check,
                    value: shown.expected,
                }),
            }
        }
        compared
    }

    fn shown(&self, subject: &Subject<'a, 'd>, input: &Input, value: &Bound) -> Option<Shown> {
        // A target masks a secret, and a fact would show it to approvers.
        let is_secret = input.member.danger == Some(Danger::Secret)
            || danger::by_name(&input.member.api_name) == Some(Danger::Secret)
                && input.member.ty != Type::Flag;
        let payload = subject.payload.as_ref().filter(|_| !is_secret && !input.is_file)?;
        let is_wrapped = |first: &String| payload.envelope.contains(&first.as_str());
        let path = match input.path.split_first() {
            Some((first, rest)) if is_wrapped(first) && !rest.is_empty() => rest,
            _ => &input.path,
        };
        if subject.node.is_opaque() {
            let is_described = input.place == Place::Body && !path.is_empty();
            let is_thing = !subject.is_entry() || subject.thing != "list";
            return (is_described && is_thing && self.is_update_in_place())
                .then(|| self.whole(&subject.thing, path, value));
        }
        let (keys, node) = self.find(&subject.node, path)?;
        let (field, ty) = (access(&subject.thing, &keys), &input.member.ty);
        let shown = |shows, expected, fact, sample| {
            let sample = nest(&keys, sample);
            Some(Shown { shows, check: "equals", expected, unchecked: None, fact, sample })
        };
        let filtered = |filter: &str| template(&format!("{} | {filter}", value.expression)).into();
        let (sent, sample) = (value.written(), value.sample.clone());
        let given = &value.expression;
        // No thing has the id 0, so APIs take it for "none", and then show `null`.
        let takes_zero = matches!(ty, Type::Integer { min, .. } if *min <= 0);
        let or_zero = |id: String| match takes_zero {
            true => format!("0 if {given} == 0 and {field} is none else {id}"),
            false => id,
        };
        match (ty, node.kind) {
            _ if node.is_write_only => None,
            // Fixed as JSON, where the description gives no type.
            _ if input.member.danger == Some(Danger::FreeForm) => {
                Some(self.whole(&subject.thing, &keys, value))
            }
            (Type::Flag, Kind::Flag) | (Type::Integer { .. }, Kind::Integer) => {
                let fact = if *ty == Type::Flag { Type::Flag } else { Type::any_integer() };
                // Some targets leave out a field that is zero, and their descriptions say so.
                let zero = node.default.filter(|it| **it == 0 || **it == false);
                let zero = zero.map(|zero| format!(" | default({zero})")).unwrap_or_default();
                let is_id = last_word(input.name()) == "id";
                let shows = format!("{field}{zero}");
                shown(if is_id { or_zero(shows) } else { shows }, sent, Some(fact), sample)
            }
            (Type::Integer { .. } | Type::Decimal { .. }, Kind::Integer | Kind::Number) => {
                shown(field, sent, Some(fact_text()), sample)
            }
            (Type::Text(_), Kind::Text) if ty.format() == Some("date-time") => {
                let exact = shown(format!("{field} | utc"), filtered("utc"), None, sample)?;
                let is_day = words(input.name()).iter().any(|word| among(word, DAYS));
                Some(if is_day { exact.or_that_day(input.name(), given) } else { exact })
            }
            (Type::Text(text), Kind::Text) => {
                let is_wrapped =
                    text.format == Some("base64") || input.member.about.contains("ase64");
                if among(&last_word(input.name()), "color colour") && !input.is_clearable {
                    let bare = "trim('#') | lower";
                    let shows = format!("{field} | {bare} if {field} is string");
                    shown(shows, filtered(bare), Some(fact_text()), sample)
                } else if is_wrapped {
                    let shows = format!("{field} | replace('\\n', '') if {field} is string");
                    shown(shows, sent, None, sample)
                } else {
                    shown(field, sent, Some(fact_text()), sample)
                }
            }
            (Type::Text(_), Kind::Object) if self.is_branch(&node) => {
                // `owner:branch` names a branch in another's repository.
                let name = format!("{given} | split(':') | last if {given} is string");
                let is_foreign = format!("{given} is string and ':' in {given}");
                let (shows, sample) = (access(&field, &["ref"]), nest(&["ref"], sample));
                let unchecked = Some((format!("owner_of_{}", input.name()), Some(is_foreign)));
                let branch = shown(shows, template(&name).into(), Some(fact_text()), sample)?;
                Some(Shown { unchecked, ..branch })
            }
            (Type::Text(_) | Type::Integer { .. }, Kind::Object) => {
                let key = self.reference(&node, input, ty)?;
                let shows = or_zero(access(&field, &[key]));
                shown(shows, sent, Some(fact_text()), nest(&[key], sample))
            }
            (Type::List(item, _), Kind::List) if item.is_scalar() => {
                let (shows, sample) = self.texts(&field, &node, input, &sample)?;
                shown(shows, sent, Some(fact_texts()), sample)
            }
            (Type::Map(..), Kind::Object) => {
                // A PUT replaces the map, so a key that stays shows that it has not happened.
                let is_replaced = self.operation.method == Method::Put;
                let only = format!("{field} | only({})", value.expression);
                let is_flat =
                    node.values.as_ref().is_some_and(|it| self.schemas.node(it).is_scalar());
                let fact = is_flat.then(|| Type::Map(Box::new(fact_text()), FACT_ITEMS));
                shown(if is_replaced { field } else { only }, sent, fact, sample)
            }
            (Type::List(..), Kind::List) | (Type::Record(_), Kind::Object) => {
                let item =
                    if node.kind == Kind::List { item_of(&node, self.schemas) } else { node };
                self.has_all(&item, ty).then(|| self.whole(&subject.thing, &keys, value))
            }
            (_, Kind::Any) => Some(self.whole(&subject.thing, &keys, value)),
            _ => None,
        }
    }

    fn is_branch(&self, thing: &Node<'d>) -> bool {
        ["ref", "sha"].iter().all(|name| thing.properties.iter().any(|(key, _)| key == name))
    }

    fn is_update_in_place(&self) -> bool {
        matches!(self.operation.method, Method::Put | Method::Patch)
    }

    /// Compares a value of any shape, apart from what the target adds to it.
    fn whole(&self, thing: &str, keys: &[impl AsRef<str>], value: &Bound) -> Shown {
        let is_nested = value.sample.is_array() || value.sample.is_object();
        let only = if is_nested { format!(" | only({})", value.expression) } else { String::new() };
        let sample = nest(keys, value.sample.clone());
        let (shows, expected) = (access(thing, keys) + &only, value.written());
        Shown { shows, check: "equals", expected, unchecked: None, fact: None, sample }
    }

    /// Whether a record that is read has every required field of the one that is sent.
    pub(super) fn has_all(&self, read: &Node<'d>, sent: &Type) -> bool {
        let has = |name: &str| read.properties.iter().any(|(key, _)| *key == name);
        let is_shown = |it: &Member| {
            (it.is_optional || has(&it.api_name))
                && danger::by_name(&it.name) != Some(Danger::Secret)
        };
        let members = || sent.members().iter();
        read.is_opaque() || members().all(is_shown) && members().any(|it| has(&it.api_name))
    }

    /// The keys that lead to the field that a request has at `path`, and its schema.
    fn find(&self, thing: &Node<'d>, path: &[String]) -> Option<(Vec<String>, Node<'d>)> {
        let (leaf, parents) = path.split_last()?;
        let (mut keys, mut node) = (Vec::new(), thing.clone());
        for (depth, parent) in parents.iter().enumerate() {
            let (key, inner) = self.schemas.property(&node, parent)?;
            keys.push(key.to_owned());
            if inner.is_opaque() && inner.values.is_none() {
                keys.extend_from_slice(&path[depth + 1..]);
                return Some((keys, Node::default()));
            }
            node = inner;
        }
        let name = snake(leaf);
        let referred = ["_id", "_ids"].iter().zip(["", "s"]);
        let referred =
            referred.filter_map(|(end, plural)| Some(name.strip_suffix(end)?.to_owned() + plural));
        let spellings = [leaf.clone(), format!("is_{name}")].into_iter().chain(referred);
        let direct = spellings
            .chain((name == "value").then(|| "data".into()))
            .find_map(|name| self.schemas.property(&node, &name));
        let held = || {
            HOLDERS.split_whitespace().filter(|_| parents.is_empty()).find_map(|holder| {
                let (holder, inner) = self.schemas.property(&node, holder)?;
                let (key, inner) = self.schemas.property(&inner, leaf)?;
                Some((vec![holder, key], inner))
            })
        };
        let (last, node) = direct.map(|(key, inner)| (vec![key], inner)).or_else(held)?;
        keys.extend(last.into_iter().map(Into::into));
        Some((keys, node))
    }

    /// Where a request names another thing and a read shows that thing whole: the field with its name.
    fn reference(&self, thing: &Node<'d>, input: &Input, ty: &Type) -> Option<&'d str> {
        let says = |word: &str| words(&input.member.about).iter().any(|each| each == word);
        let is_id = among(&last_word(input.name()), "id ids");
        let has_text_id =
            self.schemas.property(thing, "id").is_some_and(|it| it.1.kind == Kind::Text);
        let is_choice =
            ["value", "label"].iter().all(|it| self.schemas.property(thing, it).is_some())
                && self.schemas.property(thing, "id").is_none();
        let names = match ty {
            _ if is_choice => "value",
            _ if says("number") && !is_id => "number id",
            Type::Integer { .. } => "id",
            _ if is_id || has_text_id => "id",
            _ => "login username slug name email",
        };
        let mut found = names.split(' ').filter_map(|name| self.schemas.property(thing, name));
        found.find(|(_, node)| node.is_scalar()).map(|(key, _)| key)
    }

    /// For a list of texts or numbers that is sent: the list that is read as such texts, and its sample.
    pub(super) fn texts(
        &self,
        list: &str,
        node: &Node<'d>,
        input: &Input,
        sample: &Value,
    ) -> Option<(String, Value)> {
        let item = item_of(node, self.schemas);
        if item.is_scalar() || item.kind == Kind::Any {
            return Some((list.into(), sample.clone()));
        }
        let key = self.reference(&item, input, input.member.ty.inner())?;
        let things = sample.as_array()?.iter().map(|it| nest(&[key], plain(it).into()));
        Some((format!("{list} | pluck({})", literal(key)), things.collect()))
    }
}
