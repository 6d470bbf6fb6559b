//! A result's values as JSON. Lists and structs are taken apart here, and their leaves in [`scalar`].

mod scalar;

use duckdb::arrow::array::{Array, AsArray, StructArray};
use duckdb::arrow::datatypes::{DataType, Field, Fields};
use duckdb::arrow::downcast_dictionary_array;
use serde_json::Value;
use skep_fleet::oracle::MAX_TABLE_BYTES;

/// Well within what the brain's JSON parser reads.
const MAX_DEPTH: usize = 32;
/// In one table: its cells, and the elements and keys inside them. A value takes up to 64 bytes of memory,
/// here and in the brain, however short its JSON is.
const MAX_VALUES: usize = 4_000_000;
/// The memory of the smallest JSON object, in values.
const OBJECT_VALUES: usize = 10;

pub enum Unfit {
    TooLarge,
    /// Names a value that has no form in JSON.
    Unwritable(String),
}

/// Counts across one table, so that a huge value is given up before it is copied whole.
#[derive(Default)]
pub struct Cells {
    depth: usize,
    values: usize,
    text_bytes: usize,
}

impl Cells {
    pub fn row(&mut self, chunk: &StructArray, at: usize) -> Result<Vec<Value>, Unfit> {
        let cells = chunk.fields().iter().zip(chunk.columns());
        gather(cells.map(|(field, column)| self.value(field, column, at)))
    }

    fn json(&mut self, field: &Field, array: &dyn Array, at: usize) -> Result<Value, Unfit> {
        if array.is_null(at) {
            return Ok(Value::Null);
        }
        match array.data_type() {
            DataType::List(item) => self.list(item, &array.as_list::<i32>().value(at)),
            DataType::FixedSizeList(item, _) => self.list(item, &array.as_fixed_size_list().value(at)),
            DataType::Struct(fields) if is_tuple(fields) => self.row(array.as_struct(), at).map(Value::Array),
            DataType::Struct(fields) => {
                self.count(OBJECT_VALUES + fields.len(), fields.iter().map(|it| it.name().len()).sum())?;
                let names = fields.iter().map(|field| field.name().clone());
                Ok(names.zip(self.row(array.as_struct(), at)?).collect())
            }
            DataType::Map(..) => {
                self.count(OBJECT_VALUES, 0)?;
                let entries = array.as_map().value(at);
                let fields = entries.fields();
                let columns = entries.columns();
                let entry = |at| {
                    let key = self.value(&fields[0], &columns[0], at)?;
                    let key = key.as_str().map_or_else(|| key.to_string(), str::to_owned);
                    Ok((key, self.value(&fields[1], &columns[1], at)?))
                };
                (0..entries.len()).map(entry).collect()
            }
            DataType::Union(fields, _) => {
                let union = array.as_union();
                let member = fields.iter().find(|(id, _)| *id == union.type_id(at));
                member.map_or(Ok(Value::Null), |(_, field)| self.value(field, &union.value(at), 0))
            }
            DataType::Dictionary(..) => downcast_dictionary_array!(
                array => array.key(at).map_or(Ok(Value::Null), |key| self.json(field, array.values(), key)),
                other => Err(Unfit::Unwritable(format!("a value of the type {other}"))),
            ),
            DataType::Utf8 => self.text(array.as_string::<i32>().value(at).len(), field, array, at),
            DataType::Binary => self.text(array.as_binary::<i32>().value(at).len(), field, array, at),
            _ => scalar::json(field, array, at),
        }
    }

    fn list(&mut self, item: &Field, items: &dyn Array) -> Result<Value, Unfit> {
        gather((0..items.len()).map(|at| self.value(item, items, at))).map(Value::Array)
    }

    fn value(&mut self, field: &Field, array: &dyn Array, at: usize) -> Result<Value, Unfit> {
        if self.depth > MAX_DEPTH {
            return Err(Unfit::Unwritable(format!("a value nested more than {MAX_DEPTH} deep")));
        }
        self.count(1, 0)?;
        self.depth += 1;
        let value = self.json(field, array, at);
        self.depth -= 1;
        value
    }

    fn text(&mut self, bytes: usize, field: &Field, array: &dyn Array, at: usize) -> Result<Value, Unfit> {
        self.count(0, bytes)?;
        scalar::json(field, array, at)
    }

    fn count(&mut self, values: usize, text_bytes: usize) -> Result<(), Unfit> {
        self.values += values;
        self.text_bytes += text_bytes;
        if self.values > MAX_VALUES || self.text_bytes > MAX_TABLE_BYTES {
            Err(Unfit::TooLarge)
        } else {
            Ok(())
        }
    }
}

/// `(1, 2)` reaches Arrow as a struct, known only by the names that DuckDB makes up for its members.
fn is_tuple(fields: &Fields) -> bool {
    let mut places = fields.iter().zip(1..);
    !fields.is_empty() && places.all(|(field, place)| *field.name() == format!("element{place}"))
}

/// With no spare capacity, of which `collect` would leave up to half.
fn gather(values: impl ExactSizeIterator<Item = Result<Value, Unfit>>) -> Result<Vec<Value>, Unfit> {
    let mut gathered = Vec::with_capacity(values.len().min(MAX_VALUES));
    for value in values {
        gathered.push(value?);
    }
    Ok(gathered)
}
