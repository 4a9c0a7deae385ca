//! A listener's description of itself, generated from the routes that it serves.

use serde_json::{Value, json};
use utoipa::openapi::{
    Content, OpenApi, Ref, RefOr, Response, ResponseBuilder,
    path::{Operation, Parameter, ParameterIn},
};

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

    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        for operation in item.as_object_mut().into_iter().flat_map(|item| item.values_mut()) {
            if OPEN.contains(&path.as_str()) {
                operation["security"] = json!([]);
            } else {
                operation["responses"]["401"] = json!(error("No valid key came with the request."));
                operation["responses"]["503"] =
                    json!(error("Writgate cannot take requests now; see `Retry-After`."));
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

/// Adds the errors that follow from taking a query or a body, in general words.
pub(crate) fn with_input_errors(mut generated: OpenApi) -> OpenApi {
    for item in generated.paths.paths.values_mut() {
        [&mut item.get, &mut item.post].into_iter().flatten().for_each(add_input_errors);
    }
    generated
}

fn add_input_errors(operation: &mut Operation) {
    let has_body = operation.request_body.is_some();
    let has_query = operation.parameters.iter().flatten().any(|parameter| {
        matches!(parameter, RefOr::T(Parameter { parameter_in: ParameterIn::Query, .. }))
    });
    for (status, applies, description) in [
        ("400", has_body || has_query, "The request is malformed."),
        ("413", has_body, "The body is larger than `request_bytes`."),
        ("422", has_body || has_query, "A field or a parameter is wrong."),
    ] {
        if applies {
            operation.responses.responses.insert(status.into(), RefOr::T(error(description)));
        }
    }
}

fn error(description: &str) -> Response {
    let content = Content::new(Some(Ref::from_schema_name("Error")));
    ResponseBuilder::new().description(description).content("application/json", content).build()
}
