//! The `tool` and `arguments` of a read or a write, over an `mcp` connection.

use writgate_core::text::excerpt;
use writgate_schema::routes::Route;

use crate::{
    Checked,
    expressions::{Scope, Uses},
    node::Table,
    program::ToolCall,
};

pub(crate) const KEYS: [&str; 3] = ["tool", "arguments", "when"];

/// `routes` are those of the manifest's `list`.
pub(crate) fn call(
    table: &Table,
    scope: Scope,
    routes: &[Route],
    list: &str,
) -> Checked<(ToolCall, Uses)> {
    let node = table.require("tool", "tool = \"NAME\"")?;
    let name = node.text()?.trim();
    if !routes.iter().filter_map(Route::tool).any(|tool| tool.name == name) {
        return Err(node.mistake(
            format_args!("no `{list}` route in handler.toml names this tool"),
            format_args!(
                "add \"TOOL {} sha256:…\" to `{list}` under [routes], as \
                 `writgate handler import --connection NAME --list` prints it",
                excerpt(name, 130)
            ),
        ));
    }
    let mut uses = Uses::default();
    let arguments = scope.entries(table.get("arguments"), &mut uses)?;
    Ok((ToolCall { name: name.into(), arguments }, uses))
}
