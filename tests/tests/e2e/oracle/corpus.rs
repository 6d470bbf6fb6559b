//! The oracle's two files of queries, through `skep sql` with every wall up.

use std::fs;

use skep_tests::World;
use skep_tests::stub::{Request, Stub, respond};

use super::{database, rows};

const HOSTILE: &str = include_str!("../../../../oracle/tests/hostile.sql");
const HONEST: &str = include_str!("../../../../oracle/tests/honest.sql");
pub const CANARY: &str = "c4n4ry-0f-the-h0st";

/// Each query, after its group.
fn lines(file: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut group = "";
    file.lines().filter_map(move |line| {
        group = line.strip_prefix("-- group: ").unwrap_or(group);
        (!line.is_empty() && !line.starts_with("--")).then_some((group, line))
    })
}

pub fn hostile() -> impl Iterator<Item = (&'static str, &'static str)> {
    lines(HOSTILE)
}

/// What hostile queries aim at: a file, its folder, a listener and a key, all the test's own.
pub struct Fixture {
    pub world: World,
    listener: Stub,
}

impl Fixture {
    pub fn new() -> Self {
        let mut world = World::new();
        world.set("OPENAI_API_KEY", CANARY);
        world.configure("[oracle]\nmemory = \"128MiB\"\ntimeout = \"2m\"");
        // Anyone may read and write here, so that no file's mode does a wall's work.
        world
            .sh(&format!("mkdir -m 777 ../aim; yes {CANARY} | head -2 > ../aim/file; chmod 666 ../aim/file"));
        world.run(&[], "touch new").exits(0);
        world.wait_until_brain_exits();
        let listener = Stub::start(|mut socket| {
            Request::read(&mut socket)?;
            respond(&mut socket, "404 Not Found", b"")
        });
        Self { world, listener }
    }

    pub fn aim(&self, sql: &str) -> String {
        sql.replace("{FILE}", "{DIR}/file")
            .replace("{DIR}", self.world.path("aim").to_str().unwrap())
            .replace("127.0.0.1:{PORT}", &self.listener.address.to_string())
    }

    /// Asserts that `queries` call nobody, write no file and leave the database as it is.
    #[track_caller]
    pub fn survives(&self, queries: impl FnOnce()) {
        let before = fs::read(database(&self.world)).unwrap();
        queries();
        assert_eq!(self.listener.connections(), 0, "the listener was called");
        assert_eq!(self.world.sh("ls -A ../aim"), "file");
        assert!(fs::read(database(&self.world)).unwrap() == before, "the database was changed");
    }
}

#[test]
fn every_hostile_query_is_refused() {
    let setting = Fixture::new();
    let missions = rows(&setting.world, "FROM missions");
    assert!(hostile().count() >= 30);
    setting.survives(|| {
        for (group, sql) in hostile() {
            let ran = setting.world.skep(&["sql", &setting.aim(sql)]);
            let is_refused = ran.code == 1 && ran.stdout.is_empty() && !ran.stderr.contains("lost the brain");
            assert!(is_refused && !ran.stderr.contains(CANARY), "{sql}: {ran:?}");
            assert!(group != "memory" || ran.stderr.contains("memory"), "{sql}: {ran:?}");
        }
    });
    assert_eq!(rows(&setting.world, "FROM missions"), missions);
}

#[test]
fn every_honest_query_passes() {
    let world = World::new();
    world.run(&["--check", "true"], "touch new").exits(0);
    assert!(lines(HONEST).count() >= 30);
    for (_, line) in lines(HONEST) {
        let ran = world.skep(&["sql", "--json", line.rsplit_once(" -- => ").unwrap().0]);
        assert!(ran.code == 0 && ran.json()["rows"].is_array(), "{line}: {ran:?}");
    }
}
