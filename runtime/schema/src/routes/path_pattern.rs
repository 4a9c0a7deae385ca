//! The path of an HTTP route, and which of a handler's paths it covers.

use std::ops::Range;

use percent_encoding::percent_decode_str;
use writgate_core::{text::visible, value::Failure};

use super::encoding;

/// A path in which each wildcard stands for one item of a handler's path.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
#[display("{}", visible(written))]
pub struct PathPattern {
    written: String,
    segments: Vec<Segment>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Segment {
    /// Empty only as the last, for a trailing slash.
    Fixed(String),
    Value(Slashes, Verb),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Slashes {
    /// `*`
    Refused,
    /// `**`
    Kept,
    /// `*%2F*`
    Encoded,
}

/// Many APIs read `42:cancel` as the method `cancel` of `42`, so `*` covers no value that ends like
/// that. `*:cancel` covers that one method, and `*:*` every value.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Verb {
    None,
    Only(String),
    Any,
}

/// A handler's path as one route has it sent.
pub(super) struct Fitted {
    /// Encoded.
    segments: Vec<String>,
    /// Which of them each of the handler's values has become.
    values: Vec<Range<usize>>,
}

impl PathPattern {
    pub(crate) fn parse(written: &str) -> Result<Self, &'static str> {
        let rest = written.strip_prefix('/').ok_or("a path starts with `/` and names no host")?;
        if written.contains(['?', '#']) {
            return Err("a route has no query; the handler adds that to its request");
        }
        if written.contains(['{', '}']) || written.contains("/:") {
            return Err("write `*` for a segment that varies");
        }
        let last = rest.matches('/').count();
        let segments = rest.split('/').enumerate().map(|(index, text)| match text {
            "" if index == last => Ok(Segment::Fixed(String::new())),
            _ => Segment::parse(text),
        });
        let segments: Vec<_> = segments.collect::<Result<_, _>>()?;
        if segments.iter().filter(|segment| segment.keeps_slashes()).count() > 1 {
            return Err("a route has at most one `**`, or a target could not tell where each ends");
        }
        Ok(Self { written: written.into(), segments })
    }

    pub(super) fn takes_slashes(&self) -> bool {
        let takes = |each| matches!(each, &Segment::Value(Slashes::Kept | Slashes::Encoded, _));
        self.segments.iter().any(takes)
    }

    /// `None` where the route does not cover the path, and `Err` where a value is not fit to send.
    pub(super) fn fit(&self, items: &[String]) -> Result<Option<Fitted>, Failure> {
        let root = [String::new()];
        let items = if items.is_empty() { &root[..] } else { items };
        let has_shape = |(segment, item): (&Segment, &String)| match segment {
            Segment::Fixed(text) => text == item,
            Segment::Value(..) => !item.is_empty(),
        };
        if items.len() != self.segments.len() || !self.segments.iter().zip(items).all(has_shape) {
            return Ok(None);
        }
        encoding::within_limit(items.iter().map(String::len).sum())?;
        let mut fitted = Fitted { segments: Vec::new(), values: Vec::new() };
        for (segment, item) in self.segments.iter().zip(items) {
            let encode = |piece| encoding::piece(piece, item);
            let Segment::Value(slashes, verb) = segment else {
                fitted.segments.push(if item.is_empty() { String::new() } else { encode(item)? });
                continue;
            };
            let pieces = || item.split('/').map(encode).collect::<Result<Vec<_>, _>>();
            let pieces = match slashes {
                Slashes::Refused => vec![encode(item)?],
                Slashes::Kept => pieces()?,
                Slashes::Encoded => vec![pieces()?.join("%2F")],
            };
            if !verb.covers(&pieces) {
                return Ok(None);
            }
            let start = fitted.segments.len();
            fitted.values.push(start..start + pieces.len());
            fitted.segments.extend(pieces);
        }
        Ok(Some(fitted))
    }

