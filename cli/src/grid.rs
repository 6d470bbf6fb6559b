//! Lines cells up in columns for a terminal. Every cell is made inert here.

use console::measure_text_width;
use skep_core::terminal::inert_line;

/// A wider cell is printed whole, but the other rows are not padded to match it.
const MAX_WIDTH: usize = 80;

pub struct Cell {
    text: String,
    width: usize,
    is_number: bool,
}

impl Cell {
    pub fn text(text: &str) -> Self {
        let text = inert_line(text, usize::MAX);
        Self { width: measure_text_width(&text), text, is_number: false }
    }

    pub fn number(digits: &str) -> Self {
        Self { is_number: true, ..Self::text(digits) }
    }
}

/// A column with a number in it is set to the right.
pub fn grid(headings: &[impl AsRef<str>], rows: impl IntoIterator<Item = Vec<Cell>>) -> String {
    let headings = headings.iter().map(|heading| Cell::text(heading.as_ref())).collect();
    let rows: Vec<Vec<Cell>> = std::iter::once(headings).chain(rows).collect();
    let mut columns = vec![(0, false); rows.iter().map(Vec::len).max().unwrap_or_default()];
    for row in &rows {
        for (cell, (width, is_right)) in row.iter().zip(&mut columns) {
            *width = cell.width.min(MAX_WIDTH).max(*width);
            *is_right |= cell.is_number;
        }
    }
    let padded = |(cell, (width, is_right)): (&Cell, &(usize, bool))| {
        let padding = " ".repeat(width.saturating_sub(cell.width));
        if *is_right { padding + &cell.text } else { cell.text.clone() + &padding }
    };
    let line = |row: &Vec<Cell>| row.iter().zip(&columns).map(padded).collect::<Vec<_>>().join("  ");
    rows.iter().map(|row| format!("{}\n", line(row).trim_end())).collect()
}
