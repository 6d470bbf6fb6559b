//! The counts are read from what each real runner prints.

use skep_core::proof::{Counter, Counts};
use skep_core::terminal::inert;
use skep_tests::{Ran, tool};

use super::*;

const CASES: &str =
    "it('a', () => {}); it('b', () => {}); it('c', () => { throw new Error('no') }); it.skip('d', () => {})";
const PYTHON: &str = "printf 'import unittest\\nclass T(unittest.TestCase):\\n def test_a(s): pass\\n def test_b(s): pass\\n \
    def test_c(s): s.fail()\\n def test_d(s): s.skipTest(0)\\n'";

/// Each line runs two tests that pass, one that fails and one that is skipped.
#[test]
fn of_passed_failed_and_skipped_tests() {
    let mut world = World::new();
    world.set("PATH", "/usr/bin:/usr/local/bin:/bin");
    world.put_first_on_path(&tool("runners/node_modules/.bin"));
    world.sh(&format!(
        "echo {{}} > package.json; echo \"{CASES}\" > a.test.js; {PYTHON} > test_a.py
        (echo \"const {{ it }} = require('node:test')\"; cat a.test.js) > own.js"
    ));
    for line in [
        "jest --colors",
        "vitest run --globals",
        "mocha a.test.js",
        "node --test --test-reporter=tap own.js",
        "node --test --test-reporter=spec own.js",
        "node --test --test-reporter=junit own.js",
        "pytest-3 --color=yes",
        "pytest-3 -q",
        "python3 -m unittest -v",
    ] {
        let ran = Ran::from(world.command("sh").args(["-c", &format!("{line} 2>&1")]).output().unwrap());
        let mut counter = Counter::default();
        inert(&ran.stdout).as_bytes().chunks(7).for_each(|chunk| counter.push(chunk));
        let counts = counter.finish().map(|Counts { passed, failed, skipped, .. }| [passed, failed, skipped]);
        assert_eq!(counts, Some([2, 1, 1]), "{line}\n{}", ran.stdout);
    }
}

#[test]
fn of_junit_xml_that_a_check_writes_to_a_file() {
    let world = World::new();
    world.commit(
        "echo \"const { it } = require('node:test'); it('a', () => {}); it('b', () => {})\" > a.test.js",
    );
    world.commit("echo '<testcase name=\"stale\"/>' > committed.xml");
    let check = ["--check", "node --test --test-reporter=junit --test-reporter-destination=report.xml"];
    let mission = world.run(&check, "echo \"it('c', () => {})\" >> a.test.js").exits(0).json();
    assert_eq!(said(&mission), "2 old tests still pass; 1 more passes");
}