    /// Whether the path is this one or lies below it, and only because the handler's values spell
    /// one of its fixed segments. `counts` says which values to look at.
    pub(super) fn is_spelt_by(&self, path: &Fitted, counts: fn(&Range<usize>) -> bool) -> bool {
        let values: Vec<_> = path.values.iter().filter(|value| counts(value)).collect();
        if values.is_empty() {
            return false;
        }
        let read: Vec<_> = path.segments.iter().map(|segment| as_read(segment)).collect();
        let wide = self.segments.iter().position(Segment::keeps_slashes);
        // `extra` is how many segments beyond its first this pattern's own `**` takes.
        (0..if wide.is_some() { read.len() } else { 1 }).any(|extra| {
            let mut is_spelt = false;
            let fits = self.segments.iter().enumerate().all(|(index, segment)| {
                let at = index + if wide.is_some_and(|wide| index > wide) { extra } else { 0 };
                match segment {
                    Segment::Fixed(text) if text.is_empty() => true,
                    Segment::Fixed(text) => {
                        is_spelt |= values.iter().any(|value| value.contains(&at));
                        read.get(at).is_some_and(|found| found.eq_ignore_ascii_case(text))
                    }
                    Segment::Value(..) => at < read.len(),
                }
            });
            fits && is_spelt
        })
    }
}

impl Fitted {
    pub(super) fn path(&self) -> String {
        format!("/{}", self.segments.join("/"))
    }
}

impl Segment {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let (wildcard, verb) = match text.split_once(':') {
            None => (text, Some(Verb::None)),
            Some((wildcard, "*")) => (wildcard, Some(Verb::Any)),
            Some((wildcard, verb)) => (wildcard, is_verb(verb).then(|| Verb::Only(verb.into()))),
        };
        match (wildcard, verb) {
            ("*", Some(verb)) => Ok(Self::Value(Slashes::Refused, verb)),
            ("**", Some(verb)) => Ok(Self::Value(Slashes::Kept, verb)),
            ("*%2F*" | "*%2f*", Some(verb)) => Ok(Self::Value(Slashes::Encoded, verb)),
            _ if text.contains('%') => Err("write the path as it reads; the host encodes it"),
            _ if text.contains('*') => {
                Err("`*`, `**` or `*%2F*` stands for one whole segment, alone or as in `*:cancel`")
            }
            _ => encoding::segment(text).map(|_| Self::Fixed(text.into())),
        }
    }

    fn keeps_slashes(&self) -> bool {
        matches!(self, Self::Value(Slashes::Kept, _))
    }
}

impl Verb {
    fn covers(&self, pieces: &[String]) -> bool {
        let are_plain = |pieces: &[String]| pieces.iter().all(|it| custom_method(it).is_none());
        match self {
            Self::None => are_plain(pieces),
            Self::Any => true,
            Self::Only(verb) => pieces.split_last().is_some_and(|(last, others)| {
                let id = last.strip_suffix(verb.as_str()).and_then(|id| id.strip_suffix(':'));
                id.is_some_and(|id| !id.is_empty()) && are_plain(others)
            }),
        }
    }
}

/// Behind a proxy that decodes, a target decodes a second time.
fn decoded_twice(segment: &str) -> String {
    let once = percent_decode_str(segment).decode_utf8_lossy();
    percent_decode_str(&once).decode_utf8_lossy().into_owned()
}

/// An encoded segment as a target may come to read it, without what follows a `;`.
fn as_read(segment: &str) -> String {
    decoded_twice(segment).split(';').next().unwrap_or_default().trim().into()
}

/// The word after an encoded segment's last colon, as a target may come to read it.
pub(super) fn custom_method(segment: &str) -> Option<String> {
    if !segment.contains([':', '%']) {
        return None;
    }
    let decoded = decoded_twice(segment);
    let words = decoded.split([';', '/']).filter_map(|part| part.rsplit_once(':'));
    words.map(|(_, word)| word.trim()).find(|word| is_verb(word)).map(Into::into)
}

fn is_verb(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphabetic())
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}
