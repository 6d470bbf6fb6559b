//! `--prove`: the new tests must fail on the old code.

use serde_json::json;

use super::projects::{CARGO, PYTEST};
use super::*;
use crate::agents::scripted;

#[test]
fn the_report_and_the_receipt_say_what_was_shown() {
    let world = PYTEST.plant();
    let change = r#"sed -i 's/a + b/int(a) + int(b)/' calc.py
        printf 'def test_text():\n    assert add("1", "2") == 3\ndef test_mixed():\n    assert add("1", 2) == 3\n' >> tests/test_calc.py"#;
    let words = "2 old tests still pass; the 2 new ones fail without this change";
    world.skep(&["run", "--prove", "--", "bash", "-ec", change]).exits(0).says(words);
    world.sh(&format!("{} receipt show --json > ../receipt", world.skep_program().display()));
    let verified = world.skep(&["receipt", "verify", "../receipt", "--json"]).exits(0).json();
    let proof = &verified["statement"]["predicate"]["proof"];
    assert_eq!(json!([proof["old_tests"], proof["new_tests"]]), json!(["pass", "fail"]));
    world.skep(&["receipt", "verify", "../receipt"]).says("tests: the 2 new ones fail without this change");
}

#[test]
fn a_test_inside_a_source_file_is_tried_on_the_old_code() {
    let world = CARGO.plant();
    let test = |value| {
        format!(
            "sed -i 's/^    use.*/&\\n#[test] fn zero() {{ assert_eq!(double(0), {value}); }}/' src/lib.rs"
        )
    };
    let mission = world
        .run(&["--prove"], &format!("sed -i 's/a . 2/(a * 2).max(1)/' src/lib.rs; {}", test(1)))
        .exits(0)
        .json();
    assert_holds(&said(&mission), "the new one fails without this change");
    world.run(&["--prove"], &test(0)).exits(1).says("the new tests pass without this change");
}

#[test]
fn an_agent_whose_test_proves_nothing_is_told_so_and_tries_again() {
    let (world, _model) =
        scripted(|prompt| match prompt.contains("the new tests pass without this change") {
            false => vec!["echo 'echo $(($1 + $2 + 0$3))' > add.sh; echo true >> test.sh".to_owned()],
            true => vec!["echo 'test $(sh add.sh 1 1 1) = 3' >> test.sh".to_owned()],
        });
    world.commit(PLAIN);
    let flags = ["run", "--json", "Add three", "--runner", "builtin", "--prove"];
    let mission = world.skep(&[&flags[..], &PLAIN_CHECK].concat()).exits(0).json();
    assert_eq!(json!([mission["tasks"][0]["attempts"], mission["proof"]["new_tests"]]), json!([2, "fail"]));
    world.skep(&["continue", "--", "sh", "-c", "echo '# More.' >> add.sh"]).exits(0);
}

#[test]
fn it_needs_a_test_and_a_check() {
    let world = plain();
    let flags = [&PLAIN_CHECK[..], &["--prove"]].concat();
    let mission = world.run(&flags, "echo '# More.' >> add.sh").exits(1).json();
    assert_eq!(mission["reason"], "nothing proves the change: no test was added or changed");
    let refused = world.skep(&["run", "--prove", "--", "true"]).exits(2);
    refused.hint("add --check");
}
