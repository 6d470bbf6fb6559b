//! Runs a query and keeps as much of its result as the caps allow. The rest is never fetched.

use std::io;

use duckdb::Connection;
use duckdb::arrow::array::Array;
use serde_json::Value;
use skep_fleet::oracle::{MAX_TABLE_BYTES, Table};

use crate::Error;
use crate::cell::{Cells, Unfit};

/// Runs whatever it is given: the walls come before this.
pub fn read(connection: &Connection, sql: &str, max_rows: u32) -> Result<Table, Error> {
    let mut statement = connection.prepare(sql).map_err(Error::of_query)?;
    // The stream's own iterator panics on an error, which `step` returns.
    drop(statement.stream_arrow([]).map_err(Error::of_query)?);
    let mut table = Table { columns: statement.column_names(), ..Table::default() };
    let mut cells = Cells::default();
    let mut size = Size("[".len());
    while let Some(chunk) = statement.step().map_err(Error::of_query)? {
        for at in 0..chunk.len() {
            let has_room = table.rows.len() < max_rows as usize;
            let row = if has_room { cells.row(&chunk, at) } else { Err(Unfit::TooLarge) };
            match row {
                Ok(row) if size.admits(&row) => table.rows.push(row),
                Ok(_) | Err(Unfit::TooLarge) => return Ok(Table { cut: true, ..table }),
                Err(Unfit::Unwritable(what)) => {
                    return Err(Error::Refused(format!("the result holds {what}: cast it to VARCHAR")));
                }
            }
        }
    }
    Ok(table)
}

/// The bytes of the rows so far, as JSON.
struct Size(usize);

impl Size {
    fn admits(&mut self, row: &[Value]) -> bool {
        self.0 += ",".len();
        serde_json::to_writer(self, row).is_ok()
    }
}

impl io::Write for Size {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        if self.0 <= MAX_TABLE_BYTES { Ok(bytes.len()) } else { Err(io::ErrorKind::StorageFull.into()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
