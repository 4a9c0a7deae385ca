//! A field's type with its bounds: the API's own where it has them, and modest ones elsewhere.

use std::collections::HashSet;

use serde_json::{Value, json};
use writgate_core::{text::visible, value::MAX_INTEGER};
use writgate_schema::{Pattern, Shape, TextBounds};

use super::danger::{self, Danger};
use crate::{
    description::{Kind, Node, Schemas},
    names::{among, is_plain, last_word, letters, prose, singular, snake, words},
};

/// Of a text for which the API names no limit.
pub(crate) const NAME_LENGTH: usize = 255;
/// The one item of an operator's list, in the cases.
pub(crate) const CHOICE_SAMPLE: &str = "allowed";
const PROSE_LENGTH: usize = 20_000;
/// A request holds no more by default.
const LONGEST: usize = 60_000;
const USUAL_ITEMS: usize = 20;
const MOST_ITEMS: usize = 100;
const MOST_CHOICES: usize = 300;
/// How many keys may lead to an optional field that nobody asked for.
pub(crate) const USUAL_DEPTH: usize = 3;
/// Of records within one field.
const MAX_DEPTH: usize = 4;
const PROSE: &str = "body description content message text comment note summary key value data \
    certificate reason detail readme markdown html csr";

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Type {
    Flag,
    Integer { min: i64, max: i64 },
    Decimal { min: f64, max: f64 },
    Text(Text),
    List(Box<Type>, usize),
    Map(Box<Type>, usize),
    Record(Vec<Member>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Text {
    pub min: usize,
    /// `""` is a value, and no placeholder.
    pub takes_empty: bool,
    pub max: usize,
    /// With a text that matches it.
    pub pattern: Option<(String, String)>,
    pub format: Option<&'static str>,
    pub choices: Vec<String>,
    /// The operator's list, from which the agent picks.
    pub setting: Option<String>,
}

/// A field of a WIT record.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Member {
    /// In snake_case.
    pub name: String,
    pub api_name: String,
    pub about: String,
    pub is_optional: bool,
    pub is_risky: bool,
    /// It is written so that it does not build.
    pub danger: Option<Danger>,
    pub ty: Type,
}

impl Member {
    pub(crate) fn new(name: &str, about: &str, is_optional: bool, ty: Type) -> Self {
        let (api_name, about) = (name.into(), prose(about));
        Self { name: snake(name), api_name, about, is_optional, is_risky: false, danger: None, ty }
    }

    /// The dotted names of all that must be narrowed in it.
    pub(crate) fn dangers(&self) -> Vec<(String, Danger)> {
        let inner = self.ty.members().iter().flat_map(Member::dangers);
        let inner = inner.map(|(name, danger)| (format!("{}.{name}", self.name), danger));
        self.danger.map(|danger| (self.name.clone(), danger)).into_iter().chain(inner).collect()
    }
}

impl Type {
    pub(crate) fn text(max: usize) -> Self {
        Self::Text(Text { max, ..Text::default() })
    }

    pub(crate) fn any_integer() -> Self {
        Self::Integer { min: -MAX_INTEGER, max: MAX_INTEGER }
    }

    pub(crate) fn is_scalar(&self) -> bool {
        !matches!(self, Self::List(..) | Self::Map(..) | Self::Record(_))
    }

    /// What a list or a map holds, and else the type itself.
    pub(crate) fn inner(&self) -> &Self {
        match self {
            Self::List(inner, _) | Self::Map(inner, _) => inner,
            other => other,
        }
    }

    pub(crate) fn inner_mut(&mut self) -> &mut Self {
        match self {
            Self::List(inner, _) | Self::Map(inner, _) => inner,
            other => other,
        }
    }

    pub(crate) fn members(&self) -> &[Member] {
        match self.inner() {
            Self::Record(members) => members,
            _ => &[],
        }
    }

    pub(crate) fn format(&self) -> Option<&'static str> {
        match self {
            Self::Text(text) => text.format,
            _ => None,
        }
    }

    /// A value within the bounds, for the cases. `key` names a record's fields.
    pub(crate) fn sample(&self, name: &str, key: fn(&Member) -> &str) -> Value {
        match self {
            Self::Flag => true.into(),
            Self::Integer { min, max } => 7.max(*min).min(*max).into(),
            Self::Decimal { min, max } => match 7_f64.max(*min).min(*max) {
                whole if whole.fract() == 0.0 => (whole as i64).into(),
                fraction => fraction.into(),
            },
            Self::Text(text) => text.sample(name).into(),
            Self::List(item, _) => json!([item.sample(singular(name), key)]),
            Self::Map(value, _) => json!({ "key": value.sample("value", key) }),
            Self::Record(members) => {
                let given = members.iter().enumerate();
                let given = given.filter(|(index, member)| *index == 0 || !member.is_optional);
                given.map(|(_, it)| (key(it), it.ty.sample(&it.name, key))).collect()
            }
        }
    }
}

