//! What a checkpoint costs: its own time, and that of a build which runs meanwhile.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use skep_tests::{Ran, until};

use crate::figure::{Figure, machine};
use crate::operator::Operator;
use crate::tree;
use crate::turns::in_turns;

const CHECKPOINTS: usize = 30;
const BUILDS: u64 = 7;
/// About the pace of a quick agent's turns.
const TURN: Duration = Duration::from_secs(2);

/// Compiles on every core into an ignored folder, while ten files are edited each second, and prints its
/// milliseconds.
const BUILD: &str = r#"mkdir out; (while :; do edit; sleep 1; done) &
    for n in $(seq 60); do seq 150 | sed 's/.*/int f&(int x) { for (int i = 0; i < x; i++) x ^= i * &; return x; }/' > out/$n.c; done
    began=$(date +%s%N); ls out/*.c | xargs -P "$(nproc)" -I{} cc -O2 -c {} -o {}.o
    echo "took $((($(date +%s%N) - began) / 1000000))""#;

pub fn measure(skep: &Path, files: u64) -> Vec<Figure> {
    println!(
        "{CHECKPOINTS} checkpoints and {BUILDS} builds each way at {files} files; medians (p10 to p90); {}",
        machine()
    );
    let operator = Operator::new(skep);
    tree::plant(&operator.world, files);
    operator.world.commit("echo /out > .gitignore");
    let ten =
        operator.world.sh("git ls-files '*.rs' | shuf -n 10 --random-source .git/index").replace('\n', " ");
    let edit = format!("edit() {{ for file in {ten}; do echo \"// $RANDOM\" >> $file; done; }}");
    let brain = operator.serve();

    let looks = looks(&operator, &edit);
    let script = format!("{edit}\n{BUILD}");
    let contenders: [&dyn Fn() -> f64; 2] = [&|| build_with_checkpoints(&operator, &script), &|| {
        took(&skep_says(&operator, &["jail", "--", "bash", "-c", &script]))
    }];
    let [with, without] = in_turns(BUILDS, contenders, |build| {
        operator.wait_until_idle(brain.id());
        operator.flush();
        build()
    });
    vec![
        Figure::median("a checkpoint of ten files, through `skep diff`", &looks, "ms").under(50.0),
        Figure::median("a build with no checkpoint", &without, "ms"),
        Figure::median("a build with one every 2 s", &with, "ms"),
        Figure::ratio("a build with checkpoints, to one without", &with, &without).under(103.0),
    ]
}

fn skep_says(operator: &Operator<'_>, arguments: &[&str]) -> String {
    Ran::from(operator.world.command(operator.skep).args(arguments).output().expect("skep starts"))
        .exits(0)
        .stdout
}

fn took(output: &str) -> f64 {
    output.lines().find_map(|line| line.strip_prefix("took ")?.parse().ok()).expect("the build's time")
}

/// The runner has used git, as agents do, and edits the ten files each time that it is told to.
fn looks(operator: &Operator<'_>, edit: &str) -> Vec<f64> {
    let world = &operator.world;
    let turns = world.sh("mkdir -m 755 ../turns; realpath ../turns");
    let script = format!(
        "{edit}; git status --short; for n in $(seq {CHECKPOINTS}); do
            edit; echo edited $n.; until [ -e {turns}/$n ]; do sleep 0.1; done
        done"
    );
    let id = skep_says(operator, &["run", "--detach", "--mount", &turns, "--", "bash", "-c", &script]);
    let id = id.trim();
    let look = |turn: usize| {
        let words = format!("edited {turn}.");
        until("the files are edited", || skep_says(operator, &["logs", id]).contains(&words).then_some(()));
        let (ms, shown) = operator.time(&["diff", "--json", id]);
        assert_eq!(shown["diff"].as_str().expect("a diff").matches("\n+// ").count(), 10 * turn);
        world.sh(&format!("touch {turns}/{turn}"));
        ms
    };
    let times = (1..=CHECKPOINTS).map(look).collect();
    skep_says(operator, &["watch", id]);
    times
}

fn build_with_checkpoints(operator: &Operator<'_>, script: &str) -> f64 {
    let id = skep_says(operator, &["run", "--detach", "--", "bash", "-c", script]);
    let id = id.trim();
    let mut watch = operator.world.command(operator.skep);
    let mut watch =
        watch.args(["watch", id]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("skep starts");
    while watch.try_wait().expect("skep's status").is_none() {
        skep_says(operator, &["diff", id]);
        std::thread::sleep(TURN);
    }
    took(&skep_says(operator, &["logs", id]))
}
