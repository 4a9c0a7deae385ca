//! Checks a declared handler's `action.toml` against its WIT and manifest, and turns it into the
//! program that the interpreter runs. No I/O.
//!
//! These checks are for the author. No promise rests on them: the host holds the result to the same
//! bounds and routes as any other handler.

mod expectations;
mod expressions;
#[path = "../../../handlers/declared/interpreter/src/filters.rs"]
mod filters;
mod node;
#[path = "../../../handlers/declared/interpreter/src/program.rs"]
#[allow(unreachable_pub, reason = "the interpreter compiles it too")]
mod program;
mod reads;
mod requests;
mod steps;
mod templates;
mod tools;
mod types;
mod writes;

use std::ops::Range;

use toml::de::DeTable;
use writgate_core::text::copying_artefact;
use writgate_schema::{
    DeclaredField, Schema,
    manifest::{ConnectionKind, Manifest},
};

pub use self::steps::Compiled;
use self::{
    expressions::{Names, Uses},
    node::{Node, Table},
    program::{Change, Program, Refusal, Template, Type, Undo},
};

/// The file that holds a declared handler's steps.
pub const FILE: &str = "action.toml";
const MAX_BYTES: usize = 512 * 1024;
const READ_KEYS: [&str; 3] = ["format", "read", "facts"];
const WRITE_KEYS: [&str; 8] =
    ["summary", "targets", "refuse", "write", "expect", "unchecked", "unchecked_when", "undo"];

/// What the handler's other files say.
pub struct Contract<'a> {
    pub manifest: &'a Manifest,
    pub schema: &'a Schema,
    pub params: &'a [DeclaredField],
    pub facts: Option<&'a [DeclaredField]>,
    /// The functions that the WIT declares.
    pub steps: &'a [String],
}

#[derive(Debug)]
pub struct Mistake {
    pub message: String,
    pub remedy: String,
    /// In the file's bytes.
    pub span: Range<usize>,
}

/// In the order of the file.
#[derive(Debug)]
pub struct Mistakes {
    pub first: Mistake,
    pub further: Vec<Mistake>,
}

type Checked<T> = Result<T, Mistake>;

impl Contract<'_> {
    fn has(&self, step: &str) -> bool {
        self.steps.iter().any(|each| each == step)
    }

    fn has_tools(&self) -> bool {
        self.manifest.connection == ConnectionKind::Mcp
    }
}

/// The same inputs give the same bytes. Reports the first mistake of each part of the file.
pub fn compile(text: &str, contract: &Contract) -> Result<Compiled, Mistakes> {
    let only = |message: String, remedy: &str, span| Mistakes {
        first: Mistake { message, remedy: remedy.into(), span },
        further: Vec::new(),
    };
    if text.len() > MAX_BYTES {
        let message = format!("the file is over the limit of {MAX_BYTES} bytes");
        return Err(only(message, "split the action into several", 0..0));
    }
    let document = DeTable::parse(text).map_err(|error| {
        let span = error.span().unwrap_or_default();
        let artefact = copying_artefact(text, span.start);
        let usual = "this is TOML: put each value with `{{ … }}` in quotes";
        only(error.message().into(), artefact.as_deref().unwrap_or(usual), span)
    })?;
    let mut found = Findings::default();
    let program = program(&Table::root(document.get_ref()), contract, &mut found);
    match program {
        Ok(program) if found.0.is_empty() => {
            let compiled = Compiled::of(&program, contract.steps);
            return compiled.map_err(|error| only(error.to_string(), "simplify the file", 0..0));
        }
        program => found.0.extend(program.err()),
    }
    found.0.sort_by_key(|mistake| mistake.span.start);
    Err(Mistakes { first: found.0.remove(0), further: found.0 })
}

#[derive(Default)]
struct Findings(Vec<Mistake>);

