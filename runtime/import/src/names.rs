//! An API's names and prose, made fit for WIT, TOML and expressions.
//!
//! Invariant: nothing that leaves here can close a string, a comment or an expression, or open an
//! annotation.

use writgate_core::text::paragraph;

/// Of a description that agents are shown.
const MAX_PROSE_CHARS: usize = 160;
const MAX_NAME_BYTES: usize = 100;

/// The lower-case words of `issueID`, `issue_id` or `Issue-Id`.
pub(crate) fn words(name: &str) -> Vec<String> {
    let mut words = Vec::<String>::new();
    for piece in name.split(|c: char| !c.is_ascii_alphanumeric()) {
        let bytes = piece.as_bytes();
        for (at, letter) in bytes.iter().enumerate() {
            let rest = &bytes[at + 1..];
            let is_plural = rest.first() == Some(&b's') && !rest.get(1).is_some_and(is_lower);
            let starts_word = at == 0
                || letter.is_ascii_uppercase()
                    && (!bytes[at - 1].is_ascii_uppercase()
                        || rest.first().is_some_and(is_lower) && !is_plural);
            // A word in WIT starts with a letter.
            if starts_word && !letter.is_ascii_digit() || words.is_empty() {
                words.push(if letter.is_ascii_digit() { "n".into() } else { String::new() });
            }
            if let Some(word) = words.last_mut() {
                word.push(char::from(letter.to_ascii_lowercase()));
            }
        }
    }
    words
}

fn is_lower(letter: &u8) -> bool {
    letter.is_ascii_lowercase()
}

pub(crate) fn snake(name: &str) -> String {
    words(name).join("_")
}

/// Two names with the same letters are one name to agents, and to the host.
pub(crate) fn letters(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

pub(crate) fn last_word(name: &str) -> String {
    words(name).pop().unwrap_or_default()
}

/// Whether `word` stands in a list that spaces divide.
pub(crate) fn among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|each| each == word)
}

pub(crate) fn singular(word: &str) -> &str {
    match word.strip_suffix('s') {
        Some(stem) if !stem.ends_with(['s', 'u']) => stem,
        _ => word,
    }
}

/// Whether a path's parameter of this name is a branch, a file or the like.
pub(crate) fn may_hold_slashes(name: &str) -> bool {
    name.starts_with('+') || among(&last_word(name), "branch ref path filepath dir tag")
}

/// Whether an API's name for a field can be written as it stands into every file.
pub(crate) fn is_plain(name: &str) -> bool {
    let is_fit = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.:$@/[]+~ ".contains(&byte);
    name.len() <= MAX_NAME_BYTES && name.bytes().all(is_fit) && !letters(name).is_empty()
}

/// The first sentence of a description, as one short line of text.
pub(crate) fn prose(text: &str) -> String {
    let start: String = text.trim_start().chars().take(4 * MAX_PROSE_CHARS).collect();
    let line = paragraph(&without_links(start.split("\n\n").next().unwrap_or_default()));
    let is_end = |at: &usize| !["e.g", "i.e", "etc"].iter().any(|it| line[..*at].ends_with(it));
    let end = line.match_indices(". ").map(|(at, _)| at).find(is_end);
    let sentence = line[..end.map_or(line.len(), |at| at + 1)].replace('@', "(at)");
    let sentence = sentence.replace('{', "(").replace('}', ")");
    match sentence.char_indices().nth(MAX_PROSE_CHARS) {
        Some((end, _)) => format!("{}…", sentence[..end].trim_end()),
        None => sentence,
    }
}

/// Keeps the words of Markdown links and of the commonest HTML, and drops the rest.
fn without_links(text: &str) -> String {
    let mut text = text.to_owned();
    for tag in ["<p>", "</p>", "<code>", "</code>", "</a>", "<em>", "</em>", "**"] {
        text = text.replace(tag, "");
    }
    for (open, close) in [("<a ", '>'), ("](", ')')] {
        while let Some((start, length)) =
            text.find(open).and_then(|start| Some((start, text[start..].find(close)?)))
        {
            text.replace_range(start..=start + length, "");
            if let Some(bracket) = text[..start].rfind('[').filter(|_| close == ')') {
                text.remove(bracket);
            }
        }
    }
    text
}

/// `base.a.b`, or `base['a-b']` where a key is no identifier. The keys are [plain](is_plain).
pub(crate) fn access(base: &str, keys: &[impl AsRef<str>]) -> String {
    keys.iter().map(AsRef::as_ref).fold(base.into(), |base, key| {
        let is_identifier = !key.starts_with(|c: char| c.is_ascii_digit())
            && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if is_identifier { format!("{base}.{key}") } else { format!("{base}['{key}']") }
    })
}

/// A text as an expression.
pub(crate) fn literal(text: &str) -> String {
    let mut written = String::from("'");
    for c in text.chars() {
        if c == ' ' || c.is_ascii_graphic() && !"'\"\\{}".contains(c) {
            written.push(c);
        } else {
            written.extend(c.encode_utf16(&mut [0; 2]).iter().map(|it| format!("\\u{it:04x}")));
        }
    }
    written + "'"
}

pub(crate) fn template(expression: &str) -> String {
    format!("{{{{ {expression} }}}}")
}
