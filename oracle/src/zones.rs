//! Makes `x AT TIME ZONE 'Asia/Tokyo'` give the time in Tokyo.
//!
//! The columns and the clock are `TIMESTAMP`s in UTC, which need no ICU and are quick to group. DuckDB takes
//! a `TIMESTAMP` before `AT TIME ZONE` for that zone's own time, and would shift it the wrong way. So such a
//! value is cast to `TIMESTAMPTZ` first. A time that the query spells out, or has already shifted, is a
//! zone's own, and is left as it is.

use std::collections::{BTreeMap, BTreeSet};

use duckdb::Connection;
use serde_json::{Value, json};
use skep_fleet::Lane;

use crate::Error;
use crate::validator::{self, path, text, texts};

/// The clock's functions, and the words that parse as columns and call them.
const CLOCK: &str = "ago current_localtimestamp current_timestamp get_current_timestamp localtimestamp now
    transaction_timestamp";
/// These say by themselves which zone they are in.
const ZONED_TYPES: [&str; 4] = ["timestamptz", "timetz", "timestamp with time zone", "time with time zone"];

/// Gives the query with the casts, or nothing if it needs none. The validator has passed `sql`.
pub fn with_casts(connection: &Connection, sql: &str) -> Result<Option<String>, Error> {
    if !sql.to_ascii_lowercase().contains("zone") {
        return Ok(None);
    }
    let written = validator::parse(connection, sql)?;
    let mut tree = written.clone();
    Scope::default().visit(&mut tree);
    if tree == written {
        return Ok(None);
    }
    let write = "SELECT system.main.json_deserialize_sql(?::JSON)";
    connection.query_row(write, [tree.to_string()], |row| row.get(0)).map_err(Error::of_query)
}

/// Names of columns, in lower case.
type Names = BTreeSet<String>;

/// What is known of the names that one part of a query can see.
#[derive(Clone, Default)]
struct Scope {
    /// The columns that hold a zone's own time. Any other is in UTC.
    local: Names,
    /// The same, for each CTE.
    ctes: BTreeMap<String, Names>,
}

impl Scope {
    /// Adds the casts beneath `node`. For a query or a source of rows, gives its local columns.
    fn visit(&self, node: &mut Value) -> Names {
        if node.get("cte_map").is_some() {
            return self.clone().query(node);
        }
        if node["type"] == "BASE_TABLE" {
            return self.ctes.get(&last_name(&path(node))).cloned().unwrap_or_default();
        }
        if is_shift(node) {
            self.cast_argument(node);
        }
        let children: Vec<&mut Value> = match node {
            Value::Array(items) => items.iter_mut().collect(),
            Value::Object(fields) => fields.values_mut().collect(),
            _ => Vec::new(),
        };
        children.into_iter().flat_map(|child| self.visit(child)).collect()
    }

    fn query(mut self, node: &mut Value) -> Names {
        for cte in items(node, "/cte_map/map") {
            let mut local = self.visit(&mut cte["value"]);
            // Columns that are renamed by their places can't be told apart.
            if !local.is_empty() {
                local.extend(texts(&cte["value"]["aliases"]).iter().map(|name| name.to_ascii_lowercase()));
            }
            self.ctes.insert(text(&cte["key"]).to_ascii_lowercase(), local);
        }
        for source in ["from_table", "children", "left", "right"] {
            let local = node.get_mut(source).map(|source| self.visit(source));
            self.local.extend(local.unwrap_or_default());
        }
        let mut given = self.local.clone();
        for item in items(node, "/select_list") {
            self.visit(item);
            let alias = text(&item["alias"]).to_ascii_lowercase();
            if self.is_utc(item) {
                given.remove(&alias);
            } else if !alias.is_empty() {
                // In the same SELECT, a table's column hides an alias of its name.
                if !is_column(&alias) {
                    self.local.insert(alias.clone());
                }
                given.insert(alias);
            }
        }
        for clause in ["where_clause", "group_expressions", "having", "qualify", "modifiers"] {
            if let Some(clause) = node.get_mut(clause) {
                self.visit(clause);
            }
        }
        given
    }

    /// `x AT TIME ZONE 'UTC'` is right as it is, and gives what a further shift needs.
    fn cast_argument(&self, call: &mut Value) {
        let [zone, time] = items(call, "/arguments") else { return };
        let is_to_utc = text(&zone["expression"]["literal"]["text"]).eq_ignore_ascii_case("UTC");
        let time = &mut time["expression"];
        let is_zoned = ZONED_TYPES.contains(&last_name(&path(&time["type_expr"])).as_str());
        if is_to_utc || is_zoned || !self.is_utc(time) {
            return;
        }
        *time = json!({
            "class": "CAST", "type": "OPERATOR_CAST", "try_cast": false, "child": time.take(),
            "type_expr": {
                "class": "TYPE", "type": "TYPE",
                "type_name": "TIMESTAMPTZ", "qualified_name": { "path": ["TIMESTAMPTZ"] },
            },
        });
    }

    /// Whether an expression comes of the columns or the clock, with no shift on the way.
    fn is_utc(&self, expression: &Value) -> bool {
        let column = |node: &Value| last_name(&texts(&node["column_names"]));
        let is_local = |node: &Value| is_shift(node) || self.local.contains(&column(node));
        let is_read = |node: &Value| {
            let function = last_name(&path(node));
            node["class"] == "COLUMN_REF" || CLOCK.split_whitespace().any(|name| name == function)
        };
        holds(expression, &is_read) && !holds(expression, &is_local)
    }
}

fn items<'a>(node: &'a mut Value, pointer: &str) -> &'a mut [Value] {
    node.pointer_mut(pointer).and_then(Value::as_array_mut).map(Vec::as_mut_slice).unwrap_or_default()
}

fn last_name(path: &[&str]) -> String {
    path.last().map(|name| name.to_ascii_lowercase()).unwrap_or_default()
}

fn is_column(name: &str) -> bool {
    Lane::ALL.iter().flat_map(|lane| lane.columns()).any(|column| column.name == name)
}

/// `AT TIME ZONE` parses as this call.
fn is_shift(node: &Value) -> bool {
    node["class"] == "FUNCTION" && last_name(&path(node)) == "timezone"
}

/// Whether any node that gives an expression its value passes the test. Those that only choose or order
/// rows, or choose a branch, are not asked.
fn holds(node: &Value, test: &impl Fn(&Value) -> bool) -> bool {
    const CHOOSING: [&str; 7] =
        ["filter", "filter_expr", "order_bys", "orders", "partitions", "when_expr", "where_clause"];
    match node {
        Value::Array(items) => items.iter().any(|item| holds(item, test)),
        Value::Object(fields) => {
            let mut giving = fields.iter().filter(|(name, _)| !CHOOSING.contains(&name.as_str()));
            test(node) || giving.any(|(_, field)| holds(field, test))
        }
        _ => false,
    }
}
