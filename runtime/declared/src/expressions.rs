//! Checks that an expression names only what its step will have.

use std::collections::BTreeMap;

use minijinja::{
    Environment, context,
    machinery::{CodeGenerator, Instruction, parse_expr},
};
use writgate_core::text::{did_you_mean, excerpt};
use writgate_schema::manifest::Manifest;

use crate::{
    Checked, filters,
    node::{Node, choices},
    program::Type,
};

pub(crate) const RESERVED: [&str; 7] =
    ["params", "settings", "facts", "proposal", "id", "reply", "page"];

/// All that the file's expressions can name, in one place or another.
pub(crate) struct Names<'a> {
    environment: Environment<'static>,
    params: &'a Type,
    facts: Option<&'a Type>,
    settings: Vec<&'a str>,
    /// The reads so far, each with what it needs.
    pub(crate) reads: BTreeMap<String, Uses>,
}

/// What an expression rests on, itself or through a read.
#[derive(Clone, Copy, Default)]
pub(crate) struct Uses {
    pub(crate) facts: bool,
    pub(crate) id: bool,
    pub(crate) read: bool,
}

impl std::ops::BitOrAssign for Uses {
    fn bitor_assign(&mut self, other: Self) {
        self.facts |= other.facts;
        self.id |= other.id;
        self.read |= other.read;
    }
}

/// The names of one place in the file. `params` and `settings` are in all.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    names: &'a Names<'a>,
    further: &'static [&'static str],
    has_reads: bool,
    /// `{{ id }}` alone stands for the host's placeholder.
    pub(crate) has_placeholder: bool,
}

impl<'a> Names<'a> {
    pub(crate) fn new(manifest: &'a Manifest, params: &'a Type, facts: Option<&'a Type>) -> Self {
        let settings = manifest.settings.keys().map(String::as_str).collect();
        Self {
            environment: filters::environment(),
            params,
            facts,
            settings,
            reads: BTreeMap::new(),
        }
    }

    fn scope(&self, further: &'static [&'static str], has_reads: bool) -> Scope<'_> {
        Scope { names: self, further, has_reads, has_placeholder: false }
    }

    pub(crate) fn in_targets(&self) -> Scope<'_> {
        self.scope(&["facts"], false)
    }

    pub(crate) fn in_plan(&self) -> Scope<'_> {
        self.scope(&["facts", "proposal"], false)
    }

    pub(crate) fn in_facts(&self) -> Scope<'_> {
        self.scope(&["proposal"], true)
    }

    pub(crate) fn in_read(&self) -> Scope<'_> {
        self.scope(&["proposal", "id"], true)
    }

    pub(crate) fn in_page(&self) -> Scope<'_> {
        self.scope(&["proposal", "id", "reply", "page"], true)
    }

    pub(crate) fn in_receipt(&self) -> Scope<'_> {
        self.scope(&["proposal", "reply"], false)
    }

    pub(crate) fn fact(&self, name: &str) -> Option<&Type> {
        let fields = self.facts?.fields();
        fields.iter().find(|field| field.name == name).map(|field| &field.ty)
    }

    /// A param by its path, such as `address.city`.
    pub(crate) fn param(&self, node: &Node) -> Checked<String> {
        let text = node.text()?;
        let path = text.strip_prefix("params.").unwrap_or(text).replace('-', "_");
        check_fields("params", self.params, &path.split('.').collect::<Vec<_>>())
            .map_err(|(message, remedy)| node.mistake(message, remedy))?;
        Ok(path)
    }

    fn knows(&self, kind: &str, name: &str) -> bool {
        let source = format!("name is {kind}");
        let answer = self.environment.compile_expression(&source);
        answer.and_then(|it| it.eval(context! { name })).is_ok_and(|it| it.is_true())
    }
}

/// What is wrong, and its remedy.
type Fault = (String, String);