impl Text {
    fn sample(&self, name: &str) -> String {
        let formatted = self.format.map(|format| match format {
            "date" => "2030-01-31",
            "date-time" => "2030-01-31T12:00:00Z",
            "email" => "ada@example.com",
            _ => "aGVsbG8=",
        });
        let matching = self.pattern.as_ref().map(|(_, sample)| sample.as_str());
        let chosen = self.setting.as_ref().map(|_| CHOICE_SAMPLE);
        let known = self.choices.first().map(String::as_str).or(formatted).or(matching).or(chosen);
        known.map(Into::into).unwrap_or_else(|| {
            let word = format!("my-{}", name.replace('_', "-"));
            word.chars().cycle().take(word.len().max(self.min).min(self.max)).collect()
        })
    }
}

/// Gives the fields of a request their types.
pub(crate) struct Typing<'a, 'd> {
    pub schemas: &'a Schemas<'d>,
    /// The words of the operation's path that say what it is about.
    pub resource: Vec<&'d str>,
    /// Whether the user has named a field, or one inside it, by this dotted path.
    pub is_named: &'a dyn Fn(&[&str]) -> bool,
}

impl<'d> Typing<'_, 'd> {
    /// `path` ends in the field's name. The flag says that a field inside it had to be dropped.
    pub(crate) fn member(&self, path: &[&str], node: &Node<'d>, optional: bool) -> (Member, bool) {
        self.member_at(path, node, optional, 0)
    }

    fn member_at(
        &self,
        path: &[&str],
        node: &Node<'d>,
        is_optional: bool,
        depth: usize,
    ) -> (Member, bool) {
        let (name, parents) = path.split_last().map_or(("", path), |(name, rest)| (name, rest));
        let within = [parents, &self.resource].concat();
        let mut is_partial = false;
        let mut single = |node: &Node<'d>, about: &'d str| match node.kind {
            _ if node.is_unresolved => None,
            Kind::List | Kind::Null => None,
            Kind::Object => {
                let (members, dropped) = self.record(path, node, depth)?;
                is_partial = dropped;
                Some((Type::Record(members), None))
            }
            _ => {
                let described = Node { description: about, ..node.clone() };
                Some((scalar(name, node), danger::of(name, &described, &within)))
            }
        };
        let most = node.max_items.map_or(USUAL_ITEMS, |it| (it as usize).clamp(1, MOST_ITEMS));
        let found = match (node.kind, &node.values) {
            (Kind::List, _) => single(&self.schemas.node(&node.items), node.description)
                .map(|(item, danger)| (Type::List(Box::new(item), most), danger)),
            (Kind::Object, Some(values)) if node.properties.is_empty() => {
                let values = self.schemas.node(values);
                let map = || Type::Map(Box::new(scalar("value", &values)), most);
                values.is_scalar().then(|| (map(), danger::of_map(name, &within)))
            }
            // A field with no type at all may take an object as well as a text.
            (Kind::Any, _) if node.example.is_none_or(|it| !it.is_string()) => None,
            _ => single(node, node.description),
        };
        let (mut ty, danger) = found.unwrap_or((Type::text(NAME_LENGTH), Some(Danger::FreeForm)));
        // Where a list's description quotes the empty text, that is the name of something.
        if let (Kind::List, Type::Text(item)) = (node.kind, ty.inner_mut())
            && item.min == 1
            && node.description.contains("\"\"")
        {
            (item.min, item.takes_empty) = (0, true);
        }
        let member = Member::new(name, node.description, is_optional, ty);
        (Member { danger, is_risky: danger::is_risky(name), ..member }, is_partial)
    }

    fn record(&self, path: &[&str], node: &Node<'d>, depth: usize) -> Option<(Vec<Member>, bool)> {
        let (mut members, mut seen, mut dropped) = (Vec::new(), HashSet::new(), false);
        // To name one field of a deep record is not to ask for its others.
        let names_one = |(name, _): &(&str, _)| (self.is_named)(&[path, &[name]].concat());
        let is_open = path.len() < USUAL_DEPTH
            || (self.is_named)(path) && !node.properties.iter().take(MOST_ITEMS).any(names_one);
        for (name, source) in node.properties.iter().take(MOST_ITEMS).filter(|_| depth < MAX_DEPTH)
        {
            let (child, path) = (self.schemas.node(source), [path, &[name]].concat());
            if is_set_by_target(&child) || !is_plain(name) || !seen.insert(letters(&snake(name))) {
                continue;
            }
            let is_optional = !node.required.contains(name);
            let is_wanted = !is_optional || (self.is_named)(&path);
            if !is_wanted && (!is_open || depth > 0 && child.is_record() || is_outdated(&child)) {
                dropped = true;
                continue;
            }
            let (member, is_partial) = self.member_at(&path, &child, is_optional, depth + 1);
            let is_taken = is_wanted || member.dangers().is_empty();
            dropped |= is_partial || !is_taken;
            members.extend(is_taken.then_some(member));
        }
        (!members.is_empty()).then_some((members, dropped))
    }
}

