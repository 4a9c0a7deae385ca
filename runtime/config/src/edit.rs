//! Changes the config file as its owner would: comments, order and line endings stay.

use std::path::Path;

use toml_edit::DocumentMut;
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
    let mut document = before
        .text
        .parse::<DocumentMut>()
        .map_err(|error| before.syntax_problem(error.message(), error.span()))?;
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
