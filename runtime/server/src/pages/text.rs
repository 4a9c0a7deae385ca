//! Puts text and times on a page.
//!
//! Invariant: whatever an agent or a target wrote stays visible text. Templates print everything
//! through [`Visible`], and mark as `safe` only the types of this module.

use std::{
    fmt::{self, Write},
    time::Duration,
};

use askama::filters::{Escaper, Html};
use serde_json::Value;
use writgate_core::{
    text::{visible, visible_lines},
    time::Timestamp,
};

const FOLDED_ABOVE_CHARS: usize = 700;
const FOLDED_ABOVE_LINES: usize = 12;
const START_CHARS: usize = 200;
const MINUTE: Duration = Duration::from_secs(60);

/// The templates' escaper: see askama.toml.
#[derive(Clone, Copy)]
pub(super) struct Visible;

impl Escaper for Visible {
    fn write_escaped_str<W: Write>(&self, page: W, text: &str) -> fmt::Result {
        Html.write_escaped_str(page, &visible(text))
    }
}

/// Someone else's text as HTML. What was hidden in it is marked, and its direction stays inside it.
pub(super) struct Quoted {
    text: String,
    is_prose: bool,
}

impl Quoted {
    /// A line break can change a value's meaning, so it is shown, though not marked as a hidden
    /// character.
    pub(super) fn value(text: &str) -> Self {
        Self { text: text.into(), is_prose: false }
    }

    pub(super) fn prose(text: &str) -> Self {
        Self { text: text.into(), is_prose: true }
    }

    /// The same, but a long text is folded away below its beginning, with a warning if it hides characters.
    pub(super) fn folded(&self) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            let Self { text, is_prose } = self;
            let length = text.chars().count();
            if length <= FOLDED_ABOVE_CHARS && text.lines().count() <= FOLDED_ABOVE_LINES {
                return write!(f, "{self}");
            }
            let start = Vec::from_iter(text.split_inclusive('\n').take(3)).concat();
            let start = Self {
                text: start.trim_end().chars().take(START_CHARS).collect(),
                is_prose: *is_prose,
            };
            let whole = self.to_string();
            let warning = if whole.contains("<mark>") {
                " <mark>It holds hidden characters</mark>"
            } else {
                ""
            };
            let length = with_thousands(&(length as u64));
            write!(
                f,
                "<details class=\"fold\"><summary><span>{start}… </span><small>All {length} characters</small>{warning}</summary>{whole}</details>"
            )
        })
    }
}

impl fmt::Display for Quoted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = if self.is_prose { visible_lines(&self.text) } else { visible(&self.text) };
        let (mut rest, mut is_marking) = (&*shown, false);
        // A value reads from left to right whatever its first letter, as its target will read it.
        f.write_str(if self.is_prose { "<bdi class=\"prose\">" } else { "<bdi dir=\"ltr\">" })?;
        for (at, character) in self.text.char_indices() {
            let is_escaped = !rest.starts_with(character);
            let ends_line = character == '\n' || self.text[at..].starts_with("\r\n");
            let is_hidden = is_escaped && !ends_line;
            if is_hidden != is_marking {
                f.write_str(if is_hidden { "<mark>" } else { "</mark>" })?;
                is_marking = is_hidden;
            }
            let length =
                if is_escaped { character.escape_default().len() } else { character.len_utf8() };
            let (piece, after) = rest.split_at_checked(length).ok_or(fmt::Error)?;
            if is_escaped && !is_hidden {
                let end = if character == '\n' { "<br>" } else { "" };
                write!(f, "<i class=\"break\">{piece}</i>{end}")?;
            } else {
                Html.write_escaped_str(&mut *f, piece)?;
            }
            rest = after;
        }
        f.write_str(if is_marking { "</mark></bdi>" } else { "</bdi>" })
    }
}

/// One of Writgate's messages as HTML. Its `names` are set as code, and of a target's JSON only the words stand.
pub(super) struct Told(String);

impl Told {
    pub(super) fn of(message: &str) -> Self {
        let in_words = || {
            let (before, json) = message.split_at(message.find("{\"")?);
            let mut values = serde_json::Deserializer::from_str(json).into_iter();
            let words = error_words(&values.next()?.ok()?)?;
            Some(format!("{before}“{words}”{}", json.get(values.byte_offset()..)?))
        };
        Self(in_words().unwrap_or_else(|| message.into()))
    }
}

/// Where APIs put the sentence that explains an error.
fn error_words(json: &Value) -> Option<String> {
    match json {
        Value::String(text) => Some(text.clone()),
        Value::Array(items) => items.iter().find_map(error_words),
        _ => ["message", "detail", "error_description", "error", "errors", "title"]
            .iter()
            .find_map(|name| error_words(json.get(name)?)),
    }
}

impl fmt::Display for Told {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.matches('`').count().is_multiple_of(2) {
            return Quoted::value(&self.0).fmt(f);
        }
        self.0.split('`').enumerate().try_for_each(|(index, part)| match index % 2 {
            0 => Quoted::value(part).fmt(f),
            _ => write!(f, "<code>{}</code>", Quoted::value(part)),
        })
    }
}

/// What a person typed, as the content of a `textarea`. Its line breaks stay line breaks.
pub(super) struct Lines(pub String);

impl fmt::Display for Lines {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Html.write_escaped_str(f, &visible_lines(&self.0.replace("\r\n", "\n")))
    }
}

/// A time as HTML, by its distance from now.
pub(super) struct Ago {
    pub at: Timestamp,
    pub now: Timestamp,
}

impl fmt::Display for Ago {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { at, now } = *self;
        let words = match now.since(at) {
            _ if at > now && at.since(now) < MINUTE => "in less than a minute".into(),
            _ if at > now => format!("in {}", rough_duration(at.since(now))),
            past if past < MINUTE => "just now".into(),
            past => format!("{} ago", rough_duration(past)),
        };
        write!(f, "<time datetime=\"{at}\" title=\"{}\">{words}</time>", in_utc(at))
    }
}

/// Such as `2030-01-31 12:00:00 UTC`.
pub(super) fn in_utc(at: Timestamp) -> String {
    let text = at.to_string();
    format!("{} UTC", text.split('.').next().unwrap_or_default().replace('T', " "))
}

/// Such as `2030-01-31`.
pub(super) fn date(at: Timestamp) -> String {
    at.to_string().split('T').next().unwrap_or_default().into()
}

pub(super) fn rough_duration(length: Duration) -> String {
    match length.as_secs() / 60 {
        0 => "<1 min".into(),
        minutes @ ..120 => format!("{minutes} min"),
        minutes @ ..2880 => format!("{} h", minutes / 60),
        minutes => format!("{} days", minutes / 1440),
    }
}

/// Such as `1,250`.
pub(super) fn with_thousands(number: &u64) -> String {
    let digits = number.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// A snake_case name as words.
pub(super) fn label(name: &str) -> String {
    name.replace(['_', '-'], " ")
}
