//! How `skep sql` prints rows.

use std::fs;

use serde_json::json;
use skep_tests::World;

use super::{NOISY, is_inert, rows, shell};

const MIXED: &str = "FROM (VALUES ('名前', 7, 1.5, true, [1, 2]), ('b \"c\", d', -1200, NULL, false, [])) \
    AS t (name, n, usd, ok, list)";

#[test]
fn a_mission_is_in_the_fleet_with_no_configuration() {
    for world in [World::new(), World::of_ordinary_user()] {
        if !world.skep_program().with_file_name("skep-oracle").exists() {
            let built = World::new().skep_program().with_file_name("");
            let mut copy = std::process::Command::new("cp");
            copy.args(["skep-oracle", "libduckdb.so"].map(|name| built.join(name)));
            assert!(copy.arg(world.skep_program().with_file_name("")).status().unwrap().success());
        }
        let sql = "SELECT brain, mission, repo, status, checks_run, directive FROM missions";
        assert_eq!(rows(&world, sql), json!([]));
        let mission = world.run(&["Add a file", "--check", "true"], "touch new").exits(0).json();
        let name = &world.skep(&["peer", "id", "--json"]).json()["name"];
        assert_eq!(rows(&world, sql), json!([[name, mission["id"], "repo", "succeeded", 1, "Add a file"]]));
        world.skep(&["audit", "verify"]).exits(0);
        world.wait_until_brain_exits();
    }
}

#[test]
fn one_result_is_a_table_json_or_csv() {
    let world = World::new();
    let table = world.skep(&["sql", MIXED]).exits(0);
    let lines = [
        "name          n   usd  ok     list",
        "名前          7   1.5  true   [1,2]",
        "b \"c\", d  -1200  NULL  false  []",
    ];
    assert_eq!((table.stdout.lines().collect(), table.stderr.as_str()), (lines.to_vec(), ""));
    assert_eq!(
        world.skep(&["sql", MIXED, "--json"]).exits(0).json(),
        json!({
            "columns": ["name", "n", "usd", "ok", "list"],
            "rows": [["名前", 7, 1.5, true, [1, 2]], ["b \"c\", d", -1200, null, false, []]],
            "cut": false,
        })
    );
    let lines = [
        r#""name","n","usd","ok","list""#,
        r#""名前",7,1.5,true,"[1,2]""#,
        r#""b ""c"", d",-1200,,false,"[]""#,
    ];
    assert_eq!(world.skep(&["sql", "--csv", MIXED]).exits(0).stdout, lines.join("\n") + "\n");
}

#[test]
fn no_rows_still_give_the_columns_and_a_null_row_is_not_a_blank_line() {
    let world = World::new();
    assert_eq!(world.skep(&["sql", "SELECT status FROM missions"]).stdout, "status\n(no rows)\n");
    assert_eq!(world.skep(&["sql", "--csv", "SELECT status FROM missions"]).stdout, "\"status\"\n");
    assert_eq!(world.skep(&["sql", "--csv", "SELECT NULL AS a"]).stdout, "\"a\"\n\"\"\n");
}

#[test]
fn numbers_keep_every_digit() {
    let numbers = ["9223372036854775807", "-9007199254740993", "0.30000000000000004", "0.9856906946328695"];
    let sql =
        format!("SELECT {}, {}, '{}'::DOUBLE, '{}'::DOUBLE", numbers[0], numbers[1], numbers[2], numbers[3]);
    let world = World::new();
    for format in ["--csv", "--json"] {
        world.skep(&["sql", format, &sql]).exits(0).says(&numbers.join(","));
    }
}

#[test]
fn a_cut_is_told_in_every_format_and_only_when_there_were_more_rows() {
    let world = World::new();
    for format in [&[][..], &["--csv"], &["--json"]] {
        let run =
            |cap| world.skep(&[&["sql", "FROM range(70, 73)", "--max-rows", cap], format].concat()).exits(0);
        let cut = run("2");
        let whole = run("3");
        assert_eq!(cut.stderr, "note: cut after 2 rows: there are more; raise --max-rows to see them\n");
        assert!(cut.stdout.contains("71") && !cut.stdout.contains("72"), "{cut:?}");
        assert!(whole.stdout.contains("72") && whole.stderr.is_empty(), "{whole:?}");
    }
    let usual = world.skep(&["sql", "--json", "FROM range(4000000000)"]).exits(0).json();
    assert_eq!((usual["rows"].as_array().unwrap().len(), &usual["cut"]), (1000, &json!(true)));
}

#[test]
fn a_result_of_the_largest_size_arrives_and_says_why_it_was_cut() {
    let ran = World::new().skep(&["sql", "--csv", "SELECT repeat('x', 1000000) AS x FROM range(40)"]);
    assert_eq!((ran.code, ran.stdout.lines().count()), (0, 34), "{}", ran.stderr);
    assert!(ran.stderr.contains("cut after 33 rows: the result is too large"), "{}", ran.stderr);
}

#[test]
fn one_long_cell_is_whole_and_does_not_widen_the_other_rows() {
    let sql = "FROM (VALUES (repeat('x', 70000), 'a'), ('y', 'b'))";
    let printed = World::new().skep(&["sql", sql]).exits(0).stdout;
    assert_eq!(printed.lines().map(str::len).collect::<Vec<_>>(), [86, 70003, 83]);
}

#[test]
fn csv_text_cannot_become_a_formula_and_numbers_stay_numbers() {
    let sql = "SELECT unnest(['=1+1', '+1', '-1', '@SUM(A1)', '\t=1', '\r=1', 'a\",=1\n=2', 'a=1']) AS \"=h\", -1 AS n";
    let cells = ["'=1+1", "'+1", "'-1", "'@SUM(A1)", "'\t=1", "'\r=1", "a\"\",=1\n=2", "a=1"];
    let lines: String = cells.iter().map(|cell| format!("\"{cell}\",-1\n")).collect();
    assert_eq!(World::new().skep(&["sql", "--csv", sql]).exits(0).stdout, format!("\"'=h\",\"n\"\n{lines}"));
}

#[test]
fn no_cell_heading_or_error_can_work_a_terminal() {
    let world = World::new();
    let cells = format!("SELECT '{NOISY}' AS \"{NOISY}\", ['{NOISY}'] AS list");
    fs::write(world.path("cells.sql"), &cells).unwrap();
    fs::write(world.path("error.sql"), format!("SELECT '{NOISY}'::INTEGER")).unwrap();
    let on_terminal = |line: &str| {
        let script = format!("NO_COLOR=1 script -qec 'skep sql - {line}' /dev/null");
        shell(&world, &script).stdout.replace("\r\n", "\n")
    };
    assert!(!is_inert(&on_terminal("--csv < ../cells.sql | cat")));
    for format in ["", "--csv", "--json"] {
        for file in ["cells", "error"] {
            let shown = on_terminal(&format!("{format} < ../{file}.sql"));
            assert!(shown.contains('z') && is_inert(&shown), "{format} {file}: {shown:?}");
        }
    }
    assert_eq!(rows(&world, &cells), json!([[NOISY, [NOISY]]]));
    assert_eq!(world.skep(&["sql", "SELECT 'one\nforged row' AS a"]).stdout, "a\none forged row\n");
}
