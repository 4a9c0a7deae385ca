//! Writes a derived handler as the four files of its folder.

mod action;
mod cases;
mod manifest;
mod summary;
mod toml;
mod tool;
mod wit;

pub(crate) use self::tool::{Confirmation, ToolHandler};
use crate::{
    description::{Method, Operation},
    handler::{Address, Reading},
    inputs::{Giver, Input, Inputs},
};

pub(crate) struct Handler<'a, 'd> {
    pub operation: &'a Operation<'d>,
    pub address: Address,
    pub inputs: Inputs,
    pub reading: Reading,
    /// Why the outcome can only be `accepted`.
    pub unconfirmable: Option<String>,
    pub base_path: Option<String>,
}

impl Handler<'_, '_> {
    /// Each file's path in the folder, and its text.
    pub(crate) fn files(&self) -> Vec<(&'static str, String)> {
        vec![
            ("handler.toml", self.manifest()),
            ("wit/action.wit", self.wit()),
            ("action.toml", self.action()),
            ("cases.toml", self.cases()),
        ]
    }

    fn is_read(&self) -> bool {
        self.operation.method == Method::Get
    }

    pub(crate) fn params(&self) -> impl Iterator<Item = &Input> {
        self.inputs.0.iter().filter(|input| input.giver == Giver::Agent)
    }
}

/// A comment in lines that fit a screen.
fn comment(mark: &str, text: &str) -> String {
    let mut lines = vec![mark.to_owned()];
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < 100 => *line += &format!(" {word}"),
            _ => lines.push(format!("{mark} {word}")),
        }
    }
    lines.join("\n") + "\n"
}
