//! What is sent to PostgreSQL. Many statements that differ only in their values become one, since
//! beginning a statement costs it several times what looking up or writing a row does.

use std::collections::HashMap;

use tokio_postgres::types::Type;

use crate::{
    Result,
    sql::{Cell, Row, Statement},
};

pub(super) enum Call {
    /// A statement with its values.
    One(String, Vec<Cell<'static>>),
    Group(Group),
    /// Statements in one message, of which the database runs none until it has all. Values come as text.
    Script(String),
}

impl Call {
    pub(super) fn new(sql: &str, params: &[Cell]) -> Self {
        Self::One(sql.into(), params.iter().map(Cell::to_static).collect())
    }
}

#[derive(Default)]
pub(super) struct Reply {
    pub(super) rows: Vec<Row>,
    pub(super) changed: u64,
}

/// The values of one statement's many runs.
pub(super) struct Group {
    pub(super) sql: &'static str,
    /// Each run must change one row, or the transaction fails.
    pub(super) is_certain: bool,
    /// One for each parameter.
    pub(super) lists: Vec<Vec<Cell<'static>>>,
}

impl Group {
    fn new(sql: &'static str, is_certain: bool) -> Self {
        Self { sql, is_certain, lists: Vec::new() }
    }

    /// The same for all groups that share a prepared statement.
    pub(super) fn key(&self) -> (&'static str, bool) {
        (self.sql, self.is_certain)
    }

    fn add(&mut self, params: &[Cell]) {
        self.lists.resize_with(params.len(), Vec::new);
        self.lists.iter_mut().zip(params).for_each(|(list, cell)| list.push(cell.to_static()));
    }

    fn into_call(self) -> Call {
        if self.lists.first().is_some_and(|list| list.len() > 1) {
            return Call::Group(self);
        }
        let sql = if self.is_certain { checked(self.sql, "1") } else { self.sql.into() };
        Call::One(sql, self.lists.into_iter().flatten().collect())
    }

    /// The statement that takes the lists. `types` are those of the plain statement's parameters.
    pub(super) fn statement(&self, types: &[Type]) -> String {
        // A subquery hides each list's length, so that one plan serves all.
        let lists = types.iter().zip(1..).map(|(of, nth)| format!("(SELECT ?{nth}::{of}[])"));
        let names = (1..=types.len()).map(|nth| format!("value{nth}"));
        let (lists, names) = (Vec::from_iter(lists).join(", "), Vec::from_iter(names).join(", "));
        // Plans are made while tables are small. The condition is always true, but is taken to leave one
        // row, so that each is looked up by its key. `OFFSET 0` keeps the planner from seeing through that.
        let asked = format!(
            "(SELECT * FROM unnest({lists}) WITH ORDINALITY AS given ({names}, nth)
              WHERE nth = nth + 0 OFFSET 0) AS asked"
        );
        let sql = self.sql.replace('?', "asked.value");
        let sql = match sql.split_whitespace().next() {
            Some("INSERT") => {
                let (head, rest) = sql.split_once("VALUES (").unwrap_or_default();
                let (values, tail) = rest.split_once(')').unwrap_or_default();
                format!("{head} SELECT {values} FROM {asked} {tail}")
            }
            Some("UPDATE") => sql.replacen("WHERE", &format!("FROM {asked} WHERE"), 1),
            Some("DELETE") => sql.replacen("WHERE", &format!("USING {asked} WHERE"), 1),
            _ => {
                format!("SELECT asked.nth, found.* FROM {asked}, LATERAL ({sql} OFFSET 0) AS found")
            }
        };
        if self.is_certain { checked(&sql, "cardinality(?1)") } else { sql }
    }
}

/// The database itself fails the transaction, by a division by zero, since `COMMIT` follows without a wait.
fn checked(sql: &str, rows: &str) -> String {
    format!("WITH changed AS ({sql} RETURNING 1) SELECT 1 / (count(*) = {rows})::int FROM changed")
}

