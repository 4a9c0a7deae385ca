//! Uses the statements that the operator named in a `postgres` connection.

use crate::{
    Result, Statement, Value, fail,
    host::{self, types::NamedValue},
    value::named,
};

/// Runs a reading statement now, from `inspect` or `observe`.
pub fn query<const N: usize>(statement: &str, arguments: [(&str, Value); N]) -> Result<Vec<Row>> {
    Ok(host::sql::query(statement, &named(arguments))?.into_iter().map(Row).collect())
}

impl Statement {
    /// A write that must change exactly one row, or is rolled back. Set `rows` for another count.
    pub fn new<const N: usize>(name: &str, arguments: [(&str, Value); N]) -> Self {
        Self { name: name.to_owned(), arguments: named(arguments), rows: 1 }
    }
}

pub struct Row(Vec<NamedValue>);

impl Row {
    pub fn value(&self, column: &str) -> Result<&Value> {
        match self.0.iter().find(|each| each.name == column) {
            Some(found) => Ok(&found.value),
            None => fail!("unexpected-reply", "The statement must select a column `{column}`"),
        }
    }

    /// `None` is NULL.
    pub fn text(&self, column: &str) -> Result<Option<String>> {
        match self.value(column)? {
            Value::Nothing => Ok(None),
            Value::Text(text) => Ok(Some(text.clone())),
            _ => fail!("unexpected-reply", "The statement must select `{column}` as a text"),
        }
    }

    pub fn integer(&self, column: &str) -> Result<Option<i64>> {
        match self.value(column)? {
            Value::Nothing => Ok(None),
            Value::Integer(integer) => Ok(Some(*integer)),
            _ => fail!("unexpected-reply", "The statement must select `{column}` as an integer"),
        }
    }

    pub fn flag(&self, column: &str) -> Result<Option<bool>> {
        match self.value(column)? {
            Value::Nothing => Ok(None),
            Value::Flag(flag) => Ok(Some(*flag)),
            _ => fail!("unexpected-reply", "The statement must select `{column}` as a boolean"),
        }
    }
}
