//! How long a whole command takes in a jail of Skep's, and in other sandboxes.

use std::path::Path;
use std::process::Command;

use skep_tests::Ran;

use crate::figure::{Figure, machine};
use crate::missions::{FILES, in_small_repository};
use crate::peers::Peers;
use crate::process::timed;
use crate::turns::in_turns;

pub fn measure(skep: &Path, rounds: u64) -> Vec<Figure> {
    println!("`true` in each jail {rounds} times, in turns; medians (p10 to p90); {}", machine());
    let operator = in_small_repository(skep);
    let peers = Peers::new(&[]);
    let jail = |folder: &Path| {
        let mut command = operator.world.command(skep);
        command.current_dir(folder).args(["jail", "--"]);
        command
    };
    let contenders: [&dyn Fn() -> Command; 5] = [
        &|| jail(&operator.world.home),
        &|| jail(&operator.world.repo),
        &|| peers.bwrap(),
        &|| peers.codex(),
        &|| peers.srt(),
    ];
    let [outside, inside, bwrap, codex, srt] = operator.serving(|brain| {
        // A sandbox that did not run its program at all would look fast.
        for jail in contenders {
            Ran::from(jail().args(["sh", "-c", "exit 7"]).output().expect("a jail starts")).exits(7);
        }
        in_turns(rounds, contenders, |jail| {
            operator.wait_until_idle(brain);
            timed(jail().arg("true")).0
        })
    });
    vec![
        Figure::median("skep jail", &outside, "ms"),
        Figure::median(&format!("skep jail, in a repository of {FILES} files"), &inside, "ms"),
        Figure::median("bare bwrap", &bwrap, "ms"),
        Figure::median("codex sandbox", &codex, "ms"),
        Figure::median("srt", &srt, "ms"),
        Figure::ratio("skep jail to bare bwrap", &outside, &bwrap).under(200.0),
        Figure::ratio("skep jail to codex sandbox", &outside, &codex).under(25.0),
        Figure::ratio("skep jail to srt", &outside, &srt).under(5.0),
        Figure::ratio("skep jail in the repository to bare bwrap", &inside, &bwrap),
    ]
}
