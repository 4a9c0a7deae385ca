//! The config's text: turns it into types, and turns a key's path into a place in it.

use std::{
    fmt, fs, io,
    ops::Range,
    path::{Path, PathBuf},
};

use serde::de::DeserializeOwned;
use toml::{
    Spanned,
    de::{DeTable, DeValue, ValueDeserializer},
};
use writgate_core::text::{copying_artefact, describe_serde_error};
use writgate_problem::{CommandCode, Problem};

pub(super) const BOM: char = '\u{feff}';

#[derive(Clone, Debug)]
pub struct Source {
    pub path: PathBuf,
    /// Without BOM and CRLF, which would otherwise reach multi-line strings and their digests.
    pub text: String,
    /// The error code that a mistake in this file gets.
    code: CommandCode,
    /// The text is not what the file holds, but what a command would make of it.
    is_draft: bool,
    /// The file is not UTF-8, so the text has U+FFFD in the place of some of it.
    is_garbled: bool,
}

pub(super) fn read_as_saved(path: &Path) -> Result<String, Problem> {
    fs::read_to_string(path).map_err(|error| {
        let problem = Problem::file("read", path, &error);
        match error.kind() {
            io::ErrorKind::NotFound => {
                problem.help("run `writgate init`, or name the config with --config")
            }
            io::ErrorKind::IsADirectory => {
                problem.help(format!("name the {} in it", super::FILE_NAME))
            }
            _ => problem,
        }
    })
}

impl Source {
    pub(super) fn read(path: &Path) -> Result<Self, Problem> {
        Ok(Self::new(path, &read_as_saved(path)?))
    }

    pub(super) fn new(path: &Path, saved: &str) -> Self {
        Self::with_code(path, saved, CommandCode::BadConfig)
    }

    /// For a reader that must see which keys have left the config, even where it cannot be parsed.
    pub(super) fn of_bytes(path: &Path, saved: &[u8]) -> Self {
        let is_garbled = str::from_utf8(saved).is_err() || saved.contains(&0);
        // Without its NULs, the ASCII in a UTF-16 file can be read.
        let text = String::from_utf8_lossy(saved).replace('\0', "");
        Self { is_garbled, ..Self::new(path, &text) }
    }

    /// Each line that is no comment, with the header above it. The text need not be valid TOML.
    pub(super) fn lines_by_table(&self) -> impl Iterator<Item = (&str, &str)> {
        let lines =
            self.text.split(['\n', '\r']).map(str::trim).filter(|line| !line.starts_with('#'));
        lines.scan("", |table, line| {
            if line.starts_with('[') {
                *table = line.trim_start_matches(['[', '"', '\'', ' ', '\t']);
            }
            Some((*table, line))
        })
    }

    /// A TOML file other than the config.
    pub fn with_code(path: &Path, saved: &str, code: CommandCode) -> Self {
        Self {
            path: path.into(),
            text: saved.trim_start_matches(BOM).replace("\r\n", "\n"),
            code,
            is_draft: false,
            is_garbled: false,
        }
    }

    pub(super) fn into_draft(self) -> Self {
        Self { is_draft: true, ..self }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        if self.is_garbled {
            let at = self.text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default();
            return Err(self
                .problem_in(at..at, "this is not UTF-8")
                .help("save the file as UTF-8"));
        }
        let root = DeTable::parse(&self.text)
            .map_err(|error| self.syntax_problem(error.message(), error.span()))?;
        self.typed(Spanned::new(root.span(), DeValue::Table(root.into_inner())))
    }

    /// One top-level table, whatever is wrong with the rest of the file.
    pub(super) fn parse_only<T: DeserializeOwned + Default>(
        &self,
        table: &str,
    ) -> Result<T, Problem> {
        let (mut root, errors) = DeTable::parse_recoverable(&self.text);
        let starts_table =
            |line: &str| line.trim_start_matches(['[', '"', '\'', ' ', '\t']).starts_with(table);
        match (root.get_mut().remove(table), errors.first()) {
            (Some(value), _) => self.typed(value),
            // The mistake may have swallowed the table, and defaults would then point elsewhere.
            (None, Some(error)) if self.text.lines().any(starts_table) => {
                Err(self.syntax_problem(error.message(), error.span()))
            }
            (None, _) => Ok(T::default()),
        }
    }

