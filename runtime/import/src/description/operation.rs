//! A description's operations, in one form for both versions, and how their paths relate.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;
use writgate_core::{digest::Digest, text::excerpt};

use super::{BadDescription, Description, MAX_OPERATIONS, Source, entries, is_true, items};
use crate::names::{prose, words};

/// A handler's name may be this long.
const MAX_NAME_BYTES: usize = 64;
const MAX_PARAMETERS: usize = 200;
const MAX_PATH_BYTES: usize = 400;
/// Of the operations under one path, how many are looked at for one derivation.
const MAX_RELATIVES: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Method {
    Get,
    Post,
    Put,
    Patch,
    Delete,
}

impl Method {
    const ALL: [Self; 5] = [Self::Get, Self::Post, Self::Put, Self::Patch, Self::Delete];

    pub(crate) fn as_str(self) -> &'static str {
        ["GET", "POST", "PUT", "PATCH", "DELETE"][self as usize]
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Segment<'d> {
    Literal(&'d str),
    Parameter(&'d str),
    /// Such as `{name}:cancel`. Every second piece names a parameter, and the first does not.
    Mixed(Vec<&'d str>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Path,
    Query,
    Header,
    Body,
}

pub(crate) struct Parameter<'d> {
    pub name: &'d str,
    pub place: Place,
    pub is_required: bool,
    pub schema: Source<'d>,
    /// The parameter as it is written, for what only some descriptions say.
    pub written: &'d Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Encoding {
    Json,
    MergePatch,
    Form,
    Multipart,
    Text,
    Bytes,
}

pub(crate) struct Body<'d> {
    pub encoding: Encoding,
    pub media_type: &'d str,
    /// `Anything` in Swagger's forms, whose fields are parameters.
    pub schema: Source<'d>,
    pub is_required: bool,
}

pub(crate) struct Operation<'d> {
    /// The `operationId`, or one made from the method and the path.
    pub id: String,
    /// Of its handler, and unlike every other's.
    pub name: String,
    pub method: Method,
    pub path: &'d str,
    pub segments: Vec<Segment<'d>>,
    stem: Vec<Segment<'d>>,
    pub tags: Vec<&'d str>,
    pub summary: String,
    pub parameters: Vec<Parameter<'d>>,
    pub body: Option<Body<'d>>,
    /// The schema of a 2xx reply in JSON.
    pub reply: Option<&'d Value>,
    /// The description knows a 2xx reply, and none with a body.
    pub has_empty_reply: bool,
    pub has_404: bool,
    pub has_201: bool,
    /// Why no handler can be written for it.
    pub flaw: Option<&'static str>,
}

impl<'d> Operation<'d> {
    pub(crate) fn parameters(&self, place: Place) -> impl Iterator<Item = &Parameter<'d>> {
        self.parameters.iter().filter(move |parameter| parameter.place == place)
    }

    pub(crate) fn parameter(&self, place: Place, name: &str) -> Option<&Parameter<'d>> {
        self.parameters(place).find(|parameter| parameter.name == name)
    }

    /// The segments, without the `/` or the `.json` that a path may end in.
    pub(crate) fn stem(&self) -> &[Segment<'d>] {
        &self.stem
    }

    /// The parameter that its path ends in.
    pub(crate) fn key(&self) -> Option<&'d str> {
        match self.stem().last()? {
            Segment::Parameter(name) => Some(name),
            _ => None,
        }
    }

    pub(crate) fn last_literal(&self) -> &'d str {
        let literal = |segment: &Segment<'d>| match segment {
            Segment::Literal(word) => Some(*word),
            _ => None,
        };
        self.stem().iter().rev().find_map(literal).unwrap_or_default()
    }

    pub(crate) fn path_names(&self) -> Vec<&'d str> {
        let names = self.segments.iter().flat_map(|segment| match segment {
            Segment::Literal(_) => Vec::new(),
            Segment::Parameter(name) => vec![*name],
            Segment::Mixed(pieces) => pieces.iter().skip(1).step_by(2).copied().collect(),
        });
        names.collect()
    }
}