pub(crate) fn is_set_by_target(node: &Node) -> bool {
    let marks =
        ["Read-only.", "Read only.", "Output only.", "[Output Only]", "Populated by the sys"];
    node.is_read_only || marks.iter().any(|mark| node.description.contains(mark))
}

pub(crate) fn is_outdated(node: &Node) -> bool {
    let start = node.description.trim_start_matches(['*', '[', '(', ' ']).get(..10);
    node.is_deprecated || start.is_some_and(|word| word.eq_ignore_ascii_case("deprecated"))
}

pub(crate) fn is_prose(name: &str) -> bool {
    words(name).iter().rev().take(2).any(|word| among(singular(word), PROSE))
        && !among(&last_word(name), "id name type title")
}

pub(crate) fn scalar(name: &str, node: &Node) -> Type {
    let stated = || [node.default, node.example].into_iter().flatten().chain(node.choices.clone());
    let ends = || [node.minimum, node.maximum].into_iter().flatten();
    let may_be_negative = stated().any(|value| value.as_f64().is_some_and(|it| it < 0.0))
        || node.maximum.is_some_and(|max| max < 0.0)
        || ["negative", "`-1`", " -1"].iter().any(|mark| node.description.contains(mark))
        || among(&last_word(name), "latitude longitude lat lon lng offset delta");
    // Many descriptions call every number a `number`. Its examples tell, unless it is a small ratio.
    let is_whole = stated().next().is_some()
        && stated().all(Value::is_i64)
        && ends().all(|end| end.fract() == 0.0)
        && node.maximum.is_none_or(|max| max > 1.0)
        && !["float", "double", "decimal"].iter().any(|format| node.has_format(format));
    let range = |widest: f64| {
        let lowest = if may_be_negative { -widest } else { 0.0 };
        let min = node.minimum.unwrap_or(lowest).clamp(-widest, widest);
        (min, node.maximum.unwrap_or(widest).clamp(min, widest))
    };
    match node.kind {
        Kind::Flag => Type::Flag,
        Kind::Number if !is_whole => {
            let (min, max) = range(999_999_999.0);
            let [min, max] = [min, max].map(|end| (end * 1e6).round() / 1e6);
            Type::Decimal { min, max }
        }
        Kind::Integer | Kind::Number => {
            let widest = if node.has_format("int32") { i32::MAX.into() } else { MAX_INTEGER - 1 };
            let (min, max) = range(widest as f64);
            Type::Integer { min: min as i64, max: max as i64 }
        }
        _ => Type::Text(text(name, node)),
    }
}

fn text(name: &str, node: &Node) -> Text {
    let mut seen = HashSet::new();
    let choices = node.choices.iter().filter_map(|choice| choice.as_str());
    let is_fit = |it: &&str| (1..=NAME_LENGTH).contains(&it.len()) && visible(it) == *it;
    let choices: Vec<_> = choices.filter(is_fit).filter(|it| seen.insert(*it)).collect();
    if (1..=MOST_CHOICES).contains(&choices.len()) {
        let choices = choices.into_iter().map(Into::into).collect();
        return Text { choices, max: NAME_LENGTH, ..Text::default() };
    }
    let is = |format| !node.formats.is_empty() && node.formats.iter().all(|it| *it == format);
    let format = ["date", "date-time", "email"].into_iter().find(|format| is(*format));
    if format.is_some() {
        return Text { format, max: NAME_LENGTH, ..Text::default() };
    }
    if is("byte") || is("base64") || is("binary") {
        return Text { format: Some("base64"), max: LONGEST, ..Text::default() };
    }
    let usual = if is_prose(name) { PROSE_LENGTH } else { NAME_LENGTH };
    let min = (node.min_length.unwrap_or(1.0) as usize).clamp(1, usual);
    let max = node.max_length.map_or(usual, |max| max as usize).clamp(min, LONGEST);
    let uuid = is("uuid").then_some("^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$");
    let pattern = node.pattern.or(uuid).and_then(|source| pattern(source, min, max));
    Text { min, max, pattern, ..Text::default() }
}

/// The API's pattern, if it is about the whole value and a text is known that matches it.
fn pattern(source: &str, min_length: usize, max_length: usize) -> Option<(String, String)> {
    let whole = source.strip_prefix('^')?.strip_suffix('$')?;
    // A long repetition or a Unicode class can take a second to compile.
    let counts = whole.split('{').skip(1).filter_map(|rest| {
        rest.split('}').next()?.split(',').filter_map(|count| count.parse::<usize>().ok()).max()
    });
    let repeats = counts
        .fold(1, if whole.contains("){") { usize::saturating_mul } else { usize::saturating_add });
    let is_costly = whole.contains("\\p") || repeats > 5000;
    let is_fit = whole.len() <= 300 && whole.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    let pattern: Pattern =
        (is_fit && !is_costly && !whole.starts_with('"')).then(|| whole.parse().ok()).flatten()?;
    let pattern = Some(pattern);
    let bounds = TextBounds { min_length, max_length, pattern, ..TextBounds::default() };
    let sample = Shape::Text(bounds).example(&Default::default())?;
    Some((whole.into(), sample.as_str()?.into()))
}
