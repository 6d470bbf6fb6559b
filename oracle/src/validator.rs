//! The wall before DuckDB: one SELECT, of which every node, field, table and function is on a list.
//!
//! DuckDB's own parser gives the tree, so what is checked is what would run. Nothing is bound or run here.
//! A refusal says what was not allowed, so that a person or a model can repair the query.
//! What a query costs is not judged.

mod calls;
mod grammar;
mod names;
mod unparsed;
mod walk;

use duckdb::Connection;
use serde_json::Value;
use skep_fleet::oracle::MAX_SQL_BYTES;

pub(crate) use self::walk::{path, text, texts};
use crate::Error;

/// A named window is copied to each of its uses, so a tree can be far larger than its text.
const MAX_TREE_BYTES: usize = 8 << 20;

const ONLY_SELECT: &str = "only a SELECT is allowed: the fleet is read-only";

pub fn check(connection: &Connection, sql: &str) -> Result<(), Error> {
    if sql.len() > MAX_SQL_BYTES {
        return Err(Error::Refused(format!("the query is longer than {MAX_SQL_BYTES} bytes")));
    }
    if sql.contains('\0') {
        return Err(Error::Refused("the query holds a NUL character".into()));
    }
    judge(sql, &parse(connection, sql)?).map_err(Error::Refused)
}

/// DuckDB's tree of the query, or of its syntax error.
pub(crate) fn parse(connection: &Connection, sql: &str) -> Result<Value, Error> {
    let tree =
        connection.query_row("SELECT system.main.json_serialize_sql(?::VARCHAR)", [sql], |row| row.get(0));
    let tree: String = tree.map_err(Error::of_query)?;
    if tree.len() > MAX_TREE_BYTES {
        return Err(Error::Refused("the query has too many parts: make it shorter".into()));
    }
    // serde_json stops at 128 levels, which is about 40 of SQL. That also bounds the walk's stack.
    serde_json::from_str(&tree).map_err(|_| {
        Error::Refused("the query is nested too deeply: move some of it into WITH clauses".into())
    })
}

fn judge(sql: &str, tree: &Value) -> Result<(), String> {
    if tree["error"] != false {
        return Err(unparsed::reason(sql, tree));
    }
    match tree["statements"].as_array().map_or(&[][..], Vec::as_slice) {
        [] => Err("the query is empty".into()),
        [statement] => walk::check(statement),
        several => Err(format!("only one statement is allowed, and this is {}", several.len())),
    }
}
