//! Removes secrets from what a target sends back (P1).
//!
//! One regular expression knows each secret as it is, in any letter case; with any of its characters
//! percent-, JSON- or HTML-escaped; in hex; and in base64 at any offset. A reply costs one pass.

use std::borrow::Cow;

use base64::prelude::*;
use regex::bytes::{NoExpand, Regex, RegexBuilder};
use writgate_core::{text::excerpt, value::Failure};

const REPLACEMENT: &[u8] = b"[redacted]";
const MAX_SECRET_BYTES: usize = 16 * 1024;
const MAX_PATTERN_BYTES: usize = 256 * 1024 * 1024;
/// A shorter piece of base64 says next to nothing of a secret, and would match by chance.
const MIN_BASE64_CHARS: usize = 6;
const EXCERPT_CHARS: usize = 300;

/// Not `Debug`: the pattern spells the secrets out.
pub(crate) struct Scrubber(Option<Regex>);

impl Scrubber {
    pub(crate) fn new<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Result<Self, Failure> {
        let too_long = || {
            Failure::new("credential-invalid", "a secret may have 16 KiB at most; check its file")
        };
        let mut secrets: Vec<_> =
            secrets.into_iter().map(str::trim).filter(|secret| !secret.is_empty()).collect();
        // The first alternative that matches wins, so a secret must stand before any that it starts with.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        match secrets.first() {
            None => return Ok(Self(None)),
            Some(longest) if longest.len() > MAX_SECRET_BYTES => return Err(too_long()),
            Some(_) => {}
        }
        let forms: Vec<_> = secrets.into_iter().flat_map(forms).collect();
        let mut pattern = RegexBuilder::new(&forms.join("|"));
        pattern.unicode(false).case_insensitive(true).size_limit(MAX_PATTERN_BYTES);
        // The library's error would quote the pattern.
        pattern.build().map(|pattern| Self(Some(pattern))).map_err(|_| too_long())
    }

    pub(crate) fn bytes(&self, bytes: Vec<u8>) -> Vec<u8> {
        match self.0.as_ref().map(|pattern| pattern.replace_all(&bytes, NoExpand(REPLACEMENT))) {
            Some(Cow::Owned(scrubbed)) => scrubbed,
            _ => bytes,
        }
    }

    pub(crate) fn text(&self, text: impl Into<Vec<u8>>) -> String {
        String::from_utf8(self.bytes(text.into()))
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
    }

    /// For a message. It is cut only after scrubbing, or half a secret could remain.
    pub(crate) fn excerpt(&self, text: impl Into<Vec<u8>>) -> String {
        short(&self.text(text))
    }
}

/// The start of a target's words, already scrubbed, on one line.
pub(crate) fn short(text: &str) -> String {
    let words: Vec<_> = text.split_whitespace().take(EXCERPT_CHARS).collect();
    excerpt(&words.join(" "), EXCERPT_CHARS)
}

fn forms(secret: &str) -> Vec<String> {
    let mut forms = vec![secret.chars().map(escapable).collect(), hex::encode(secret)];
    for offset in 0..3_usize {
        let shifted = [&[0; 2][..offset], secret.as_bytes()].concat();
        // The characters at either end also hold bits of whatever stands beside the secret.
        let (start, end) = ((offset * 8).div_ceil(6), shifted.len() * 8 / 6);
        if end >= start + MIN_BASE64_CHARS {
            let digit = |digit| match digit {
                '+' => format!("(?:-|{})", escapable('+')),
                '/' => format!("(?:_|{})", escapable('/')),
                other => other.to_string(),
            };
            forms.push(
                BASE64_STANDARD.encode(shifted).chars().take(end).skip(start).map(digit).collect(),
            );
        }
    }
    forms
}

