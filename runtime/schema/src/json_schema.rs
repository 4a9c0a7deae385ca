//! A record as JSON Schema, in the subset that model APIs take for a tool's input.
//!
//! There are no references, unions, lists of types or `format`s. A bound that this subset cannot
//! carry is put into the description instead.

use serde_json::{Value, json};
use writgate_core::value::Fields;

use super::{Record, Shape, TextBounds, highest};

impl Record {
    /// The schema of the normal form, with the choices that `settings` allow.
    pub fn json_schema(&self, settings: &Fields) -> Value {
        let properties: Fields = self
            .fields
            .iter()
            .map(|field| {
                (field.name.clone(), field.shape.json_schema(&field.description, settings))
            })
            .collect();
        let required: Vec<_> =
            self.fields.iter().filter(|field| !field.optional).map(|field| &field.name).collect();
        let mut schema = json!({"type": "object", "properties": properties});
        if !required.is_empty() {
            schema["required"] = json!(required);
        }
        schema["additionalProperties"] = false.into();
        schema
    }
}

impl Shape {
    fn json_schema(&self, description: &str, settings: &Fields) -> Value {
        let mut description = description.to_owned();
        let mut schema = match self {
            Self::Flag => json!({"type": "boolean"}),
            Self::Integer { min, max, max_setting } => {
                let max = highest(*max, max_setting.as_deref(), settings);
                json!({"type": "integer", "minimum": min, "maximum": max})
            }
            // A string, since many clients would pass a number through a float.
            Self::Decimal(bounds) => {
                let example = bounds.example();
                description += &format!(" Must be {}, such as \"{example}\".", self.describe(None));
                let fraction = match bounds.places {
                    0 => String::new(),
                    places => format!(r"(\.[0-9]{{1,{places}}})?"),
                };
                json!({"type": "string", "pattern": format!("^-?[0-9]+{fraction}$")})
            }
            Self::Enum(cases) => json!({"type": "string", "enum": cases}),
            Self::Text(bounds) => {
                let (schema, complete) = bounds.json_schema(settings);
                if !complete {
                    description += &format!(" Must be {}.", bounds.describe(Some(settings)));
                }
                schema
            }
            Self::List { item, max_items } => {
                json!({"type": "array", "items": item.json_schema("", settings), "maxItems": max_items})
            }
            Self::Map(map) => {
                description += &format!(" Must be {}.", map.describe_keys());
                json!({"type": "object", "additionalProperties": map.value.json_schema("", settings)})
            }
            Self::Clears(clearable) => {
                description += " Name here each field that is to be erased. A field that is left \
                                out, or is null, stays as it is.";
                let names: Vec<_> = clearable.iter().map(|field| &field.name).collect();
                json!({"type": "array", "items": {"type": "string", "enum": names}, "maxItems": names.len()})
            }
            Self::Record(record) => record.json_schema(settings),
        };
        if !description.is_empty() {
            schema["description"] = description.trim_start().into();
        }
        schema
    }
}

impl TextBounds {
    /// The schema, and whether it carries every bound.
    fn json_schema(&self, settings: &Fields) -> (Value, bool) {
        // An empty `enum` is not valid, and one invalid schema loses a model its whole tool list.
        if let Some(choices) = self.choices(settings).filter(|choices| !choices.is_empty()) {
            return (json!({"type": "string", "enum": choices}), true);
        }
        let mut schema = json!({"type": "string"});
        let mut complete = self.format.is_none() && self.one_of.is_none();
        if self.min_length > 0 {
            schema["minLength"] = self.min_length.into();
        }
        schema["maxLength"] = self.max_length.into();
        match self.pattern.as_ref().map(|pattern| pattern.portable()) {
            Some(Some(pattern)) => schema["pattern"] = pattern.into(),
            Some(None) => complete = false,
            None => {}
        }
        (schema, complete)
    }
}
