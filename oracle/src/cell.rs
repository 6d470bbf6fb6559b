//! A result's values as JSON. Lists and structs are taken apart here, and their leaves in [`scalar`].

mod scalar;

use duckdb::arrow::array::{Array, AsArray};
use duckdb::arrow::datatypes::{DataType, Field};
use duckdb::arrow::downcast_dictionary_array;
use serde_json::Value;
use skep_fleet::oracle::MAX_TABLE_BYTES;

/// Well within what the brain's JSON parser reads.
const MAX_DEPTH: usize = 32;
/// In all of a table's lists, maps and structs. An element takes far more memory than its JSON does.
const MAX_ELEMENTS: usize = 1 << 20;

pub enum Unfit {
    TooLarge,
    /// Names a value that has no form in JSON.
    Unwritable(String),
}

/// Counts across one table, so that a huge value is given up before it is copied whole.
#[derive(Default)]
pub struct Cells {
    depth: usize,
    elements: usize,
    text_bytes: usize,
}

impl Cells {
    pub fn json(&mut self, field: &Field, array: &dyn Array, at: usize) -> Result<Value, Unfit> {
        if array.is_null(at) {
            return Ok(Value::Null);
        }
        match array.data_type() {
            DataType::List(item) => self.list(item, &array.as_list::<i32>().value(at)),
            DataType::FixedSizeList(item, _) => self.list(item, &array.as_fixed_size_list().value(at)),
            DataType::Struct(fields) => {
                let members = fields.iter().zip(array.as_struct().columns());
                let members =
                    members.map(|(field, it)| Ok((field.name().clone(), self.element(field, it, at)?)));
                let members: Vec<(String, Value)> = members.collect::<Result<_, _>>()?;
                // `(1, 2)` is a struct whose members have no names.
                let is_tuple = members.iter().any(|(name, _)| name.is_empty());
                let members = members.into_iter();
                Ok(if is_tuple { members.map(|(_, value)| value).collect() } else { members.collect() })
            }
            DataType::Map(..) => {
                let entries = array.as_map().value(at);
                let (fields, columns) = (entries.fields(), entries.columns());
                let entry = |at| {
                    let key = self.element(&fields[0], &columns[0], at)?;
                    let key = key.as_str().map_or_else(|| key.to_string(), str::to_owned);
                    Ok((key, self.element(&fields[1], &columns[1], at)?))
                };
                (0..entries.len()).map(entry).collect()
            }
            DataType::Union(fields, _) => {
                let union = array.as_union();
                let member = fields.iter().find(|(id, _)| *id == union.type_id(at));
                member.map_or(Ok(Value::Null), |(_, field)| self.element(field, &union.value(at), 0))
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
        (0..items.len()).map(|at| self.element(item, items, at)).collect()
    }

    fn element(&mut self, field: &Field, array: &dyn Array, at: usize) -> Result<Value, Unfit> {
        if self.depth == MAX_DEPTH {
            return Err(Unfit::Unwritable(format!("a value nested more than {MAX_DEPTH} deep")));
        }
        if self.elements == MAX_ELEMENTS {
            return Err(Unfit::TooLarge);
        }
        self.elements += 1;
        self.depth += 1;
        let value = self.json(field, array, at);
        self.depth -= 1;
        value
    }

    fn text(&mut self, bytes: usize, field: &Field, array: &dyn Array, at: usize) -> Result<Value, Unfit> {
        self.text_bytes += bytes;
        if self.text_bytes > MAX_TABLE_BYTES { Err(Unfit::TooLarge) } else { scalar::json(field, array, at) }
    }
}
