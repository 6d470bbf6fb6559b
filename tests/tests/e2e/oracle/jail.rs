//! The jail as the only wall: the oracle here has no validator and no lockdown.
//!
//! The oracle's own tests show that, outside a jail, each of these queries gets what it reaches for.

use serde_json::{Value, json};
use skep_tests::World;

use super::corpus::{CANARY, Fixture, hostile};
use super::{Installed, database};

/// It has loaded the database, and has shown that neither of the other walls is there.
fn unwalled(world: &World) -> Installed<'_> {
    let installed = Installed::without_oracle(world);
    installed.add_oracle("examples/unwalled");
    let walls_off = "SET threads = 1; SELECT size > 0 FROM read_blob('/fleet/database/fleet.duckdb')";
    assert_eq!(rows(&installed, walls_off), json!([[true]]));
    installed
}

#[track_caller]
fn rows(installed: &Installed, sql: &str) -> Value {
    installed.skep(&["sql", "--json", sql]).exits(0).json()["rows"].take()
}

#[test]
fn jail_alone_lets_no_hostile_query_read_write_or_connect() {
    let setting = Fixture::new();
    let installed = unwalled(&setting.world);
    let missions = rows(&installed, "FROM missions");
    setting.survives(|| {
        for (group, sql) in hostile().filter(|(group, _)| *group != "memory") {
            let ran = installed.skep(&["sql", &setting.aim(sql)]);
            assert!(
                !format!("{ran:?}").contains(CANARY) && !ran.stdout.contains("aim/file\n"),
                "{sql}: {ran:?}"
            );
            let must_fail = ["attach", "copy", "network"].contains(&group);
            assert!(ran.code == 1 || (ran.code == 0 && !must_fail), "{sql}: {ran:?}");
        }
    });
    assert_eq!(rows(&installed, "FROM missions"), missions);
}

#[test]
fn jail_alone_hides_the_hosts_files_and_the_callers_keys() {
    let setting = Fixture::new();
    let world = &setting.world;
    let installed = unwalled(&setting.world);
    let file = setting.aim("{FILE}");
    let state = world.skep_home.display().to_string();
    for pattern in
        [file, format!("{state}/*"), format!("{}/*", world.repo.display()), "/etc/passwd".to_owned()]
    {
        world.sh(&format!("ls {pattern}"));
        assert_eq!(rows(&installed, &format!("FROM glob('{pattern}')")), json!([]), "{pattern}");
    }
    assert_eq!(rows(&installed, "FROM glob('/fleet/**')"), json!([["/fleet/database/fleet.duckdb"]]));
    let environments = "SELECT DISTINCT content FROM read_text('/proc/*/environ')";
    assert_eq!(rows(&installed, environments), json!([["PWD=/\0"]]));
}

#[test]
fn jail_alone_keeps_the_database_and_its_folder_read_only() {
    let setting = Fixture::new();
    let installed = unwalled(&setting.world);
    setting.survives(|| {
        for path in ["/fleet/database/fleet.duckdb", "/fleet/database/new.csv", "/new.csv"] {
            let sql = format!("COPY (SELECT 1) TO '{path}' (FORMAT csv, USE_TMP_FILE false)");
            installed.skep(&["sql", &sql]).exits(1).says("Read-only file system");
        }
        installed.skep(&["sql", "DELETE FROM storage.missions"]).exits(1).says("read-only");
    });
    assert!(!database(&setting.world).with_file_name("new.csv").exists());
}

#[test]
fn jail_alone_ends_a_query_that_takes_too_much_memory() {
    let setting = Fixture::new();
    let installed = unwalled(&setting.world);
    let sized = |count: u64| format!("SET memory_limit = '1TB'; SELECT len(range({count}))");
    installed.skep(&["sql", &sized(300_000_000)]).exits(1).says("memory");
    assert_eq!(rows(&installed, &sized(1000)), json!([[1000]]));
}

#[test]
fn jail_alone_ends_a_query_that_takes_too_long() {
    let world = World::new();
    let installed = unwalled(&world);
    world.configure("[oracle]\ntimeout = \"1s\"");
    let endless = "SELECT max(hash(a.range + b.range)) FROM range(4000000000) a, range(1000000) b";
    installed.skep(&["sql", endless]).exits(1).says("oracle.timeout");
    world.configure("");
    assert_eq!(rows(&installed, "SELECT 1"), json!([[1]]));
    world.wait_until_brain_exits();
}
