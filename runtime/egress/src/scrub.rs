//! Finds secrets in what a target sends back (P1).
//!
//! Whatever holds one is withheld whole. With only the secret cut out, the rest would be a false
//! account of the target, and would spell the secret out to whoever knows what stood there.
//!
//! One regular expression knows each secret as it is, in any letter case; with any of its characters
//! percent-, JSON- or HTML-escaped; in hex; and in base64 at any offset. A reply costs one pass.

use base64::prelude::*;
use regex::bytes::{Regex, RegexBuilder};
use writgate_core::{code::Code, text::excerpt, value::Failure};

const LEFT_OUT: &str = "(its words are left out)";
const MAX_SECRET_BYTES: usize = 16 * 1024;
const MAX_PATTERN_BYTES: usize = 256 * 1024 * 1024;
/// A shorter piece of base64 says next to nothing of a secret, and would match by chance.
const MIN_BASE64_CHARS: usize = 6;
const EXCERPT_CHARS: usize = 300;

/// Not `Debug`: the pattern spells the secrets out.
#[derive(Clone, Default)]
pub(crate) struct Scrubber(Option<Regex>);

impl Scrubber {
    pub(crate) fn new<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Result<Self, Failure> {
        let too_long = || {
            Failure::new(
                Code::CredentialInvalid,
                "a secret may have 16 KiB at most; check its file",
            )
        };
        let secrets: Vec<_> =
            secrets.into_iter().map(str::trim).filter(|secret| !secret.is_empty()).collect();
        match secrets.iter().map(|secret| secret.len()).max() {
            None => return Ok(Self(None)),
            Some(longest) if longest > MAX_SECRET_BYTES => return Err(too_long()),
            Some(_) => {}
        }
        let forms: Vec<_> = secrets.into_iter().flat_map(forms).collect();
        let mut pattern = RegexBuilder::new(&forms.join("|"));
        pattern.unicode(false).case_insensitive(true).size_limit(MAX_PATTERN_BYTES);
        // The library's error would quote the pattern.
        pattern.build().map(|pattern| Self(Some(pattern))).map_err(|_| too_long())
    }

    pub(crate) fn finds_secret(&self, bytes: impl AsRef<[u8]>) -> bool {
        self.0.as_ref().is_some_and(|pattern| pattern.is_match(bytes.as_ref()))
    }

    /// A target's words, for a message. They are searched before they are cut, or half a secret could remain.
    pub(crate) fn excerpt(&self, text: impl AsRef<str>) -> String {
        if self.finds_secret(text.as_ref()) { LEFT_OUT.into() } else { short(text.as_ref()) }
    }
}

/// Whether ordinary data could hold it by chance, or an agent could find it by trying.
pub(crate) fn is_guessable(secret: &str) -> bool {
    let secret = secret.trim();
    let is_words = secret.chars().all(|each| each.is_lowercase() || " -_.".contains(each));
    secret.chars().count() < if is_words { 24 } else { 12 }
}

/// The start of a target's words, which hold no secret, on one line.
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

/// A pattern for one character, as it is or escaped.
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

    fn is_found_in(text: &str) -> bool {
        Scrubber::new([SECRET]).unwrap().finds_secret(text)
    }

    #[test]
    fn a_secret_is_found_in_every_escaped_form() {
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
            assert!(is_found_in(&format!("a {form} b")), "{form}");
        }
    }

    #[test]
    fn a_secret_is_found_in_base64_at_any_offset() {
        for before in ["", "a", "ab", "Bearer ", "user:"] {
            for after in ["", "x", "xy"] {
                let plain = format!("{before}{SECRET}{after}");
                for encoded in
                    [BASE64_STANDARD.encode(&plain), BASE64_URL_SAFE_NO_PAD.encode(&plain)]
                {
                    assert!(is_found_in(&encoded), "{plain}");
                }
            }
        }
    }

    #[test]
    fn other_text_is_left_alone() {
        let text = r#"{"name":"s3/cr","note":"é %41 \u0041"}"#;
        assert!(!is_found_in(text));
    }

    #[test]
    fn an_excerpt_shows_neither_half_a_secret_nor_what_stood_around_it() {
        let text = format!("{}{SECRET}", "x".repeat(EXCERPT_CHARS - 5));
        assert_eq!(Scrubber::new([SECRET]).unwrap().excerpt(text), LEFT_OUT);
    }

    #[test]
    fn a_token_as_long_as_a_large_jwt_is_found_and_a_longer_one_refused() {
        let token: String = (0..1000).map(|n| format!("{n:03}.")).collect();
        assert!(Scrubber::new([token.as_str()]).unwrap().finds_secret(format!("<{token}>")));
        assert_eq!(
            Scrubber::new([token.repeat(5).as_str()]).err().unwrap().code,
            Code::CredentialInvalid
        );
    }
}
