//! The steps of a mission, and the evidence against its tests, in the browser.

use skep_tests::scripted::ScriptedModel;

use super::fixture::*;
use crate::manual::hints::Printed;
use crate::proof::{BREAK_AND_ADAPT, PLAIN, PLAIN_CHECK};

#[test]
fn each_step_shows_with_its_diff_as_text_and_the_wait_with_its_evidence() {
    let markup = "<img class=planted src=x>";
    let commands = vec![format!("echo '{markup}' | tee page; seq 300 > rest"), BREAK_AND_ADAPT.to_owned()];
    let model = ScriptedModel::start("made-up-key-0123", move |_| commands.clone());
    let mut operator = Operator::new();
    operator.world.variables.extend(model.variables());
    operator.world.commit(PLAIN);
    let site = Site::of(operator, "");
    let flags = [&["run", "--json", "Subtract", "--runner", "builtin"], &PLAIN_CHECK[..]].concat();
    let mission = site.world().skep(&flags).exits(3).json();

    let mut browser = site.browser();
    browser.open(&site.page_of(&mission, "/activity"));
    assert_holds(&browser.text("#step-1 summary code"), markup);
    assert_eq!(browser.text("#step-1 .added td:last-child"), markup);
    browser
        .text("#step-1 > .muted code")
        .hint("skep diff {} --step {}")
        .run(site.world())
        .exits(0)
        .says("+300");
    assert_holds(&browser.text("#step-2"), "2 files changed");
    assert_holds(&browser.text(".decision"), "+test $(sh add.sh 2 3) = -1");
    assert_eq!(browser.count(".planted"), 0);
}
