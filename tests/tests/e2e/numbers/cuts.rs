//! Long text is shown whole, or with a mark and the way to the rest.

use skep_tests::{Ran, World};

use crate::manual::hints::{Printed, newest};
use crate::mission::fixture::text;
use crate::oracle::model::Model;

/// The report of a mission whose agent answers with so many paragraphs, and its operator.
fn answered(paragraphs: usize) -> (Ran, World) {
    let paragraph = |number| format!("Paragraph {number} {}ends{number}.", "goes on ".repeat(10));
    let answer = (1..=paragraphs).map(paragraph).collect::<Vec<_>>().join("\n\n");
    let mut world = World::new();
    let _model = Model::start(&mut world, "anthropic", &[&answer]);
    let report = world.skep(&["run", "Explain", "--runner", "builtin", "--model", "stub/small"]).exits(0);
    (report, world)
}

#[test]
fn an_answer_is_shown_whole_or_says_where_the_rest_is() {
    let (report, _) = answered(60);
    assert!((1..=60).all(|number| report.stdout.contains(&format!("ends{number}."))), "{report:#?}");
    assert!(!report.stdout.contains('…'), "{report:#?}");

    let (report, world) = answered(300);
    assert!(!report.stdout.contains("ends300."));
    let rest = report.hint("[cut here; `skep logs ID` has the rest]");
    rest.fill("ID", &newest(&world)).run(&world).says("ends300.");
}

#[test]
fn a_checks_output_is_marked_where_lines_or_their_ends_are_left_out() {
    let world = World::new();
    let report = |check: &str| {
        let mission = world.run(&["--check", check], "touch new").exits(1).json();
        world.skep(&["show", text(&mission, "id")])
    };
    report("seq 40; printf %0900d 1; false").says("… its earlier lines are in `skep logs").says("000…\n");
    assert!(!report("seq 15; false").stdout.contains('…'));
}
