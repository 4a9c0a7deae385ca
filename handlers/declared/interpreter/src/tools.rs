//! Calls the tools of an MCP server. To an expression, a result is its `text` and its `data`.

use minijinja::Value;
use serde_json::{Map, Value as Json};
use writgate_sdk::{
    Result, fail,
    host::tools::{self, ToolResult},
};

use crate::{
    program::ToolCall,
    scope::{IdPlaces, Scope},
};

/// Of a tool's error, in a message.
const QUOTED_CHARS: usize = 300;

/// `None` for an error that holds one of `missing_if`.
pub(crate) fn read(
    scope: &Scope,
    call: &ToolCall,
    missing_if: &[String],
    further: Map<String, Json>,
) -> Result<Option<Value>> {
    let mut arguments = arguments(scope, call)?;
    arguments.extend(further);
    let result = tools::read(&call.name, &Json::from(arguments.clone()).to_string())?;
    if result.is_error {
        // An error often quotes an argument, and a file can be named "not found".
        let given = arguments.values().filter_map(Json::as_str).map(str::to_lowercase);
        let given: Vec<_> = given.collect();
        let said = result.text.to_lowercase();
        let is_said = |words: &String| {
            said.contains(words) && !given.iter().any(|argument| argument.contains(words))
        };
        if missing_if.iter().any(is_said) {
            return Ok(None);
        }
    }
    value(&result).map(Some)
}

pub(crate) fn plan(scope: &Scope, call: &ToolCall) -> Result<()> {
    tools::plan_call(&call.name, &Json::from(arguments(scope, call)?).to_string());
    Ok(())
}

/// `None` once all of the plan's calls have left.
pub(crate) fn call_next() -> Result<Option<Value>> {
    tools::call_next()?.as_ref().map(value).transpose()
}

fn arguments(scope: &Scope, call: &ToolCall) -> Result<Map<String, Json>> {
    scope.sent_entries(&call.arguments, &mut IdPlaces::default())
}

fn value(ToolResult { is_error, text, structured }: &ToolResult) -> Result<Value> {
    if *is_error {
        let words: String = text.chars().take(QUOTED_CHARS).collect();
        fail!("tool-error", "The tool answered with an error: {words}");
    }
    let data = serde_json::from_str::<Value>(structured.as_ref().unwrap_or(text));
    Ok(Value::from_pairs([
        ("text", Value::from(text.as_str())),
        ("data", data.unwrap_or_default()),
    ]))
}
