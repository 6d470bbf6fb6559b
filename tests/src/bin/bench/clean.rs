//! What a mission's clean check costs, beside the same lines on a fresh clone with a warm package cache.

use std::path::Path;

use jiff::Timestamp;
use serde_json::Value;

use crate::figure::{Figure, machine};
use crate::missions::checked;
use crate::process::timed;
use crate::projects::{PROJECTS, Project};
use crate::setup::Prepared;
use crate::turns::in_turns;

const TARGET_PERCENT: f64 = 110.0;

pub fn measure(skep: &Path, rounds: u64) -> Vec<Figure> {
    println!("{rounds} rounds for each manager, in turns; medians (p10 to p90); {}", machine());
    PROJECTS.iter().flat_map(|project| compare(skep, project, rounds)).collect()
}

fn compare(skep: &Path, project: &Project, rounds: u64) -> [Figure; 3] {
    let prepared = Prepared::new(skep, project);
    let operator = &prepared.operator;
    let [ours, theirs] = operator.serving(|brain| {
        let settled = |turn: &dyn Fn() -> f64| {
            operator.flush();
            let ms = turn();
            operator.wait_until_idle(brain);
            ms
        };
        // Each side fills its cache first.
        operator.time(&[&["check", "--json"], &prepared.flags()[..]].concat());
        on_a_fresh_clone(&prepared);
        let contenders: [&dyn Fn() -> f64; 2] =
            [&|| in_a_mission(&prepared), &|| on_a_fresh_clone(&prepared)];
        in_turns(rounds, contenders, |turn| settled(turn))
    });
    let name = |what| format!("{}, {what}", project.manager);
    [
        Figure::median(&name("a clean check"), &ours, "ms"),
        Figure::median(&name("a fresh clone"), &theirs, "ms"),
        Figure::ratio(&name("clean check to fresh clone"), &ours, &theirs).under(TARGET_PERCENT),
    ]
}

/// From the end of the attempt to the verdict, so with making and verifying the workspace.
fn in_a_mission(prepared: &Prepared<'_>) -> f64 {
    let (ms, mission) = prepared.operator.time(&prepared.mission());
    let events = prepared.operator.events(mission["id"].as_str());
    checked((ms, mission));
    let time_of = |kind: &str| {
        let event = events.iter().find(|event: &&Value| event["kind"] == kind);
        event.and_then(|event| event["time"].as_str()?.parse::<Timestamp>().ok()).expect("the event's time")
    };
    time_of("commit.checked").duration_since(time_of("attempt.finished")).as_millis_f64()
}

/// The operator's home stays from one clone to the next, with the manager's caches. A program that `setup` has
/// installed there is no cache, and goes.
fn on_a_fresh_clone(prepared: &Prepared<'_>) -> f64 {
    let world = &prepared.operator.world;
    world.sh("rm -rf ~/.local/lib ~/.local/bin");
    let folder = world.sh("realpath $(mktemp -d -p ..)");
    let cloning = timed(world.command("git").args(["clone", "-q", ".", &folder])).0;
    let run = |line: &String| timed(world.command("bash").args(["-c", line]).current_dir(&folder)).0;
    cloning + prepared.setup.iter().chain([&prepared.check]).map(run).sum::<f64>()
}
