//! A listener's description of itself, generated from the routes that it serves.

use serde_json::{Value, json};
use utoipa::openapi::OpenApi;

/// The routes that take no key.
const OPEN: [&str; 3] = ["/healthz", "/readyz", "/openapi.json"];

/// Adds what holds for every route, so that no route's annotation can forget it.
pub(crate) fn complete(generated: OpenApi, title: &str, key: &str) -> Value {
    let mut document = json!(generated);
    document["info"] = json!({
        "title": title,
        "version": env!("CARGO_PKG_VERSION"),
        "description": "Only the state `executed` means that an action happened. An answer's and an \
                        error's `code` is an open set, and objects may gain fields.",
    });
    document["components"]["securitySchemes"] =
        json!({ "key": { "type": "http", "scheme": "bearer", "description": key } });
    document["security"] = json!([{ "key": [] }]);

    let error = |description: &str| {
        let schema = json!({ "$ref": "#/components/schemas/Error" });
        json!({ "description": description, "content": { "application/json": { "schema": schema } } })
    };
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        for operation in item.as_object_mut().into_iter().flat_map(|item| item.values_mut()) {
            if OPEN.contains(&path.as_str()) {
                operation["security"] = json!([]);
            } else {
                operation["responses"]["401"] = error("No valid key came with the request.");
                operation["responses"]["503"] =
                    error("Writgate cannot take requests now; see `Retry-After`.");
            }
            // Leaving a parameter out is the only way to give none.
            for parameter in
                operation.get_mut("parameters").and_then(Value::as_array_mut).into_iter().flatten()
            {
                if let Some(only) = parameter["schema"]["type"].get(0).cloned() {
                    parameter["schema"]["type"] = only;
                }
            }
        }
    }
    document
}
