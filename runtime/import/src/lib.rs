//! Writes declared handlers from an OpenAPI description, or an MCP server's tools. Text goes in, and the texts of files come out.
//!
//! A description is untrusted: nothing that it names is fetched, the work on it is bounded, and its
//! words reach the files only as text.

mod answer;
mod description;
mod files;
mod handler;
mod inputs;
mod names;
mod options;
mod read_back;
mod reply;
mod siblings;
mod tools;

use std::{cell::Cell, collections::BTreeSet};

use serde::Serialize;
use writgate_core::text::{did_you_mean, excerpt};

pub use self::{
    description::{BadDescription, Description, MAX_BYTES},
    options::{Options, Usage},
    tools::Tools,
};
use self::{
    description::{Encoding, Method, Operation, Operations, Schemas},
    files::Handler,
    handler::{Address, Reading},
    inputs::Request,
    names::letters,
    read_back::Context,
};

/// For all operations of one description together.
const MAX_STEPS: usize = 100_000_000;

/// The best that a proposal can end as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Read,
    Executed,
    Accepted,
}

/// What an operation would be imported as.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Overview {
    pub id: String,
    pub method: &'static str,
    pub path: String,
    /// Of the handler, and of its folder.
    pub name: String,
    pub summary: String,
    pub tags: Vec<String>,
    /// `None` where it cannot be imported.
    pub outcome: Option<Outcome>,
    /// Why it cannot be imported, or can only be `accepted`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    /// The fields that must be narrowed before it builds.
    pub narrow: Vec<String>,
    /// With one of these params, the outcome is `accepted`.
    pub unchecked: Vec<String>,
    /// The fields of the reply that the answer of a read action has no room for, as `a` or `a.b`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<String>,
    /// The read tool that is suggested to confirm a tool's write.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirmed_by: Option<String>,
}

pub struct Imported {
    pub overview: Overview,
    /// Each file's path in the handler's folder, and its text. Empty where it cannot be imported.
    pub files: Vec<(&'static str, String)>,
    /// The names in the options that this operation has.
    pub used: BTreeSet<String>,
    /// Every name that the options could have used.
    pub fields: Vec<String>,
    /// What a tool was taken for.
    pub usage: Option<Usage>,
}

impl Imported {
    fn nothing_yet(overview: Overview) -> Self {
        Self { overview, files: Vec::new(), used: [].into(), fields: Vec::new(), usage: None }
    }
}

/// What handlers are imported from.
pub trait Catalog {
    fn all(&self) -> Vec<Selected>;
    fn select(&self, name: &str) -> Result<Vec<Selected>, Unknown>;
    /// The name of its handler, and of that handler's folder.
    fn name(&self, selected: Selected) -> &str;
    fn import(&self, selected: Selected, options: &Options) -> Imported;
}

/// One of a [`Catalog`]'s operations or tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Selected(usize);

#[derive(Debug, thiserror::Error)]
#[error("{what} `{name}`")]
pub struct Unknown {
    what: &'static str,
    name: String,
    /// The nearest that it has, as a question.
    pub hint: Option<String>,
}

pub struct Importer<'d> {
    description: &'d Description,
    operations: Operations<'d>,
    steps: Cell<usize>,
}

impl<'d> Importer<'d> {
    pub fn new(description: &'d Description) -> Result<Self, BadDescription> {
        Ok(Self { description, operations: Operations::of(description)?, steps: Cell::new(0) })
    }

    fn operation(&self, Selected(index): Selected) -> &Operation<'d> {
        &self.operations.all[index]
    }
}

