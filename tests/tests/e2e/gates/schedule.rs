//! The schedule, and what is said at the start about a gate that is set up wrongly.

use std::fs;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use skep_tests::{World, until};

use super::{Serve, gate_once, listed, log, missions};
use crate::swarm::fixture::{Operator, assert_holds, command, pick, text};

const EACH_SECOND: &str = "* * * * * *";

fn table(cron: &str, more: &str) -> String {
    format!("[[gates]]\nkind = 'schedule'\nrepo = '../repo'\ncron = '{cron}'\n{more}\n")
}

fn scheduled(cron: &str, script: &str) -> Operator {
    let operator = Operator::new();
    operator.write(&["directive = 'Tidy up'", &command(script)]);
    operator.configure(&table(cron, "mission = '../mission.toml'"));
    operator
}

#[test]
fn runs_never_overlap_and_the_ticks_that_a_long_run_misses_come_to_one() {
    let operator = scheduled(EACH_SECOND, "hold; touch made");
    let _serve = Serve::start(&operator);
    operator.until_held(&["main"]);
    let three_ticks_on = Timestamp::now() + Duration::from_secs(3);
    let last_poll = |gate: &serde_json::Value| gate["last_poll"].as_str()?.parse::<Timestamp>().ok();
    gate_once(&operator, "schedule", |gate| last_poll(gate) > Some(three_ticks_on));
    assert_eq!(missions(&operator).len(), 1);
    operator.open("all");
    let all = until("two more have run", || Some(missions(&operator)).filter(|all| all.len() >= 3));
    assert!(all.windows(2).all(|pair| text(&pair[0], "ended") <= text(&pair[1], "created")), "{all:#?}");
    assert_eq!(
        pick(&all[0], &["status", "directive", "requester"]),
        json!(["succeeded", "Tidy up", "gate:schedule"])
    );

    let events = operator.events();
    let ticks = events.iter().filter(|event| event["kind"] == "gate.accepted");
    let ticks: Vec<Timestamp> = ticks.map(|event| text(&event["data"], "trigger").parse().unwrap()).collect();
    assert!(ticks[1].duration_since(ticks[0]).as_secs() >= 3, "{ticks:?}");
}

#[test]
fn a_new_schedule_starts_from_now_and_what_downtime_missed_runs_once() {
    let yearly = format!(
        "0 0 1 {} *",
        (Timestamp::now().strftime("%m").to_string().parse::<u8>().unwrap() + 5) % 12 + 1
    );
    let operator = scheduled(&yearly, "touch made");
    let ledger = || rusqlite::Connection::open(operator.skep_home.join("ledger.db")).unwrap();
    let run = |expected: usize| {
        let _serve = Serve::start(&operator);
        // The cursor moves on in the transaction that accepts a tick, or passes it over.
        let caught_up = "SELECT 1 FROM gates WHERE cursor NOT LIKE '2020%'";
        until("the gate has caught up", || ledger().query_row(caught_up, [], |_| Ok(())).ok());
        gate_once(&operator, "schedule", |gate| gate["health"] == "ok" && gate["waiting"] == 0);
        until("all have run", || {
            missions(&operator).iter().all(|it| it["status"] == "succeeded").then_some(())
        });

        assert_eq!(missions(&operator).len(), expected);
    };
    let wind_cursor_to = |time: &str| {
        assert_eq!(ledger().execute("UPDATE gates SET cursor = ?", [format!("{time} {yearly} UTC")]), Ok(1));
    };
    run(0);
    wind_cursor_to("2020-01-01T00:00:00Z");
    run(1);
    // The same tick once more, as after a clock that was set back.
    wind_cursor_to("2020-01-01T00:00:00Z");
    run(1);
}

#[test]
fn gates_run_only_under_skep_serve() {
    let operator = scheduled(EACH_SECOND, "touch made");
    operator.world.run(&[], "sleep 2; touch made").exits(0);
    assert_eq!(missions(&operator).len(), 1);
    let expected = json!({
        "name": "schedule", "kind": "schedule", "repo": "../repo", "health": "stopped",
        "problem": "gates run only under `skep serve`", "last_poll": null,
        "waiting": 0, "missions": 0, "unsent": 0, "refused": 0, "refusals": [],
    });
    assert_eq!(listed(&operator, &["gate", "ls"]), [expected]);
}

#[test]
fn each_broken_gate_is_reported_at_the_start_with_its_place_and_stops_no_other() {
    let operator = scheduled(EACH_SECOND, "touch made");
    for (name, text) in
        [("typo", "\ncheks = []"), ("idle", ""), ("host", "command = ['true']\nallow = ['a b']")]
    {
        fs::write(operator.path(&format!("{name}.toml")), text).unwrap();
    }
    let good = "mission = '../mission.toml'";
    let broken = [
        (table("61 * * * *", good), "cron = \"61 * * * *\" is not a cron line"),
        (
            table("@daily", &format!("{good}\ntimezone = 'Mars/Olympus'")),
            "timezone = \"Mars/Olympus\" is unknown",
        ),
        (table("@daily", "mission = '../absent.toml'"), "absent.toml: No such file"),
        (table("@daily", "mission = '../typo.toml'"), "typo.toml, line 2: unknown field `cheks`"),
        (table("@daily", "mission = '../idle.toml'"), "idle.toml: "),
        (table("@daily", "mission = '../host.toml'"), "a b"),
        (table("@daily", good).replace("../repo", "../nowhere"), "nowhere"),
        (table("@daily", good).replace("repo =", "#"), "it has no repo"),
    ];
    let mut config = table(EACH_SECOND, good);
    let lines = broken.each_ref().map(|(table, _)| {
        let line = config.lines().count() + 1;
        config += table;
        line
    });
    operator.configure(&config);
    let _serve = Serve::start(&operator);
    for ((number, line), (_, why)) in (2..).zip(lines).zip(broken) {
        let gate = gate_once(&operator, &format!("schedule-{number}"), |gate| gate["health"] == "broken");
        let place = format!("config.toml, line {line}: ");
        assert_holds(text(&gate, "problem"), &place);
        assert_holds(text(&gate, "problem"), why);
        until("it is logged", || log(&operator).contains(&place).then_some(()));
    }
    gate_once(&operator, "schedule", |gate| gate["health"] == "ok" && gate["missions"] != 0);
}

#[test]
fn a_table_that_cannot_be_read_is_refused_with_its_line() {
    let world = World::new();
    for (more, why) in [
        ("ownrs = [1]", "line 6: unknown field `ownrs`"),
        ("owners = [1.5]", "take ids"),
        ("untrusted = true", "\"refuse\" or \"allow\""),
        ("limits = { per_hour = 0 }", "nonzero"),
        ("claim_wait = '2h'", "number 2: claim_wait must be at most 1h"),
        ("name = 'first'", "number 2: its name must be a word of its own"),
    ] {
        world.configure(&(table("@daily", "name = 'first'") + &table("@daily", more)));
        world.skep(&["serve"]).exits(2).says("config.toml").says(why);
    }
}