pub(crate) struct Operations<'d> {
    pub all: Vec<Operation<'d>>,
    by_shape: BTreeMap<(Method, String), usize>,
    /// Each GET of one item, by the `$ref` of its reply.
    by_reply: BTreeMap<&'d str, Vec<usize>>,
}

impl<'d> Operations<'d> {
    pub(crate) fn of(description: &'d Description) -> Result<Self, BadDescription> {
        let mut found = Self { all: Vec::new(), by_shape: [].into(), by_reply: [].into() };
        let mut names = HashSet::new();
        for (path, item) in entries(&description.root["paths"]) {
            let item = description.follow(item).filter(|_| !path.starts_with("x-"));
            for method in Method::ALL {
                let Some(item) = item else { break };
                let written = &item[method.as_str().to_ascii_lowercase()];
                if !written.is_object() {
                    continue;
                }
                if found.all.len() == MAX_OPERATIONS {
                    return Err(BadDescription::TooManyOperations);
                }
                let mut operation = read(description, method, path, item, written);
                if operation.name.len() > MAX_NAME_BYTES || !names.insert(operation.name.clone()) {
                    let mark = Digest::of(format!("{} {path}", method.as_str())).hex();
                    operation.name.truncate(MAX_NAME_BYTES - 10);
                    let start = operation.name.trim_end_matches('-');
                    operation.name = format!("{start}-x{}", &mark[..8]);
                }
                found.add(operation);
            }
        }
        if found.all.is_empty() { Err(BadDescription::NoOperations) } else { Ok(found) }
    }

    fn add(&mut self, operation: Operation<'d>) {
        let index = self.all.len();
        if operation.flaw.is_none() {
            self.by_shape.entry((operation.method, shape(operation.stem()))).or_insert(index);
            let reply = operation.reply.and_then(|schema| schema["$ref"].as_str());
            if let (Method::Get, Some(_), Some(reply)) = (operation.method, operation.key(), reply)
            {
                self.by_reply.entry(reply).or_default().push(index);
            }
        }
        self.all.push(operation);
    }

    /// The operation at this path, whatever its parameters are called.
    pub(crate) fn at(&self, method: Method, path: &[Segment]) -> Option<&Operation<'d>> {
        self.all.get(*self.by_shape.get(&(method, shape(path)))?)
    }

    /// Those whose paths start like this one, and go on.
    pub(crate) fn under(
        &self,
        method: Method,
        path: &[Segment],
    ) -> impl Iterator<Item = &Operation<'d>> {
        let start = shape(path) + "/";
        let later = self.by_shape.range((method, start.clone())..);
        let under = later.take_while(move |(key, _)| key.0 == method && key.1.starts_with(&start));
        under.take(MAX_RELATIVES).filter_map(|(_, index)| self.all.get(*index))
    }

    /// The reads of one item that answer with the same named schema as this operation.
    pub(crate) fn answering_like(&self, it: &Operation) -> impl Iterator<Item = &Operation<'d>> {
        let indexes = it.reply.and_then(|schema| self.by_reply.get(schema["$ref"].as_str()?));
        indexes.into_iter().flatten().take(MAX_RELATIVES).filter_map(|index| self.all.get(*index))
    }
}

fn shape(path: &[Segment]) -> String {
    let piece = |segment: &Segment| match segment {
        Segment::Literal(word) => format!("/{word}"),
        Segment::Parameter(_) => "/{}".into(),
        Segment::Mixed(pieces) => {
            format!("/{}", Vec::from_iter(pieces.iter().step_by(2).copied()).join("{}"))
        }
    };
    path.iter().map(piece).collect()
}

