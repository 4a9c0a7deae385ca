//! An error as a user meets it: what is wrong, where, how to mend it, and the exit code.
//!
//! Commands return `miette::Result`. Any other diagnostic may travel in it too, and exits with 1.

mod code;
mod convert;
mod exit;

use std::{fmt, io, ops::Range, path::Path};

use miette::{Diagnostic, LabeledSpan, MietteHandlerOpts, NamedSource, ReportHandler, SourceCode};
use writgate_core::text::{did_you_mean, visible_in_place, visible_lines};

pub use self::{code::CommandCode, exit::Exit};

#[derive(Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Problem(Box<Parts>);

#[derive(Debug)]
struct Parts {
    exit: Exit,
    code: CommandCode,
    message: String,
    help: Option<String>,
    place: Option<(NamedSource<String>, Range<usize>)>,
    related: Vec<Problem>,
    /// The server's own error, which `--json` passes on.
    reply: Option<serde_json::Value>,
}

impl Problem {
    pub fn new(exit: Exit, code: impl Into<CommandCode>, message: impl fmt::Display) -> Self {
        Self(Box::new(Parts {
            exit,
            code: code.into(),
            message: visible_lines(&message.to_string()).into(),
            help: None,
            place: None,
            related: Vec::new(),
            reply: None,
        }))
    }

    /// Neither the user's input nor the server is known to be at fault.
    pub fn other(code: impl Into<CommandCode>, message: impl fmt::Display) -> Self {
        Self::new(Exit::Error, code, message)
    }

    pub fn bad_input(code: impl Into<CommandCode>, message: impl fmt::Display) -> Self {
        Self::new(Exit::BadInput, code, message)
    }

    pub fn already_exists(path: &Path) -> Self {
        let message = format!("{} already exists; it was left as it is", path.display());
        Self::bad_input(CommandCode::AlreadyExists, message)
    }

    /// "cannot `verb` `path`: `error`"
    pub fn file(verb: &str, path: &Path, error: &io::Error) -> Self {
        let exit = match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::InvalidData | io::ErrorKind::IsADirectory => {
                Exit::BadInput
            }
            _ => Exit::Error,
        };
        let problem = Self::new(
            exit,
            CommandCode::File,
            format!("cannot {verb} {}: {error}", path.display()),
        );
        if error.kind() == io::ErrorKind::InvalidData {
            problem.help("save the file as UTF-8")
        } else {
            problem
        }
    }

    pub fn help(mut self, help: impl fmt::Display) -> Self {
        self.0.help = Some(visible_lines(&help.to_string()).into());
        self
    }

    /// Names the nearest of `known`, or else says `otherwise`.
    pub fn suggest<'a>(
        self,
        typed: &str,
        known: impl IntoIterator<Item = &'a str>,
        otherwise: impl fmt::Display,
    ) -> Self {
        self.help(did_you_mean(typed, known).unwrap_or_else(|| otherwise.to_string()))
    }

    /// Points at the bytes `span` of `text`, the content of `file`.
    pub fn at(mut self, file: &Path, text: &str, span: Range<usize>) -> Self {
        self.0.place =
            Some((NamedSource::new(file.display().to_string(), visible_in_place(text)), span));
        self
    }

    pub fn with_reply(mut self, reply: serde_json::Value) -> Self {
        self.0.reply = Some(reply);
        self
    }

    /// Fails with the first of `problems`, followed by the others.
    pub fn all(problems: impl IntoIterator<Item = Self>) -> Result<(), Self> {
        let mut problems = problems.into_iter();
        problems.next().map_or(Ok(()), |first| Err(first.with_related(problems)))
    }

    pub fn with_related(mut self, problems: impl IntoIterator<Item = Self>) -> Self {
        for mut problem in problems {
            let further = std::mem::take(&mut problem.0.related);
            self.0.related.extend(std::iter::once(problem).chain(further));
        }
        self
    }

    pub fn code(&self) -> &CommandCode {
        &self.0.code
    }

    pub fn exit(&self) -> Exit {
        self.0.exit
    }

    pub fn reply(&self) -> Option<&serde_json::Value> {
        self.0.reply.as_ref()
    }
}

pub trait FileResult<T> {
    /// Turns the error into "cannot `verb` `path`: …".
    fn or_cannot(self, verb: &str, path: &Path) -> Result<T, Problem>;
}

impl<T> FileResult<T> for io::Result<T> {
    fn or_cannot(self, verb: &str, path: &Path) -> Result<T, Problem> {
        self.map_err(|error| Problem::file(verb, path, &error))
    }
}

impl Diagnostic for Problem {
    fn code(&self) -> Option<Box<dyn fmt::Display + '_>> {
        Some(Box::new(&self.0.code))
    }

    fn help(&self) -> Option<Box<dyn fmt::Display + '_>> {
        Some(Box::new(self.0.help.as_ref()?))
    }

    fn source_code(&self) -> Option<&dyn SourceCode> {
        Some(&self.0.place.as_ref()?.0)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        let (_, span) = self.0.place.as_ref()?;
        Some(Box::new(std::iter::once(LabeledSpan::new_primary_with_span(None, span.clone()))))
    }

    fn related(&self) -> Option<Box<dyn Iterator<Item = &dyn Diagnostic> + '_>> {
        Some(Box::new(self.0.related.iter().map(|problem| problem as &dyn Diagnostic)))
    }
}

/// An error with its lines of source and its remedy, as a terminal shows it.
pub fn render(error: &dyn Diagnostic) -> String {
    // Unwrapped lines can be searched for in a log.
    let handler = MietteHandlerOpts::new().wrap_lines(false).build();
    fmt::from_fn(|f| handler.debug(error, f)).to_string()
}

/// An error's first mistake with its file and line, for where there is no room for more.
pub fn in_one_line(error: &dyn Diagnostic) -> String {
    let first = error.related().and_then(|mut all| all.next()).filter(|_| error.labels().is_none());
    let error = first.unwrap_or(error);
    let place = || {
        let label = error.labels()?.next()?;
        let found = error.source_code()?.read_span(label.inner(), 0, 0).ok()?;
        Some(format!("{}:{}: ", found.name()?, found.line() + 1))
    };
    let message = error.to_string();
    place().filter(|place| !message.starts_with(place)).unwrap_or_default() + &message
}

/// Takes a library's warnings as they arise, so that a user sees them even if an error follows.
pub type Warn<'a> = &'a dyn Fn(String);
