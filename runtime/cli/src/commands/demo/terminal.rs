//! Shows the story as it happens, or under `--json` all of it at the end.

use std::{
    env,
    io::{
        IsTerminal, {self},
    },
};

use clap::builder::styling::{AnsiColor, Style};
use miette::Result;
use serde::Serialize;
use serde_json::json;
use textwrap::{Options, WordSeparator, WordSplitter};
use writgate_core::text::visible;
use writgate_demo::{Invitation, Line, Screen, Status};

use crate::output::Output;

const TITLE: &str = "Writgate: the agent proposes, code decides, and the target is read back.";
const SUBTITLE: &str = "The real server, sandbox and store, and a stand-in for a payment service.";
const NEXT: &str = "`writgate demo --serve` lets you decide in a browser. `writgate init` lays out a project of your own.";

const NARROWEST: usize = 60;
const WIDEST: usize = 110;
/// The longest code, and a space.
const CODE_COLUMNS: usize = 17;
const BOLD: Style = Style::new().bold();
const FAINT: Style = Style::new().dimmed();

#[derive(Serialize)]
struct Scene {
    act: &'static str,
    story: String,
    results: Vec<Line>,
}

pub(super) struct Terminal {
    output: Output,
    width: usize,
    has_colour: bool,
    act: &'static str,
    scenes: Vec<Scene>,
}

impl Terminal {
    pub(super) fn open(output: Output) -> Result<Self> {
        let columns =
            terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into());
        let screen = Self {
            output,
            width: columns.unwrap_or(WIDEST).clamp(NARROWEST, WIDEST),
            has_colour: io::stdout().is_terminal()
                && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
            act: "",
            scenes: Vec::new(),
        };
        screen.print("", 0, BOLD, TITLE)?;
        screen.print("", 0, FAINT, SUBTITLE)?;
        Ok(screen)
    }

    pub(super) fn close(&self) -> Result<()> {
        let next = format!("\n{}", self.paint(FAINT, NEXT));
        self.output.result(&json!({ "scenes": self.scenes }), next)
    }

    /// In place of [`Self::close`]. It is not wrapped, so that its link stays whole.
    pub(super) fn invite(&self, invitation: &Invitation) -> Result<()> {
        let mut result = json!(invitation);
        result["scenes"] = json!(self.scenes);
        self.output.result(&result, format_args!("\n{invitation}"))
    }

    /// `label` stands in the `margin` of the first line.
    fn print(&self, label: &str, margin: usize, style: Style, text: &str) -> Result<()> {
        if self.output.json {
            return Ok(());
        }
        // Wrap only at spaces, so that names and times are not split.
        let wrapping = Options::new(self.width.saturating_sub(margin))
            .word_separator(WordSeparator::AsciiSpace)
            .word_splitter(WordSplitter::NoHyphenation);
        let text = visible(text);
        let lines =
            textwrap::wrap(&text, wrapping).into_iter().map(|line| self.paint(style, &line));
        let lines = lines.collect::<Vec<_>>().join(&format!("\n{:margin$}", ""));
        self.output.line(format_args!("{label}{lines}"))
    }

    fn paint(&self, style: Style, text: &str) -> String {
        if self.has_colour { format!("{style}{text}{style:#}") } else { text.into() }
    }
}

impl Screen for Terminal {
    fn act(&mut self, title: &'static str) -> Result<()> {
        self.act = title;
        self.print("\n", 0, BOLD.underline(), title)
    }

    fn scene(&mut self, story: &str) -> Result<()> {
        let number = self.paint(FAINT, &format!("{:>2}  ", self.scenes.len() + 1));
        self.print(&number, 4, BOLD, story)?;
        self.scenes.push(Scene { act: self.act, story: story.into(), results: Vec::new() });
        Ok(())
    }

    fn result(&mut self, line: Line) -> Result<()> {
        let (mark, colour) = match line.status {
            Status::Done => ('✓', AnsiColor::Green),
            Status::Waiting => ('…', AnsiColor::Yellow),
            Status::Stopped => ('✗', AnsiColor::Red),
        };
        let label = format!("    {mark} {:CODE_COLUMNS$}", visible(&line.code));
        let margin = label.chars().count();
        self.print(&self.paint(colour.on_default(), &label), margin, Style::new(), &line.text)?;
        if let Some(scene) = self.scenes.last_mut() {
            scene.results.push(line);
        }
        Ok(())
    }
}
