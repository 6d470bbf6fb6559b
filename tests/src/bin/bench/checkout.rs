//! What a mission costs in a large repository, beside `git worktree add`.

use std::path::Path;

use crate::figure::{Figure, machine};
use crate::missions::{MISSION, checked};
use crate::operator::Operator;
use crate::process::{Running, timed};
use crate::tree;
use crate::turns::in_turns;

const ROUNDS: u64 = 11;

struct Repository<'a> {
    operator: Operator<'a>,
    brain: Running,
    /// The one that each new base changes.
    file: String,
}

impl<'a> Repository<'a> {
    fn new(skep: &'a Path, files: u64) -> Self {
        let operator = Operator::new(skep);
        let file = tree::plant(&operator.world, files);
        Self { brain: operator.serve(), operator, file }
    }

    fn mission(&self) -> f64 {
        self.settled(|| checked(self.operator.time(MISSION)))
    }

    fn mission_on_a_moved_base(&self) -> f64 {
        tree::move_base(&self.operator.world, &self.file);
        self.mission()
    }

    /// The worktrees stay until the end: some file systems are slow to make files where others just were.
    fn worktree(&self) -> f64 {
        let world = &self.operator.world;
        let folder = world.sh("mktemp -d -p ..");
        self.settled(|| timed(world.command("git").args(["worktree", "add", "-q", "--detach", &folder])).0)
    }

    /// No turn pays for another's dirty data, or for what a brain does afterwards.
    fn settled(&self, turn: impl FnOnce() -> f64) -> f64 {
        self.operator.flush();
        let ms = turn();
        self.operator.wait_until_idle(self.brain.id());
        ms
    }
}

pub fn measure(skep: &Path, files: u64) -> Vec<Figure> {
    let few = files / 10;
    println!("{ROUNDS} rounds at {files} and {few} files, in turns; medians (p10 to p90); {}", machine());
    let [large, small] = [files, few].map(|files| Repository::new(skep, files));
    let firsts = [&large, &small].map(Repository::mission);
    let contenders: [&dyn Fn() -> f64; 6] = [
        &|| large.worktree(),
        &|| large.mission(),
        &|| large.mission_on_a_moved_base(),
        &|| small.worktree(),
        &|| small.mission(),
        &|| small.mission_on_a_moved_base(),
    ];
    let times = in_turns(ROUNDS, contenders, |turn| turn());

    let mut figures = Vec::new();
    for ((files, first), times) in [files, few].into_iter().zip(firsts).zip(times.chunks(3)) {
        figures.push(Figure::plain(&format!("{files} files, the first mission"), first, "ms"));
        let named = ["git worktree add", "base seen before", "base just moved"].into_iter().zip(times);
        figures.extend(
            named.map(|(what, times)| Figure::median(&format!("{files} files, {what}"), times, "ms")),
        );
    }
    let [worktree, seen, moved, _, seen_small, _] = &times;
    figures.extend([
        Figure::ratio("base seen before, to git worktree add", seen, worktree).under(10.0),
        Figure::ratio("base just moved, to git worktree add", moved, worktree).under(15.0),
        Figure::ratio(&format!("base seen before, {files} files to {few}"), seen, seen_small).under(150.0),
    ]);
    figures
}
