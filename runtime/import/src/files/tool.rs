//! The files of a handler that calls an MCP server's tool.

use serde_json::{Map, Value, json};
use writgate_schema::routes::Tool;

use super::{
    Handler,
    cases::case,
    comment,
    toml::{line, string},
};
use crate::{
    description::Place,
    inputs::{
        Input, Type,
        types::{NAME_LENGTH, is_prose},
    },
    names::{among, last_word, template, words},
};

/// How the errors of common servers say that a thing is not there.
const MISSING: [&str; 4] = ["ENOENT", "no such", "not found", "does not exist"];
/// Each argument of such a name is a target of its own.
const PLACES: &str = "path source destination";
/// Arguments of such names make up one target together.
const KEYS: &str = "owner repo repository project id number name key";
const MOST_IN_SUMMARY: usize = 6;
const ADD_A_READ: &str = r#"#
# [read.current]
# tool = "NAME"
# arguments = { id = "{{ params.id }}" }
#
# [expect]
# state = { shows = "{{ current.data.state }}", equals = "done" }
"#;

pub(crate) struct ToolHandler<'a, 'd> {
    pub handler: Handler<'a, 'd>,
    pub tool: Tool,
    pub confirmation: Option<Confirmation>,
}

/// The read `current`, and what it answers in the cases.
pub(crate) struct Confirmation {
    pub tool: Tool,
    pub arguments: Map<String, Value>,
    pub may_be_missing: bool,
    pub before: Value,
    pub after: Value,
}

impl ToolHandler<'_, '_> {
    pub(crate) fn files(&self) -> Vec<(&'static str, String)> {
        vec![
            ("handler.toml", self.manifest()),
            ("wit/action.wit", self.handler.wit()),
            ("action.toml", self.action()),
            ("cases.toml", self.cases()),
        ]
    }

    fn manifest(&self) -> String {
        let Self { handler, tool, confirmation } = self;
        let mut text = handler.manifest_head(&handler.operation.summary, "mcp") + "[routes]\n";
        let read = confirmation.as_ref().map(|it| &it.tool).or(handler.is_read().then_some(tool));
        if let Some(read) = read {
            text +=
                "# A read is made with nobody's approval. Check that this tool changes nothing.\n";
            text += &line("read", [read.to_string()]);
        }
        if !handler.is_read() {
            text += &line("write", [tool.to_string()]);
        }
        text + &handler.settings_tables()
    }

    fn action(&self) -> String {
        let handler = &self.handler;
        let own = call(&self.tool, handler.table(Place::Body));
        let head = handler.left_out() + &line("format", 1);
        if handler.is_read() {
            let blocks = [head, format!("[read.answer]\n{own}")].into_iter();
            return Vec::from_iter(blocks.chain(handler.facts_and_refusals())).join("\n");
        }
        let head = head + &line("summary", self.summary()) + &line("targets", self.targets());
        let mut blocks = vec![head + &handler.unchecked()];
        if let Some(Confirmation { tool, arguments, may_be_missing, .. }) = &self.confirmation {
            let missing = may_be_missing.then(|| line("may_be_missing", MISSING.as_slice()));
            let read = call(tool, arguments.clone().into());
            blocks.push(format!("[read.current]\n{read}{}", missing.unwrap_or_default()));
        }
        blocks.extend(handler.facts_and_refusals());
        blocks.push(format!("[[write]]\n{own}"));
        let advice = "The outcome is `accepted`, since no tool is known to show the effect. For \
                      `executed`, add one that does, its route in handler.toml as `--list` prints it, \
                      and what it must show:";
        blocks.push(match self.confirmation {
            Some(_) => handler.expect(),
            None => comment("#", advice) + ADD_A_READ,
        });
        blocks.join("\n")
    }

    fn summary(&self) -> String {
        let inputs = &self.handler.inputs;
        let value = |input: &Input| {
            let expression = inputs.bound(input).without_renames().to_owned();
            let name = input.name().replace('_', " ");
            match input.member.ty.inner() {
                Type::Record(_) => {
                    format!("{} {name}", template(&format!("{expression} | length")))
                }
                _ => format!("{name} {}", template(&expression)),
            }
        };
        // An operator's values can be secret, and an approver has no say in them.
        let mut given = Vec::from_iter(self.handler.params().filter(|it| it.is_always_sent()));
        given.sort_by_key(|input| is_prose(input.name()));
        let values = given.into_iter().take(MOST_IN_SUMMARY).map(value);
        let (mut title, values) =
            (words(&self.tool.name).join(" "), Vec::from_iter(values).join(", "));
        title.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
        if values.is_empty() { title } else { format!("{title}: {values}") }
    }

    fn targets(&self) -> Vec<String> {
        let inputs = &self.handler.inputs;
        let fits = |input: &&Input| match &input.member.ty {
            Type::Text(text) => text.max <= NAME_LENGTH && input.is_always_sent(),
            ty => matches!(ty, Type::Integer { .. }) && input.is_always_sent(),
        };
        let named = |list: &'static str| {
            let all =
                inputs.sent().filter(fits).filter(move |it| among(&last_word(it.name()), list));
            all.map(|input| inputs.bound(input).expression)
        };
        let places = Vec::from_iter(named(PLACES).map(|it| template(&it)));
        let key = Vec::from_iter(named(KEYS)).join(" ~ '/' ~ ");
        match (places.is_empty(), key.is_empty()) {
            (false, _) => places,
            // The host's limit for a target. Two that differ only after it take turns, which does no harm.
            (_, false) => vec![template(&format!("({key} ~ '')[:512]"))],
            _ => vec![last_word(&self.tool.name)],
        }
    }

    fn cases(&self) -> String {
        let handler = &self.handler;
        let reply = |table: &str, tool: &Tool, reply: &Value| {
            line(&format!("{table}.{}", string(&format!("TOOL {}", tool.name))), reply.clone())
        };
        let mut text = handler.defaults();
        if handler.is_read() {
            text += &reply("before", &self.tool, &json!({ "body": "An answer." }));
            text += &case("the answer has what the tool said");
            return text
                + &line(
                    "expect",
                    json!({ "state": "executed", "facts": { "text": "An answer." } }),
                );
        }
        let mut write = line("request", format!("TOOL {}", self.tool.name));
        write.extend(
            Some(handler.sample_body()).filter(|it| !it.is_null()).map(|it| line("json", it)),
        );
        if let Some(Confirmation { tool, before, after, .. }) = &self.confirmation {
            text += &reply("before", tool, before);
            text += &case("the tool is called, and a read shows it");
            text += &(reply("after", tool, after) + &line("expect.state", "executed"));
            return format!("{text}\n[[case.write]]\n{write}");
        }
        text += &(case("the tool is called, and answers without an error")
            + &line("expect.state", "accepted"));
        text += &format!("\n[[case.write]]\n{write}");
        text += &case("an error does not say that nothing has changed");
        text += &line("write", json!([{ "reply": { "error": "It did not work." } }]));
        text + &line("expect.state", "unconfirmed")
    }
}

fn call(tool: &Tool, arguments: Value) -> String {
    let has_any = arguments.as_object().is_some_and(|all| !all.is_empty());
    line("tool", &*tool.name) + &if has_any { line("arguments", arguments) } else { String::new() }
}
