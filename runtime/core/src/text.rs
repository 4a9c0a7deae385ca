//! Text for people: other people's words made safe to show, and suggestions for misspelt names.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;

/// How much of a name or an id that an agent wrote is quoted back to it.
pub const QUOTED_CHARS: usize = 100;

/// Characters that show nothing of their own, or that change how their neighbours show.
static HIDDEN: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(
        r"(?x)[ \p{Control} \p{Line_Separator} \p{Paragraph_Separator} \p{Private_Use}
                \p{Default_Ignorable_Code_Point} \p{Noncharacter_Code_Point} \u{2800}
                [\p{Format} -- \p{Prepended_Concatenation_Mark}] ]",
    )
});

/// The letters and marks of the scripts whose spelling needs U+200C or U+200D.
static JOINING: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(
        r"(?x)[ [\p{Letter} \p{Mark}] && [
            \p{sc=Arabic} \u{0640} \u{064B}-\u{0655} \u{0670} \p{sc=Syriac} \p{sc=Nko}
            \p{sc=Devanagari} \p{sc=Bengali} \p{sc=Gurmukhi} \p{sc=Gujarati} \p{sc=Oriya}
            \p{sc=Tamil} \p{sc=Telugu} \p{sc=Kannada} \p{sc=Malayalam} \p{sc=Sinhala}
            \p{sc=Myanmar} \p{sc=Khmer} \p{sc=Mongolian}
        ] -- \p{Default_Ignorable_Code_Point} ]",
    )
});

static PICTOGRAPH: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(r"[\p{Extended_Pictographic}\p{Emoji_Modifier}]"));

const NON_JOINER: char = '\u{200C}';
const JOINER: char = '\u{200D}';
const TEXT_STYLE: char = '\u{FE0E}';
const EMOJI_STYLE: char = '\u{FE0F}';
const KEYCAP: char = '\u{20E3}';
const BLACK_FLAG: char = '\u{1F3F4}';

/// The flags of England, Scotland and Wales. Any other run of tags can spell a hidden message.
const FLAG_TAGS: [&str; 3] = [
    "\u{E0067}\u{E0062}\u{E0065}\u{E006E}\u{E0067}\u{E007F}",
    "\u{E0067}\u{E0062}\u{E0073}\u{E0063}\u{E0074}\u{E007F}",
    "\u{E0067}\u{E0062}\u{E0077}\u{E006C}\u{E0073}\u{E007F}",
];

/// For a pattern that is written in the source.
#[expect(clippy::expect_used, reason = "the source is a literal, and tests compile each one")]
pub fn fixed_regex(source: &'static str) -> Regex {
    Regex::new(source).expect("a valid regular expression")
}

/// One line in which every control, bidirectional or invisible character stands as an escape.
///
/// Joiners and selectors stay where a word or an emoji is spelt with them.
pub fn visible(text: &str) -> Cow<'_, str> {
    escape(text, false)
}

/// Such as "1 step" and "2 steps".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Like [`visible`], but line breaks (LF and CRLF) and tabs stay as they are.
pub fn visible_lines(text: &str) -> Cow<'_, str> {
    escape(text, true)
}

/// A file's text, for showing a place in it: what [`visible_lines`] would escape becomes a mark of
/// as many bytes, so that every offset stays.
pub fn visible_in_place(text: &str) -> String {
    let (mut shown, mut searched) = (text.to_owned(), 0);
    while let Some(hidden) = HIDDEN.find_at(text, searched) {
        let (before, rest) = text.split_at(hidden.start());
        let harmless = harmless_length(before, rest, true);
        if harmless.is_none() {
            let mark = if hidden.len() == 3 { "\u{fffd}".into() } else { "?".repeat(hidden.len()) };
            shown.replace_range(hidden.range(), &mark);
        }
        searched = hidden.start() + harmless.unwrap_or(hidden.len());
    }
    shown
}

/// Whether a file starts with the mark of UTF-16, as what `>` writes in Windows PowerShell does.
pub fn is_utf16(bytes: &[u8]) -> bool {
    matches!(bytes, [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..])
}

/// Names what came with copied text in the line at `offset`: CR as its line end, a code fence, or a
/// character that only looks right.
pub fn copying_artefact(text: &str, offset: usize) -> Option<String> {
    let (before, rest) = text.split_at_checked(offset)?;
    let line = [before.rsplit('\n').next()?, rest.split('\n').next()?].concat();
    if line.trim_end().contains('\r') {
        return Some("its lines end in CR alone; save the file with LF or CRLF".into());
    }
    if line.trim_start().starts_with("```") {
        return Some("this line is a Markdown code fence; delete it, and its partner".into());
    }
    line.chars().find_map(|each| {
        let what = match each {
            '“' | '”' | '„' | '‘' | '’' => "a curly quote",
            '\u{1b}' => "a terminal's colour code",
            _ if each.is_whitespace() && !each.is_ascii() => "an unusual space",
            _ => return None,
        };
        Some(format!("this line holds {what} (U+{:04X}); type it again", u32::from(each)))
    })
}

