//! The parts of a mail's header, in forms that a recipient reads just as policy and people did.

use base64::prelude::*;

use crate::Format;

/// A header's line may have 998 bytes, and an id cannot be folded.
const MAX_MESSAGE_ID_BYTES: usize = 900;
/// What fits on a line of 78 after `Subject: `.
const MAX_PLAIN_SUBJECT_BYTES: usize = 69;
/// As an encoded word after `Subject: `, this many bytes stay within RFC 2047's 76 a line.
const ENCODED_WORD_BYTES: usize = 39;

/// One id in angle brackets, with nothing in it that could end it or its header. RFC 5322 also
/// asks for an `@`, which not every mail that one may want to answer has.
pub fn is_message_id(text: &str) -> bool {
    let inner = text.strip_prefix('<').and_then(|rest| rest.strip_suffix('>'));
    let is_allowed = |byte: u8| byte.is_ascii_graphic() && !b"<>".contains(&byte);
    text.len() <= MAX_MESSAGE_ID_BYTES
        && inner.is_some_and(|inner| !inner.is_empty() && inner.bytes().all(is_allowed))
}

/// The value of a `Subject` header that decodes to exactly `subject`: printable ASCII, folded.
///
/// Mail programs decode whatever looks like an encoded word, and drop spaces at the ends and
/// between such words. So any subject that is not short and plain is encoded whole.
pub fn encode_subject(subject: &str) -> String {
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_graphic());
    if subject.len() <= MAX_PLAIN_SUBJECT_BYTES
        && subject.split(' ').all(is_word)
        && !subject.contains("=?")
    {
        return subject.into();
    }
    let (mut words, mut rest) = (Vec::new(), subject);
    while !rest.is_empty() {
        let word;
        (word, rest) = rest.split_at(rest.floor_char_boundary(ENCODED_WORD_BYTES));
        words.push(format!("=?utf-8?b?{}?=", BASE64_STANDARD.encode(word)));
    }
    words.join("\r\n ")
}

/// What an operator wrote as the name that Writgate gives in `EHLO`, in its normal form.
pub fn check_ehlo_name(written: &str) -> Result<String, &'static str> {
    host_name(written).ok_or("write this machine's name, like \"gateway.example.com\"")
}

/// The domain of a mail address, in the form that `EHLO` takes.
pub fn domain_of(address: &str) -> Option<String> {
    host_name(address.rsplit_once('@')?.1)
}

fn host_name(text: &str) -> Option<String> {
    Format::DnsName.normalise(text).filter(|name| !name.contains('*'))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_sender_has_one_normal_form() {
        for (written, normal) in [
            (" Help@Example.COM ", Some("help@example.com")),
            ("<help@example.com>", Some("help@example.com")),
            ("Büro Support<Help@example.com>", Some("Büro Support <help@example.com>")),
            (r#""Support" <a@b.test>"#, Some("Support <a@b.test>")),
            ("Acme, Inc. <a@b.test>", Some(r#""Acme, Inc." <a@b.test>"#)),
            (r#""The \"A\" <team>" <a@b.test>"#, Some(r#""The \"A\" <team>" <a@b.test>"#)),
            ("A <a@b.test>, B <b@b.test>", None),
            ("a@b.test, B <b@b.test>", None),
            ("A\r\nBcc: c <a@b.test>", None),
            ("Support <help>", None),
        ] {
            assert_eq!(Format::Mailbox.normalise(written).as_deref(), normal, "{written}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_subject_decodes_to_itself(subject in "(=\\?|\\?=|[a ü👋\r\n]){0,60}") {
            let encoded = encode_subject(&subject);
            let mut decoded = String::new();
            for line in encoded.split("\r\n ") {
                prop_assert!(line.len() <= MAX_PLAIN_SUBJECT_BYTES && line.trim() == line);
                prop_assert!(line.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
                decoded += &match line.strip_prefix("=?utf-8?b?") {
                    Some(word) => {
                        let bytes = BASE64_STANDARD.decode(word.trim_end_matches("?="));
                        String::from_utf8(bytes.unwrap()).unwrap()
                    }
                    None => line.replace("=?", "what a reader would decode"),
                };
            }
            prop_assert_eq!(decoded, subject);
        }
    }
}
