//! The oracle from the command line: `skep sql`, `skep ask` and `skep stats`, and the jail around them.

mod ask;
mod corpus;
mod database;
mod formats;
mod input;
mod jail;
pub mod model;
mod peers;
mod stats;

use std::path::PathBuf;

use serde_json::Value;
use skep_tests::{Ran, World};

/// A text literal's worth of what a terminal would obey, between an `a` and a `z`.
const NOISY: &str = "a\x1b]0;title\x07\x1b[8m\u{9b}\u{202e}\rz";

fn is_inert(shown: &str) -> bool {
    !shown.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}', '\r'])
}

#[track_caller]
pub fn rows(world: &World, sql: &str) -> Value {
    world.skep(&["sql", "--json", sql]).exits(0).json()["rows"].take()
}

/// Runs a script that may fail, in which `skep` is the program under test.
fn shell(world: &World, script: &str) -> Ran {
    let script = format!("PATH=$PATH:{}\n{script}", world.skep_program().with_file_name("").display());
    world.command("bash").args(["-c", &script]).output().unwrap().into()
}

#[track_caller]
fn database(world: &World) -> PathBuf {
    let found = world.sh("find \"$SKEP_HOME\" -name fleet.duckdb");
    assert_eq!(found.lines().count(), 1, "{found}");
    found.into()
}

/// Skep's programs in a folder of their own, with a choice of oracle.
struct Installed<'a> {
    world: &'a World,
}

impl<'a> Installed<'a> {
    fn without_oracle(world: &'a World) -> Self {
        let installed = Self { world };
        world.sh("mkdir -m 755 ../installed");
        for name in ["skep", "skep-bee"] {
            installed.add(name, name);
        }
        installed
    }

    /// `built` is the program's path in Cargo's folder.
    fn add_oracle(&self, built: &str) {
        self.add(built, "skep-oracle");
        self.add("libduckdb.so", "libduckdb.so");
    }

    fn add(&self, built: &str, name: &str) {
        let paths =
            format!("'{}' ../installed/{name}", self.world.skep_program().with_file_name(built).display());
        self.world.sh(&format!("ln {paths} || cp {paths}"));
    }

    fn skep(&self, arguments: &[&str]) -> Ran {
        self.world.command(self.world.path("installed/skep")).args(arguments).output().unwrap().into()
    }
}