impl Scope<'_> {
    pub(crate) fn with_placeholder(self) -> Self {
        Self { has_placeholder: true, ..self }
    }

    pub(crate) fn without_placeholder(self) -> Self {
        Self { has_placeholder: false, ..self }
    }

    pub(crate) fn check(&self, source: &str) -> Result<Uses, Fault> {
        let quoted = excerpt(source, 120);
        let expression = parse_expr(source).map_err(|error| {
            let cause = error.detail().unwrap_or("it cannot be read");
            let remedy =
                "write `and`, `or`, `not`, `==`, `A if CONDITION else B` and `value | filter`";
            (format!("`{quoted}` is not an expression: {cause}"), remedy.into())
        })?;
        // The instructions show every name, filter and call, which spares a walk of the syntax tree.
        let mut generator = CodeGenerator::new(crate::FILE, source);
        generator.compile_expr(&expression);
        let (instructions, _) = generator.finish();
        let from = |start: u32| (start..).map_while(|index| instructions.get(index));
        let mut uses = Uses::default();
        for (index, instruction) in (0..).zip(from(0)) {
            let unknown = |kind: &str, name: &str| {
                let remedy =
                    format!("see the {kind}s at https://docs.rs/minijinja/3/minijinja/{kind}s");
                Err((format!("there is no {kind} `{}`", excerpt(name, 80)), remedy))
            };
            match instruction {
                Instruction::Lookup(name) => {
                    let fields = from(index + 1).map_while(|next| match next {
                        Instruction::GetAttr(field) => Some(*field),
                        _ => None,
                    });
                    uses |= self.check_name(name, &fields.collect::<Vec<_>>())?;
                }
                Instruction::ApplyFilter(name, ..) if !self.names.knows("filter", name) => {
                    return unknown("filter", name);
                }
                Instruction::PerformTest(name, ..) if !self.names.knows("test", name) => {
                    return unknown("test", name);
                }
                Instruction::CallFunction("dict" | "range", _) => {}
                Instruction::CallFunction(name, _) | Instruction::CallMethod(name, _) => {
                    let name = excerpt(name, 80);
                    let remedy = "use a filter or a test, as in `value | lower` or `value is startingwith('a')`";
                    return Err((format!("`{name}(…)` cannot be called"), remedy.into()));
                }
                _ => {}
            }
        }
        Ok(uses)
    }

    fn check_name(&self, name: &str, fields: &[&str]) -> Result<Uses, Fault> {
        let Names { params, facts, settings, reads, .. } = self.names;
        let is_here = self.further.contains(&name);
        let mut uses = Uses::default();
        match (name, facts, reads.get(name)) {
            ("params", ..) => check_fields(name, params, fields)?,
            ("facts", Some(facts), _) if is_here => {
                check_fields(name, facts, fields)?;
                uses.facts = true;
            }
            ("settings", ..) => {
                if let Some(setting) = fields.first().filter(|it| !settings.contains(it)) {
                    let remedy = did_you_mean(setting, settings.iter().copied())
                        .unwrap_or_else(|| format!("add [settings.{setting}] to handler.toml"));
                    return Err((format!("there is no setting `{setting}`"), remedy));
                }
            }
            (_, _, Some(read)) if self.has_reads => uses = Uses { read: true, ..*read },
            _ if is_here && name != "facts" => uses.id = name == "id",
            _ => return Err(self.not_here(name)),
        }
        Ok(uses)
    }

    fn not_here(&self, name: &str) -> Fault {
        let Names { params, facts, reads, .. } = self.names;
        let has = |ty: &Type| ty.fields().iter().any(|field| field.name == name);
        let remedy = match name {
            "facts" if facts.is_none() => {
                "declare `facts` and `inspect` in the WIT, and add [facts]".into()
            }
            "facts" => "there are no facts while the target is read; name the read itself".into(),
            "id" if self.has_placeholder => {
                "`{{ id }}` must be a whole segment of the path, or a whole value".into()
            }
            "id" if !has(params) => {
                "it is known only after a write that has `id = \"{{ reply.id }}\"`".into()
            }
            "null" | "nil" => "write `none`".into(),
            _ if reads.contains_key(name) => {
                "a plan reads nothing: put the value into [facts], and name it as `facts.NAME`"
                    .into()
            }
            _ if has(params) => format!("write `params.{name}`"),
            _ if facts.is_some_and(has) && self.further.contains(&"facts") => {
                format!("write `facts.{name}`")
            }
            _ => {
                let reads = reads.keys().map(String::as_str).filter(|_| self.has_reads);
                let known = ["params", "settings"].iter().chain(self.further).copied().chain(reads);
                choices(name, &known.collect::<Vec<_>>())
            }
        };
        (format!("`{}` is not known here", excerpt(name, 80)), remedy)
    }
}

fn check_fields(path: &str, ty: &Type, fields: &[&str]) -> Result<(), Fault> {
    let Some((name, rest)) = fields.split_first() else { return Ok(()) };
    let remedy = match ty {
        Type::Optional(inner) => return check_fields(path, inner, fields),
        Type::Map(_) => return Ok(()),
        Type::Record(known) => match known.iter().find(|field| field.name == *name) {
            Some(field) => return check_fields(&format!("{path}.{name}"), &field.ty, rest),
            None => choices(name, &known.iter().map(|it| it.name.as_str()).collect::<Vec<_>>()),
        },
        Type::List(_) => {
            "it is a list: use `| length`, `| first` or `| map(attribute='NAME')`".into()
        }
        _ => "it is a single value: use a filter, such as `| length` or `| lower`".into(),
    };
    Err((format!("`{path}` has no field `{}`", excerpt(name, 80)), remedy))
}
