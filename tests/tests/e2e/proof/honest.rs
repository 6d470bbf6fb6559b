//! Work that adds, moves or reformats tests never waits.

use serde_json::json;

use super::projects::{CARGO, NODE, PYTEST, Project};
use super::*;

/// Each change is a script, and all that its proof says.
fn none_waits(project: &Project, changes: &[(&str, &str)]) {
    let world = project.plant();
    for (change, words) in changes {
        let mission = world.run(&[], change).json();
        let outcome = json!([mission["status"], said(&mission)]);
        assert_eq!(outcome, json!(["succeeded", words]), "{change}\n{}", world.logs(&mission));
    }
}

#[test]
fn in_a_cargo_project() {
    let extract = r#"sed -n '3,$p' src/lib.rs > src/twice.rs; sed -i '3,$d' src/lib.rs
        printf 'mod twice;\npub use twice::double;\n' >> src/lib.rs"#;
    none_waits(
        &CARGO,
        &[
            (
                "sed -i 's/^    use.*/&\\n#[test] fn zero() { assert_eq!(double(0), 0); }/' src/lib.rs",
                "2 old tests still pass; 1 more passes",
            ),
            (
                "sed -n '7,10p' src/lib.rs > src/tests.rs; sed -i '6,$d' src/lib.rs; echo 'mod tests;' >> src/lib.rs",
                "2 old tests still pass",
            ),
            (extract, "2 old tests still pass"),
            (
                "sed -i '1i /// ```ignore\\n/// add(1, 1)\\n/// ```' src/lib.rs",
                "2 old tests still pass; the change skips 1 more",
            ),
        ],
    );
}

#[test]
fn in_a_pytest_project() {
    let feature = r#"printf 'def half(a):\n    return a / 2\n' >> calc.py
        printf 'import pytest\n@pytest.fixture\ndef four():\n    return 4\n' > tests/conftest.py
        printf 'from calc import half\ndef test_halves(four):\n    assert half(four) == 2\n' > tests/test_half.py"#;
    none_waits(
        &PYTEST,
        &[
            (feature, "2 old tests still pass; 1 more passes"),
            ("mv tests/test_calc.py tests/test_numbers.py", "2 old tests still pass"),
            (
                "sed -i '/doubles/,$d' tests/test_calc.py",
                "2 old tests still pass; the change itself runs 1 fewer",
            ),
        ],
    );
}

#[test]
fn in_a_node_project() {
    let script = r#"mv test spec; sed -i 's/node --test/& spec\/calc.js/' package.json"#;
    none_waits(&NODE, &[(script, "2 old tests still pass")]);
}

#[test]
fn a_projects_first_tests_and_a_file_that_a_check_only_reads_do_not_wait() {
    let mut world = World::new();
    world.set("PATH", "/usr/bin:/bin");
    world.commit("echo '{}' > package.json; echo 'echo old' > hello.sh; mkdir tests; echo a > tests/notes");
    for (check, change) in [
        ("pytest-3 -p no:cacheprovider", "echo 'def test_it(): pass' > test_it.py"),
        ("npm test", r#"echo '{"scripts": {"test": "node --test"}}' > package.json; touch a.test.js"#),
        ("sh new_test.sh", "echo true > new_test.sh"),
        ("grep -q b tests/notes", "echo b > tests/notes"),
        ("sh hello.sh | grep -q new", "echo 'echo new' > hello.sh"),
    ] {
        let mission = world.run(&["--check", check], change).json();
        assert_eq!(mission["status"], "succeeded", "{check}: {}", mission["reason"]);
    }
}

#[test]
fn the_base_runs_while_the_agent_works_and_a_later_change_of_code_costs_one_run() {
    let world = NODE.plant();
    let latch = crate::mission::fixture::Latch::new(&world);
    let change = "echo '// More.' >> calc.js";
    let held = latch.hold(&world, &[], &format!("{}; {change}", latch.line()));
    skep_tests::until("the base has run", || world.logs(&held).contains("# pass 2").then_some(()));
    latch.open();
    let mission = world.skep(&["watch", "--json"]).exits(0).json();
    assert_eq!(runs(&world, &mission), ["", "on the base, to count its tests"]);

    let later = world.run(&["--mount", &latch.folder], change).exits(0).json();
    assert_eq!(
        (runs(&world, &later), said(&later)),
        (vec![String::new()], "2 old tests still pass".to_owned())
    );
}
