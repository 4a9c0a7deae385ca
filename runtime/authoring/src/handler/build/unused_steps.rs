//! Finds a step that an author wrote and that would never run. No compiler refuses one.

use std::{fs, path::Path};

use writgate_problem::{CommandCode, FileResult, Problem};

use super::Language;

const STEPS: [&str; 5] = ["targets", "inspect", "plan", "apply", "observe"];

/// `declared` are the steps of the WIT's `action`.
pub(super) fn check(folder: &Path, language: Language, declared: &[String]) -> Result<(), Problem> {
    let (file, path) = (language.source(), folder.join(language.source()));
    let source = fs::read(&path).or_cannot("read", &path)?;
    let source = String::from_utf8_lossy(&source);
    Problem::all(STEPS.into_iter().filter_map(|step| {
        let line = unused_definition(&source, step)?;
        let remedy = match (declared.iter().any(|name| name == step), language) {
            (false, _) => format!("declare `{step}` in wit/action.wit, or remove the function"),
            (true, Language::Rust) if step == "apply" => "write `handler!(apply)`".into(),
            (true, Language::Typescript) => "pass it to `writeAction` or `readAction`".into(),
            // The SDK calls it by its name.
            (true, _) => return None,
        };
        let message = format!("{file}:{line}: `{step}` would never run, so nothing was packed");
        Some(Problem::bad_input(CommandCode::BuildFailed, message).help(remedy))
    }))
}

/// The line of a top-level function of this name, unless other code mentions it, as a helper.
fn unused_definition(source: &str, name: &str) -> Option<usize> {
    let is_comment = |line: &str| ["//", "/*", "*", "#"].iter().any(|mark| line.starts_with(mark));
    let words = |line| str::split(line, |c: char| !c.is_alphanumeric() && c != '_');
    let mut mentions = source.lines().enumerate().filter(|(_, line)| {
        !is_comment(line.trim_start()) && words(*line).any(|word| word == name)
    });
    let (Some((index, line)), None) = (mentions.next(), mentions.next()) else { return None };
    let mut before = words(line).take_while(|word| *word != name);
    let keywords = ["pub", "fn", "def", "export", "function", "const"];
    let defines = !line.starts_with(name) && before.all(|word| keywords.contains(&word));
    defines.then_some(index + 1)
}
