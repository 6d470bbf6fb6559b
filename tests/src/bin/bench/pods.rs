//! What a pod adds to a task, beside a local jail.

use std::path::Path;

use skep_tests::cluster;

use crate::figure::{Figure, machine, percentile};
use crate::missions::{FILES, in_small_repository};
use crate::process::cpu_ms;
use crate::turns::in_turns;

const TARGET_MS: f64 = 3000.0;
const TASK: [&str; 5] = ["run", "--json", "--", "touch", "new"];
const CHECKED: [&str; 7] = ["run", "--json", "--check", "test -f new", "--", "touch", "new"];

pub fn measure(skep: &Path, rounds: u64) -> Vec<Figure> {
    println!("{rounds} missions each way, in turns, on {FILES} files; medians (p10 to p90); {}", machine());
    let operator = in_small_repository(skep);
    let in_pods = cluster::configuration("");
    let contenders: [(&str, &[&str]); 4] =
        [("", &TASK), (&in_pods, &TASK), ("", &CHECKED), (&in_pods, &CHECKED)];
    let results = operator.serving(|brain| {
        in_turns(rounds, contenders, |(configuration, mission)| {
            operator.world.configure(configuration);
            let before = cpu_ms(brain);
            let (ms, _) = operator.time(mission);
            operator.wait_until_idle(brain);
            let cpu_ms = cpu_ms(brain) - before;
            cluster::kubectl(&operator.world, &["wait", "--for=delete", "pods", "--all"]);
            (ms, cpu_ms)
        })
    });
    let [local, (pod, pod_cpu), local_checked, pod_checked]: [(Vec<_>, Vec<_>); 4] =
        results.map(|rounds| rounds.into_iter().unzip());
    let added = |pod: &[f64], local: &[f64]| percentile(pod, 50) - percentile(local, 50);
    vec![
        Figure::median("a task in a local jail", &local.0, "ms"),
        Figure::median("a task in a pod", &pod, "ms"),
        Figure::plain("added to a task", added(&pod, &local.0), "ms").under(TARGET_MS),
        Figure::plain("added to a task and its check", added(&pod_checked.0, &local_checked.0), "ms"),
        Figure::median("the brain's CPU for a task in a local jail", &local.1, "ms"),
        Figure::median("the brain's CPU for a task in a pod", &pod_cpu, "ms"),
    ]
}
