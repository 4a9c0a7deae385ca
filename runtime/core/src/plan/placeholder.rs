//! A place in a planned write that the host fills with an id from an earlier write's reply.
//!
//! Invariant (P2): filling changes one value at each place that the plan shows, and no other byte.

use std::{collections::BTreeMap, fmt, ops::Range};

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Body, Data, HttpReply, HttpRequest, PlannedWrite};
use crate::{code::Code, text::excerpt, value::Failure};

pub const MAX_PLACEHOLDERS: usize = 32;
const MAX_ID_CHARS: usize = 128;
/// Beside letters and digits. None of them ends a value in JSON, a form or a header.
const ID_PUNCTUATION: &str = "-_.:@=+~/";
const MAX_TEXT_BYTES: usize = 200;
/// Each key of a pointer costs one more pass over the JSON.
const MAX_POINTER_KEYS: usize = 16;
/// A guest chooses the pattern, and the host compiles it outside the guest's CPU cap.
const MAX_COMPILED_BYTES: usize = 128 * 1024;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placeholder {
    pub place: Place,
    /// The write whose reply has the id, counted from 0.
    pub from_write: u32,
    /// A JSON pointer into that reply.
    pub pointer: String,
    /// Must match the whole id.
    pub pattern: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Place {
    /// An item of the path, counted from 0.
    Segment(u32),
    Query(String),
    /// A JSON pointer into the body.
    Json(String),
    /// A field of a form, or a part of a multipart body.
    Form(String),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Segment(index) => write!(f, "segment {} of the path", u64::from(*index) + 1),
            Self::Query(name) => write!(f, "`{name}` in the query"),
            Self::Json(pointer) => write!(f, "`{pointer}` in the body"),
            Self::Form(name) => write!(f, "`{name}` in the form"),
        }
    }
}

/// For an approver, who counts writes from 1.
impl fmt::Display for Placeholder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { place, pointer, pattern, .. } = self;
        let from = self.source_number();
        write!(f, "{place}, with `{pointer}` of the reply to write {from}, if it matches {pattern}")
    }
}

/// One value, as each kind of place spells it.
#[derive(Clone, Debug)]
struct Spelt {
    plain: String,
    json: String,
    form: String,
}

impl Placeholder {
    fn source_number(&self) -> u64 {
        u64::from(self.from_write) + 1
    }

    /// The host's own text, since a handler's could pass for the value that will be sent.
    fn stand_in(&self) -> Spelt {
        let plain = format!("{{id-from-write-{}}}", self.source_number());
        Spelt { json: format!("\"{plain}\""), form: plain.clone(), plain }
    }

    fn regex(&self) -> Result<Regex, String> {
        let compile = |source: &str| {
            RegexBuilder::new(source).unicode(false).size_limit(MAX_COMPILED_BYTES).build()
        };
        // Alone first, so that `a)|(b` cannot close the group that anchors it.
        let whole =
            compile(&self.pattern).and_then(|_| compile(&format!(r"\A(?:{})\z", self.pattern)));
        whole.map_err(|_| {
            let pattern = excerpt(&self.pattern, 60);
            format!("`{pattern}` is not a small pattern for ASCII text, such as `[0-9]{{1,19}}`")
        })
    }

    /// The error completes "the reply …".
    fn id_in(&self, reply: &HttpReply) -> Result<Spelt, String> {
        let body = str::from_utf8(&reply.body).unwrap_or_default().trim_start_matches('\u{feff}');
        let pointer = excerpt(&self.pointer, 100);
        let span = json_span(body, &self.pointer);
        let literal = span.and_then(|span| body.get(span)).filter(|literal| *literal != "null");
        let literal = literal.ok_or_else(|| format!("has no id at `{pointer}`"))?;
        let refuse = |why: &str| format!("has {} at `{pointer}`, {why}", excerpt(literal, 60));
        // A number keeps its digits, however many they are.
        let (plain, json) = match serde_json::from_str::<String>(literal) {
            Ok(text) => (text.clone(), format!("\"{text}\"")),
            Err(_) if literal.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') => {
                (literal.to_owned(), literal.to_owned())
            }
            Err(_) => return Err(refuse("which is neither a text nor a whole number")),
        };
        if !(1..=MAX_ID_CHARS).contains(&plain.len())
            || !plain.chars().all(|c| c.is_ascii_alphanumeric() || ID_PUNCTUATION.contains(c))
        {
            return Err(refuse(&format!(
                "and an id is 1 to {MAX_ID_CHARS} ASCII letters, digits and `{ID_PUNCTUATION}`"
            )));
        }
        if matches!(self.place, Place::Segment(_)) && plain.contains('/') {
            return Err(refuse("which is more than one segment"));
        }
        if !self.regex()?.is_match(plain.as_bytes()) {
            return Err(refuse(&format!("which does not match {}", excerpt(&self.pattern, 100))));
        }
        Ok(Spelt { form: utf8_percent_encode(&plain, NON_ALPHANUMERIC).to_string(), plain, json })
    }
}

impl HttpRequest {
    /// Adds a placeholder, and puts the host's stand-in at its place.
    pub fn add_placeholder(&mut self, placeholder: Placeholder) -> Result<(), String> {
        self.put(&placeholder.place, &placeholder.stand_in())?;
        self.placeholders.push(placeholder);
        Ok(())
    }

