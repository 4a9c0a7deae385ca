//! Text for people: other people's words made safe to show, and suggestions for misspelt names.

use std::borrow::Cow;

/// One line in which every control, bidirectional or invisible character stands as an escape.
pub fn visible(text: &str) -> Cow<'_, str> {
    escape(text, false)
}

/// Like [`visible`], but line breaks and tabs stay as they are.
pub fn visible_lines(text: &str) -> Cow<'_, str> {
    escape(text, true)
}

/// The start of [`visible`] text, for a message that quotes what it refuses.
pub fn excerpt(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", visible(&text[..end])),
        None => visible(text).into_owned(),
    }
}

fn escape(text: &str, keep_lines: bool) -> Cow<'_, str> {
    let hides = |c: char| c.is_control() && !(keep_lines && matches!(c, '\n' | '\t'));
    if !text.contains(hides) {
        return text.into();
    }
    text.chars().map(|c| if hides(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

/// The known name that `typed` was most likely meant to be, if any is close.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed: String = typed.chars().take(100).flat_map(char::to_lowercase).collect();
    known
        .into_iter()
        .map(|name| (strsim::normalized_damerau_levenshtein(&typed, &name.to_lowercase()), name))
        .filter(|(likeness, _)| *likeness >= 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}
