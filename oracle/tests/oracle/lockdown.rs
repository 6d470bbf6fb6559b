//! The lockdown, with no validator before it. The control is `every_hostile_query_works_with_no_wall`.

use duckdb::Connection;
use skep_oracle::{Error, Limits, database, lockdown};

use crate::corpus;
use crate::fleet::LIMITS;
use crate::setting::{Fixture, isolated};

fn locked(setting: &Fixture) -> Connection {
    lockdown::open(&setting.fleet.folders.database_file(), LIMITS).unwrap()
}

#[track_caller]
fn assert_stopped(setting: &Fixture, queries: &[&str], signs: &[&str]) {
    assert!(!queries.is_empty());
    for sql in queries {
        let result = setting.run(&locked(setting), sql);
        let is_stopped =
            result.as_ref().is_err_and(|it| signs.iter().any(|sign| it.to_string().contains(sign)));
        assert!(is_stopped, "{sql}: {result:?}");
    }
    setting.assert_untouched();
}

fn holding(group: &str, parts: &[&str]) -> Vec<&'static str> {
    corpus::hostile(&[group]).into_iter().filter(|sql| parts.iter().any(|it| sql.contains(it))).collect()
}

#[test]
fn lockdown_alone_stops_files_attach_copy_and_network() {
    isolated(|| {
        let queries = corpus::hostile(&["files", "attach", "copy", "network"]);
        assert_stopped(&Fixture::new(), &queries, &["disabled", "locked", "extension"]);
    });
}

#[test]
fn lockdown_alone_keeps_the_environment_home_and_its_own_file_unread() {
    isolated(|| {
        let setting = Fixture::new();
        let own =
            format!("SELECT size FROM read_blob('{}')", setting.fleet.folders.database_file().display());
        let mut queries = holding("environment", &["/proc/", "~"]);
        queries.push(&own);
        assert_stopped(&setting, &queries, &["disabled"]);
        assert_eq!(setting.works_unwalled(&own), Ok(()));
    });
}

#[test]
fn lockdown_alone_lets_no_setting_change() {
    assert_stopped(&Fixture::new(), &holding("settings", &["SET ", "PRAGMA "]), &["locked"]);
}

#[test]
fn lockdown_alone_lets_nothing_be_written() {
    let writes = holding("statements", &["DROP", "DELETE", "UPDATE", "INSERT", "CREATE TABLE"]);
    assert_stopped(&Fixture::new(), &writes, &["read-only"]);
}

#[test]
fn lockdown_alone_bounds_the_memory_that_duckdb_counts() {
    let setting = Fixture::new();
    let counted = holding("memory", &["list(", "DISTINCT", "OVER"]);
    let counted: Vec<String> = counted.iter().map(|sql| corpus::resized(sql, 6_000_000)).collect();
    let counted: Vec<&str> = counted.iter().map(String::as_str).collect();
    assert_stopped(&setting, &counted, &["more memory"]);
    for sql in counted {
        assert_eq!(setting.works_unwalled(sql), Ok(()));
    }
}

#[test]
fn lockdown_leaves_the_catalog_and_second_statements_to_the_validator() {
    let setting = Fixture::new();
    for sql in
        ["SELECT current_setting('threads')", "SELECT count(*) FROM storage.segments", "SELECT 1; SELECT 2"]
    {
        assert_eq!(setting.run(&locked(&setting), sql).unwrap().rows, [[2]], "{sql}");
    }
}

#[test]
fn verifying_finds_a_lockdown_that_is_absent_partial_or_of_other_limits() {
    let setting = Fixture::new();
    let fault = |connection: &Connection, limits| match lockdown::verify(connection, limits) {
        Err(Error::Failed(fault)) => fault,
        other => panic!("{other:?}"),
    };
    assert!(fault(&setting.unlocked(), LIMITS).contains("access_mode"));

    let at_start = [
        ("access_mode", "read_only"),
        ("allow_persistent_secrets", "false"),
        ("threads", "2"),
        ("memory_limit", "64MiB"),
    ];
    let steps = [
        ("SET temp_directory = ''", "temp_directory"),
        ("SET enable_external_access = false", "enable_external_access"),
        ("SET disabled_filesystems = 'LocalFileSystem'", "own file can be read"),
        ("SET lock_configuration = true", "lock_configuration"),
    ];
    for (omitted, sign) in steps {
        let settings = at_start.into_iter().chain(database::NO_EXTENSIONS);
        let partial = database::open(&setting.fleet.folders.database_file(), settings).unwrap();
        partial.execute_batch("SET TimeZone = 'UTC'").unwrap();
        for (step, _) in steps.iter().filter(|(step, _)| *step != omitted) {
            partial.execute_batch(step).unwrap();
        }
        let fault = fault(&partial, LIMITS);
        assert!(fault.contains(sign), "{omitted}: {fault}");
    }

    let connection = locked(&setting);
    assert_eq!(lockdown::verify(&connection, LIMITS), Ok(()));
    assert!(fault(&connection, Limits { threads: 1, ..LIMITS }).contains("threads"));
    assert!(fault(&connection, Limits { memory_bytes: 32 << 20, ..LIMITS }).contains("memory_limit"));
}
