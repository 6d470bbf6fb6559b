//! Brains that share rows and claims through a store.

mod canary;
mod forger;
mod forgeries;
mod intents;
mod narrowing;
mod peers;
mod rows;
mod s3;
mod sharing;

use std::ops::Deref;
use std::path::{Path, PathBuf};

use serde_json::Value;
use skep_tests::{Ran, World};
use tempfile::TempDir;

const ALL: &str = "publish = ['missions', 'tasks', 'findings', 'actions', 'usage']";
const SHARING: &str = "publish = ['missions', 'tasks', 'findings', 'actions', 'usage']\nintents = true";

/// A folder that serves as the store.
struct Store(TempDir);

impl Store {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn join(&self, name: &str, settings: &str) -> Member {
        Member::new(name, self.path().to_str().unwrap(), settings)
    }

    fn folder_of(&self, member: &Member) -> PathBuf {
        self.path().join("v1").join(member.key().parse::<skep_fleet::PublicKey>().unwrap().id())
    }
}

/// One brain of a fleet.
struct Member {
    world: World,
    name: String,
    store: String,
}

impl Deref for Member {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Member {
    fn new(name: &str, store: &str, settings: &str) -> Self {
        let member = Self { world: World::new(), name: name.to_owned(), store: store.to_owned() };
        member.settle(settings);
        member
    }

    /// `settings` continues the `[fleet]` table.
    fn settle(&self, settings: &str) {
        self.configure(&format!("name = '{}'\n[fleet]\nstore = '{}'\n{settings}\n", self.name, self.store));
    }

    fn key(&self) -> String {
        self.skep(&["peer", "id"]).exits(0).stdout.trim().to_owned()
    }

    #[track_caller]
    fn work(&self, directive: &str) -> Value {
        self.run(&[directive], "date +%N > made").exits(0).json()
    }

    fn sync(&self) -> Ran {
        self.skep(&["fleet", "sync", "--json"])
    }

    /// A sync that must have no problem.
    #[track_caller]
    fn synced(&self) -> Value {
        let report = self.sync().exits(0).json();
        assert_eq!(report["problems"], serde_json::json!([]));
        report
    }

    /// `BRAIN: DIRECTIVE` for each mission in its fleet.
    #[track_caller]
    fn missions(&self) -> Vec<String> {
        column(self, "SELECT brain || ': ' || coalesce(directive, '-') FROM missions ORDER BY 1")
    }

    /// `BRAIN: SUBJECT` for each live claim.
    #[track_caller]
    fn claims(&self) -> Vec<String> {
        self.listing("intent", "brain", "subject")
    }

    /// `NAME: STATUS` for each peer.
    #[track_caller]
    fn peers(&self) -> Vec<String> {
        self.listing("peer", "name", "status")
    }

    #[track_caller]
    fn listing(&self, command: &str, first: &str, second: &str) -> Vec<String> {
        let listed = self.skep(&[command, "ls", "--json"]).exits(0).json();
        let line = |it: &Value| format!("{}: {}", it[first].as_str().unwrap(), it[second].as_str().unwrap());
        listed.as_array().unwrap().iter().map(line).collect()
    }
}

const NONE: [&str; 0] = [];

#[track_caller]
fn rows(world: &World, sql: &str) -> Value {
    world.skep(&["sql", "--json", sql]).exits(0).json()["rows"].take()
}

#[track_caller]
fn column(world: &World, sql: &str) -> Vec<String> {
    rows(world, sql).as_array().unwrap().iter().map(|row| row[0].as_str().unwrap().to_owned()).collect()
}

/// Whether any file under `folder` holds `text`, in any case.
fn holds(folder: &Path, text: &str) -> bool {
    let found = std::process::Command::new("grep").args(["-rqaiF", "--", text]).arg(folder).status().unwrap();
    assert!(matches!(found.code(), Some(0 | 1)), "grep failed");
    found.success()
}
