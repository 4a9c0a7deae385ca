//! The settings that a proposal is bound to, beside its pin: all that decide where its requests go,
//! as whom, and with what content. A proposal runs only while their digest stays the same.

use serde_json::{Value, json};
use writgate_core::value::Fields;
use writgate_egress::{ConnectionConfig, Lane};
use writgate_sandbox::Package;
use writgate_schema::routes::Route;

use super::ActionTable;

/// Changing this number voids every stored proposal. Version 1 is in `first_version`.
const VERSION: u32 = 2;

/// `settings` are checked, with the handler's defaults filled in.
pub(super) fn list(
    table: &ActionTable,
    settings: &Fields,
    connection: &ConnectionConfig,
    package: &Package,
) -> Value {
    // No `..` here, so that a new key does not compile until someone decides whether it is bound.
    let ActionTable { connection: name, halt, settings: _, pin: _ } = table;
    let lane = if package.is_read() { Lane::Read } else { Lane::Write };
    json!({
        "version": VERSION,
        "settings": settings,
        "halt": halt,
        "connection_name": name,
        "connection": connection.binding(lane, |statement| uses(package, statement)),
    })
}

pub(super) fn uses(package: &Package, statement: &str) -> bool {
    let routes = &package.manifest.routes;
    let mut routes = routes.read.iter().chain(&routes.write);
    routes.any(|route| matches!(route, Route::Sql(name) if name == statement))
}