    /// For the plan's write at `index`.
    pub fn check_placeholders(&self, index: usize) -> Result<(), String> {
        for (nth, each) in self.placeholders.iter().enumerate() {
            if each.from_write as usize >= index {
                return Err("a placeholder can take its id only from an earlier write".into());
            }
            if !(1..=MAX_TEXT_BYTES).contains(&each.pattern.len())
                || each.pointer.len() > MAX_TEXT_BYTES
            {
                return Err(format!(
                    "a placeholder needs a pattern and a pointer of at most {MAX_TEXT_BYTES} bytes"
                ));
            }
            if !is_pointer(&each.pointer) {
                let pointer = excerpt(&each.pointer, 60);
                return Err(format!(
                    "`{pointer}` is not a JSON pointer of up to {MAX_POINTER_KEYS} keys, such as `/data/id`"
                ));
            }
            each.regex()?;
            let mut marked = self.clone();
            marked.put(&each.place, &each.stand_in())?;
            let mut earlier = self.placeholders.iter().take(nth);
            if marked != *self || earlier.any(|other| other.place == each.place) {
                return Err(format!("{} has two placeholders", shortened(&each.place)));
            }
        }
        Ok(())
    }

    fn put(&mut self, place: &Place, value: &Spelt) -> Result<(), String> {
        let mut put = || {
            match (place, &mut self.body) {
                (Place::Segment(index), _) => {
                    self.path.get_mut(*index as usize)?.clone_from(&value.plain);
                }
                (Place::Query(name), _) => {
                    let pairs = self.query.iter_mut().filter(|(each, _)| each == name);
                    only(pairs)?.1.clone_from(&value.plain);
                }
                (Place::Json(pointer), Some(Body::Whole(Data::Text(body)))) => {
                    body.replace_range(json_span(body, pointer)?, &value.json);
                }
                (Place::Form(name), Some(Body::Whole(Data::Text(body)))) => {
                    body.replace_range(form_span(body, name)?, &value.form);
                }
                (Place::Form(name), Some(Body::Parts { parts, .. })) => {
                    let parts = parts.iter_mut().filter(|part| part.name == *name);
                    only(parts)?.data = Data::Text(value.plain.clone());
                }
                _ => return None,
            }
            Some(())
        };
        put().ok_or_else(|| {
            format!("a placeholder is for {}, which must be there once", shortened(place))
        })
    }
}

fn shortened(place: &Place) -> String {
    excerpt(&place.to_string(), 100)
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

/// Where `part`, which is a slice of `whole`, stands in it.
fn span(whole: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

fn is_pointer(text: &str) -> bool {
    (text.is_empty() || text.starts_with('/')) && text.matches('/').count() <= MAX_POINTER_KEYS
}

fn json_span(body: &str, pointer: &str) -> Option<Range<usize>> {
    let keys = is_pointer(pointer).then(|| pointer.split('/').skip(1))?;
    let mut value: &RawValue = serde_json::from_str(body).ok()?;
    for key in keys {
        value = if value.get().starts_with('[') {
            let index = key.parse().ok().filter(|index: &usize| index.to_string() == key)?;
            *serde_json::from_str::<Vec<&RawValue>>(value.get()).ok()?.get(index)?
        } else {
            let members: BTreeMap<String, &RawValue> = serde_json::from_str(value.get()).ok()?;
            *members.get(&key.replace("~1", "/").replace("~0", "~"))?
        };
    }
    Some(span(body, value.get()))
}

fn form_span(body: &str, name: &str) -> Option<Range<usize>> {
    let is_named = |key: &str| percent_decode_str(&key.replace('+', " ")).eq(name.bytes());
    let pairs = body.split('&').filter_map(|pair| pair.split_once('='));
    only(pairs.filter(|(key, _)| is_named(key))).map(|(_, value)| span(body, value))
}

/// The ids that one run has taken from replies. They live only as long as the run.
#[derive(Debug, Default)]
pub struct Ids {
    found: Vec<(usize, Place, Spelt)>,
    /// Once an id is missing or bad, no further write leaves, even one that does not need it.
    fault: Option<Failure>,
}

/// What the host puts at one place, for the audit log.
#[derive(Debug, Serialize)]
pub struct Filled<'a> {
    place: &'a Place,
    /// A text even for a number, which may have more digits than readers of JSON keep.
    id: &'a str,
}

impl Ids {
    /// Takes what later writes need from the reply to the write at `index`.
    pub fn take(&mut self, writes: &[PlannedWrite], index: usize, reply: &HttpReply) {
        for (later, write) in writes.iter().enumerate() {
            for each in write.placeholders().iter().filter(|it| it.from_write as usize == index) {
                match each.id_in(reply) {
                    Ok(id) => self.found.push((later, each.place.clone(), id)),
                    Err(why) => return self.fault = Some(unusable(each, &why)),
                }
            }
        }
    }

    /// The plan's write at `index`, as it is to be sent.
    pub fn fill(&self, index: usize, mut write: PlannedWrite) -> Result<PlannedWrite, Failure> {
        self.fault.clone().map_or(Ok(()), Err)?;
        let PlannedWrite::Http(request) = &mut write else { return Ok(write) };
        for each in std::mem::take(&mut request.placeholders) {
            let found =
                self.found.iter().find(|(at, place, _)| (*at, place) == (index, &each.place));
            let (.., id) = found.ok_or_else(|| unusable(&each, "could not be read"))?;
            request.put(&each.place, id).map_err(|why| Failure::new(Code::InvalidPlan, why))?;
        }
        Ok(write)
    }

    /// What [`Self::fill`] puts into the write at `index`. Nothing, where it would refuse.
    pub fn of_write(&self, index: usize) -> Vec<Filled<'_>> {
        let found = self.found.iter().filter(|(write, ..)| *write == index && self.fault.is_none());
        found.map(|(_, place, id)| Filled { place, id: &id.plain }).collect()
    }
}

fn unusable(placeholder: &Placeholder, why: &str) -> Failure {
    let from = placeholder.source_number();
    Failure::new(Code::IdUnusable, format!("the reply to write {from} {why}"))
}