/// Gives the calls for these reads, and for each call the places of those that it answers.
pub(super) fn group_reads(statements: &[Statement]) -> (Vec<Call>, Vec<Vec<usize>>) {
    let mut groups: Vec<(Group, Vec<usize>)> = Vec::new();
    for (place, (sql, params)) in statements.iter().enumerate() {
        let nth = groups.iter().position(|(group, _)| group.sql == *sql).unwrap_or_else(|| {
            groups.push((Group::new(sql, false), Vec::new()));
            groups.len() - 1
        });
        groups[nth].0.add(params);
        groups[nth].1.push(place);
    }
    groups.into_iter().map(|(group, places)| (group.into_call(), places)).unzip()
}

/// The rows of each read, from the replies to [`group_reads`].
pub(super) fn answers(
    places: &[Vec<usize>],
    replies: impl Iterator<Item = Reply>,
) -> Result<Vec<Vec<Row>>> {
    let mut answers = vec![Vec::new(); places.iter().map(Vec::len).sum()];
    for (group, reply) in places.iter().zip(replies) {
        for mut row in reply.rows {
            let nth = if group.len() == 1 { 1 } else { row.number::<usize>()? };
            if let Some(place) = nth.checked_sub(1).and_then(|nth| group.get(nth)) {
                answers[*place].push(row);
            }
        }
    }
    Ok(answers)
}

/// Changes that wait to be sent, each to the rows of one table that its first value names.
///
/// Invariant: those to the same rows keep their order. Any others may change places.
#[derive(Default)]
pub(super) struct Changes {
    /// Each with how many earlier changes its rows have.
    groups: Vec<(u32, Group)>,
    counts: HashMap<(&'static str, Cell<'static>), u32>,
}

fn table_of(sql: &str) -> &str {
    let is_keyword = |word: &&str| word.bytes().all(|byte| byte.is_ascii_uppercase());
    sql.split_whitespace().find(|word| !is_keyword(word)).unwrap_or_default()
}

impl Changes {
    pub(super) fn add(&mut self, sql: &'static str, params: &[Cell], is_certain: bool) {
        let key = params.first().map_or(Cell::Null, Cell::to_static);
        let count = self.counts.entry((table_of(sql), key)).or_default();
        let earlier = std::mem::replace(count, *count + 1);
        let is_its = |(its, group): &(u32, Group)| {
            (*its, group.sql, group.is_certain) == (earlier, sql, is_certain)
        };
        let nth = self.groups.iter().position(is_its).unwrap_or_else(|| {
            self.groups.push((earlier, Group::new(sql, is_certain)));
            self.groups.len() - 1
        });
        self.groups[nth].1.add(params);
    }

    /// Whether the statement may read or change a table that has changes here.
    pub(super) fn concern(&self, sql: &str) -> bool {
        self.groups.iter().any(|(_, group)| sql.contains(table_of(group.sql)))
    }

    pub(super) fn take_calls(&mut self) -> impl Iterator<Item = Call> + use<> {
        let mut groups = std::mem::take(self).groups;
        groups.sort_by_key(|(earlier, _)| *earlier);
        groups.into_iter().map(|(_, group)| group.into_call())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::params;

    #[test]
    fn changes_to_one_row_keep_their_order_and_those_to_others_share_a_statement() {
        let (insert, delete) =
            ("INSERT INTO holds (id) VALUES (?1)", "DELETE FROM holds WHERE id = ?1");
        let mut changes = Changes::default();
        for (sql, id) in [(insert, "a"), (delete, "a"), (delete, "b"), (insert, "b"), (insert, "c")]
        {
            changes.add(sql, params![id], false);
        }
        assert!(changes.concern("SELECT 1 FROM holds") && !changes.concern("DELETE FROM agenda"));
        let calls = changes.take_calls().map(|call| match call {
            Call::One(sql, ids) => (sql, ids),
            Call::Group(group) => (group.sql.into(), group.lists.concat()),
            Call::Script(sql) => (sql, Vec::new()),
        });
        let expected =
            [(insert, &["a", "c"][..]), (delete, &["b"]), (delete, &["a"]), (insert, &["b"])];
        let expected = expected
            .map(|(sql, ids)| (sql.to_owned(), ids.iter().map(|id| (*id).into()).collect()));
        assert_eq!(Vec::from_iter(calls), expected);
    }
}