/// The start of [`visible`] text, for a message that quotes what it refuses.
pub fn excerpt(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", visible(&text[..end])),
        None => visible(text).into_owned(),
    }
}

/// An author's wrapped prose as one [`visible`] line.
pub fn paragraph(text: &str) -> String {
    visible(&text.split_whitespace().collect::<Vec<_>>().join(" ")).into_owned()
}

fn escape(text: &str, keep_lines: bool) -> Cow<'_, str> {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.into();
    }
    let mut shown = String::new();
    let (mut copied, mut searched) = (0, 0);
    while let Some(hidden) = HIDDEN.find_at(text, searched) {
        let (before, rest) = text.split_at(hidden.start());
        if let Some(length) = harmless_length(before, rest, keep_lines) {
            searched = hidden.start() + length;
        } else {
            shown.push_str(&before[copied..]);
            shown.extend(hidden.as_str().escape_default());
            (copied, searched) = (hidden.end(), hidden.end());
        }
    }
    if copied == 0 { text.into() } else { (shown + &text[copied..]).into() }
}

/// `rest` starts with a hidden character. Says how many of its bytes belong where they stand.
fn harmless_length(before: &str, rest: &str, keep_lines: bool) -> Option<usize> {
    let is = |class: &Regex, c: Option<char>| {
        c.is_some_and(|c| class.is_match(c.encode_utf8(&mut [0; 4])))
    };
    let mut following = rest.chars();
    let (previous, hidden, next) =
        (before.chars().next_back(), following.next()?, following.next());
    let within_word = || is(&JOINING, previous) && is(&JOINING, next);
    let harmless = match hidden {
        '\n' | '\t' => keep_lines,
        '\r' => keep_lines && next == Some('\n'),
        NON_JOINER => within_word(),
        JOINER => {
            let unstyled = before.strip_suffix(EMOJI_STYLE).unwrap_or(before);
            within_word() || is(&PICTOGRAPH, unstyled.chars().next_back()) && is(&PICTOGRAPH, next)
        }
        TEXT_STYLE | EMOJI_STYLE => {
            is(&PICTOGRAPH, previous)
                || matches!(previous, Some('0'..='9' | '#' | '*')) && next == Some(KEYCAP)
        }
        _ if previous == Some(BLACK_FLAG) => {
            return FLAG_TAGS.into_iter().find(|tags| rest.starts_with(tags)).map(str::len);
        }
        _ => false,
    };
    harmless.then_some(hidden.len_utf8())
}

/// The innermost error, which says what happened where the outer ones say what was tried.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| (*error).source());
    // rustls puts these words before what our own check of a certificate says.
    causes.last().unwrap_or(error).to_string().trim_start_matches("other error: ").into()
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

/// The question that offers the [`nearest`] known name, if there is one.
pub fn did_you_mean<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    nearest(typed, known).map(|name| format!("did you mean `{name}`?"))
}

/// What to write in place of an unknown name: the nearest known one, or else all of them.
pub fn suggest(typed: &str, known: &[&str]) -> String {
    match did_you_mean(typed, known.iter().copied()) {
        Some(question) => question,
        None if known.is_empty() => "there are none".into(),
        None => format!("expected one of `{}`", known.join("`, `")),
    }
}

/// Rewrites serde's message about an unknown field or variant so that it names the nearest one.
///
/// Any other message is only made [`visible_lines`].
pub fn describe_serde_error(message: &str) -> String {
    static UNKNOWN: LazyLock<Regex> = LazyLock::new(|| {
        fixed_regex(
            r"(?s)\A(.*?unknown (?:field|variant)) `(.*)`, expected (?:one of )?((?:`[^`]*`(?:, | or )?)+)(.*)\z",
        )
    });
    let Some(found) = UNKNOWN.captures(message) else {
        return visible_lines(message).into_owned();
    };
    let (_, [start, typed, known, end]) = found.extract();
    let known: Vec<_> = known.split('`').skip(1).step_by(2).collect();
    let described = format!("{start} `{}`{end}", excerpt(typed, 100));
    visible_lines(&format!("{}; {}", described.trim_end(), suggest(typed, &known))).into_owned()
}

#[cfg(test)]
mod tests;