impl Findings {
    fn keep<T>(&mut self, checked: Checked<T>) -> Option<T> {
        checked.map_err(|mistake| self.0.push(mistake)).ok()
    }

    fn keep_all<T>(&mut self, all: impl IntoIterator<Item = Checked<T>>) -> Vec<T> {
        all.into_iter().filter_map(|checked| self.keep(checked)).collect()
    }
}

fn program(file: &Table, contract: &Contract, mistakes: &mut Findings) -> Checked<Program> {
    file.only(&[READ_KEYS.as_slice(), &WRITE_KEYS].concat())?;
    if let Some(format) = file.get("format").filter(|format| format.count().ok() != Some(1)) {
        return Err(
            format.mistake("this format is not known", "write `format = 1`, or upgrade Writgate")
        );
    }
    let (params, facts) =
        types::of(contract).map_err(|(message, remedy)| file.mistake(message, remedy))?;
    let mut names = Names::new(contract.manifest, &params, facts.as_ref());
    let reads = match file.get("read") {
        Some(reads) => reads::all(&reads.table()?, &mut names, contract, mistakes),
        None => Vec::new(),
    };
    let fact_values = fact_values(file, facts.as_ref(), &names, mistakes)?;
    let change = if contract.has("plan") {
        Some(change(file, contract, &names, &fact_values, mistakes)?)
    } else if let Some(node) = WRITE_KEYS.iter().find_map(|key| file.get(key)) {
        return Err(node.mistake(
            "this belongs to a write action, and the WIT declares a read action",
            "remove it, or declare `plan` and `observe` in the WIT",
        ));
    } else {
        None
    };
    let fact_values = fact_values.into_iter().map(|fact| fact.value).collect();
    Ok(Program { params, facts, reads, fact_values, change })
}

struct Fact {
    name: String,
    value: Template,
    uses: Uses,
}

/// In the order of the WIT's fields.
fn fact_values(
    file: &Table,
    facts: Option<&Type>,
    names: &Names,
    mistakes: &mut Findings,
) -> Checked<Vec<Fact>> {
    let (fields, table) = match (facts, file.get("facts")) {
        (None, None) => return Ok(Vec::new()),
        (Some(facts), Some(table)) => (facts.fields(), table.table()?),
        (Some(_), None) => {
            let remedy = "add a table [facts], with a value for each field of the WIT's `facts`";
            return Err(
                file.mistake("the WIT declares `inspect`, and nothing gives its facts", remedy)
            );
        }
        (None, Some(table)) => {
            let remedy = "declare `record facts { … }` and `inspect: func(params: params) -> \
                          result<facts, failure>;`, and give `plan` a second argument `facts: facts`";
            return Err(table.mistake("the WIT declares no `inspect`", remedy));
        }
    };
    let known: Vec<_> = fields.iter().map(|field| field.name.as_str()).collect();
    table.only(&known)?;
    let value = |name: &str| {
        let node = table.require(name, &format!("{name} = \"{{{{ READ.{name} }}}}\""))?;
        let (template, uses) = names.in_facts().template(&node)?;
        if uses.id {
            let remedy = "facts are read before the write; use that read only in `shows`";
            return Err(node.mistake("this needs the `id` of what the write creates", remedy));
        }
        Ok((template, uses))
    };
    // A fact with a mistake keeps its place, so that `[expect]` does not report it as unknown.
    let stand_in = || (Template::List(Vec::new()), Uses { read: true, ..Uses::default() });
    let fact = |name: &str| {
        let (value, uses) = mistakes.keep(value(name)).unwrap_or_else(stand_in);
        Fact { name: name.into(), value, uses }
    };
    Ok(known.into_iter().map(fact).collect())
}