fn read<'d>(
    description: &'d Description,
    method: Method,
    path: &'d str,
    item: &'d Value,
    written: &'d Value,
) -> Operation<'d> {
    let made_up = || words(&format!("{} {}", method.as_str(), excerpt(path, 200))).join("-");
    let id = written["operationId"].as_str().filter(|id| !words(&excerpt(id, 200)).is_empty());
    let id = id.map_or_else(made_up, |id| excerpt(id, 200));
    let about = ["summary", "description"].iter().filter_map(|key| written[key].as_str());
    let summary = about.map(prose).find(|text| !text.is_empty()).unwrap_or_else(|| prose(&id));
    let segments = segments(path);
    let replies = entries(&written["responses"]).take(MAX_PARAMETERS);
    let successes = replies.filter(|(status, _)| status.starts_with('2'));
    let successes: Vec<_> = successes.filter_map(|(_, reply)| description.follow(reply)).collect();
    let fallback = written["responses"].get("default").filter(|_| successes.is_empty());
    let fallback = fallback.and_then(|reply| description.follow(reply));
    let is_empty = |it: &&Value| it["schema"].is_null() && entries(&it["content"]).next().is_none();
    let mut operation = Operation {
        name: words(&id).join("-"),
        id,
        method,
        path,
        flaw: segments.as_ref().err().copied(),
        stem: stem(segments.clone().unwrap_or_default()),
        segments: segments.unwrap_or_default(),
        tags: items(&written["tags"]).iter().filter_map(Value::as_str).take(20).collect(),
        summary: capitalised(summary.trim_end_matches('.')),
        parameters: Vec::new(),
        body: None,
        reply: successes.iter().copied().chain(fallback).find_map(json_schema),
        has_empty_reply: !successes.is_empty() && successes.iter().all(is_empty),
        has_404: written["responses"].get("404").is_some(),
        has_201: written["responses"].get("201").is_some(),
    };
    let consumes = items(written.get("consumes").unwrap_or(&description.root["consumes"]));
    let consumes = || consumes.iter().take(MAX_PARAMETERS).filter_map(Value::as_str);
    let declared = items(&written["parameters"]).iter().chain(items(&item["parameters"]));
    for (index, parameter) in declared.take(MAX_PARAMETERS + 1).enumerate() {
        match description.follow(parameter) {
            _ if index == MAX_PARAMETERS => operation.flaw = Some("it has over 200 parameters"),
            Some(parameter) => operation.add(parameter, consumes()),
            None => operation.flaw = Some(ELSEWHERE),
        }
    }
    match written.get("requestBody").map(|body| description.follow(body)) {
        Some(Some(body)) => {
            let offered = || entries(&body["content"]).take(MAX_PARAMETERS);
            operation.body = best(offered().map(|(name, _)| name)).map(|(encoding, media_type)| {
                let schema = body["content"][media_type].get("schema");
                let schema = schema.map_or(Source::Anything, Source::Written);
                Body { encoding, media_type, schema, is_required: is_true(&body["required"]) }
            });
            if operation.body.is_none() && offered().next().is_some() {
                operation.flaw = Some("its body has no media type that can be imported");
            }
        }
        Some(None) => operation.flaw = Some(ELSEWHERE),
        None => {}
    }
    operation
}

fn stem(mut segments: Vec<Segment<'_>>) -> Vec<Segment<'_>> {
    let last = segments.pop().and_then(|last| match last {
        Segment::Literal("") => None,
        Segment::Literal(word) => {
            Some(Segment::Literal(word.strip_suffix(".json").unwrap_or(word)))
        }
        Segment::Mixed(pieces) => Some(match pieces[..] {
            ["", name, ".json"] => Segment::Parameter(name),
            _ => Segment::Mixed(pieces),
        }),
        Segment::Parameter(_) => Some(last),
    });
    segments.extend(last);
    segments
}

fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
}

const ELSEWHERE: &str =
    "a `$ref` leads out of the description or to nothing; bundle it into one file";

