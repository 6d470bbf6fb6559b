//! The sink of lifecycle events.

use std::fs::{self, File};

use serde_json::{Value, json};
use skep_tests::{World, until};

use super::{Serve, events, json_lines, mode, read};
use crate::mission::fixture::{Latch, in_namespaces};
use crate::swarm::fixture::{Operator, ask, call, pick, task, text};

const SINK: &str = "[[telemetry.sinks]]\nfile = '../events.jsonl'\n";
const PLAIN_MISSION: [&str; 7] = [
    "mission.created",
    "mission.started",
    "jail.starting",
    "jail.ended",
    "attempt.ended",
    "mission.published",
    "mission.ended",
];

fn with_sink() -> World {
    let world = World::new();
    world.configure(SINK);
    world
}

/// What the file holds once the on-demand brain has gone.
fn lines(world: &World, name: &str) -> Vec<Value> {
    world.wait_until_brain_exits();
    json_lines(&read(&world.path(name)))
}

/// Without merges, whose number is no concern here.
fn names(lines: &[Value]) -> Vec<&str> {
    lines.iter().map(|line| text(line, "event")).filter(|name| *name != "task.merged").collect()
}

fn named<'a>(lines: &'a [Value], name: &str) -> &'a Value {
    lines.iter().find(|line| line["event"] == name).unwrap_or_else(|| panic!("no {name} in {lines:#?}"))
}

#[test]
fn a_sink_gets_versioned_typed_events_with_the_fields_that_its_ceiling_admits() {
    let world = World::new();
    world.configure(&format!("{SINK}[[telemetry.sinks]]\nfile = '../internal.jsonl'\nceiling = 'internal'"));
    let mission = world.run(&["Work"], "touch new").exits(0).json();
    let created = events(&world, "mission.created").remove(0);
    let id = &mission["id"];
    let public = lines(&world, "events.jsonl");
    let internal = lines(&world, "internal.jsonl");
    assert_eq!((names(&public), names(&internal)), (PLAIN_MISSION.to_vec(), PLAIN_MISSION.to_vec()));
    let line = |fields: Value, redactions: Value| json!({ "v": 1, "seq": created["seq"], "time": created["time"], "event": "mission.created", "fields": fields, "redactions": redactions });
    assert_eq!(
        public[0],
        line(json!({ "mission": id, "runner": "command" }), json!({ "free_text": 3, "above_ceiling": 3 }))
    );
    let all = json!({ "mission": id, "runner": "command", "principal": created["principal"], "repo": "repo", "base": mission["base"] });
    assert_eq!(internal[0], line(all, json!({ "free_text": 3 })));
    let ended = &named(&public, "mission.ended")["fields"];
    assert_eq!(pick(ended, &["status", "input_tokens", "principal"]), json!(["succeeded", 0, null]));
    assert!(ended["duration_ms"].is_u64());
}

#[test]
fn a_mission_that_waits_ends_and_is_retried_gets_one_line_each_time() {
    let world = with_sink();
    let mission = world.run(&["--review"], "touch new").exits(3).json();
    ask(&world, "reject", &mission).exits(0);
    ask(&world, "retry", &mission).exits(3);
    ask(&world, "approve", &mission).exits(0);
    let lines = lines(&world, "events.jsonl");
    let stops: Vec<_> = lines.iter().filter_map(|line| line["fields"]["status"].as_str()).collect();
    assert_eq!(stops, ["awaiting_review", "cancelled", "awaiting_review", "succeeded"]);
}

#[test]
fn the_end_of_a_mission_has_what_its_model_used() {
    let (world, _model) = crate::agents::scripted(|_| vec!["touch new".to_owned()]);
    world.configure(SINK);
    let mission = world
        .skep(&["run", "--json", "Work", "--runner", "builtin", "--model", "openai/small"])
        .exits(0)
        .json();
    let lines = lines(&world, "events.jsonl");
    let keys = ["input_tokens", "output_tokens"];
    assert_ne!(mission["usage"]["input_tokens"], 0);
    assert_eq!(pick(&named(&lines, "mission.ended")["fields"], &keys), pick(&mission["usage"], &keys));
}

#[test]
fn a_sink_never_holds_output_prompts_arguments_variables_errors_or_a_secret() {
    let operator = Operator::new();
    fs::write(operator.path("key"), "canary-key").unwrap();
    let provider = "[providers.local]\napi = 'openai'\nkey_file = '../key'";
    operator.configure(&format!("{SINK}ceiling = 'internal'\n{provider}"));
    let spawn = call("spawn_task", &json!({ "prompt": "canary-child" }));
    let work = format!(
        "echo canary-output $PASSED; finding low canary-title canary-evidence; {spawn} || true; touch canary-file"
    );
    let parts = ["directive = 'canary-directive'", &task("canary-key", "prompt = 'canary-prompt'", &work)];
    let flags = ["--env", "PASSED=canary-value", "--check", "echo canary-check; false", "--attempts", "1"];
    operator.run(&parts, &flags).exits(1).says("canary-check");
    let lines = lines(&operator, "events.jsonl");
    assert!(!json!(lines).to_string().contains("canary"), "{lines:#?}");
    assert_eq!(named(&lines, "finding.reported")["redactions"], json!({ "free_text": 1, "secret": 1 }));
    assert_eq!(named(&lines, "mission.ended")["fields"]["status"], "failed");
}

#[test]
fn a_sink_opens_its_file_once_and_keeps_it_owner_only() {
    let world = with_sink();
    world.sh("install -m 666 /dev/null ../events.jsonl");
    let serve = Serve::start(&world);
    assert_eq!(mode(&world.path("events.jsonl")), 0o600);
    world.sh("cd ..; mv events.jsonl moved; chmod 644 moved; touch other; ln -s other events.jsonl");
    world.run(&[], "touch new").exits(0);
    serve.stop();
    assert_eq!(names(&lines(&world, "moved")), PLAIN_MISSION);
    assert_eq!((mode(&world.path("moved")), read(&world.path("other"))), (0o600, String::new()));
}

