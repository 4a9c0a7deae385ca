//! A TXT record's text in zone-file form (RFC 1035, section 5.1), and back.

/// The most bytes that one of a record's strings holds.
const MAX_STRING: usize = 255;

pub(crate) fn is_quoted(text: &str) -> bool {
    text.len() > 1 && text.starts_with('"') && text.ends_with('"')
}

pub(crate) fn quote(text: &str) -> String {
    let escape = |byte: &u8| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(*byte)),
        b' '..=b'~' => char::from(*byte).to_string(),
        _ => format!("\\{byte:03}"),
    };
    let string = |bytes: &[u8]| format!("\"{}\"", bytes.iter().map(escape).collect::<String>());
    text.as_bytes().chunks(MAX_STRING).map(string).collect::<Vec<_>>().join(" ")
}

/// Joins the strings, as SPF and DKIM do. `None` if the content is not in zone-file form.
pub(crate) fn unquote(content: &str) -> Option<String> {
    let (mut text, mut inside) = (Vec::new(), false);
    let mut bytes = content.bytes();
    while let Some(byte) = bytes.next() {
        match (inside, byte) {
            (_, b'"') => inside = !inside,
            (false, b' ') => {}
            (false, _) => return None,
            (true, b'\\') => text.push(match bytes.next()? {
                digit @ b'0'..=b'9' => {
                    str::from_utf8(&[digit, bytes.next()?, bytes.next()?]).ok()?.parse().ok()?
                }
                escaped => escaped,
            }),
            (true, _) => text.push(byte),
        }
    }
    String::from_utf8(text).ok().filter(|_| !inside)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_escaped_and_split_by_its_bytes_and_comes_back_whole() {
        let a = |count| "a".repeat(count);
        for (text, content) in [
            ("v=spf1 -all".to_owned(), r#""v=spf1 -all""#.to_owned()),
            ("a \"b\" \\ ;\n".to_owned(), r#""a \"b\" \\ ;\010""#.to_owned()),
            (a(255), format!(r#""{}""#, a(255))),
            (a(256), format!(r#""{}" "a""#, a(255))),
            (a(254) + "é", format!(r#""{}\195" "\169""#, a(254))),
            (a(254) + "\"b", format!(r#""{}\"" "b""#, a(254))),
        ] {
            assert_eq!(quote(&text), content);
            assert_eq!(unquote(&content), Some(text));
        }
    }

    #[test]
    fn what_is_not_in_zone_file_form_is_not_guessed_at() {
        for content in ["bare", r#""open"#, r#""\999""#, r#""\1"#, r#""\255""#] {
            assert_eq!(unquote(content), None, "{content}");
        }
    }
}
