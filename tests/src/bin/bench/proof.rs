//! What proof adds to a mission, in runs of its check.

use std::path::Path;

use crate::figure::{Figure, machine};
use crate::missions::checked;
use crate::operator::Operator;

/// The check takes two seconds.
const PROJECT: &str = r#"echo 'exports.one = 1' > code.js
    echo "require('node:test')('waits', (t, done) => { setTimeout(done, 2000) })" > code.test.js"#;
/// An extra run on the path would make it twice the check's time.
const TARGET_PERCENT: f64 = 125.0;

pub fn measure(skep: &Path, missions: u64) -> Vec<Figure> {
    println!("{missions} missions of each kind, with a command that ends at once; {}", machine());
    let operator = Operator::new(skep);
    operator.world.commit(PROJECT);
    let run = |file: &str| {
        let change = format!("echo // >> {file}");
        let (ms, mission) =
            operator.time(&["run", "--json", "--check", "node --test", "--", "sh", "-c", &change]);
        let check_ms = mission["checks"][0]["duration_ms"].as_f64().expect("the check's time");
        100.0 * checked((ms, mission)) / check_ms
    };
    let round = |_| {
        operator.world.commit("echo // >> README.md");
        [run("code.js"), run("code.js"), run("code.test.js")]
    };
    let rounds: Vec<[f64; 3]> = operator.serving(|_| (0..missions).map(round).collect());
    let share = |kind: usize, what: &str| {
        Figure::median(what, &Vec::from_iter(rounds.iter().map(|it| it[kind])), "%")
    };
    vec![
        share(0, "code alone, on a new base: mission to check").under(TARGET_PERCENT),
        share(1, "code alone, on a known base").under(TARGET_PERCENT),
        share(2, "a test"),
    ]
}
