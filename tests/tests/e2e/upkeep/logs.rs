//! The brain's own log.

use serde_json::json;
use skep_tests::{World, until};

use super::{Serve, json_lines, read};
use crate::swarm::fixture::{assert_holds, pick, text};

#[test]
fn serve_logs_each_missions_start_and_end_as_text_and_none_of_its_words() {
    let world = World::new();
    let serve = Serve::start(&world);
    let mission = world.run(&["canary"], "echo canary; touch new").exits(0).json();
    serve.stop();
    let log = read(&world.path("serve.log"));
    let id = text(&mission, "id");
    assert_holds(&log, &format!("Z INFO  mission.started mission=\"{id}\"\n"));
    assert_holds(&log, &format!(" mission=\"{id}\" principal=\"brain\" status=\"succeeded\"\n"));
    assert!(!log.contains("canary") && !log.contains("DEBUG"), "{log}");
}

#[test]
fn every_line_of_a_json_log_is_json_and_the_level_decides_which_there_are() {
    let world = World::new();
    let log_at = |level: &str| {
        world.configure(&format!("[telemetry]\nlog = 'json'\nlevel = '{level}'"));
        let serve = Serve::start(&world);
        world.run(&["--attempts", "1"], "exit 3").exits(1);
        serve.stop();
        json_lines(&read(&world.path("serve.log")))
    };
    let lines: Vec<_> =
        log_at("debug").iter().map(|it| pick(it, &["level", "message", "status", "exit_code"])).collect();
    assert!(lines.contains(&json!(["INFO", "mission.ended", "failed", null])), "{lines:?}");
    assert!(lines.contains(&json!(["DEBUG", "jail.ended", null, 3])), "{lines:?}");
    assert_eq!(log_at("warn").len(), 0);
}

#[test]
fn an_on_demand_brain_logs_to_its_file_at_the_level_that_is_set() {
    let world = World::new();
    world.configure("[telemetry]\nlog = 'json'\nlevel = 'info'");
    world.run(&[], "touch new").exits(0);
    world.wait_until_brain_exits();
    let lines = json_lines(&read(&world.skep_home.join("brain.log")));
    let messages: Vec<_> = lines.iter().map(|line| text(line, "message")).collect();
    assert_eq!(messages, ["mission.created", "mission.started", "mission.published", "mission.ended"]);
}

#[test]
fn foreign_text_in_a_log_is_one_inert_line_without_the_brains_key() {
    for format in ["text", "json"] {
        let mut world = World::new();
        world.set("ANTHROPIC_API_KEY", "made-up-key-for-the-log");
        // A store that can't be made is reported by its path.
        let store = r"/dev/null/\u001b[31mred\nforged made-up-key-\u001b[0mfor-the-log \u202e";
        world.configure(&format!(
            "[telemetry]\nlog = '{format}'\n[fleet]\nstore = \"{store}\"\npublish = ['missions']"
        ));
        let serve = Serve::start(&world);
        until("the store is complained of", || {
            read(&world.path("serve.log")).contains("fleet: ").then_some(())
        });
        serve.stop();
        let log = read(&world.path("serve.log"));
        assert_holds(&log, "red forged [redacted]");
        assert!(
            !log.contains(['\u{1b}', '\u{202e}']) && !log.contains("u001b") && !log.contains("made-up"),
            "{log}"
        );
    }
}

#[test]
fn a_wrong_setting_is_refused_by_name() {
    let world = World::new();
    for (setting, words) in [
        ("[telemetry]\nlog = 'xml'", "expected `text` or `json`"),
        ("[telemetry]\nlevel = 'loud'", "expected one of `error`, `warn`, `info`, `debug`"),
        ("[[telemetry.sinks]]\nfile = 'a'\nceiling = 'secret'", "expected `public` or `internal`"),
        ("[[telemetry.sinks]]\nfile = ''", "needs a file's name"),
        ("[[telemetry.sinks]]\nfile = 'a'\n[[telemetry.sinks]]\nfile = './a'", "twice"),
        (&"[[telemetry.sinks]]\nfile = 'a'\n".repeat(9), "up to 8"),
        ("[retention]\nmessages = '0s'", "line 2: a window is \"forever\", or from 1s to 100 years"),
        ("[retention]\nmessages = '30'", "such as \"30d\""),
        ("[retention]\nworkspaces = '6m'", "write months or min"),
        ("[retention]\ninterval = '2d'", "retention.interval must be from 1s to 1 day"),
    ] {
        world.configure(setting);
        world.skep(&["serve"]).exits(2).says(words);
    }
}
