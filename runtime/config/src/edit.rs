//! Changes the config file as its owner would: comments, order and line endings stay.

use std::path::Path;

use toml_edit::{
    DocumentMut, Item, Table,
    visit::{Visit, visit_table},
};
use writgate_problem::{CommandCode, Problem};

use super::{
    Config,
    source::{BOM, Source, read_as_saved},
};
use crate::files;

/// Applies `change` to the file in one step, while other commands that edit it wait.
///
/// A change that would break a sound config is refused. One that was broken before can be changed,
/// since the change may be its repair.
pub fn edit<T>(
    path: &Path,
    change: impl FnOnce(&mut DocumentMut) -> Result<T, Problem>,
) -> Result<T, Problem> {
    // A missing config gets the usual advice, not a complaint about its lock.
    read_as_saved(path)?;
    let _lock = files::lock(path)?;
    let saved = read_as_saved(path)?;
    let before = Source::new(path, &saved);
    let mut document = document_of(&before)?;
    let result = change(&mut document)?;

    let mut text = document.to_string();
    if let Err(problem) = Config::parse(Source::new(path, &text))
        && Config::parse(before).is_ok()
    {
        return Err(problem);
    }
    if saved.contains("\r\n") {
        text = text.replace('\n', "\r\n");
    }
    if saved.starts_with(BOM) {
        text.insert(0, BOM);
    }
    // A text editor does not take the lock, so check that none has saved the file meanwhile.
    if read_as_saved(path)? != saved {
        let path = path.display();
        let message = format!("{path} was saved by another program just now; nothing was changed");
        return Err(
            Problem::other(CommandCode::ConfigChanged, message).help("run the command again")
        );
    }
    files::replace(path, text.as_bytes())?;
    Ok(result)
}

fn document_of(source: &Source) -> Result<DocumentMut, Problem> {
    let parsed = source.text.parse::<DocumentMut>();
    parsed.map_err(|error| source.syntax_problem(error.message(), error.span()))
}

/// A `[SECTION.NAME]` that is to be added to the config.
pub struct NewTable<'a> {
    pub section: &'a str,
    pub name: &'a str,
    pub table: Table,
}

impl NewTable<'_> {
    /// Puts it after the file's last line, so that no comment is parted from the table above it.
    pub fn append_to(&self, document: &mut DocumentMut) -> Result<(), Problem> {
        struct Last(isize);
        impl Visit<'_> for Last {
            fn visit_table(&mut self, table: &Table) {
                self.0 = self.0.max(table.position().unwrap_or_default());
                visit_table(self, table);
            }
        }
        let (Self { section, name, .. }, mut table) = (self, self.table.clone());
        // Where the section is written in braces, so is the new table, and it has no place of its own.
        if document.get(section).is_none_or(Item::is_table) {
            let mut last = Last(0);
            last.visit_document(document);
            table.set_position(Some(last.0 + 1));
            let comments = document.trailing().as_str().unwrap_or_default().trim_end();
            let gap = if comments.is_empty() { "\n" } else { "\n\n" };
            table.decor_mut().set_prefix(format!("{comments}{gap}"));
            document.set_trailing("");
        }
        let mut implicit = Table::new();
        implicit.set_implicit(true);
        let tables = document.entry(section).or_insert(Item::Table(implicit)).as_table_like_mut();
        let Some(tables) = tables.filter(|tables| !tables.contains_key(name)) else {
            let message = format!("`{section}` in the config has just changed; nothing was added");
            return Err(
                Problem::other(CommandCode::ConfigChanged, message).help("run the command again")
            );
        };
        tables.insert(name, Item::Table(table));
        Ok(())
    }
}

impl Config {
    /// The config as it would be with that table. No file changes.
    pub fn with(&self, table: &NewTable) -> Result<Self, Problem> {
        let mut document = document_of(&self.source)?;
        table.append_to(&mut document)?;
        Self::parse(Source::new(self.path(), &document.to_string()).into_draft())
    }
}
