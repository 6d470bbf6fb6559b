//! Holds a tree to the grammar, keeping track of which CTEs are in scope.

use serde_json::Value;

use super::grammar::{self, Shape, Slot};
use super::{ONLY_SELECT, calls, names};

type Verdict = Result<(), String>;

pub fn check(statement: &Value) -> Verdict {
    if !is_empty(&statement["named_param_map"]) {
        return Err("parameters are not allowed: write their values into the query".into());
    }
    Walk { ctes: Vec::new(), has_user: names::defines_user(statement) }.fields(
        statement,
        &grammar::STATEMENT,
        &[],
    )
}

struct Walk<'a> {
    /// DuckDB takes a name that is not in scope for a table's or a file's, so this must never hold more
    /// than its binder sees.
    ctes: Vec<&'a str>,
    has_user: bool,
}

impl<'a> Walk<'a> {
    fn slot(&mut self, value: &'a Value, slot: Slot) -> Verdict {
        match (value, slot) {
            (Value::Null, _) => Ok(()),
            (Value::Array(items), _) => items.iter().try_for_each(|item| self.slot(item, slot)),
            (_, Slot::Query) => self.query(value),
            (_, Slot::Source) => self.source(value),
            (_, Slot::Expression) => self.expression(value),
            (_, Slot::Modifier) => self.fields(value, shape(grammar::MODIFIER_KINDS, &value["type"])?, &[]),
            (_, Slot::Part(shape)) => self.fields(value, shape, &[]),
        }
    }

    /// Checks every field but those that the caller has `taken`.
    fn fields(&mut self, node: &'a Value, shape: &Shape, taken: &[&str]) -> Verdict {
        let fields = node.as_object().ok_or_else(|| unknown("a bare value"))?;
        for (name, value) in fields.iter().filter(|(name, _)| !taken.contains(&name.as_str())) {
            let is_listed = || shape.plain.split(' ').chain(grammar::COMMON.split(' ')).any(|it| it == name);
            match shape.nested.iter().find(|(field, _)| field == name) {
                Some((_, slot)) => self.slot(value, *slot)?,
                None if is_empty(value) || (is_listed() && is_plain(value)) => {}
                None => return Err(unknown(name)),
            }
        }
        Ok(())
    }

    fn query(&mut self, node: &'a Value) -> Verdict {
        let shape = shape(grammar::QUERIES, &node["type"]).map_err(|_| ONLY_SELECT)?;
        let outer = self.ctes.len();
        // A CTE sees those before it, and neither itself nor those after.
        for cte in node["cte_map"]["map"].as_array().ok_or_else(|| unknown("cte_map"))? {
            self.fields(&cte["value"], &grammar::CTE, &[])?;
            self.ctes.push(text(&cte["key"]));
        }
        if node["type"] == "RECURSIVE_CTE_NODE" {
            self.fields(node, shape, &["cte_map", "right"])?;
            // Only the part after UNION sees the CTE itself.
            self.ctes.push(text(&node["cte_name"]));
            self.query(&node["right"])?;
        } else {
            self.fields(node, shape, &["cte_map"])?;
        }
        self.ctes.truncate(outer);
        Ok(())
    }

    fn source(&mut self, node: &'a Value) -> Verdict {
        let shape = shape(grammar::SOURCES, &node["type"])?;
        match text(&node["type"]) {
            "BASE_TABLE" => names::table(&path(node), &self.ctes)?,
            "SHOW_REF" if node["query"].is_null() || !is_empty(&node["table_name"]) => {
                return Err(format!(
                    "SHOW is not allowed: DESCRIBE gives a table's columns; {}",
                    names::tables()
                ));
            }
            "TABLE_FUNCTION" => {
                names::table_function(&path(&node["function"]))?;
                self.fields(&node["function"], &grammar::CALL, &[])?;
                return self.fields(node, shape, &["function"]);
            }
            _ => {}
        }
        self.fields(node, shape, &[])
    }

    fn expression(&mut self, node: &'a Value) -> Verdict {
        let shape = shape(grammar::EXPRESSIONS, &node["class"])?;
        match text(&node["class"]) {
            "FUNCTION" | "WINDOW" => {
                let path = path(node);
                let (name, receiver) = path.split_last().ok_or_else(|| unknown("a call with no name"))?;
                names::function(name)?;
                calls::check(name, node)?;
                // In `model.lower()`, what looks like a schema is a column.
                names::column(receiver, self.has_user)?;
            }
            "COLUMN_REF" => names::column(&texts(&node["column_names"]), self.has_user)?,
            "TYPE" => names::data_type(&path(node).join("."))?,
            "COLLATE" => names::collation(text(&node["collation"]))?,
            _ => {}
        }
        self.fields(node, shape, &[])
    }
}

fn shape(shapes: &'static [(&str, Shape)], kind: &Value) -> Result<&'static Shape, String> {
    shapes.iter().find(|(name, _)| kind == name).map(|(_, shape)| shape).ok_or_else(|| unknown(text(kind)))
}

fn unknown(part: &str) -> String {
    let part = match part {
        "at_clause" => "AT (VERSION or TIMESTAMP)",
        "key_targets" | "payload_aggregates" => "USING KEY",
        "pivot_enum" => "a PIVOT on a type's values",
        other => other,
    };
    format!("the query uses SQL that is not allowed here: {part}")
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn texts(value: &Value) -> Vec<&str> {
    value.as_array().into_iter().flatten().map(text).collect()
}

pub fn path(node: &Value) -> Vec<&str> {
    texts(&node["qualified_name"]["path"])
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || value == false || value == "" || value.as_array().is_some_and(Vec::is_empty)
}

fn is_plain(value: &Value) -> bool {
    value.as_array().map_or(!value.is_object(), |items| items.iter().all(is_plain))
}
