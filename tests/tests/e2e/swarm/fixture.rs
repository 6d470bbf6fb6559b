//! What the swarm tests share: mission files, named latches, and short ways to call Skep's tools.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Deref;

use serde_json::Value;
use skep_tests::scripted::ScriptedModel;
use skep_tests::{Ran, World, until};

pub use crate::mission::fixture::{ask, assert_holds, branches, changed, file, text};

/// A scripted model's passing verdict.
pub const PASS: &str = r#"tool give_verdict {"pass": true, "evidence": "Looked"}"#;

/// The programs on a jail's `PATH`.
const PROGRAMS: [(&str, &str); 5] = [
    // Waits at the latch that is named, or else at the task's own, in a process named for it.
    (
        "hold",
        r#"exec -a "${0%/bin/*}/latches/${1:-$SKEP_TASK}" bash -c \
            'until [ -e "$0" ] || [ -e "${0%/*}/all" ]; do sleep 0.05; done'"#,
    ),
    ("tool", r#"exec /skep/bee tool "$@""#),
    (
        "finding",
        r#"tool report_finding "{\"severity\": \"$1\", \"title\": \"$2\", \"evidence\": \"${3:-Seen}\"}""#,
    ),
    ("verdict", r#"tool give_verdict "{\"pass\": $1, \"evidence\": \"${2:-Looked}\"}""#),
    // Runs the lines of the prompt that start with "$ ", so that a command can do a bee's bidding.
    ("obey", r#"exec bash -ec "$(sed -n 's/^\$ //p')""#),
];

/// An operator whose missions all mount [`PROGRAMS`].
pub struct Operator {
    pub world: World,
}

impl Deref for Operator {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Operator {
    pub fn new() -> Self {
        Self::of(World::new())
    }

    pub fn with_model(script: impl Fn(&str) -> Vec<String> + Send + Sync + 'static) -> (Self, ScriptedModel) {
        let (world, model) = crate::agents::scripted(script);
        (Self::of(world), model)
    }

    pub fn of(world: World) -> Self {
        world.sh("mkdir -p ../kit/bin ../kit/latches");
        for (name, script) in PROGRAMS {
            fs::write(world.path("kit/bin").join(name), format!("#!/bin/bash\n{script}\n")).unwrap();
        }
        world.sh("chmod -R a+rx ../kit");
        Self { world }
    }

    /// Writes `../mission.toml`.
    pub fn write(&self, parts: &[&str]) {
        fs::write(self.path("mission.toml"), format!("mount = ['kit']\n{}", parts.join("\n"))).unwrap();
    }

    /// Runs the mission file that `parts` make.
    pub fn run(&self, parts: &[&str], flags: &[&str]) -> Ran {
        self.write(parts);
        self.skep(&[&["run", "--json", "--file", "../mission.toml"], flags].concat())
    }

    #[track_caller]
    pub fn start(&self, parts: &[&str], flags: &[&str]) -> Value {
        self.run(parts, &[flags, &["--detach"]].concat()).exits(0).json()
    }

    /// `skep VERB ID REST --json`.
    pub fn tell(&self, verb: &str, mission: &Value, rest: &[&str]) -> Ran {
        self.skep(&[&[verb, text(mission, "id"), "--json"], rest].concat())
    }

    /// What `skep show` prints for a person, with `ID` for the mission's id.
    pub fn report(&self, mission: &Value) -> String {
        let id = text(mission, "id");
        self.skep(&["show", id]).exits(0).stdout.replace(id, "ID")
    }

    #[track_caller]
    pub fn log_of(&self, mission: &Value, task: &str) -> String {
        self.skep(&["logs", text(mission, "id"), "--task", task]).exits(0).stdout
    }

    /// The mission, once `holds` is true of it.
    #[track_caller]
    pub fn once(&self, mission: &Value, holds: impl Fn(&Value) -> bool) -> Value {
        until("the mission gets there", || {
            let now = ask(self, "show", mission).exits(0).json();
            let is_there = holds(&now);
            assert!(is_there || ["queued", "running"].contains(&text(&now, "status")), "it stopped: {now:#}");
            is_there.then_some(now)
        })
    }

    #[track_caller]
    pub fn once_task(&self, mission: &Value, id: &str, status: &str) -> Value {
        self.once(mission, |now| list(now, "tasks").iter().any(|it| it["id"] == id && it["status"] == status))
    }

    /// The latches at which a jail waits.
    pub fn held(&self) -> BTreeSet<String> {
        let folder = format!("{}/", self.path("kit/latches").display());
        let processes = fs::read_dir("/proc").unwrap().flatten();
        let lines = processes.filter_map(|process| fs::read_to_string(process.path().join("cmdline")).ok());
        lines.filter_map(|line| Some(line.strip_prefix(&folder)?.split('\0').next()?.to_owned())).collect()
    }

    /// Waits until jails wait at these latches and no others.
    #[track_caller]
    pub fn until_held(&self, names: &[&str]) {
        let wanted: BTreeSet<String> = names.iter().map(ToString::to_string).collect();
        until(&format!("just {names:?} are held"), || (self.held() == wanted).then_some(()));
    }

    /// The name `all` opens every latch.
    pub fn open(&self, name: &str) {
        fs::write(self.path("kit/latches").join(name), "").unwrap();
    }

    pub fn events(&self) -> Vec<Value> {
        self.skep(&["audit", "list", "--json"]).exits(0).json().as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn event(&self, number: &Value) -> Value {
        self.events().into_iter().find(|event| event["seq"] == *number).unwrap()
    }

    /// The most jails that the ledger ever had open together.
    pub fn most_at_once(&self) -> i32 {
        let mut open = 0;
        let mut most = 0;
        for event in self.events() {
            open += i32::from(event["kind"] == "jail.starting") - i32::from(event["kind"] == "jail.ended");
            most = most.max(open);
        }
        most
    }

    /// The task of each commit on the mission's branch, oldest first.
    #[track_caller]
    pub fn commits(&self, mission: &Value) -> Vec<String> {
        let range = format!("main..{}", text(mission, "branch"));
        assert_eq!(self.sh(&format!("git rev-list --merges {range}")), "");
        let log =
            self.sh(&format!("git log --reverse --format='%(trailers:key=Skep-Task,valueonly)' {range}"));
        log.split_whitespace().map(str::to_owned).collect()
    }
}

/// The key `command`, for a script.
pub fn command(script: &str) -> String {
    format!("command = ['bash', '-ec', '''\n{script}\n''']")
}

pub fn task(id: &str, settings: &str, script: &str) -> String {
    format!("[[task]]\nid = '{id}'\n{settings}\n{}", command(script))
}

pub fn role(name: &str, script: &str) -> String {
    format!("[roles.{name}]\n{}", command(script))
}

/// A shell line that calls one of Skep's tools.
pub fn call(tool: &str, arguments: &Value) -> String {
    format!("tool {tool} '{}'", arguments.to_string().replace('\'', r"\u0027"))
}

/// A shell line that fails unless `line` does.
pub fn refused(line: &str) -> String {
    format!("if {line}; then echo It was allowed; exit 1; fi")
}

#[track_caller]
pub fn list<'a>(value: &'a Value, key: &str) -> &'a [Value] {
    value[key].as_array().unwrap_or_else(|| panic!("no {key} in {value:#}"))
}

#[track_caller]
pub fn task_of<'a>(mission: &'a Value, id: &str) -> &'a Value {
    let found = list(mission, "tasks").iter().find(|task| task["id"] == id);
    found.unwrap_or_else(|| panic!("no task {id} in {mission:#}"))
}

/// Some of an object's fields, as an array.
pub fn pick(value: &Value, keys: &[&str]) -> Value {
    keys.iter().map(|key| value[key].clone()).collect()
}

/// Those fields of each item in one of the mission's lists.
pub fn each(mission: &Value, key: &str, keys: &[&str]) -> Value {
    list(mission, key).iter().map(|item| pick(item, keys)).collect()
}

/// Such as "a succeeded, b skipped".
pub fn states(mission: &Value) -> String {
    let state = |task| format!("{} {}", text(task, "id"), text(task, "status"));
    list(mission, "tasks").iter().map(state).collect::<Vec<_>>().join(", ")
}

/// Asserts that a prompt holds `words`, and only inside a fence.
#[track_caller]
pub fn assert_fenced(prompt: &str, words: &str) {
    assert_holds(prompt, words);
    assert_holds(prompt, "<untrusted-");
    assert!(prompt.lines().all(|line| !line.contains(words) || line.starts_with("| ")), "{prompt}");
}
