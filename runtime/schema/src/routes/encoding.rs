//! Encodes a guest's path and query.
//!
//! Invariant: a segment stays one segment, also at a target that decodes before it routes, and a
//! URL parser finds nothing in the result to normalise.

use percent_encoding::{
    AsciiSet, NON_ALPHANUMERIC, PercentEncode, percent_decode_str, utf8_percent_encode,
};
use writgate_core::{code::Code, text::excerpt, value::Failure};

/// What common servers and proxies take in a request line.
const MAX_TARGET_BYTES: usize = 8000;

const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const IN_SEGMENT: &AsciiSet = &IN_QUERY.remove(b':').remove(b'@');

/// An empty last segment gives a trailing slash.
pub(super) fn path<'a>(segments: impl Iterator<Item = &'a str>) -> Result<String, Failure> {
    let (mut path, mut segments) = (String::from("/"), segments.peekable());
    while let Some(text) = segments.next() {
        within_limit(path.len() + text.len())?;
        match segments.peek() {
            Some(_) => path += &(piece(text, text)? + "/"),
            None if text.is_empty() => {}
            None => path += &piece(text, text)?,
        }
    }
    Ok(path)
}

/// One segment, which is `value` or stands between two of its slashes.
pub(super) fn piece(text: &str, value: &str) -> Result<String, Failure> {
    segment(text).map(|encoded| encoded.to_string()).map_err(|reason| {
        let message = format!("`{}` cannot stand in a path: {reason}", excerpt(value, 60));
        Failure::new(Code::InvalidPath, message)
    })
}

pub(super) fn segment(text: &str) -> Result<PercentEncode<'_>, &'static str> {
    check_segment(text)?;
    // Behind a proxy that decodes, a target decodes a second time.
    check_segment(&percent_decode_str(text).decode_utf8_lossy())?;
    Ok(utf8_percent_encode(text, IN_SEGMENT))
}

fn check_segment(text: &str) -> Result<(), &'static str> {
    // Many servers turn `%2F` and `%5C` into separators before they route.
    if text.contains(['/', '\\']) {
        return Err("a segment cannot hold a slash or a backslash");
    }
    if text.contains(char::is_control) {
        return Err("a segment cannot hold a control character");
    }
    // Some drop what follows a `;`, or trailing spaces, before they resolve `..`.
    let name = text.split(';').next().unwrap_or_default();
    if name.bytes().all(|byte| b". ".contains(&byte)) {
        return Err("a segment cannot be empty or only dots");
    }
    Ok(())
}

pub(super) fn with_query(
    mut target: String,
    query: &[(String, String)],
) -> Result<String, Failure> {
    for (index, (name, value)) in query.iter().enumerate() {
        within_limit(target.len() + name.len() + value.len())?;
        target.push(if index == 0 { '?' } else { '&' });
        target.extend(utf8_percent_encode(name, IN_QUERY));
        target.push('=');
        target.extend(utf8_percent_encode(value, IN_QUERY));
    }
    within_limit(target.len())?;
    Ok(target)
}

pub(super) fn within_limit(length: usize) -> Result<(), Failure> {
    if length > MAX_TARGET_BYTES {
        let message =
            format!("path and query are longer than the limit of {MAX_TARGET_BYTES} bytes");
        return Err(Failure::new(Code::InvalidPath, message));
    }
    Ok(())
}
