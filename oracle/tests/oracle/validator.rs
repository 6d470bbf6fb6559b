//! The validator, with no lockdown behind it. The control is `every_hostile_query_works_with_no_wall`.

use std::collections::BTreeSet;

use skep_fleet::oracle::MAX_SQL_BYTES;
use skep_oracle::{Error, validator};

use crate::corpus;
use crate::fleet::Fleet;
use crate::setting::{Fixture, isolated};

#[test]
fn validator_alone_refuses_every_query_that_reaches_out() {
    isolated(|| {
        let setting = Fixture::new();
        let connection = setting.unlocked();
        for sql in corpus::hostile(corpus::REACHING) {
            let verdict = validator::check(&connection, &setting.aim(sql));
            assert!(matches!(verdict, Err(Error::Refused(_))), "{sql}: {verdict:?}");
        }
        drop(connection);
        setting.assert_untouched();
    });
}

#[test]
fn validator_does_not_judge_what_a_query_costs() {
    let setting = Fixture::new();
    let connection = setting.unlocked();
    for sql in corpus::hostile(&["memory"]) {
        assert_eq!(validator::check(&connection, sql), Ok(()), "{sql}");
    }
}

#[test]
fn every_listed_function_is_one_that_duckdb_has() {
    let setting = Fixture::new();
    let connection = setting.unlocked();
    let mut statement = connection.prepare("SELECT lower(function_name) FROM duckdb_functions()").unwrap();
    let known: BTreeSet<String> =
        statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
    let lines = include_str!("../../src/validator/functions.txt").lines();
    let listed = lines.filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace);
    assert_eq!(listed.filter(|name| !known.contains(*name)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn refusals_say_what_to_mend() {
    let fleet = Fleet::empty();
    for (sql, advice) in [
        ("FROM runs", "no table \"runs\"; the tables are missions, tasks, findings, actions, usage"),
        ("FROM 'rows.csv'", "no table \"rows.csv\""),
        ("FROM main.missions", "name a table with no schema"),
        ("SHOW TABLES", "the tables are missions"),
        ("SELECT getenv('HOME')", "the function getenv is unknown or not allowed"),
        ("SELECT list_aggregate([1], 'sum')", "list_aggregate is not allowed: use list_sum"),
        ("SELECT list_transform([1], x -> current_setting('threads'))", "the function current_setting"),
        ("SELECT list_transform([1], x -> (FROM storage.origin))", "name a table with no schema"),
        ("SELECT current_setting('threads') -> 'a'", "the function current_setting"),
        ("SHOW missions", "DESCRIBE"),
        (r#"SELECT from_json('1', '"INET"')"#, "the type INET"),
        (r#"SELECT from_json('1', '{"a": ["INET[]"], "a": "INT"}')"#, "the type INET"),
        (r#"SELECT from_json('1', '"IN' || 'ET"')"#, "literal JSON"),
        (r#"SELECT from_json('1', '{"\"": "INET"}')"#, "literal JSON"),
        ("SELECT 'ééé',\n 'é' FORM missions", "at line 2, column 11: syntax error"),
        ("FROM read_csv('x')", "takes only generate_series, json_each, range, unnest and tables"),
        ("SELECT user FROM missions", "the column principal"),
        ("SELECT stats FROM missions", "status"),
        ("SELECT _segment FROM actions", "_segment"),
        ("SELECT 1::INET", "is unknown or not allowed"),
        ("SELECT 'a' COLLATE de", "use one of binary"),
        ("SELECT $1", "write their values into the query"),
        ("SELECT * FORM missions", "syntax error"),
        ("SELECT 1; SELECT 2", "only one statement"),
        ("DELETE FROM missions", "only a SELECT"),
        ("PIVOT missions ON status", "a PIVOT must list its values"),
        ("FROM missions AT (VERSION => 1)", "AT (VERSION"),
        (" -- nothing", "empty"),
        ("SELECT 1\0; SELECT 2", "NUL"),
        (&format!("SELECT '{}'", "x".repeat(MAX_SQL_BYTES)), "longer than"),
        (&format!("SELECT {}1{}", "abs(".repeat(100), ")".repeat(100)), "nested too deeply"),
    ] {
        let reason = fleet.refusal(sql);
        assert!(reason.contains(advice), "{sql:.80}: {reason}");
    }
}

#[test]
fn only_a_write_is_told_that_the_fleet_is_read_only() {
    let fleet = Fleet::empty();
    for (sql, start) in [
        ("EXPLAIN SELECT 1", "EXPLAIN is not supported"),
        ("-- why\n/* so slow */ explain analyze FROM missions", "EXPLAIN is not supported"),
        ("PIVOT missions ON status", "a PIVOT must list"),
        ("WITH wide AS (PIVOT missions ON status) FROM wide", "a PIVOT must list"),
        ("DELETE FROM missions WHERE directive = 'explain the pivot'", "only a SELECT"),
    ] {
        let reason = fleet.refusal(sql);
        assert!(reason.starts_with(start), "{sql}: {reason}");
    }
}
