//! Puts a schema of params into words, for clients that pass on only a part of JSON Schema.

use serde_json::Value;

struct Param<'a> {
    /// Such as `lines[].amount`.
    path: String,
    is_optional: bool,
    schema: &'a Value,
}

/// All that the schema says: its description, and a line for each param.
pub(super) fn of(schema: &Value) -> String {
    let mut lines = vec![schema["description"].as_str().unwrap_or_default().to_owned()];
    for Param { path, is_optional, schema } in params(schema, "") {
        let optional = if is_optional { "optional, " } else { "" };
        let description = schema["description"].as_str().unwrap_or_default();
        let line = format!("- `{path}` ({optional}{}) {description}", kind(schema));
        lines.push(line.trim_end().into());
    }
    if lines.len() == 1 {
        lines.push("It has no params: send {}.".into());
    }
    lines.join("\n")
}

/// The schema of a list's items or a map's values, and what stands for one of them in a path.
fn contents(schema: &Value) -> Option<(&'static str, &Value)> {
    let inner = |keyword: &str| schema.get(keyword).filter(|inner| inner.is_object());
    inner("items").map(|items| ("[]", items)).or(inner("additionalProperties").map(|it| (".*", it)))
}

/// Each named field, however deep it lies.
fn params<'a>(schema: &'a Value, path: &str) -> Vec<Param<'a>> {
    if let Some((step, inner)) = contents(schema) {
        return params(inner, &format!("{path}{step}"));
    }
    let is_required =
        |name: &str| schema["required"].as_array().is_some_and(|all| all.contains(&name.into()));
    let mut found = Vec::new();
    for (name, schema) in schema["properties"].as_object().into_iter().flatten() {
        let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
        let inner = params(schema, &path);
        found.push(Param { path, is_optional: !is_required(name), schema });
        found.extend(inner);
    }
    found
}

/// Its type, with every bound.
fn kind(schema: &Value) -> String {
    if let Some(choices) = schema.get("enum") {
        return format!("one of {choices}");
    }
    let range = |low: &str, high: &str, unit: &str| match (schema.get(low), schema.get(high)) {
        (Some(low), Some(high)) => format!(", {low} to {high}{unit}"),
        (None, Some(high)) => format!(", up to {high}{unit}"),
        (Some(low), None) => format!(", at least {low}{unit}"),
        (None, None) => String::new(),
    };
    let inner = contents(schema).map(|(_, inner)| {
        let description = inner["description"].as_str().map(|text| format!(". {text}"));
        format!(", each {}{}", kind(inner), description.unwrap_or_default().trim_end_matches('.'))
    });
    let inner = inner.unwrap_or_default();
    match schema["type"].as_str().unwrap_or_default() {
        "string" => {
            let pattern = schema["pattern"].as_str().map(|pattern| format!(", matching {pattern}"));
            let length = range("minLength", "maxLength", " characters");
            format!("string{length}{}", pattern.unwrap_or_default())
        }
        "array" => format!("array{}{inner}", range("minItems", "maxItems", " items")),
        "object" if !inner.is_empty() => format!("object of named values{inner}"),
        other => format!("{other}{}", range("minimum", "maximum", "")),
    }
}