/// A pattern for one character, as it is or escaped. The longer forms come first, for `%` and `\`.
fn escapable(character: char) -> String {
    let utf8 = character.to_string().into_bytes();
    let mut forms = vec![
        utf8.iter().map(|byte| format!("%(?:25)?{byte:02x}")).collect(),
        character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!(r"\\+u{unit:04x}")).collect(),
    ];
    let raw: String = utf8.iter().map(|byte| format!(r"\x{byte:02x}")).collect();
    if !character.is_ascii_alphanumeric() {
        let code = u32::from(character);
        forms.push(format!("&#0*{code};|&#x0*{code:x};"));
    }
    forms.extend(match character {
        '/' | '\\' => Some(format!(r"\\+{raw}")),
        '"' => Some(r#"\\+"|&quot;"#.into()),
        '\'' => Some(r"\\+'|&apos;".into()),
        '&' => Some("&amp;".into()),
        '<' => Some("&lt;".into()),
        '>' => Some("&gt;".into()),
        ' ' => Some(r"\+".into()),
        '\t' => Some(r"\\+t".into()),
        '\n' => Some(r"\\+n".into()),
        '\r' => Some(r"\\+r".into()),
        _ => None,
    });
    forms.push(raw);
    format!("(?:{})", forms.join("|"))
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

    use super::*;

    const SECRET: &str = "s3/cr+t \"k\\é>?~&y%=";

    fn scrub(text: &str) -> String {
        Scrubber::new([SECRET]).unwrap().text(text)
    }

    #[test]
    fn a_secret_is_removed_in_every_escaped_form() {
        let percent = utf8_percent_encode(SECRET, NON_ALPHANUMERIC).to_string();
        let json = serde_json::to_string(SECRET).unwrap().trim_matches('"').to_owned();
        for form in [
            SECRET.to_owned(),
            SECRET.to_ascii_uppercase(),
            percent.to_lowercase(),
            percent.replace('%', "%25"),
            url::form_urlencoded::byte_serialize(SECRET.as_bytes()).collect(),
            SECRET.bytes().map(|byte| format!("%{byte:02X}")).collect(),
            json.replace('/', "\\/").replace('>', "\\u003e").replace('é', "\\u00E9"),
            serde_json::to_string(&json).unwrap().trim_matches('"').to_owned(),
            SECRET.replace('&', "&amp;").replace('>', "&gt;").replace('"', "&#34;"),
            hex::encode_upper(SECRET),
            percent,
            json,
        ] {
            assert_eq!(scrub(&format!("a {form} b {form}")), "a [redacted] b [redacted]", "{form}");
        }
    }

    #[test]
    fn a_secret_is_removed_from_base64_at_any_offset() {
        for before in ["", "a", "ab", "Bearer ", "user:"] {
            for after in ["", "x", "xy"] {
                let plain = format!("{before}{SECRET}{after}");
                for encoded in
                    [BASE64_STANDARD.encode(&plain), BASE64_URL_SAFE_NO_PAD.encode(&plain)]
                {
                    let left = scrub(&encoded).replace("[redacted]", "").replace('=', "");
                    assert!(
                        left.len() <= (before.len() + after.len()) * 8 / 6 + 2,
                        "{plain}: {left}"
                    );
                }
            }
        }
    }

    #[test]
    fn other_text_is_left_alone() {
        let text = r#"{"name":"s3/cr","note":"é %41 \u0041"}"#;
        assert_eq!(scrub(text), text);
    }

    #[test]
    fn an_excerpt_never_ends_in_half_a_secret() {
        let text = format!("{}{SECRET}", "x".repeat(EXCERPT_CHARS - 5));
        assert!(Scrubber::new([SECRET]).unwrap().excerpt(text).ends_with("x[reda…"));
    }

    #[test]
    fn a_token_as_long_as_a_large_jwt_is_removed_and_a_longer_one_refused() {
        let token: String = (0..1000).map(|n| format!("{n:03}.")).collect();
        assert_eq!(
            Scrubber::new([token.as_str()]).unwrap().text(format!("<{token}>")),
            "<[redacted]>"
        );
        assert_eq!(
            Scrubber::new([token.repeat(5).as_str()]).err().unwrap().code,
            "credential-invalid"
        );
    }
}