impl<'d> Operation<'d> {
    fn add(&mut self, written: &'d Value, consumes: impl Iterator<Item = &'d str>) {
        let is_required = is_true(&written["required"]);
        let schema = Source::Written(written.get("schema").unwrap_or(written));
        let place = match written["in"].as_str() {
            Some("path") => Place::Path,
            Some("query") => Place::Query,
            Some("header") => Place::Header,
            Some("body") => {
                let (encoding, media_type) = best(consumes).unwrap_or(JSON);
                self.body.get_or_insert(Body { encoding, media_type, schema, is_required });
                return;
            }
            Some("formData") => {
                let form = (Encoding::Form, "application/x-www-form-urlencoded");
                let multipart = (Encoding::Multipart, "multipart/form-data");
                let offered: Vec<_> = consumes.collect();
                let has_parts = written["type"] == "file"
                    || self.body.as_ref().is_some_and(|body| body.encoding == multipart.0)
                    || offered.contains(&multipart.1) && !offered.contains(&form.1);
                let (encoding, media_type) = if has_parts { multipart } else { form };
                let schema = Source::Anything;
                self.body = Some(Body { encoding, media_type, schema, is_required: false });
                Place::Body
            }
            _ => return,
        };
        let name = written["name"].as_str().unwrap_or_default();
        // The operation's own come first, and replace those of its path.
        if self.parameter(place, name).is_none() {
            self.parameters.push(Parameter { name, place, is_required, schema, written });
        }
    }
}

const JSON: (Encoding, &str) = (Encoding::Json, "application/json");

/// Of the media types that are offered, the one whose fields can be bounded best.
fn best<'d>(offered: impl Iterator<Item = &'d str>) -> Option<(Encoding, &'d str)> {
    let known = offered.filter_map(|name| {
        let is_fit = |byte: u8| byte.is_ascii_alphanumeric() || b"/+-._;=* ".contains(&byte);
        let encoding = match name.split(';').next()?.trim() {
            _ if name.len() > 100 || !name.bytes().all(is_fit) => return None,
            // Its body is a program of edits, which no bounds on fields can hold.
            "application/json-patch+json" => return None,
            "application/merge-patch+json" => Encoding::MergePatch,
            "application/x-www-form-urlencoded" => Encoding::Form,
            "multipart/form-data" => Encoding::Multipart,
            kind if kind.contains("patch") => return None,
            kind if kind.ends_with("json") || kind == "*/*" => Encoding::Json,
            kind if kind.starts_with("text/") => Encoding::Text,
            _ => Encoding::Bytes,
        };
        Some((encoding, name))
    });
    known.min_by_key(|(encoding, name)| (*encoding, *name != JSON.1))
}

fn json_schema(reply: &Value) -> Option<&Value> {
    let offered = || entries(&reply["content"]).take(MAX_PARAMETERS);
    let content = offered().find(|(name, _)| *name == JSON.1);
    let content = content.or_else(|| offered().find(|it| it.0.contains("json") || it.0 == "*/*"));
    content.map_or(reply, |(_, content)| content).get("schema")
}

/// `Err` says why no route can name the path.
fn segments(path: &str) -> Result<Vec<Segment<'_>>, &'static str> {
    let is_literal = |text: &str| {
        text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~:@$,+=()!".contains(&byte))
    };
    if path.len() > MAX_PATH_BYTES {
        return Err("its path has over 400 bytes");
    }
    let rest = path.strip_prefix('/').ok_or("its path does not start with `/`")?;
    if path.contains("//") {
        return Err(
            "its path has `//`; if the API does not need both, remove one in the description",
        );
    }
    let all: Vec<_> = rest.split('/').collect();
    if all.iter().any(|text| !text.is_empty() && text.trim_matches('.').is_empty()) {
        return Err("its path has a segment of dots alone, which could lead to another route");
    }
    if all.iter().any(|text| text.starts_with(':')) {
        return Err("a segment of its path starts with `:`; write a parameter as `{name}`");
    }
    let segments = all.iter().map(|text| {
        let pieces: Vec<_> = text.split(['{', '}']).collect();
        let braces = text.bytes().filter(|byte| b"{}".contains(byte));
        let is_paired = braces.zip(b"{}".iter().cycle()).all(|(found, wanted)| found == *wanted);
        let is_fit = pieces.len() % 2 == 1 && pieces.iter().step_by(2).all(|it| is_literal(it));
        (is_paired && is_fit).then(|| match pieces[..] {
            [word] => Segment::Literal(word),
            ["", name, ""] => Segment::Parameter(name),
            _ => Segment::Mixed(pieces),
        })
    });
    segments.collect::<Option<_>>().ok_or(
        "its path has a brace without its partner, or a character other than letters, digits and `-._~:@$,+=()!`",
    )
}
