//! Reads the argument of `@one-of`: items between commas, each bare or a JSON string.

use writgate_core::text::excerpt;

use super::Mistake;

/// The first parenthesis that closes and does not stand in a JSON string.
pub(super) fn closing_parenthesis(inside: &str) -> Option<usize> {
    unquoted(inside).find(|(_, c)| *c == ')').map(|(at, _)| at)
}

pub(super) fn parse(text: &str) -> Result<Vec<String>, Mistake> {
    let commas = unquoted(text).filter(|(_, c)| *c == ',').map(|(at, _)| at);
    let (mut choices, mut start) = (Vec::new(), 0);
    let mut seen = std::collections::HashSet::new();
    for end in commas.chain([text.len()]) {
        let item = text[start..end].trim();
        start = end + 1;
        let choice = match item {
            _ if item.starts_with('"') => serde_json::from_str::<String>(item).ok(),
            _ if item.is_empty() || item.contains(['"', '(']) => None,
            _ => Some(item.to_owned()),
        };
        let choice = choice.ok_or_else(|| {
            Mistake::new(
                format!("`@one-of` cannot read the choice `{}`", excerpt(item, 60)),
                "put commas between the choices, and write one that is empty or has a comma, a \
                 quote or a parenthesis as a JSON string: `@one-of(open, \"a, b\")`",
            )
        })?;
        if !seen.insert(choice.clone()) {
            let message = format!("`@one-of` has `{}` twice", excerpt(item, 60));
            return Err(Mistake::new(message, "keep one of them"));
        }
        choices.push(choice);
    }
    Ok(choices)
}

fn unquoted(text: &str) -> impl Iterator<Item = (usize, char)> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    text.char_indices().filter(move |(_, c)| {
        match c {
            _ if is_escaped => is_escaped = false,
            '\\' if is_quoted => is_escaped = true,
            '"' => is_quoted = !is_quoted,
            _ => {}
        }
        !is_quoted
    })
}
