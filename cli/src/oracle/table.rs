//! A query's result. Its cells stay the JSON that the brain sent, so that no number is rounded here.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;
use skep_core::Result;
use skep_core::error::Context;
use skep_core::wording::{dollars, is_dollars};
use skep_proto::v1;

use crate::grid::{self, grid};
use crate::output::note;
use crate::report::count;

#[derive(Serialize)]
pub struct Table {
    pub columns: Vec<String>,
    /// Each an array.
    rows: Vec<Box<RawValue>>,
    cut: bool,
    #[serde(skip)]
    pub notes: Vec<String>,
}

pub enum Cell<'a> {
    Null,
    Number(Cow<'a, str>),
    Flag(&'a str),
    /// Also a list or a struct, as JSON.
    Text(String),
}

impl<'a> Cell<'a> {
    fn of(value: &'a RawValue) -> Self {
        match value.get() {
            "null" => Self::Null,
            flag @ ("true" | "false") => Self::Flag(flag),
            json if json.starts_with(|c: char| c == '-' || c.is_ascii_digit()) => {
                Self::Number(positional(json))
            }
            json => Self::Text(serde_json::from_str(json).unwrap_or_else(|_| json.to_owned())),
        }
    }
}

/// JSON has 0.000001 as `1e-6`. The digits stay the same, and only an extreme number keeps its exponent.
fn positional(json: &str) -> Cow<'_, str> {
    let number = json.contains('e').then(|| json.parse::<f64>().ok()).flatten();
    number.filter(|it| (1e-20..1e21).contains(&it.abs())).map_or(json.into(), |it| it.to_string().into())
}

impl Table {
    /// `max_rows` is what was asked for, which tells why a table was cut.
    pub fn new(v1::Table { columns, rows, cut, mut notes }: v1::Table, max_rows: u32) -> Result<Self> {
        if cut {
            let why = if rows.len() < max_rows as usize {
                "the result is too large; select fewer or shorter values"
            } else {
                "there are more; raise --max-rows to see them"
            };
            notes.push(format!("cut after {}: {why}", count(rows.len() as u64, "row")));
        }
        let rows = rows.into_iter().map(RawValue::from_string).collect::<Result<_, _>>();
        Ok(Self { columns, rows: rows.context("read a row")?, cut, notes })
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn rows(&self) -> impl Iterator<Item = impl Iterator<Item = Cell<'_>>> {
        self.rows.iter().map(|row| {
            let cells = serde_json::from_str(row.get()).unwrap_or_else(|_| vec![&**row]);
            cells.into_iter().map(Cell::of)
        })
    }

    /// For a terminal, with every number as the query gave it. `null` stands for a missing value.
    pub fn text(&self, null: &str) -> String {
        self.lay_out(null, |_, digits| digits.to_owned())
    }

    /// For a report of Skep's own, whose dollars are written as everywhere else.
    pub fn report(&self) -> String {
        self.lay_out("-", |column, digits| match digits.parse() {
            Ok(usd) if is_dollars(column) => dollars(usd),
            _ => digits.to_owned(),
        })
    }

    /// `number` gets a column's name, and a number in it.
    fn lay_out(&self, null: &str, number: impl Fn(&str, &str) -> String) -> String {
        let shown = |(column, cell): (&String, Cell<'_>)| match cell {
            Cell::Null => grid::Cell::text(null),
            Cell::Number(digits) => grid::Cell::number(&number(column, &digits)),
            Cell::Flag(flag) => grid::Cell::text(flag),
            Cell::Text(text) => grid::Cell::text(&text),
        };
        let rows = self.rows().map(|row| self.columns.iter().zip(row).map(shown).collect());
        let lines = grid(&self.columns, rows);
        if self.is_empty() { lines + "(no rows)\n" } else { lines }
    }

    /// Call it after the rows are printed, so that they don't scroll the notes away.
    pub fn tell_notes(&self) {
        self.notes.iter().for_each(|text| note(text));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_extreme_number_is_printed_with_an_exponent() {
        let rows = ["[1e-6]", "[-1.25e-7]", "[1e+16]", "[1e-300]", "[9007199254740993]"].map(String::from);
        let table = v1::Table { columns: vec!["usd".into()], rows: rows.into(), ..Default::default() };
        let table = Table::new(table, 10).unwrap();
        let expected = ["0.000001", "-0.000000125", "10000000000000000", "1e-300", "9007199254740993"];
        for printed in [table.text("NULL"), crate::oracle::csv::csv(&table)] {
            assert_eq!(printed.split_whitespace().skip(1).collect::<Vec<_>>(), expected);
        }
    }
}
