//! The statements that an operator names, and the binding of their parameters.
//!
//! Invariant: values never become SQL text, and a parameter in `bind` takes its value from the
//! agent's attributes alone.

use std::sync::LazyLock;

use regex::Regex;
use tokio_postgres::types::{ToSql, Type};
use writgate_core::{
    code::Code,
    identity::Agent,
    text::{excerpt, fixed_regex},
    value::{Failure, NamedValues, Value, ValueKind},
};

use crate::config::{EgressError, StatementConfig, Table};

/// Finds `:name`, `$` and `;`, after stepping over what may hold them without meaning them:
/// strings, quoted names, comments and casts.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(
        r#"(?s)\b[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|::|:([A-Za-z_]\w*)|[$;]"#,
    )
});

pub(super) struct Statement {
    name: String,
    /// With `$1` and so on in place of the names.
    pub(super) sql: String,
    parameters: Vec<Parameter>,
}

struct Parameter {
    name: String,
    kind: ValueKind,
    attribute: Option<String>,
}

type Argument = Box<dyn ToSql + Send + Sync>;

/// A statement with a value for each parameter.
pub(super) struct Bound<'a> {
    pub(super) statement: &'a Statement,
    arguments: Vec<Argument>,
}

impl Bound<'_> {
    pub(super) fn arguments(&self) -> Vec<(&(dyn ToSql + Sync), Type)> {
        self.arguments.iter().map(|argument| &**argument as _).zip(self.statement.types()).collect()
    }
}

impl Statement {
    pub(super) fn new(
        name: &str,
        config: &StatementConfig,
        table: &Table,
    ) -> Result<Self, EgressError> {
        let text = config.sql.trim().trim_end_matches(';');
        let (mut sql, mut copied, mut parameters) = (String::new(), 0, Vec::<Parameter>::new());
        for token in TOKEN.captures_iter(text) {
            let used = match (&token[0], token.get(1)) {
                ("$", _) => {
                    return Err(table
                        .error("sql", "write a parameter as `:name`, and a string in 'quotes'"));
                }
                (";", _) => {
                    return Err(
                        table.error("sql", "write one statement; name a second one separately")
                    );
                }
                (_, Some(used)) => used,
                (_, None) => continue,
            };
            let name = used.as_str();
            let attribute = config.bind.get(name).cloned();
            let Some(kind) = config
                .parameters
                .get(name)
                .copied()
                .or(attribute.as_ref().map(|_| ValueKind::Text))
            else {
                let message = format!(
                    "`:{name}` has no type; add `{name} = \"text\"` to `parameters`, or `bind` it"
                );
                return Err(table.error("sql", message));
            };
            let index =
                parameters.iter().position(|known| known.name == name).unwrap_or_else(|| {
                    parameters.push(Parameter { name: name.into(), kind, attribute });
                    parameters.len() - 1
                });
            sql += &format!("{}${}", &text[copied..used.start() - 1], index + 1);
            copied = used.end();
        }
        sql += &text[copied..];
        // A `bind` that the statement does not use would seem to confine an agent, and not do so.
        let declared = config.bind.keys().map(|name| ("bind", name));
        for (key, name) in declared.chain(config.parameters.keys().map(|name| ("parameters", name)))
        {
            if !parameters.iter().any(|used| used.name == *name) {
                return Err(table
                    .within(key)
                    .error(name, format!("the statement does not use `:{name}`")));
            }
        }
        if sql.is_empty() {
            return Err(table.error("sql", "the statement is empty"));
        }
        Ok(Self { name: name.into(), sql, parameters })
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn types(&self) -> impl Iterator<Item = Type> {
        self.parameters.iter().map(|parameter| match parameter.kind {
            ValueKind::Text => Type::TEXT,
            ValueKind::Integer => Type::INT8,
            ValueKind::Flag => Type::BOOL,
            ValueKind::Texts => Type::TEXT_ARRAY,
        })
    }

    pub(super) fn bind(&self, agent: &Agent, given: &NamedValues) -> Result<Bound<'_>, Failure> {
        let invalid = |why: String| {
            Failure::new(Code::InvalidArguments, format!("the statement `{}` {why}", self.name))
        };
        for name in given.keys() {
            match self.parameters.iter().find(|parameter| parameter.name == *name) {
                Some(Parameter { attribute: None, .. }) => {}
                Some(_) => {
                    return Err(invalid(format!(
                        "takes `{name}` from the agent's attributes, not from a handler"
                    )));
                }
                None => return Err(invalid(format!("has no parameter `{}`", excerpt(name, 60)))),
            }
        }
        let argument = |Parameter { name, kind, attribute }: &Parameter| {
            let value = match attribute {
                None => given.get(name).ok_or_else(|| invalid(format!("needs a value for `{name}`")))?,
                Some(attribute) => {
                    agent.attributes.get(attribute).filter(|value| **value != Value::Nothing).ok_or_else(|| {
                        let message = format!(
                            "the statement `{}` needs the attribute `{attribute}`, which the agent `{}` does not have",
                            self.name, agent.name
                        );
                        Failure::new(Code::AttributeMissing, message)
                    })?
                }
            };
            to_argument(*kind, value).ok_or_else(|| invalid(format!("needs {kind} for `{name}`")))
        };
        Ok(Bound {
            statement: self,
            arguments: self.parameters.iter().map(argument).collect::<Result<_, _>>()?,
        })
    }
}