fn change(
    file: &Table,
    contract: &Contract,
    names: &Names,
    facts: &[Fact],
    mistakes: &mut Findings,
) -> Checked<Change> {
    let summary = file.require("summary", "summary = \"Rename issue {{ params.index }}\"")?;
    let summary = summary.text().and_then(|_| names.in_plan().template(&summary));
    let targets = file.require("targets", "targets = [\"issues/{{ params.index }}\"]")?;
    let targets = mistakes.keep_all(targets.items().iter().map(|it| target(it, contract, names)));
    let refusals = file.get("refuse").map(|node| node.items()).unwrap_or_default();
    let refusals = mistakes.keep_all(refusals.iter().map(|node| refusal(node, names)));
    let example = if contract.has_tools() { "tool = \"NAME\"" } else { "request = \"POST /path\"" };
    let writes = file.require("write", &format!("[[write]]\n{example}"))?;
    let writes = mistakes.keep(writes::all(&writes.items(), contract, names));
    let has_id = writes.as_ref().is_none_or(|writes| writes.iter().any(|write| write.id.is_some()));
    let expectations = file.get("expect").map(|node| node.table()).transpose()?;
    let expectations = mistakes.keep_all(
        expectations
            .iter()
            .flat_map(Table::entries)
            .map(|(name, node)| expectations::one(name, &node, names, facts, has_id)),
    );
    let unchecked = file.get("unchecked").map(|node| node.items()).unwrap_or_default();
    let unchecked = mistakes.keep_all(unchecked.iter().map(|node| names.param(node)));
    let conditions = file.get("unchecked_when").map(|node| node.table()).transpose()?;
    let conditions = conditions.iter().flat_map(Table::entries);
    let unchecked_when = mistakes
        .keep_all(conditions.map(|(name, node)| Ok((name.into(), unchecked_if(&node, names)?))));
    let undo = file.get("undo").and_then(|node| mistakes.keep(undo(&node, names, has_id)));
    let (summary, writes) = (summary?.0, writes.unwrap_or_default());
    Ok(Change { summary, targets, refusals, writes, expectations, unchecked, unchecked_when, undo })
}

fn undo(node: &Node, names: &Names, has_id: bool) -> Checked<Undo> {
    let (table, names) = (node.table()?, names.in_plan());
    table.only(&["params", "when", "handler", "id_param"])?;
    let text = |key: &str| table.get(key).map(|node| node.text().map(Into::into)).transpose();
    if let Some(node) = table.get("id_param").filter(|_| !has_id) {
        return Err(
            node.mistake("no write has an `id`", "give the write that creates the thing its `id`")
        );
    }
    let params = table.require("params", "params = { title = \"{{ facts.title }}\" }")?;
    Ok(Undo {
        when: table.get("when").map(|node| Ok(names.condition(&node)?.0)).transpose()?,
        handler: text("handler")?,
        params: names.entries(Some(params), &mut Uses::default())?,
        id_param: text("id_param")?,
    })
}

fn unchecked_if(node: &Node, names: &Names) -> Checked<Template> {
    match node.flag() {
        Ok(flag) => Ok(Template::Constant(flag.into())),
        Err(_) => Ok(names.in_read().condition(node)?.0),
    }
}

fn target(node: &Node, contract: &Contract, names: &Names) -> Checked<Template> {
    node.text()?;
    match names.in_targets().template(node)? {
        (_, uses) if uses.facts && contract.has("targets") => Err(node.mistake(
            "the WIT's `targets` runs before the facts are read",
            "name the target by the params, or remove `targets` from the WIT",
        )),
        (template, _) => Ok(template),
    }
}

fn refusal(node: &Node, names: &Names) -> Checked<Refusal> {
    let table = node.table()?;
    table.only(&["when", "code", "message"])?;
    let when = table.require("when", "when = \"{{ facts.locked }}\"")?;
    let code = table.require("code", "code = \"issue-locked\"")?;
    let message = table.require("message", "message = \"The issue is locked\"")?;
    Ok(Refusal {
        when: names.in_plan().condition(&when)?.0,
        code: code.text()?.into(),
        message: names.in_plan().template(&message)?.0,
    })
}
