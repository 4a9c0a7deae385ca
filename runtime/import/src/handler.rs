//! A derived handler, before it is written as files.

use serde_json::Value;

use crate::{
    description::{Operation, Segment},
    inputs::{Bound, Member},
    names::{literal, template},
};

/// A path with its parameters filled in.
#[derive(Clone, Debug, Default)]
pub(crate) struct Address {
    /// For the manifest.
    pub route: String,
    /// For `action.toml`.
    pub template: String,
    /// In lower case, since a target may take `Acme` and `acme` for one name, and policy must too.
    pub target: String,
    /// For the cases.
    pub sample: String,
}

impl Address {
    /// `values` has one for each parameter of the path, in their order.
    pub(crate) fn of(operation: &Operation, values: &[Bound]) -> Option<Self> {
        let (mut address, mut values) = (Self::default(), values.iter());
        for segment in &operation.segments {
            match segment {
                Segment::Literal(word) => address.push_literal(word),
                Segment::Parameter(_) => address.push_value(values.next()?, "*"),
                Segment::Mixed(pieces) => {
                    let (mut parts, mut sample) = (Vec::new(), String::new());
                    for (index, piece) in pieces.iter().enumerate() {
                        let text = Bound::new(literal(piece), (*piece).into());
                        let value = if index % 2 == 0 { &text } else { values.next()? };
                        sample += &plain(&value.sample);
                        parts.extend(Some(value.expression.clone()).filter(|it| it != "''"));
                    }
                    let route = match pieces[..] {
                        ["", _, end] if is_method(end) => format!("*{end}"),
                        _ if sample.contains(':') => "*:*".into(),
                        _ => "*".into(),
                    };
                    let joined = format!("({})", parts.join(" ~ "));
                    address.push_value(&Bound::new(joined, sample.into()), &route);
                }
            }
        }
        address.target = address.target.trim_matches('/').into();
        Some(address)
    }

    fn push(&mut self, [route, template, target, sample]: [&str; 4]) {
        self.route += &format!("/{route}");
        self.template += &format!("/{template}");
        self.target += &format!("/{target}");
        self.sample += &format!("/{sample}");
    }

    fn push_literal(&mut self, word: &str) {
        self.push([word, word, &word.to_ascii_lowercase(), word]);
    }

    fn push_value(&mut self, value: &Bound, route: &str) {
        let (sample, expression) = (plain(&value.sample), &value.expression);
        let is_word = sample.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._/".contains(&it));
        if value.is_fixed && is_word {
            return self.push_literal(&sample);
        }
        let lower = if value.sample.is_string() { " | lower" } else { "" };
        let route = match route {
            _ if value.has_slashes => "**",
            "*" if sample.contains(':') => "*:*",
            route => route,
        };
        let target = template(&format!("{expression}{lower}"));
        self.push([route, &template(expression), &target, &sample]);
    }
}

/// Such as `:cancel`.
fn is_method(end: &str) -> bool {
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|it| it.is_ascii_alphabetic());
    end.strip_prefix(':').is_some_and(is_word)
}

pub(crate) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Read {
    pub name: String,
    pub address: Address,
    pub query: Vec<(String, Value)>,
    pub when: Option<String>,
    pub may_be_missing: bool,
    pub pages: Option<Pages>,
    pub stop_after: Option<usize>,
}

/// How a list is read to its end.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pages {
    pub items: String,
    /// The parameter that asks for the next page, and its value.
    pub next: Option<(String, String)>,
    /// The parameter that says how large a page is, and its value.
    pub size: Option<(String, i64)>,
    /// It has pages, and how to ask for the next is not known.
    pub is_incomplete: bool,
}

pub(crate) struct Fact {
    pub member: Member,
    pub value: String,
}

pub(crate) struct Refusal {
    pub when: String,
    pub code: &'static str,
    pub message: String,
}

pub(crate) struct Expectation {
    pub name: String,
    /// `None` where the fact of this name is read again.
    pub shows: Option<String>,
    /// `equals`, or with `shows` another of the host's checks.
    pub check: &'static str,
    pub value: Value,
}

impl Expectation {
    pub(crate) fn equal(name: &str, shows: Option<String>, value: Value) -> Self {
        Self { name: name.into(), shows, check: "equals", value }
    }
}

/// The same action, with the values that were there before.
#[derive(Default)]
pub(crate) struct Undo {
    /// All must hold.
    pub conditions: Vec<String>,
    /// Each with its expression.
    pub params: Vec<(String, String)>,
}

/// What a target answers to a read, in the cases.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Reply {
    Json(Value),
    Empty,
    NotFound,
}

/// A target on which the action succeeds.
#[derive(Default)]
pub(crate) struct Script {
    /// The optional params that the agent gives.
    pub given: Vec<String>,
    /// By path.
    pub before: Vec<(String, Reply)>,
    pub after: Vec<(String, Reply)>,
    /// To the write.
    pub reply: Option<Value>,
    /// Of a read action.
    pub facts: Option<Value>,
    /// Replies that take the place of `before`, and the code of the refusal that they cause.
    pub refused: Option<(Vec<(String, Reply)>, &'static str)>,
}

/// All that a handler reads, and what it makes of that.
#[derive(Default)]
pub(crate) struct Reading {
    pub reads: Vec<Read>,
    pub facts: Vec<Fact>,
    /// The fields of the reply that the answer of a read action has no room for.
    pub surplus: Vec<String>,
    pub refusals: Vec<Refusal>,
    pub expect: Vec<Expectation>,
    /// With one of these params, the outcome is `accepted`.
    pub unchecked: Vec<String>,
    /// Other parts of the write that no read shows: on a condition, or ever.
    pub unchecked_when: Vec<(String, Option<String>)>,
    /// Where the write's reply has the id.
    pub id: Option<String>,
    /// For the target, where the params name a new thing.
    pub created: Option<String>,
    /// Doing it twice does no harm.
    pub is_repeatable: bool,
    pub undo: Option<Undo>,
    /// For whoever reads `action.toml`.
    pub notes: Vec<String>,
    pub script: Script,
}