#[test]
fn a_link_or_a_file_that_is_corrupt_or_of_an_unknown_version_is_refused_and_left_alone() {
    let world = with_sink();
    world.run(&[], "touch new").exits(0);
    world.wait_until_brain_exits();
    assert_eq!(mode(&world.path("events.jsonl")), 0o600);
    world.sh("cp ../events.jsonl ../good");
    for (damage, words) in [
        ("rm events.jsonl; ln -s good events.jsonl", "it is a symlink"),
        ("rm events.jsonl; ln -s absent events.jsonl", "it is a symlink"),
        ("rm events.jsonl; ln good events.jsonl", "hard link"),
        ("rm events.jsonl; mkfifo events.jsonl", "not a regular file"),
        ("sed -i '2s/.*/private words/' events.jsonl", "it is corrupt: line 2 is not a lifecycle event"),
        ("printf X | dd of=events.jsonl conv=notrunc status=none", "it is corrupt: line 1 is not"),
        ("truncate -s -9 events.jsonl", "has no end"),
        ("sed -i '3s/\"v\":1/\"v\":2/' events.jsonl", "line 3 has the unknown version 2"),
    ] {
        world.sh(&format!("cd ..; rm events.jsonl; cp good events.jsonl; {damage}"));
        let state = || world.sh("cd ..; stat -c '%n %s %z' events.jsonl good; test ! -e absent");
        let before = state();
        world.skep(&["serve"]).exits(1).says(words);
        assert!(!world.skep(&["run", "--", "true"]).exits(1).says(words).stderr.contains("private words"));
        assert_eq!(state(), before);
    }
    // Mended in an editor that adds a byte order mark and carriage returns.
    world.sh(r"cd ..; sed '1s/^/\xef\xbb\xbf/; s/$/\r/' good > events.jsonl");
    world.run(&[], "touch new").exits(0);
}

#[test]
fn a_stuck_sink_stalls_neither_a_mission_nor_the_brains_exit_and_loses_nothing() {
    let world = with_sink();
    let held = File::create(world.path("events.jsonl")).unwrap();
    held.lock().unwrap();
    world.run(&[], "touch new").exits(0);
    assert_eq!(lines(&world, "events.jsonl").len(), 0);
    assert!(read(&world.skep_home.join("brain.log")).contains("a sink is behind"));
    held.unlock().unwrap();
    world.skep(&["ls"]).exits(0);
    assert_eq!(names(&lines(&world, "events.jsonl")), PLAIN_MISSION);
}

#[test]
fn a_sink_on_a_full_disk_stays_whole_and_catches_up() {
    let world = World::of_ordinary_user();
    world.configure("[[telemetry.sinks]]\nfile = '../small/events.jsonl'");
    let script = "set -e; idle() { flock \"$SKEP_HOME/brain.lock\" true; }
        for n in 1 2 3 4; do skep run -- touch new; done; idle
        grep -q 'could not write to the sink' \"$SKEP_HOME/brain.log\"
        rm ../small/filler; skep ls; idle; cp ../small/events.jsonl ..";
    in_namespaces(
        &world,
        "mkdir ../small; mount -t tmpfs -o size=64k none ../small; head -c 60k /dev/zero > ../small/filler",
        script,
    )
    .exits(0);
    assert_eq!(names(&lines(&world, "events.jsonl")), PLAIN_MISSION.repeat(4));
}

#[test]
fn no_line_is_lost_or_doubled_across_a_kill_or_a_new_file() {
    let world = with_sink();
    let latch = Latch::new(&world);
    let mission = latch.hold(&world, &[], &format!("{}; touch new", latch.line()));
    world.kill_brain();
    latch.open();
    ask(&world, "watch", &mission).exits(0);
    let whole = lines(&world, "events.jsonl");
    let expected = [&PLAIN_MISSION[..3], &["mission.restarted"], &PLAIN_MISSION[2..]].concat();
    assert_eq!(names(&whole), expected);

    // As after a crash between writing and noting it: the file has the first of the last event's two lines.
    let ledger = rusqlite::Connection::open(world.skep_home.join("ledger.db")).unwrap();
    let back = "UPDATE documents SET document = json_set(document, '$.seq', 1) WHERE name LIKE 'sink %'";
    assert_eq!(ledger.execute(back, []).unwrap(), 1);
    drop(ledger);
    world.sh("sed -i '$d' ../events.jsonl");
    world.skep(&["ls"]).exits(0);
    assert_eq!(lines(&world, "events.jsonl"), whole);

    world.sh("rm ../events.jsonl");
    let serve = Serve::start(&world);
    for _ in 0..2 {
        world.run(&[], "touch new").exits(0);
        until("the end is written", || {
            read(&world.path("events.jsonl")).contains("mission.ended").then_some(())
        });
        world.sh("cd ..; flock events.jsonl sh -c 'cat events.jsonl >> rotated; truncate -s 0 events.jsonl'");
    }
    serve.stop();
    assert_eq!(names(&lines(&world, "rotated")), PLAIN_MISSION.repeat(2));
}

#[test]
fn the_jail_of_a_tools_server_has_its_purpose() {
    let world = World::new();
    world.configure(&format!("{SINK}[mcp.team]\ncommand = ['false']"));
    world.skep(&["tool", "ls", "team"]).exits(1);
    assert_eq!(named(&lines(&world, "events.jsonl"), "jail.starting")["fields"]["purpose"], "tool");
}
