//! The path of an HTTP route, and which encoded paths it covers.

use percent_encoding::percent_decode_str;
use writgate_core::text::visible;

use super::encoding;

/// A path in which `*` stands for one segment. It is kept encoded; no encoded value holds a `*`.
///
/// Many APIs read `42:cancel` as the method `cancel` of `42`, so `*` covers no value that ends like
/// that. `*:cancel` covers that one method, and `*:*` every value.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
#[display("{}", visible(&percent_decode_str(_0).decode_utf8_lossy()))]
pub struct PathPattern(String);

impl PathPattern {
    pub(super) fn parse(written: &str) -> Result<Self, &'static str> {
        let segments =
            written.strip_prefix('/').ok_or("a path starts with `/` and names no host")?;
        if written.contains(['?', '#']) {
            return Err("a route has no query; the handler adds that to its request");
        }
        if written.contains(['{', '}']) || written.contains("/:") {
            return Err("write `*` for a segment that varies");
        }
        if written.contains('%') {
            return Err("write the path as it reads; the host encodes it");
        }
        let mut pattern = String::new();
        let mut segments = segments.split('/').peekable();
        while let Some(segment) = segments.next() {
            pattern.push('/');
            match segment {
                "*" | "*:*" => pattern.push_str(segment),
                "" if segments.peek().is_none() => {}
                _ if segment.strip_prefix("*:").is_some_and(is_verb) => pattern.push_str(segment),
                _ if segment.contains('*') => {
                    return Err("`*` stands for one whole segment, alone or as in `*:cancel`");
                }
                _ => pattern.extend(encoding::segment(segment)?),
            }
        }
        Ok(Self(pattern))
    }

    pub(super) fn matches(&self, encoded: &str) -> bool {
        let mut segments = encoded.split('/');
        let same = self.0.split('/').all(|expected| {
            segments.next().is_some_and(|found| match expected {
                "*" => !found.is_empty() && custom_method(found).is_none(),
                "*:*" => !found.is_empty(),
                _ => match expected.strip_prefix('*') {
                    Some(verb) => found.strip_suffix(verb).is_some_and(|id| !id.is_empty()),
                    None => found == expected,
                },
            })
        });
        same && segments.next().is_none()
    }
}

/// The word after an encoded segment's last colon, as a target may come to read it: decoded twice
/// behind a proxy, and without what follows a `;`.
pub(super) fn custom_method(segment: &str) -> Option<String> {
    if !segment.contains([':', '%']) {
        return None;
    }
    let once = percent_decode_str(segment).decode_utf8_lossy();
    let twice = percent_decode_str(&once).decode_utf8_lossy();
    let words = twice.split(';').filter_map(|part| part.rsplit_once(':'));
    words.map(|(_, word)| word.trim()).find(|word| is_verb(word)).map(Into::into)
}

fn is_verb(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphabetic())
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}
