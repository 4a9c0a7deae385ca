//! Puts text and times on a page.
//!
//! Invariant: whatever an agent or a target wrote stays visible text. Templates print everything
//! through [`Visible`], and mark as `safe` only the types of this module.

use std::{
    fmt::{self, Write},
    time::Duration,
};

use askama::filters::{Escaper, Html};
use writgate_core::{
    text::{visible, visible_lines},
    time::Timestamp,
};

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
}

impl fmt::Display for Quoted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = if self.is_prose { visible_lines(&self.text) } else { visible(&self.text) };
        let (mut rest, mut is_marking) = (&*shown, false);
        // A value reads from left to right whatever its first letter, as its target will read it.
        f.write_str(if self.is_prose { "<bdi class=\"prose\">" } else { "<bdi dir=\"ltr\">" })?;
        for character in self.text.chars() {
            let is_escaped = !rest.starts_with(character);
            let is_hidden = is_escaped && character != '\n';
            if is_hidden != is_marking {
                f.write_str(if is_hidden { "<mark>" } else { "</mark>" })?;
                is_marking = is_hidden;
            }
            let length =
                if is_escaped { character.escape_default().len() } else { character.len_utf8() };
            let (piece, after) = rest.split_at_checked(length).ok_or(fmt::Error)?;
            if is_escaped && !is_hidden {
                write!(f, "<i class=\"break\">{piece}</i><br>")?;
            } else {
                Html.write_escaped_str(&mut *f, piece)?;
            }
            rest = after;
        }
        f.write_str(if is_marking { "</mark></bdi>" } else { "</bdi>" })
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
