//! A table as CSV, in which text stays text when a spreadsheet opens it.

use super::table::{Cell, Table};

/// A spreadsheet runs a cell that starts with one of these, quoted or not.
const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

pub fn csv(table: &Table) -> String {
    let headings = line(table.columns.iter().cloned().map(Cell::Text));
    std::iter::once(headings).chain(table.rows().map(line)).collect()
}

fn line<'a>(cells: impl Iterator<Item = Cell<'a>>) -> String {
    let line = cells.map(field).collect::<Vec<_>>().join(",");
    // Readers skip a blank line, which would lose a row whose one cell is null.
    if line.is_empty() { "\"\"\n".to_owned() } else { line + "\n" }
}

fn field(cell: Cell<'_>) -> String {
    match cell {
        Cell::Null => String::new(),
        Cell::Number(digits) => digits.into_owned(),
        Cell::Flag(flag) => flag.to_owned(),
        Cell::Text(text) => {
            let guard = if text.starts_with(FORMULA_STARTS) { "'" } else { "" };
            format!("\"{guard}{}\"", text.replace('"', "\"\""))
        }
    }
}
