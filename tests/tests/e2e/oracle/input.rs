//! How a query gets to `skep sql`, and what a wrong one is told.

use serde_json::json;
use skep_tests::World;

use super::{rows, shell};

#[test]
fn a_query_may_open_with_a_comment_and_a_misspelt_flag_is_not_one() {
    let world = World::new();
    for sql in ["-- How many?\nSELECT 1", "--csv of n=1\nSELECT 1;\n-- Done"] {
        assert_eq!(rows(&world, sql), json!([[1]]));
        assert_eq!(world.skep(&["sql", sql, "--csv"]).exits(0).stdout, "\"1\"\n1\n");
    }
    world.skep(&["sql", "--cvs"]).exits(2).says("no such flag");
    world.skep(&["sql", "--cvs", "SELECT 1"]).exits(2);
}

#[test]
fn a_dash_reads_a_file_as_people_save_it() {
    let world = World::new();
    let saved = r"printf '\357\273\277-- Note\r\nSELECT 1\r\n  + 2;\r\n\r\n' | skep sql - --json";
    assert_eq!(shell(&world, saved).exits(0).json()["rows"], json!([[3]]));
    shell(&world, r"printf '\377\376S\0E\0' | skep sql -").exits(2).says("save it as UTF-8");
}

#[test]
fn a_query_of_64_kib_runs_and_a_longer_or_endless_one_is_refused() {
    let world = World::new();
    let padded = |bytes: usize| format!("SELECT 1{}", " ".repeat(bytes - 8));
    world.skep(&["sql", &padded(65537)]).exits(2).says("over the limit of 64 KiB");
    shell(&world, "yes | skep sql -").exits(2).says("over the limit of 64 KiB");
    assert!(!world.skep_home.join("brain.lock").exists());
    assert_eq!(rows(&world, &padded(65536)), json!([[1]]));
}

#[test]
fn wrong_usage_exits_2_and_a_refused_query_1_each_with_one_json_value() {
    let world = World::new();
    let wrong: [&[&str]; 6] = [
        &["sql"],
        &["sql", " "],
        &["sql", "-"],
        &["sql", "SELECT 1", "--csv"],
        &["sql", "SELECT 1", "--max-rows", "0"],
        &["ask", ""],
    ];
    for words in wrong {
        assert!(world.skep(&[&["--json"], words].concat()).exits(2).json()["error"].is_string());
    }
    let refused = [
        ("SELEC 1", "SELEC"),
        ("SELECT statsu FROM missions", "status"),
        ("DELETE FROM missions", "SELECT"),
        ("SELECT repeat('𝄞', 100000)::INTEGER", "Could not convert"),
    ];
    for (sql, words) in refused {
        let error = world.skep(&["sql", "--json", sql]).exits(1).json();
        assert!(error["error"].as_str().unwrap().contains(words), "{error}");
    }
}
