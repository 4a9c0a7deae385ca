//! Mistakes in policy files, each with its file, line and remedy.

use std::sync::Arc;

use cedar_policy_core::parser::Loc;
use miette::{Diagnostic, NamedSource, SourceSpan};
use writgate_core::text::{did_you_mean, visible, visible_in_place};

use crate::PolicyFile;

/// Every mistake that was found, in the order of files and lines.
#[derive(Debug, thiserror::Error, Diagnostic)]
#[error("the policies have {}", match .errors.len() {
    1 => "a mistake".into(),
    count => format!("{count} mistakes"),
})]
#[diagnostic(code("bad-policy"))]
pub struct PolicyErrors {
    #[related]
    errors: Vec<PolicyError>,
}

impl PolicyErrors {
    pub(crate) fn unless_empty(errors: Vec<PolicyError>) -> Result<(), Self> {
        if errors.is_empty() { Ok(()) } else { Err(Self { errors }) }
    }

    pub(crate) fn without_place(message: String) -> Self {
        let file = PolicyFile { name: "policies".into(), text: String::new() };
        Self { errors: vec![Source::new(&file).error((0, 0).into(), message, None)] }
    }

    pub fn iter(&self) -> impl Iterator<Item = &PolicyError> {
        self.errors.iter()
    }
}

#[derive(Debug, thiserror::Error, Diagnostic)]
#[error("{place}: {message}")]
pub struct PolicyError {
    /// `FILE:LINE`.
    pub place: String,
    pub message: String,
    #[help]
    pub remedy: Option<String>,
    #[source_code]
    text: NamedSource<Arc<str>>,
    #[label]
    span: SourceSpan,
}

/// Why a rule could not be evaluated. It can quote facts, so it is not for an agent to see.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct EvaluationError(String);

impl EvaluationError {
    pub(crate) fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

/// A policy file without byte-order mark or CRLF.
pub(crate) struct Source<'a> {
    name: &'a str,
    pub(crate) text: Arc<str>,
    /// `text`, with control characters replaced so that it is safe to print.
    shown: Arc<str>,
    line_starts: Vec<usize>,
}

impl<'a> Source<'a> {
    pub(crate) fn new(file: &'a PolicyFile) -> Self {
        let text = file.text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let breaks = text.match_indices('\n').map(|(at, _)| at + 1);
        let line_starts = std::iter::once(0).chain(breaks).collect();
        Self {
            name: &file.name,
            shown: visible_in_place(&text).into(),
            text: text.into(),
            line_starts,
        }
    }

    pub(crate) fn place(&self, offset: usize) -> String {
        let line = self.line_starts.partition_point(|start| *start <= offset);
        format!("{}:{line}", visible(self.name))
    }

    pub(crate) fn error(
        &self,
        span: SourceSpan,
        message: String,
        remedy: Option<String>,
    ) -> PolicyError {
        PolicyError {
            place: self.place(span.offset()),
            message: visible(&message).into_owned(),
            remedy: remedy.map(|remedy| visible(&remedy).into_owned()),
            text: NamedSource::new(visible(self.name), self.shown.clone()),
            span,
        }
    }
}

/// Collects what is wrong with one rule.
pub(crate) struct RuleDiagnostics<'a> {
    source: &'a Source<'a>,
    rule: SourceSpan,
    errors: Vec<PolicyError>,
    warnings: Vec<String>,
}

impl<'a> RuleDiagnostics<'a> {
    pub(crate) fn new(source: &'a Source<'a>, rule: SourceSpan) -> Self {
        Self { source, rule, errors: Vec::new(), warnings: Vec::new() }
    }

    pub(crate) fn refuse(&mut self, at: Option<&Loc>, message: String, remedy: impl Into<String>) {
        self.refuse_span(at.map(|loc| loc.span), message, Some(remedy.into()));
    }

    /// Keeps only the first mistake at a span: a rule is checked once for each of its actions, and
    /// by Cedar after the more specific checks here.
    pub(crate) fn refuse_span(
        &mut self,
        span: Option<SourceSpan>,
        message: String,
        remedy: Option<String>,
    ) {
        if span.is_none_or(|span| self.errors.iter().all(|error| error.span != span)) {
            self.errors.push(self.source.error(span.unwrap_or(self.rule), message, remedy));
        }
    }

    pub(crate) fn warn(&mut self, at: Option<&Loc>, message: &str) {
        let place = self.source.place(at.map_or(self.rule.offset(), Loc::start));
        self.warnings.push(format!("{place}: {}", visible(message)));
    }

    pub(crate) fn is_clean(&self) -> bool {
        self.errors.is_empty() && self.warnings.is_empty()
    }

    pub(crate) fn has_errors(&self) -> bool {
        !self.errors.is_empty()
    }

    pub(crate) fn finish(mut self) -> (Vec<PolicyError>, Vec<String>) {
        self.errors.sort_by_key(|error| error.span.offset());
        (self.errors, self.warnings)
    }
}

/// The nearest of the `known` names, or else a list of them.
pub(crate) fn suggest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const MAX_LISTED: usize = 12;
    let mut known: Vec<_> = known.into_iter().collect();
    known.sort_unstable();
    known.dedup();
    if let Some(question) = did_you_mean(typed, known.iter().copied()) {
        return question;
    }
    let listed: Vec<_> = known.iter().take(MAX_LISTED).map(|name| format!("`{name}`")).collect();
    match known.len().checked_sub(MAX_LISTED) {
        _ if known.is_empty() => "there are none.".into(),
        None | Some(0) => format!("there are: {}.", listed.join(", ")),
        Some(more) => format!("there are: {} and {more} more.", listed.join(", ")),
    }
}
