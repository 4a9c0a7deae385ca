//! Writes declared handlers from the tools that an MCP server lists.

mod pairing;

use std::collections::HashSet;

use serde_json::{Value, json};
use writgate_core::text::{did_you_mean, excerpt};
use writgate_schema::routes::Tool;

use crate::{
    Catalog, Imported, Options, Outcome, Overview, Selected, Unknown, Usage,
    description::{Description, Method, Operations, Schemas},
    files::{Handler, ToolHandler},
    handler::{Address, Fact, Reading},
    inputs::{self, Member, Request, Type},
    names::{letters, words},
};

/// A longer answer is cut, and says so.
const ANSWER_LENGTH: usize = 60_000;
const MAX_NAME_BYTES: usize = 64;

/// A server's tools. All that it says of them is untrusted.
pub struct Tools(Vec<Listed>);

struct Listed {
    id: String,
    /// Of its handler.
    name: String,
    /// `None` where no route can name it.
    pin: Option<Tool>,
    /// As an API with one operation, whose JSON body is the arguments.
    call: Description,
    input: Description,
    output: Description,
    claims_to_read: bool,
    is_outdated: bool,
    needs_task: bool,
}

impl Tools {
    /// From the entries of `tools/list`.
    pub fn new(entries: &[Value]) -> Self {
        let mut taken = HashSet::new();
        let listed = entries.iter().map(|entry| {
            let id = excerpt(entry["name"].as_str().unwrap_or_default(), 130);
            let mut stem = words(&id).join("-");
            stem.truncate(MAX_NAME_BYTES - 8);
            let stem = stem.trim_end_matches('-');
            let numbered = (2..).map(|number| format!("{stem}-n{number}"));
            let name =
                [stem.to_owned()].into_iter().chain(numbered).find(|it| taken.insert(it.clone()));
            let about = entry["description"].as_str().unwrap_or_default();
            Listed {
                name: name.unwrap_or_default(),
                pin: Tool::listed(entry).filter(|_| !stem.is_empty()),
                call: as_operation(&id, about, &entry["inputSchema"]),
                input: Description::of_json(entry["inputSchema"].clone()),
                output: Description::of_json(entry["outputSchema"].clone()),
                claims_to_read: entry["annotations"]["readOnlyHint"] == true,
                is_outdated: about.to_ascii_lowercase().contains("deprecated"),
                needs_task: entry["execution"]["taskSupport"] == "required",
                id,
            }
        });
        Self(listed.collect())
    }

    fn derive(
        &self,
        tool: &Listed,
        options: &Options,
        imported: &mut Imported,
    ) -> Result<(), String> {
        let pin = tool.pin.clone().ok_or("its name is not one that a route can hold")?;
        if tool.needs_task {
            return Err("it can only be called as a task".into());
        }
        let mut operations = Operations::of(&tool.call).map_err(|why| why.to_string())?;
        let operation = operations.all.first_mut().ok_or("it is not described")?;
        let schemas = Schemas::new(&tool.call);
        let mut inputs =
            inputs::collect(&Request { operation, schemas: &schemas, options, resource: None })?;
        imported.fields = inputs.0.iter().map(|input| input.name().into()).collect();
        inputs::narrow(&mut inputs, options, &mut imported.used)?;
        if schemas.is_exhausted() {
            return Err("its schema is too intricate".into());
        }
        let hinted = if tool.claims_to_read { Usage::Read } else { Usage::Write };
        let usage = options.usage.unwrap_or(hinted);
        operation.name.clone_from(&tool.name);
        let (outcome, reading, confirmation) = if usage == Usage::Read {
            operation.method = Method::Get;
            let member = Member::new("text", "", false, Type::text(ANSWER_LENGTH));
            let facts = vec![Fact { member, value: "answer.text".into() }];
            (Outcome::Read, Reading { facts, ..Reading::default() }, None)
        } else {
            match pairing::find(tool, &inputs, &self.0) {
                Some((reading, by)) => (Outcome::Executed, reading, Some(by)),
                None => (Outcome::Accepted, Reading::default(), None),
            }
        };
        let why = (outcome == Outcome::Accepted)
            .then(|| "no tool is known to show its effect".to_owned());
        let (address, unconfirmable) = (Address::default(), why.clone());
        let handler =
            Handler { operation, address, inputs, reading, unconfirmable, base_path: None };
        let dangers = handler.params().flat_map(|input| input.member.dangers());
        imported.usage = Some(usage);
        imported.overview = Overview {
            summary: handler.operation.summary.clone(),
            outcome: Some(outcome),
            why,
            narrow: dangers.map(|(name, _)| name).collect(),
            unchecked: handler.reading.unchecked.clone(),
            confirmed_by: confirmation.as_ref().map(|it| it.tool.name.clone()),
            ..imported.overview.clone()
        };
        imported.files = ToolHandler { handler, tool: pin, confirmation }.files();
        Ok(())
    }
}

impl Catalog for Tools {
    fn all(&self) -> Vec<Selected> {
        (0..self.0.len()).map(Selected).collect()
    }

    fn select(&self, name: &str) -> Result<Vec<Selected>, Unknown> {
        let name = name.trim();
        let exact = self.0.iter().position(|it| it.id == name || it.name == name);
        let alike = || self.0.iter().position(|it| letters(&it.id) == letters(name));
        exact.or_else(alike).map(|index| vec![Selected(index)]).ok_or_else(|| {
            let name = excerpt(name, 200);
            let hint = did_you_mean(&name, self.0.iter().map(|it| &*it.id));
            Unknown { hint, what: "the server has no tool", name }
        })
    }

    fn name(&self, Selected(index): Selected) -> &str {
        &self.0[index].name
    }

    fn import(&self, Selected(index): Selected, options: &Options) -> Imported {
        let tool = &self.0[index];
        let path = tool.pin.as_ref().map(|pin| format!("{} {}", pin.name, pin.schema));
        let mut imported = Imported::nothing_yet(Overview {
            id: tool.id.clone(),
            method: "TOOL",
            path: path.unwrap_or_default(),
            name: tool.name.clone(),
            ..Overview::default()
        });
        if let Err(why) = self.derive(tool, options, &mut imported) {
            imported.overview.why = Some(why);
        }
        imported
    }
}

/// The schema's own keys stay at the top, where its `$ref`s look for them.
fn as_operation(id: &str, about: &str, schema: &Value) -> Description {
    let mut root = schema.as_object().cloned().unwrap_or_default();
    // Arguments that the schema does not name could be anything, so the agent gets none.
    root.shift_remove("additionalProperties");
    let body = json!({ "required": true, "content": { "application/json": { "schema": root } } });
    let post = json!({ "operationId": id, "description": about, "requestBody": body });
    root.retain(|key, _| ["$defs", "definitions", "properties"].contains(&key.as_str()));
    root.insert("paths".into(), json!({ format!("/{}", words(id).join("-")): { "post": post } }));
    Description::of_json(root.into())
}
