//! Takes a program apart by its steps. Each call has a fresh instance, and decodes all that it is given.

use std::collections::BTreeMap;

use crate::program::{Body, Change, Content, Effect, Program, Source, Template};

/// A declared handler, ready to be linked with the interpreter.
pub struct Compiled {
    /// By the step's name.
    pub programs: BTreeMap<String, Vec<u8>>,
    /// The host's interfaces that it can call, such as `http`.
    pub interfaces: Vec<&'static str>,
}

impl Compiled {
    pub(crate) fn of(program: &Program, steps: &[String]) -> postcard::Result<Self> {
        let encoded =
            |step: &String| Ok((step.clone(), postcard::to_allocvec(&part(program, step))?));
        let programs = steps.iter().map(encoded).collect::<postcard::Result<_>>()?;
        Ok(Self { programs, interfaces: interfaces(program, steps.iter().any(|it| it == "apply")) })
    }
}

fn part(whole: &Program, step: &str) -> Program {
    let mut program = whole.clone();
    let is = |steps: &[&str]| steps.contains(&step);
    program.facts.take_if(|_| !is(&["inspect", "plan"]));
    program.reads.retain(|_| is(&["inspect", "observe"]));
    program.fact_values.retain(|_| is(&["inspect"]));
    if let Some(Change {
        summary,
        targets,
        refusals,
        writes,
        expectations,
        unchecked,
        unchecked_when,
        undo,
    }) = &mut program.change
    {
        let unused = || Template::List(Vec::new());
        if !is(&["plan"]) {
            *summary = unused();
        }
        targets.retain(|_| is(&["targets", "plan"]));
        undo.take_if(|_| !is(&["plan"]));
        refusals.retain(|_| is(&["plan"]));
        writes.retain(|_| is(&["plan", "apply"]));
        expectations.retain(|_| is(&["plan", "observe"]));
        unchecked.retain(|_| is(&["observe"]));
        unchecked_when.retain(|_| is(&["observe"]));
    }
    program
}

fn interfaces(program: &Program, has_apply: bool) -> Vec<&'static str> {
    let mut used = vec!["context", "log"];
    used.extend(program.reads.iter().map(|read| match read.source {
        Source::Http { document: None, .. } => "http",
        Source::Http { document: Some(_), .. } => "documents",
        Source::Tool { .. } => "tools",
    }));
    used.extend(program.change.iter().filter(|change| change.undo.is_some()).map(|_| "undo"));
    for write in program.change.iter().flat_map(|change| &change.writes) {
        let Effect::Http(_, body) = &write.effect else {
            used.push("tools");
            continue;
        };
        let is_binary = matches!(body, Some(Body::Raw(Content::Base64(_)) | Body::Parts(_)));
        let needs = [
            (has_apply, "write"),
            (is_binary, "bodies"),
            (write.id_source.is_some(), "placeholders"),
        ];
        used.extend(needs.into_iter().filter_map(|(is_needed, name)| is_needed.then_some(name)));
    }
    used
}
