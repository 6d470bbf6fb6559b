//! The questions, and the rules by which a table answers one.

use jiff::civil::DateTime;
use serde::Deserialize;
use serde_json::Value;

/// How far a fraction may be off, as a share of the expected one. It allows for rounding.
const TOLERANCE: f64 = 0.01;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Question {
    pub text: String,
    /// The reference query.
    pub sql: String,
    #[serde(default)]
    order: Order,
    pub rows: Vec<Vec<Value>>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Order {
    #[default]
    Any,
    Given,
    /// These rows come first, and more may follow.
    Leading,
}

pub fn all() -> Vec<Question> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct File {
        question: Vec<Question>,
    }
    toml::from_str::<File>(include_str!("../../../questions/questions.toml")).expect("the questions").question
}

impl Question {
    /// Whether some of the columns of `given`, in some order, hold the expected rows.
    pub fn is_answered_by(&self, given: &[Vec<Value>]) -> bool {
        let judged = if self.order == Order::Leading { given.get(..self.rows.len()) } else { Some(given) };
        judged.is_some_and(|given| given.len() == self.rows.len() && self.completes(given, &[]))
    }

    /// `places` has, for each of the first expected columns, the given column that stands for it.
    fn completes(&self, given: &[Vec<Value>], places: &[usize]) -> bool {
        let mut unused = (0..given[0].len()).filter(|place| !places.contains(place));
        self.agrees(given, places)
            && (places.len() == self.rows[0].len()
                || unused.any(|place| self.completes(given, &[places, &[place]].concat())))
    }

    fn agrees(&self, given: &[Vec<Value>], places: &[usize]) -> bool {
        let mut left: Vec<&Vec<Value>> = given.iter().collect();
        self.rows.iter().all(|expected| {
            let is_it =
                |row: &&Vec<Value>| expected.iter().zip(places).all(|(it, at)| is_same(it, &row[*at]));
            let found = left.iter().position(is_it).filter(|at| *at == 0 || self.order == Order::Any);
            found.map(|at| left.remove(at)).is_some()
        })
    }
}

fn is_same(expected: &Value, given: &Value) -> bool {
    // A day is the same as its midnight.
    let time = |cell: &Value| cell.as_str()?.trim_end_matches('Z').parse::<DateTime>().ok();
    match (expected.as_f64(), given.as_f64()) {
        (Some(number), Some(near)) if expected.is_f64() => (near - number).abs() <= TOLERANCE * number.abs(),
        (Some(count), Some(other)) => count == other,
        _ => expected == given || time(expected).is_some_and(|it| Some(it) == time(given)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_table_is_judged_by_its_values_and_not_by_its_layout() {
        let pairs = json!([["a", 1], ["b", 2]]);
        for (order, rows, given, is_right) in [
            ("any", &pairs, json!([[2, "more", "b"], [1.0, "more", "a"]]), true),
            ("any", &pairs, json!([["a", 2], ["b", 1]]), false),
            ("any", &pairs, json!([["a", 2, 1], ["b", 1, 2]]), true),
            ("any", &pairs, json!([["a", 1], ["a", 1]]), false),
            ("any", &pairs, json!([["a", 1], ["b", 2], ["b", 2]]), false),
            ("any", &pairs, json!([["a"], ["b"]]), false),
            ("any", &pairs, json!([]), false),
            ("any", &json!([[1, 1]]), json!([[1]]), false),
            ("given", &pairs, json!([[1, "a"], [2, "b"]]), true),
            ("given", &pairs, json!([["b", 2], ["a", 1]]), false),
            ("leading", &json!([["a"]]), pairs.clone(), true),
            ("leading", &json!([["b"]]), pairs.clone(), false),
            ("leading", &json!([["a"]]), json!([]), false),
            ("any", &json!([[16.67]]), json!([[16.7]]), true),
            ("any", &json!([[16.67]]), json!([[17]]), false),
            ("any", &json!([[1000]]), json!([[1001]]), false),
            ("any", &json!([["2025-03-03"]]), json!([["2025-03-03T00:00:00Z"]]), true),
            ("any", &json!([["2025-03-03"]]), json!([["2025-03-03T09:00:00Z"]]), false),
        ] {
            let question = json!({ "text": "", "sql": "", "order": order, "rows": rows });
            let question: Question = serde_json::from_value(question).unwrap();
            let table: Vec<Vec<Value>> = serde_json::from_value(given.clone()).unwrap();
            assert_eq!(question.is_answered_by(&table), is_right, "{order} {rows} against {given}");
        }
    }
}
