//! What Skep itself adds to a mission, and an idle brain's memory.

use std::path::Path;

use serde_json::{Value, json};

use crate::figure::{Figure, machine};
use crate::operator::Operator;
use crate::process::resident_mb;

const TARGET_MS: f64 = 300.0;
pub const FILES: usize = 100;
pub const MISSION: &[&str] =
    &["run", "--json", "Add a file", "--check", "test -f new", "--", "sh", "-c", "echo made > new"];

pub fn measure(skep: &Path, missions: u64) -> Vec<Figure> {
    println!("{missions} missions each way, on a repository of {FILES} files; {}", machine());
    let mut figures = with_running_brain(&in_small_repository(skep), missions);
    let operator = in_small_repository(skep);
    let times = (0..missions).map(|_| checked(operator.time_on_demand(MISSION)));
    figures.extend(Figure::spread("mission, no brain running", times.collect(), None));
    figures
}

pub fn in_small_repository(skep: &Path) -> Operator<'_> {
    let operator = Operator::new(skep);
    let script = format!("mkdir src; for n in $(seq 2 {FILES}); do seq $n $((n + 300)) > src/$n; done");
    operator.world.commit(&script);
    operator
}

fn with_running_brain(operator: &Operator<'_>, missions: u64) -> Vec<Figure> {
    operator.serving(|brain| {
        let fresh = memory("idle brain, fresh".to_owned(), brain);
        let times = (0..missions).map(|_| checked(operator.time(MISSION))).collect();
        operator.wait_until_tidy();
        let used = memory(format!("idle brain, after {missions} missions"), brain);
        let times = Figure::spread("mission, brain running", times, Some(TARGET_MS));
        times.into_iter().chain([fresh, used]).collect()
    })
}

pub fn checked((ms, mission): (f64, Value)) -> f64 {
    assert_eq!(json!([mission["status"], mission["checked"]]), json!(["succeeded", true]));
    ms
}

fn memory(name: String, pid: u32) -> Figure {
    Figure { name, value: resident_mb(pid), unit: "MB", target: None }
}
