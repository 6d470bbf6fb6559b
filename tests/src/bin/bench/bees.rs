//! How soon many bees have all started, and the memory that they hold, beside as many bare jails.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::json;
use skep_tests::{Ran, World};

use crate::figure::{Figure, machine};
use crate::operator::Operator;
use crate::peers::Peers;
use crate::process::{descendants, ms_since, peak_mb, proportional_mb};
use crate::turns::in_turns;

const ROUNDS: u64 = 5;
/// It only turns a hang into a failure.
const PATIENCE: Timespec = Timespec { tv_sec: 120, tv_nsec: 0 };

/// Two named pipes, at which each jail's program says that it has started, and then waits.
struct Muster {
    folder: String,
    started: File,
    dismissed: File,
}

struct Mustered {
    ms: f64,
    mb_each: f64,
}

impl Muster {
    fn new(world: &World) -> Self {
        let folder = world.sh("mkdir -m 755 ../muster; cd ../muster; mkfifo -m 666 started dismissed; pwd");
        let open = |name| File::options().read(true).write(true).open(Path::new(&folder).join(name));
        let [started, dismissed] = ["started", "dismissed"].map(|name| open(name).expect("a named pipe"));
        Self { folder, started, dismissed }
    }

    fn program(&self) -> [&str; 4] {
        ["sh", "-c", r#"echo > "$0/started"; read -r _ < "$0/dismissed""#, &self.folder]
    }

    /// `start` starts `count` jails, and gives the commands to wait for. The memory is that of what
    /// `ancestor` has started since, but for the programs themselves.
    fn measure(&self, count: u64, ancestor: u32, start: impl FnOnce() -> Vec<Child>) -> Mustered {
        let earlier: Vec<_> = descendants(ancestor).iter().map(|process| process.id).collect();
        let began = Instant::now();
        let commands = start();
        for arrived in 0..count {
            let ready = poll(&mut [PollFd::new(&self.started, PollFlags::IN)], Some(&PATIENCE));
            assert_eq!(ready, Ok(1), "only {arrived} jails of {count} started");
            (&self.started).read_exact(&mut [0]).expect("a jail's word");
        }
        let ms = ms_since(began);
        let all = descendants(ancestor).into_iter().filter(|process| !earlier.contains(&process.id));
        let mb: f64 = all.filter(|it| it.name != "sh").map(|it| proportional_mb(it.id)).sum();
        (&self.dismissed).write_all(&vec![b'\n'; count as usize]).expect("a word to each jail");
        for command in commands {
            Ran::from(command.wait_with_output().expect("the command ends")).exits(0);
        }
        Mustered { ms, mb_each: mb / count as f64 }
    }
}

pub fn measure(skep: &Path, bees: u64) -> Vec<Figure> {
    println!("{ROUNDS} rounds of {bees} jails at once, in turns; medians (p10 to p90); {}", machine());
    let operator = Operator::new(skep);
    let peers = Peers::new(&[]);
    let world = &operator.world;
    let muster = Muster::new(&operator.world);
    world.configure(&format!("[swarm]\nbees = {bees}"));
    let task = |n| format!("[[task]]\nid = 't{n}'\ncommand = {}\n", json!(muster.program()));
    let tasks: String = (1..=bees).map(task).collect();
    let mission = format!("parallel = {bees}\nmount = ['muster']\n{tasks}");
    fs::write(world.path("mission.toml"), mission).expect("a mission file");

    let start_bees = || {
        let mut run = world.command(skep);
        // Its progress would fill a pipe that nobody reads yet.
        run.args(["run", "--file", "../mission.toml"]).stdout(Stdio::null()).stderr(Stdio::null());
        vec![run.spawn().expect("skep starts")]
    };
    let start_bare =
        || (0..bees).map(|_| peers.bwrap().args(muster.program()).spawn().expect("bwrap starts")).collect();
    let (results, brain_mb) = operator.serving(|brain| {
        let contenders: [(u32, &dyn Fn() -> Vec<Child>); 2] =
            [(brain, &start_bees), (std::process::id(), &start_bare)];
        let results = in_turns(ROUNDS, contenders, |(ancestor, start)| {
            operator.wait_until_idle(brain);
            muster.measure(bees, *ancestor, start)
        });
        (results, peak_mb(brain))
    });
    let [(ours_ms, ours_mb), (bare_ms, bare_mb)]: [(Vec<_>, Vec<_>); 2] =
        results.map(|rounds| rounds.iter().map(|round| (round.ms, round.mb_each)).unzip());
    vec![
        Figure::median("bees, until all have started", &ours_ms, "ms").under(2000.0),
        Figure::median("bare jails, until all have started", &bare_ms, "ms"),
        Figure::median("a bee's PSS, of bwrap and skep-bee", &ours_mb, "MB").under(3.0),
        Figure::median("a bare jail's PSS", &bare_mb, "MB"),
        Figure::plain("the brain's peak resident memory", brain_mb, "MB").under(150.0),
    ]
}
