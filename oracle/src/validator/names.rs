//! The names that a query may use. As in DuckDB, only ASCII letters match in either case.

use serde_json::Value;
use skep_fleet::Lane;

const FUNCTIONS: &str = include_str!("functions.txt");
const TYPES: &str = include_str!("types.txt");
/// The parser shortens every other name of several words.
const ZONED_TYPES: [&str; 2] = ["time with time zone", "timestamp with time zone"];
/// These only make rows of their arguments.
const TABLE_FUNCTIONS: &str = "generate_series json_each range unnest";
/// These call whichever aggregate their argument names.
const BY_NAME: &str = "aggregate array_aggr array_aggregate list_aggr list_aggregate";
const COLLATIONS: &str = "binary c nfc noaccent nocase posix";
/// These parse as columns. Where there is no such column, DuckDB calls a function about the session.
const SESSION_WORDS: &str = "current_catalog current_role current_schema current_user session_user";

pub fn is_on(list: &str, name: &str) -> bool {
    let mut names = list.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace);
    names.any(|listed| listed.eq_ignore_ascii_case(name))
}

pub fn tables() -> String {
    let names: Vec<_> = Lane::ALL.iter().map(|lane| lane.name()).collect();
    format!("the tables are {}", names.join(", "))
}

pub fn table(path: &[&str], ctes: &[&str]) -> Result<(), String> {
    let mut known = Lane::ALL.iter().map(|lane| lane.name()).chain(ctes.iter().copied());
    match path {
        [name] if known.any(|it| it.eq_ignore_ascii_case(name)) => Ok(()),
        [name] => Err(format!("there is no table \"{name}\"; {}", tables())),
        _ => Err(format!("\"{}\" is not allowed: name a table with no schema; {}", path.join("."), tables())),
    }
}

pub fn table_function(path: &[&str]) -> Result<(), String> {
    let name = path.join(".");
    if is_on(TABLE_FUNCTIONS, &name) {
        return Ok(());
    }
    let allowed = TABLE_FUNCTIONS.replace(' ', ", ");
    Err(format!(
        "the function {name} is not allowed in FROM, which takes only {allowed} and tables; {}",
        tables()
    ))
}

pub fn function(name: &str) -> Result<(), String> {
    if is_on(FUNCTIONS, name) {
        return Ok(());
    }
    if is_on(BY_NAME, name) {
        return Err(format!(
            "the function {name} is not allowed: use list_sum, list_avg, list_max or their kin"
        ));
    }
    Err(format!(
        "the function {name} is unknown or not allowed: use DuckDB's aggregates and its functions for \
         numbers, text, dates and lists"
    ))
}

pub fn column(path: &[&str], has_user: bool) -> Result<(), String> {
    if let Some(word) = path.iter().find(|part| is_on(SESSION_WORDS, part)) {
        return Err(format!("{word} is not allowed: it reads the session, not the fleet"));
    }
    if !has_user && path.iter().any(|part| part.eq_ignore_ascii_case("user")) {
        return Err("there is no column \"user\": who acted is in the column principal".into());
    }
    Ok(())
}

/// `user` is a session word too, but a likely alias. The most that it can give away is the word "duckdb".
pub fn defines_user(tree: &Value) -> bool {
    match tree {
        Value::Array(items) => items.iter().any(defines_user),
        Value::Object(fields) => fields.iter().any(|(name, value)| {
            let is_user = |it: &Value| it.as_str().is_some_and(|it| it.eq_ignore_ascii_case("user"));
            match (name.as_str(), value) {
                ("alias", alias) => is_user(alias),
                ("aliases" | "column_name_alias", Value::Array(aliases)) => aliases.iter().any(is_user),
                _ => defines_user(value),
            }
        }),
        _ => false,
    }
}

pub fn data_type(name: &str) -> Result<(), String> {
    if is_on(TYPES, name) || ZONED_TYPES.iter().any(|it| it.eq_ignore_ascii_case(name)) {
        return Ok(());
    }
    Err(format!("the type {name} is unknown or not allowed"))
}

pub fn collation(name: &str) -> Result<(), String> {
    if name.split('.').all(|part| is_on(COLLATIONS, part)) {
        return Ok(());
    }
    Err(format!("the collation {name} is not allowed: use one of {}", COLLATIONS.replace(' ', ", ")))
}