fn to_argument(kind: ValueKind, value: &Value) -> Option<Argument> {
    Some(match (kind, value) {
        (ValueKind::Text, Value::Nothing) => Box::new(None::<String>),
        (ValueKind::Integer, Value::Nothing) => Box::new(None::<i64>),
        (ValueKind::Flag, Value::Nothing) => Box::new(None::<bool>),
        (ValueKind::Texts, Value::Nothing) => Box::new(None::<Vec<String>>),
        (ValueKind::Text, Value::Text(text)) => Box::new(text.clone()),
        (ValueKind::Integer, Value::Integer(integer)) => Box::new(*integer),
        // Large ids travel as text. `007` is refused: it would be row 7 under another target's name.
        (ValueKind::Integer, Value::Text(text)) => {
            Box::new(text.parse::<i64>().ok().filter(|id| id.to_string() == *text)?)
        }
        (ValueKind::Flag, Value::Flag(flag)) => Box::new(*flag),
        (ValueKind::Texts, Value::Texts(texts)) => Box::new(texts.clone()),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn statement(sql: &str) -> Result<Statement, EgressError> {
        let config = json!({ "sql": sql, "parameters": { "id": "integer" }, "bind": { "tenant": "company" } });
        Statement::new(
            "get",
            &serde_json::from_value(config).unwrap(),
            &Table::new("statements", "get"),
        )
    }

    #[test]
    fn names_become_numbers_outside_strings_comments_and_casts() {
        for (sql, expected) in [
            ("f(:id, :tenant, :id);\n", Ok("f($1, $2, $1)")),
            (
                ":id::text || ':a;''$' || \":b\" -- :c\n/* :d */ :tenant",
                Ok("$1::text || ':a;''$' || \":b\" -- :c\n/* :d */ $2"),
            ),
            (r"E'\' :a' || :id || :tenant", Ok(r"E'\' :a' || $1 || $2")),
            ("f(:id) -- and tenant = :tenant", Err("statements.get.bind.tenant")),
            ("f(:tenant)", Err("statements.get.parameters.id")),
            ("f(:id, :tenant, :other)", Err("statements.get.sql")),
            ("f(:id, :tenant, $1)", Err("statements.get.sql")),
            ("f(:id, :tenant); commit", Err("statements.get.sql")),
        ] {
            let outcome = statement(sql)
                .map(|statement| statement.sql)
                .map_err(|error| error.table.join("."));
            assert_eq!(outcome.as_deref().map_err(String::as_str), expected, "{sql}");
        }
    }

    #[test]
    fn a_bound_parameter_comes_from_the_agent_and_nowhere_else() {
        let statement = statement("f(:id, :tenant)").unwrap();
        let acme = json!({ "company": "acme" });
        for (attributes, given, expected) in [
            (&acme, json!({ "id": 7 }), Ok(r#"[7, "acme"]"#)),
            (&acme, json!({ "id": "7" }), Ok(r#"[7, "acme"]"#)),
            (&acme, json!({ "id": "007" }), Err(Code::InvalidArguments)),
            (&acme, json!({ "id": true }), Err(Code::InvalidArguments)),
            (&acme, json!({}), Err(Code::InvalidArguments)),
            (&acme, json!({ "id": 7, "tenant": "globex" }), Err(Code::InvalidArguments)),
            (&acme, json!({ "id": 7, "company": "globex" }), Err(Code::InvalidArguments)),
            (&json!({}), json!({ "id": 7, "tenant": "globex" }), Err(Code::InvalidArguments)),
            (&json!({ "tenant": "acme" }), json!({ "id": 7 }), Err(Code::AttributeMissing)),
            (&json!({ "company": null }), json!({ "id": 7 }), Err(Code::AttributeMissing)),
        ] {
            let agent =
                serde_json::from_value(json!({ "name": "bot", "attributes": attributes })).unwrap();
            let bound = statement.bind(&agent, &serde_json::from_value(given.clone()).unwrap());
            let outcome =
                bound.map(|bound| format!("{:?}", bound.arguments)).map_err(|failure| failure.code);
            assert_eq!(outcome.as_deref().map_err(Code::clone), expected, "{attributes} {given}");
        }
    }
}
