//! Columns for a terminal. Cells are escaped, so that an agent's text cannot hide or start a row.

use std::fmt;

use writgate_core::text::visible;

/// Put free text in the last column: cells are measured in characters, not in screen width.
pub(crate) struct Table<const COLUMNS: usize> {
    rows: Vec<[String; COLUMNS]>,
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub(crate) fn new(headings: [&str; COLUMNS]) -> Self {
        Self { rows: vec![headings.map(Into::into)] }
    }

    pub(crate) fn row(&mut self, cells: [&dyn fmt::Display; COLUMNS]) {
        self.rows.push(cells.map(|cell| visible(&cell.to_string()).into()));
    }
}

impl<const COLUMNS: usize> fmt::Display for Table<COLUMNS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
            self.rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
        });
        for row in &self.rows {
            let line: String =
                row.iter().zip(widths).map(|(cell, width)| pad(cell, width + 2)).collect();
            writeln!(f, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

/// A format string's width ends at 65,535, and a cell may be longer.
fn pad(cell: &str, width: usize) -> String {
    cell.to_owned() + &" ".repeat(width - cell.chars().count())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_and_a_cell_cannot_start_a_row() {
        let mut table = Table::new(["NAME", "NOTE"]);
        table.row([&"support-bot", &"one\ntwo"]);
        assert_eq!(table.to_string(), "NAME         NOTE\nsupport-bot  one\\ntwo\n");
    }
}
