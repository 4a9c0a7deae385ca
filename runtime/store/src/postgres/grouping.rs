//! Makes one statement of many reads that differ only in their values. Beginning a statement costs
//! PostgreSQL several times what looking up a row does.

use super::session::{Call, Reply};
use crate::{
    Result,
    sql::{Cell, Row, Statement},
};

pub(super) struct Groups<'a> {
    statements: &'a [Statement],
    /// The places of the statements with one text, in the order in which each text first stands.
    places: Vec<Vec<usize>>,
}

impl<'a> Groups<'a> {
    pub(super) fn of(statements: &'a [Statement]) -> Self {
        let mut places: Vec<Vec<usize>> = Vec::new();
        for (place, (sql, _)) in statements.iter().enumerate() {
            match places.iter_mut().find(|group| statements[group[0]].0 == *sql) {
                Some(group) => group.push(place),
                None => places.push(vec![place]),
            }
        }
        Self { statements, places }
    }

    pub(super) fn calls(&self) -> impl Iterator<Item = Call> {
        self.places.iter().map(|group| {
            let (sql, first) = &self.statements[group[0]];
            if group.len() == 1 {
                return Call::new(sql, first);
            }
            let list = |nth: usize| {
                group.iter().map(|place| self.statements[*place].1[nth].clone()).collect()
            };
            Call::Lists(for_lists(sql, first), (0..first.len()).map(list).collect())
        })
    }

    /// The rows of each statement.
    pub(super) fn answers(&self, replies: impl Iterator<Item = Reply>) -> Result<Vec<Vec<Row>>> {
        let mut answers = vec![Vec::new(); self.statements.len()];
        for (group, reply) in self.places.iter().zip(replies) {
            for mut row in reply.rows {
                let nth = if group.len() == 1 { 1 } else { row.number::<usize>()? };
                if let Some(place) = nth.checked_sub(1).and_then(|nth| group.get(nth)) {
                    answers[*place].push(row);
                }
            }
        }
        Ok(answers)
    }
}

/// Each row begins with the number of the values that gave it, from 1.
fn for_lists(sql: &str, example: &[Cell]) -> String {
    let (mut lists, mut names) = (Vec::new(), Vec::new());
    for (cell, number) in example.iter().zip(1..) {
        let of = if matches!(cell, Cell::Integer(_)) { "bigint" } else { "text" };
        // The subquery hides the list's length, so that one plan serves all.
        lists.push(format!("(SELECT ?{number}::{of}[])"));
        names.push(format!("value{number}"));
    }
    // `OFFSET 0` keeps it a lookup for each, whatever the tables' sizes were when it was planned.
    format!(
        "SELECT asked.nth, found.* FROM unnest({}) WITH ORDINALITY AS asked ({}, nth),
         LATERAL ({} OFFSET 0) AS found",
        lists.join(", "),
        names.join(", "),
        sql.replace('?', "asked.value")
    )
}
