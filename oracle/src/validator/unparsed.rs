//! Says why DuckDB gave no tree for a query. Nothing here decides what is allowed.

use serde_json::Value;

use super::ONLY_SELECT;

/// The words that a statement which only reads can start with, if it holds a PIVOT.
const READING: [&str; 7] = ["select", "from", "with", "pivot", "pivot_wider", "describe", "summarize"];

pub fn reason(sql: &str, error: &Value) -> String {
    let message = error["error_message"].as_str().unwrap_or_default();
    if !message.starts_with("Only SELECT") {
        let offset = error["position"].as_str().and_then(|it| it.parse().ok());
        let place = offset.map(|offset| place(sql, offset)).unwrap_or_default();
        return format!("the query could not be parsed{place}: {message}");
    }
    let sql = sql.to_ascii_lowercase();
    match first_word(&sql) {
        "explain" => "EXPLAIN is not supported: send the SELECT alone",
        // To find its columns, such a PIVOT first creates a type.
        word if READING.contains(&word) && sql.contains("pivot") => {
            "a PIVOT must list its values, as in ON status IN ('failed')"
        }
        _ => ONLY_SELECT,
    }
    .into()
}

/// DuckDB counts bytes, and an editor counts characters.
fn place(sql: &str, offset: usize) -> String {
    let before = sql.char_indices().take_while(|(at, _)| *at < offset);
    let (line, column) = before
        .fold((1, 1), |(line, column), (_, it)| if it == '\n' { (line + 1, 1) } else { (line, column + 1) });
    format!(" at line {line}, column {column}")
}

fn first_word(mut sql: &str) -> &str {
    loop {
        sql = sql.trim_start_matches(|it: char| it.is_whitespace() || it == '(');
        let comment = [("--", "\n"), ("/*", "*/")].into_iter().find(|(start, _)| sql.starts_with(start));
        match comment.and_then(|(_, end)| sql.split_once(end)) {
            Some((_, rest)) => sql = rest,
            None => {
                return sql.split(|it: char| !it.is_alphanumeric() && it != '_').next().unwrap_or_default();
            }
        }
    }
}
