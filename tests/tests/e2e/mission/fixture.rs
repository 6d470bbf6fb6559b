//! What the mission tests share: reading a result, holding a jail still, and namespaces of their own.

use std::fs;
use std::process::{Child, Stdio};

use serde_json::Value;
use skep_tests::{Ran, World, until};

#[track_caller]
pub fn text<'a>(value: &'a Value, key: &str) -> &'a str {
    value[key].as_str().unwrap_or_else(|| panic!("no {key} in {value:#}"))
}

#[track_caller]
pub fn assert_holds(whole: &str, part: &str) {
    assert!(whole.contains(part), "no {part:?} in:\n{whole}");
}

/// A file of the mission's branch.
#[track_caller]
pub fn file(world: &World, mission: &Value, path: &str) -> String {
    world.sh(&format!("git show {}:{path}", text(mission, "branch")))
}

/// One `STATUS path` line for each path that the mission's branch changes.
#[track_caller]
pub fn changed(world: &World, mission: &Value) -> String {
    let base = text(mission, "base");
    let branch = text(mission, "branch");
    world.sh(&format!("git diff --no-renames --name-status {base} {branch}")).replace('\t', " ")
}

pub fn branches(world: &World) -> Vec<String> {
    world.sh("git branch --list 'skep/*' --format='%(refname:short)'").lines().map(str::to_owned).collect()
}

/// `skep VERB ID --json`.
pub fn ask(world: &World, verb: &str, mission: &Value) -> Ran {
    world.skep(&[verb, text(mission, "id"), "--json"])
}

pub fn jail(world: &World, script: &str) -> Ran {
    world.skep(&["jail", "--", "bash", "-ec", script])
}

pub fn spawn(world: &World, arguments: &[&str]) -> Child {
    let mut command = world.command(world.skep_program());
    command.args(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

pub fn finish(child: Child) -> Ran {
    child.wait_with_output().unwrap().into()
}

/// Runs a script that may fail, in which `skep` is the program under test.
pub fn shell(world: &World, script: &str) -> Ran {
    let programs = world.skep_program().with_file_name("");
    let path = format!("{}:{}", world.variables["PATH"], programs.display());
    world.command("bash").env("PATH", path).args(["-c", script]).output().unwrap().into()
}

/// Runs `script` as an ordinary user of a private machine, which its own root has set up with `prepare`.
///
/// The user's id is the one that the host's files seem to have in there, so bwrap's owner is acceptable.
pub fn in_namespaces(world: &World, prepare: &str, script: &str) -> Ran {
    let user = "exec unshare --user --map-user=65534 --map-group=65534 bash ../inner.sh";
    fs::write(world.path("outer.sh"), format!("{prepare}\n{user}")).unwrap();
    fs::write(world.path("inner.sh"), script).unwrap();
    shell(
        world,
        "chmod a+r ../*.sh 2>/dev/null; timeout -s KILL 120 unshare -Urmp --kill-child --mount-proc bash -e ../outer.sh",
    )
}

/// Holds a jail's script at one line until the test lets it go on.
pub struct Latch {
    /// For `--mount`.
    pub folder: String,
}

impl Latch {
    pub fn new(world: &World) -> Self {
        world.sh("mkdir -m 755 ../latch");
        Self { folder: world.path("latch").display().to_string() }
    }

    /// A shell line that waits, in a process that is named for this latch.
    pub fn line(&self) -> String {
        format!("(exec -a {} bash -c 'until [ -e $0/open ]; do sleep 0.05; done')", self.folder)
    }

    pub fn is_awaited(&self) -> bool {
        let name = format!("{}\0", self.folder);
        let mut processes = fs::read_dir("/proc").unwrap().flatten();
        processes
            .any(|it| fs::read(it.path().join("cmdline")).is_ok_and(|it| it.starts_with(name.as_bytes())))
    }

    pub fn wait_for_arrival(&self) {
        until("a jail reaches the latch", || self.is_awaited().then_some(()));
    }

    pub fn open(&self) {
        fs::write(format!("{}/open", self.folder), "").unwrap();
    }

    /// Starts a detached mission, and returns once it waits here.
    pub fn hold(&self, world: &World, flags: &[&str], script: &str) -> Value {
        let mission = world.run(&[&["--detach", "--mount", &self.folder], flags].concat(), script);
        let mission = mission.exits(0).json();
        self.wait_for_arrival();
        mission
    }
}