impl Catalog for Importer<'_> {
    fn all(&self) -> Vec<Selected> {
        (0..self.operations.all.len()).map(Selected).collect()
    }

    /// By id, by `METHOD /path` or by tag. An id may be spelt as its handler's name is.
    fn select(&self, name: &str) -> Result<Vec<Selected>, Unknown> {
        let (name, folded) = (name.trim(), letters(name));
        let (method, path) = name.split_once(char::is_whitespace).unwrap_or_default();
        let base = self.description.base_path().unwrap_or_default();
        let paths = [path.trim(), path.trim().strip_prefix(&base).unwrap_or_default()].map(shape);
        let tests: [&dyn Fn(&Operation) -> bool; 5] = [
            &|it| it.id == name || it.name == name,
            &|it| {
                it.method.as_str().eq_ignore_ascii_case(method) && paths.contains(&shape(it.path))
            },
            &|it| it.tags.contains(&name),
            &|it| letters(&it.id) == folded,
            &|it| it.tags.iter().any(|tag| !folded.is_empty() && letters(tag) == folded),
        ];
        let matching = |test: &dyn Fn(&Operation) -> bool| {
            Vec::from_iter(self.all().into_iter().filter(|it| test(self.operation(*it))))
        };
        tests.into_iter().map(matching).find(|found| !found.is_empty()).ok_or_else(|| {
            let all = self.operations.all.iter();
            let known = all.flat_map(|it| it.tags.iter().copied().chain([&*it.id]));
            let name = excerpt(name, 200);
            let hint = did_you_mean(&name, known.filter(|it| it.len() <= 200));
            let what = "the description has no operation, tag or path";
            Unknown { hint: hint.map(|hint| excerpt(&hint, 250)), what, name }
        })
    }

    fn name(&self, selected: Selected) -> &str {
        &self.operation(selected).name
    }

    fn import(&self, selected: Selected, options: &Options) -> Imported {
        let operation = self.operation(selected);
        let overview = Overview {
            id: operation.id.clone(),
            method: operation.method.as_str(),
            path: excerpt(operation.path, 400),
            name: operation.name.clone(),
            summary: operation.summary.clone(),
            tags: operation.tags.iter().map(|tag| excerpt(tag, 100)).collect(),
            ..Overview::default()
        };
        let mut imported = Imported::nothing_yet(overview);
        let schemas = Schemas::new(self.description);
        let derived = match operation.flaw {
            Some(flaw) => Err(flaw.into()),
            None if self.steps.get() > MAX_STEPS => {
                Err("the description is too intricate to import whole; name fewer operations"
                    .into())
            }
            None => self.derive(operation, &schemas, options, &mut imported),
        };
        self.steps.set(self.steps.get().saturating_add(schemas.steps()));
        let overview = &mut imported.overview;
        match derived {
            _ if schemas.is_exhausted() => {
                overview.why = Some("its schemas are too intricate".into())
            }
            Err(why) => overview.why = Some(why),
            Ok(handler) => {
                overview.why = handler.unconfirmable.clone().or(handler.reading.never_shown());
                overview.outcome = Some(match &overview.why {
                    _ if operation.method == Method::Get => Outcome::Read,
                    Some(_) => Outcome::Accepted,
                    None => Outcome::Executed,
                });
                let dangers = handler.params().flat_map(|input| input.member.dangers());
                overview.narrow = dangers.map(|(name, _)| name).collect();
                overview.unchecked.clone_from(&handler.reading.unchecked);
                overview.left_out.clone_from(&handler.reading.surplus);
                imported.files = handler.files();
            }
        }
        imported
    }
}

impl<'d> Importer<'d> {
    fn derive<'a>(
        &'a self,
        operation: &'a Operation<'d>,
        schemas: &Schemas<'d>,
        options: &Options,
        imported: &mut Imported,
    ) -> Result<Handler<'a, 'd>, String> {
        let context = Context { operations: &self.operations, operation, schemas };
        let resource = context.resource();
        let mut inputs =
            inputs::collect(&Request { operation, schemas, options, resource: resource.as_ref() })?;
        imported.fields = inputs.0.iter().map(|input| input.name().into()).collect();
        inputs::narrow(&mut inputs, options, &mut imported.used)?;
        context.offer_a_field(&mut inputs, options)?;
        if operation.body.as_ref().is_some_and(|body| body.encoding == Encoding::Multipart) {
            inputs.fit_to_parts();
        }
        let address = Address::of(operation, &inputs.path_values(operation));
        let address = address.ok_or("a parameter of its path is not described")?;
        let (mut reading, mut unconfirmable) = (Reading::default(), None);
        if operation.method == Method::Get {
            reading = answer::derive(operation, schemas, address.clone(), &mut inputs)?;
            context.require_parent(&inputs, &mut reading);
        } else {
            match context.derive(&mut inputs) {
                Ok(derived) => reading = derived,
                Err(why) => {
                    unconfirmable = Some(why);
                    context.refuse_empty_patch(&inputs, &mut reading);
                }
            }
            context.add_head_commit(&inputs, &mut reading);
            reading.refusals.splice(..0, siblings::refusals(&self.operations, operation, &inputs));
        }
        let base_path = self.description.base_path();
        Ok(Handler { operation, address, inputs, reading, unconfirmable, base_path })
    }
}

/// A path without the names of its parameters, which people write in several ways.
fn shape(path: &str) -> Vec<&str> {
    let segments = path.trim_end_matches('/').split('/');
    let is_parameter = |it: &str| {
        it == "*"
            || it.starts_with(':')
            || it.starts_with('{') && it.ends_with('}') && it.matches('{').count() == 1
    };
    segments.map(|segment| if is_parameter(segment) { "*" } else { segment }).collect()
}

#[cfg(test)]
mod tests;