    fn typed<T: DeserializeOwned>(&self, mut value: Spanned<DeValue>) -> Result<T, Problem> {
        quote_times(value.get_mut());
        T::deserialize(ValueDeserializer::from(value.clone())).map_err(|error| {
            let span = error.span().unwrap_or_default();
            let message = error.message();
            // Serde blames a table with a `kind` as a whole, so look there for the quoted word.
            let word = message.split('`').nth(1).filter(|_| !message.starts_with("missing"));
            let exact = word.and_then(|word| find_word(value_at(&value, &span)?, word));
            let problem = self.problem_in(exact.unwrap_or(span), in_plain_words(message));
            if message.starts_with("unknown field `enabled`") {
                return problem
                    .help("`enabled` belongs at the top of the file, above the first table");
            }
            problem
        })
    }

    pub(super) fn syntax_problem(&self, message: &str, span: Option<Range<usize>>) -> Problem {
        let span = span.unwrap_or_default();
        let artefact = copying_artefact(&self.text, span.start);
        let problem = self.problem_in(span, format!("this is not valid TOML: {}", message.trim()));
        artefact.into_iter().fold(problem, Problem::help)
    }

    /// Points at the key with this path, or at as much of the path as exists. A number picks an
    /// item of a list.
    pub fn problem(&self, keys: &[&str], message: impl fmt::Display) -> Problem {
        let root = DeValue::Table(DeTable::parse_recoverable(&self.text).0.into_inner());
        let (mut value, mut span) = (&root, 0..0);
        for key in keys {
            let next = match value {
                DeValue::Table(table) => {
                    table.get_key_value(*key).map(|(key, value)| (key.span(), value))
                }
                DeValue::Array(items) => {
                    let item = key.parse().ok().and_then(|index: usize| items.get(index));
                    item.map(|item| (item.span(), item))
                }
                _ => None,
            };
            let Some((next_span, next)) = next else { break };
            (value, span) = (next.get_ref(), next_span);
        }
        self.problem_in(span, message)
    }

    fn problem_in(&self, span: Range<usize>, message: impl fmt::Display) -> Problem {
        let mut name = self.path.clone();
        if self.is_draft {
            name.as_mut_os_string().push(", as it would be");
        }
        Problem::bad_input(self.code.clone(), message).at(&name, &self.text, span)
    }
}

/// Serde names Rust's own types, which say nothing to an operator.
fn in_plain_words(message: &str) -> String {
    match message.rsplit_once(", expected ") {
        Some((found, "u8" | "u16" | "u32" | "u64" | "usize")) => {
            let quotes =
                if found.starts_with("invalid type: string") { ", without quotes" } else { "" };
            format!("{found}, expected a whole number, 0 or more{quotes}")
        }
        Some(("invalid type: map", "a sequence")) => {
            "expected a list; a list of tables takes double brackets, as in [[limits]]".into()
        }
        Some((found, "a string")) if found.starts_with("invalid type: integer") => {
            format!(
                "{found}, expected a text in quotes; a length of time also needs a unit, like \"120s\""
            )
        }
        _ => describe_serde_error(message),
    }
}

/// Turns each unquoted TOML time into a string, so that both spellings mean the same.
fn quote_times(value: &mut DeValue) {
    match value {
        DeValue::Datetime(time) => *value = DeValue::String(time.to_string().into()),
        DeValue::Array(items) => items.iter_mut().for_each(|item| quote_times(item.get_mut())),
        DeValue::Table(table) => table.iter_mut().for_each(|(_, item)| quote_times(item.get_mut())),
        _ => {}
    }
}

fn children<'a, 'text>(value: &'a Spanned<DeValue<'text>>) -> Vec<&'a Spanned<DeValue<'text>>> {
    match value.get_ref() {
        DeValue::Array(items) => items.iter().collect(),
        DeValue::Table(table) => table.values().collect(),
        _ => Vec::new(),
    }
}

fn value_at<'a, 'text>(
    value: &'a Spanned<DeValue<'text>>,
    span: &Range<usize>,
) -> Option<&'a Spanned<DeValue<'text>>> {
    children(value)
        .into_iter()
        .find_map(|child| value_at(child, span))
        .or((value.span() == *span).then_some(value))
}

/// Where `word` stands in `value`, as a key or as a whole text.
fn find_word(value: &Spanned<DeValue>, word: &str) -> Option<Range<usize>> {
    match value.get_ref() {
        DeValue::String(text) if text == word => Some(value.span()),
        DeValue::Table(table) if table.contains_key(word) => {
            table.get_key_value(word).map(|(key, _)| key.span())
        }
        _ => children(value).into_iter().find_map(|child| find_word(child, word)),
    }
}
