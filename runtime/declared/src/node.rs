//! The file's TOML, with the place of each value.

use std::{fmt::Display, ops::Range};

use toml::{
    Spanned,
    de::{DeTable, DeValue},
};
use writgate_core::text::{did_you_mean, excerpt};

use crate::{Checked, Mistake};

#[derive(Clone)]
pub(crate) struct Node<'a> {
    pub(crate) value: &'a DeValue<'a>,
    span: Range<usize>,
}

pub(crate) struct Table<'a> {
    entries: &'a DeTable<'a>,
    span: Range<usize>,
}

fn mistake(span: Range<usize>, message: impl Display, remedy: impl Display) -> Mistake {
    Mistake { message: message.to_string(), remedy: remedy.to_string(), span }
}

/// Names the nearest of `known`, or else all of them.
pub(crate) fn choices(typed: &str, known: &[&str]) -> String {
    did_you_mean(typed, known.iter().copied()).unwrap_or_else(|| match known {
        [] => "there is none".into(),
        _ => format!("there are: {}", excerpt(&known.join(", "), 400)),
    })
}

impl<'a> Node<'a> {
    fn of(spanned: &'a Spanned<DeValue<'a>>) -> Self {
        Self { value: spanned.get_ref(), span: spanned.span() }
    }

    pub(crate) fn mistake(&self, message: impl Display, remedy: impl Display) -> Mistake {
        mistake(self.span.clone(), message, remedy)
    }

    fn must_be(&self, kind: &str, example: &str) -> Mistake {
        self.mistake(format_args!("this must be {kind}"), format_args!("write it like {example}"))
    }

    pub(crate) fn text(&self) -> Checked<&'a str> {
        self.value.as_str().ok_or_else(|| self.must_be("a text", "\"this\""))
    }

    pub(crate) fn flag(&self) -> Checked<bool> {
        self.value.as_bool().ok_or_else(|| self.must_be("true or false", "true, without quotes"))
    }

    pub(crate) fn count(&self) -> Checked<usize> {
        let count =
            self.value.as_integer().map(|it| usize::from_str_radix(it.as_str(), it.radix()));
        count.and_then(Result::ok).ok_or_else(|| self.must_be("a whole number", "100"))
    }

    pub(crate) fn table(&self) -> Checked<Table<'a>> {
        let entries =
            self.value.as_table().ok_or_else(|| self.must_be("a table", "{ key = … }"))?;
        Ok(Table { entries, span: self.span.clone() })
    }

    /// One value alone counts as a list of one, so `[write]` is as good as `[[write]]`.
    pub(crate) fn items(&self) -> Vec<Self> {
        match self.value {
            DeValue::Array(items) => items.iter().map(Self::of).collect(),
            _ => vec![self.clone()],
        }
    }
}

impl<'a> Table<'a> {
    pub(crate) fn root(entries: &'a DeTable<'a>) -> Self {
        Self { entries, span: 0..0 }
    }

    pub(crate) fn mistake(&self, message: impl Display, remedy: impl Display) -> Mistake {
        mistake(self.span.clone(), message, remedy)
    }

    pub(crate) fn get(&self, key: &str) -> Option<Node<'a>> {
        self.entries.get(key).map(Node::of)
    }

    pub(crate) fn require(&self, key: &str, example: &str) -> Checked<Node<'a>> {
        self.get(key).ok_or_else(|| {
            self.mistake(
                format_args!("`{key}` is missing"),
                format_args!("add it, like: {example}"),
            )
        })
    }

    /// In the order of the file.
    pub(crate) fn entries(&self) -> Vec<(&'a str, Node<'a>)> {
        let mut entries: Vec<_> = self.entries.iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        entries.into_iter().map(|(key, value)| (&**key.get_ref(), Node::of(value))).collect()
    }

    pub(crate) fn only(&self, known: &[&str]) -> Checked<()> {
        let Some(key) = self.entries.keys().find(|key| !known.contains(&&**key.get_ref())) else {
            return Ok(());
        };
        let name = excerpt(key.get_ref(), 80);
        let remedy = if crate::WRITE_KEYS[..2].contains(&&*name) || name == "unchecked" {
            format!("in TOML, `{name}` must stand above the first [table]")
        } else {
            choices(&name, known)
        };
        Err(mistake(key.span(), format_args!("`{name}` is not known here"), remedy))
    }

    /// The one of `keys` that the table has, if any.
    pub(crate) fn one_of(
        &self,
        keys: &[&'static str],
    ) -> Checked<Option<(&'static str, Node<'a>)>> {
        let mut found = keys.iter().filter_map(|key| Some((*key, self.get(key)?)));
        match (found.next(), found.next()) {
            (Some((first, _)), Some((second, node))) => Err(node.mistake(
                format_args!("`{first}` and `{second}` cannot stand together"),
                "keep one of them",
            )),
            (first, _) => Ok(first),
        }
    }
}
