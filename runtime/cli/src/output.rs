//! Everything that a command prints: results go to stdout, all else to stderr.

use std::{
    fmt::{
        Write as _, {self},
    },
    io::{
        IsTerminal, Write, {self},
    },
    sync::atomic::{AtomicBool, Ordering},
};

use miette::{Diagnostic, IntoDiagnostic, Report, Result};
use serde::Serialize;
use serde_json::{Value, json};
use writgate_authoring::CaseResult;
use writgate_client::ProposalReply;
use writgate_core::text::visible;
use writgate_policy::PolicyErrors;
use writgate_problem::{CommandCode, Exit, Problem, render};

static READER_LEFT: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
pub(crate) struct Output {
    pub json: bool,
}

impl Output {
    /// Prints a command's result: `value` on one line under `--json`, and else `text`.
    pub(crate) fn result(self, value: &impl Serialize, text: impl fmt::Display) -> Result<()> {
        if self.json {
            self.line(json_line(value)?)
        } else {
            self.line(text.to_string().trim_end())
        }
    }

    /// Prints where a proposal stands, without what it is about.
    pub(crate) fn outcome(self, reply: &ProposalReply) -> Result<()> {
        self.result(&reply.json, reply.brief())
    }

    /// Prints a test run. Finding no case is an error, so that a misspelt filter does not pass.
    pub(crate) fn case_results(self, subject: &str, results: &[CaseResult]) -> Result<Exit> {
        if results.is_empty() {
            Err(Problem::bad_input(CommandCode::NoCases, "no case was run")
                .help("write a [[case]], or give --only a part of a case's name"))?;
        }
        let passed = results.iter().filter(|result| result.passed()).count();
        let failed = results.len() - passed;
        let lines: String = results.iter().map(|result| format!("{result}\n")).collect();
        self.result(
            &json!({ "passed": passed, "failed": failed, "cases": results }),
            format_args!("{lines}\n{}: {passed} passed, {failed} failed", visible(subject)),
        )?;
        Ok(if failed == 0 { Exit::Success } else { Exit::Error })
    }

    /// Prints a line on stdout. A reader that has left, as `head` does, is no error: the exit
    /// code must still say how a proposal ended.
    pub(crate) fn line(self, text: impl fmt::Display) -> Result<()> {
        match writeln!(io::stdout().lock(), "{text}") {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                READER_LEFT.store(true, Ordering::Relaxed)
            }
            Err(error) => Err(Problem::other(
                CommandCode::Output,
                format!("cannot write the result: {error}"),
            ))?,
            Ok(()) => {}
        }
        Ok(())
    }

    /// Whether it is useless to produce more lines.
    pub(crate) fn reader_left(self) -> bool {
        READER_LEFT.load(Ordering::Relaxed)
    }

    /// Advice for a person at a terminal. `--json` leaves it out.
    pub(crate) fn note(self, text: impl fmt::Display) {
        if !self.json {
            to_stderr(text);
        }
    }

    pub(crate) fn warn(self, text: impl fmt::Display) {
        if self.json {
            to_stderr(json!({ "warning": text.to_string() }));
        } else {
            to_stderr(format_args!("warning: {text}"));
        }
    }

    /// Reports why a command could not finish.
    pub(crate) fn fail(self, report: &Report) -> Exit {
        let problem = report.downcast_ref::<Problem>();
        if self.json {
            let mut error = describe(report.as_ref());
            if let (Some(Value::Object(reply)), Value::Object(error)) =
                (problem.and_then(Problem::reply), &mut error)
            {
                error.extend(reply.clone());
            }
            to_stderr(json_line(&error).unwrap_or_default());
        } else {
            to_stderr(render(report.as_ref()).trim_end());
        }
        match problem {
            Some(problem) => problem.exit(),
            None if report.is::<PolicyErrors>() => Exit::BadInput,
            None => Exit::Error,
        }
    }
}

pub(crate) fn to_stderr(text: impl fmt::Display) {
    // Where stderr is closed, there is nowhere left to say so.
    let _ = writeln!(io::stderr().lock(), "{text}");
}

/// JSON may be printed to a terminal too, so invisible and control characters are escaped.
fn json_line(value: &impl Serialize) -> Result<String> {
    let text = serde_json::to_string(value).into_diagnostic()?;
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        let mut bytes = [0; 4];
        let alone = &*character.encode_utf8(&mut bytes);
        if character.is_ascii_graphic() || visible(alone) == alone {
            line.push(character);
        } else {
            for unit in character.encode_utf16(&mut [0; 2]) {
                write!(line, "\\u{unit:04x}").into_diagnostic()?;
            }
        }
    }
    Ok(line)
}

fn describe(diagnostic: &dyn Diagnostic) -> Value {
    let causes =
        std::iter::successors(diagnostic.source(), |error| error.source()).map(ToString::to_string);
    let message: Vec<_> = std::iter::once(diagnostic.to_string()).chain(causes).collect();
    let code =
        diagnostic.code().map_or_else(|| CommandCode::Error.to_string(), |code| code.to_string());
    let mut error = json!({ "code": code, "message": message.join(": ") });
    if let Some(help) = diagnostic.help() {
        error["help"] = help.to_string().into();
    }
    if let (Some(source), Some(label)) =
        (diagnostic.source_code(), diagnostic.labels().and_then(|mut all| all.next()))
        && let Ok(place) = source.read_span(label.inner(), 0, 0)
    {
        error["file"] = place.name().into();
        error["line"] = (place.line() + 1).into();
        error["column"] = (place.column() + 1).into();
    }
    let related: Vec<_> = diagnostic.related().into_iter().flatten().map(describe).collect();
    if !related.is_empty() {
        error["related"] = related.into();
    }
    error
}

/// Whether a person is there to answer. A command never asks a question in a script.
pub(crate) fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

pub(crate) fn is_confirmed(question: impl fmt::Display) -> bool {
    to_stderr(format_args!("{question} [y/N]"));
    let answer = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_its_value_and_hides_nothing_in_a_terminal() {
        let value = json!({ "text": "a\u{1b}[2J\u{9b}\u{202e}\u{e0041} שלום" });
        let line = json_line(&value).unwrap();
        assert_eq!(line, r#"{"text":"a\u001b[2J\u009b\u202e\udb40\udc41 שלום"}"#);
        assert_eq!(serde_json::from_str::<Value>(&line).unwrap(), value);
    }
}
