//! Results as JSON, and their caps.

use serde_json::{Value, json};
use skep_fleet::oracle::{MAX_TABLE_BYTES, Table};

use crate::fleet::Fleet;
use crate::setting::Fixture;

#[test]
fn values_keep_their_meaning_in_json() {
    let fleet = Fleet::empty();
    let cases = [
        ("NULL", Value::Null),
        ("true", json!(true)),
        ("(-128)::TINYINT + 1", json!(-127)),
        ("18446744073709551615::UBIGINT", json!(u64::MAX)),
        ("-5::HUGEINT", json!(-5)),
        ("5::UHUGEINT", json!(5)),
        ("'-100000000000000000001'::HUGEINT", json!("-100000000000000000001")),
        ("'-300'::BIGNUM", json!(-300)),
        ("0.1::FLOAT", json!(0.1)),
        ("1 / 4", json!(0.25)),
        ("'nan'::DOUBLE", json!("NaN")),
        ("-0.000001::DECIMAL(18, 6)", json!(-0.000001)),
        ("0::DECIMAL(18, 6)", json!(0.0)),
        ("100::DECIMAL(4, 0)", json!(100)),
        ("0.12345678901234567890123", json!("0.12345678901234567890123")),
        ("'é\"' || chr(10)", json!("é\"\n")),
        ("'ab'::BLOB", json!("6162")),
        ("'0101'::BIT", json!("0101")),
        ("'b'::ENUM('a', 'b')", json!("b")),
        ("'f0000000-0000-4000-8000-00000000000a'::UUID", json!("f0000000-0000-4000-8000-00000000000a")),
        ("'{\"a\":1}'::JSON", json!("{\"a\":1}")),
        ("DATE '1969-12-31'", json!("1969-12-31")),
        ("DATE '9999-12-31'", json!("9999-12-31")),
        ("DATE '0001-01-01'", json!("0001-01-01")),
        ("DATE '12000-02-29'", json!("+012000-02-29")),
        ("DATE '0002-03-01 (BC)'", json!("-000001-03-01")),
        ("TIMESTAMP '9999-12-31 23:59:59.999999'", json!("9999-12-31T23:59:59.999999Z")),
        ("TIMESTAMP '1969-12-31 23:59:59.5'", json!("1969-12-31T23:59:59.5Z")),
        ("TIME '24:00:00'", json!("24:00:00")),
        ("'01:02:03.000000004'::TIME_NS", json!("01:02:03.000000004")),
        ("TIME '01:02:03'", json!("01:02:03")),
        ("'01:02:03-05:30'::TIMETZ", json!("01:02:03-05:30")),
        ("TIMESTAMP '2024-03-01 10:00:00.25'", json!("2024-03-01T10:00:00.25Z")),
        ("TIMESTAMPTZ '2024-03-01 10:00:00+02'", json!("2024-03-01T08:00:00Z")),
        ("'2024-03-01 10:00:00.000000001'::TIMESTAMP_NS", json!("2024-03-01T10:00:00.000000001Z")),
        ("'-infinity'::TIMESTAMP", json!("-infinity")),
        ("INTERVAL '2 months 1 day 90 minutes'", json!("2 months 1 day 01:30:00")),
        ("[[1, NULL], []]", json!([[1, null], []])),
        ("[1, 2]::HUGEINT[2]", json!([1, 2])),
        ("{'a': [true], 'b': NULL}", json!({"a": [true], "b": null})),
        ("(1, 'a')", json!([1, "a"])),
        ("[(1, {'element2': 2})]", json!([[1, {"element2": 2}]])),
        ("MAP {1: 'a'}", json!({"1": "a"})),
        ("union_value(n := 2)", json!(2)),
    ];
    for (sql, value) in cases {
        assert_eq!(fleet.rows(&format!("SELECT {sql}")), json!([[value]]), "{sql}");
    }
}

#[test]
fn every_type_of_duckdb_has_a_form_at_its_least_its_greatest_and_null() {
    let setting = Fixture::new();
    let connection = setting.unlocked();
    let types = setting.run(&connection, "SELECT column_name FROM (DESCRIBE FROM test_all_types())").unwrap();
    assert!(types.rows.len() > 40);
    let faults = types.rows.iter().filter_map(|row| {
        match setting.run(&connection, &format!("SELECT {} FROM test_all_types()", row[0])) {
            Ok(table) if table.rows.iter().map(|it| it[0].is_null()).eq([false, false, true]) => None,
            other => Some(format!("{}: {other:.300?}", row[0])),
        }
    });
    let faults: Vec<_> = faults.collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn row_cap_says_when_it_cut_and_only_then() {
    let fleet = Fleet::empty();
    let table = |rows: &[u8], cut| Table {
        columns: vec!["range".into()],
        rows: rows.iter().map(|it| vec![json!(it)]).collect(),
        cut,
    };
    assert_eq!(fleet.table("FROM range(2)", 2), table(&[0, 1], false));
    assert_eq!(fleet.table("FROM range(3)", 2), table(&[0, 1], true));
    assert_eq!(fleet.table("FROM range(1)", 0), table(&[], true));
    assert_eq!(fleet.table("FROM range(0)", 2), table(&[], false));
    assert_eq!(fleet.table("FROM range(1000000000000000)", 2), table(&[0, 1], true));
}

#[test]
fn byte_cap_keeps_the_whole_rows_that_fit() {
    let table = Fleet::empty().table("SELECT repeat('x', 1 << 20) FROM range(40)", 1000);
    assert_eq!((table.rows.len(), table.cut), ((MAX_TABLE_BYTES >> 20) - 1, true));
}

#[test]
fn list_of_too_many_elements_is_cut() {
    let sql = "SELECT repeat([true], n) FROM (VALUES (2), (4000000)) AS sizes (n)";
    let table = Fleet::empty().table(sql, 1000);
    assert_eq!((json!(table.rows), table.cut), (json!([[[true, true]]]), true));
}

#[test]
fn error_after_the_first_rows_is_a_refusal_and_not_a_short_table() {
    let sql = "SELECT (CASE WHEN range < 300000 THEN '1' ELSE 'x' END)::INTEGER FROM range(400000)";
    let reply = skep_oracle::answer(&Fleet::empty().folders, &crate::fleet::query(sql, u32::MAX));
    assert!(matches!(reply, skep_fleet::oracle::Reply::Refused(it) if it.starts_with("Conversion Error")));
}

#[test]
fn message_that_quotes_a_long_value_is_shortened() {
    let reason = Fleet::empty().refusal("SELECT repeat('é', 100000)::INTEGER");
    assert_eq!((reason.chars().count(), reason.chars().last()), (2001, Some('…')));
}
