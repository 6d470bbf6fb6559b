//! A segment: the rows that one stretch of a ledger gives, signed.
//!
//! Its body is JSON Lines. A line `{"lane":…,"columns":[…]}` starts a lane, and each array after it is
//! a row. Columns are matched by name, so that versions with more or fewer can read each other.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::signed::{self, Domain, Flaw};
use crate::{Identity, Lane, Row};

const MAX_LINE_BYTES: usize = 16 * 1024;

pub fn write(identity: &Identity, rows: &[Row]) -> Vec<u8> {
    let mut body = Vec::new();
    for lane in Lane::ALL {
        let mut rows = rows.iter().filter(|row| row.lane == *lane).peekable();
        if rows.peek().is_some() {
            let columns: Vec<_> = lane.columns().iter().map(|column| column.name).collect();
            push_line(&mut body, &json!({ "lane": lane, "columns": columns }));
        }
        rows.for_each(|row| push_line(&mut body, &row.cells));
    }
    signed::sign(identity, Domain::Segment, &body)
}

fn push_line(body: &mut Vec<u8>, value: &impl serde::Serialize) {
    // Writing JSON values to memory can't fail.
    let _ = serde_json::to_writer(&mut *body, value);
    body.push(b'\n');
}

#[derive(Deserialize)]
struct Heading {
    lane: String,
    columns: Vec<String>,
}

/// Where a heading's rows have each of its lane's columns.
struct Layout {
    lane: Lane,
    width: usize,
    places: Vec<Option<usize>>,
}

impl Heading {
    /// `None` for a lane that this version lacks.
    fn layout(&self) -> Option<Layout> {
        let lane = *Lane::ALL.iter().find(|lane| lane.name() == self.lane)?;
        let place = |name| self.columns.iter().position(|column| column == name);
        let places = lane.columns().iter().map(|column| place(column.name)).collect();
        Some(Layout { lane, width: self.columns.len(), places })
    }
}

impl Layout {
    fn row(&self, line: &[u8]) -> Result<Row, Flaw> {
        let given = serde_json::from_slice::<Vec<Value>>(line).ok().filter(|it| it.len() == self.width);
        let mut given = given.ok_or(Flaw::Malformed)?;
        let cells: Vec<Value> =
            self.places.iter().map(|place| place.map_or(Value::Null, |at| given[at].take())).collect();
        let is_allowed = self.lane.columns().iter().zip(&cells).all(|(column, it)| column.kind.admits(it));
        if is_allowed { Ok(Row { lane: self.lane, cells }) } else { Err(Flaw::Unlisted) }
    }
}

/// The rows of a segment, held to the allowlist. This does not check its signature.
pub fn rows(segment: &[u8]) -> Result<impl Iterator<Item = Result<Row, Flaw>>, Flaw> {
    let (_, body) = signed::peek(segment, Domain::Segment)?;
    let mut current: Option<Option<Layout>> = None;
    let mut read = move |line: &[u8]| {
        if line.len() > MAX_LINE_BYTES {
            return Err(Flaw::TooLarge);
        }
        if line.starts_with(b"{") {
            current = Some(serde_json::from_slice::<Heading>(line).map_err(|_| Flaw::Malformed)?.layout());
            return Ok(None);
        }
        current.as_ref().ok_or(Flaw::Malformed)?.as_ref().map(|layout| layout.row(line)).transpose()
    };
    Ok(body.split_inclusive(|byte| *byte == b'\n').filter_map(move |line| read(line).transpose()))
}
