use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

struct Commit(BTreeMap<String, String>);

impl Files for Commit {
    fn has(&self, path: &str) -> bool {
        self.0.keys().any(|file| file == path || file.starts_with(&format!("{path}/")))
    }

    fn text(&self, path: &str) -> Option<String> {
        self.0.get(path).cloned()
    }
}

/// Each file is a path, and its text before and after. An empty text means that it is absent.
fn survey(check: &str, files: &[(&str, &str, &str)]) -> Survey {
    let commit = |pick: fn(&(&str, &str, &str)) -> String| {
        Commit(
            files.iter().map(|file| (file.0.to_owned(), pick(file))).filter(|it| !it.1.is_empty()).collect(),
        )
    };
    let changed = Vec::from_iter(files.iter().filter(|file| file.1 != file.2).map(|file| file.0.to_owned()));
    let commits = [commit(|file| file.1.to_owned()), commit(|file| file.2.to_owned())];
    Survey::new(&[check.to_owned()], (&commits[0], &commits[1]), &changed, &|_| false)
}

fn restored(check: &str, path: &str, before: &str, after: &str) -> String {
    survey(check, &[(path, before, after)])
        .old_tests
        .remove(path)
        .flatten()
        .unwrap_or_else(|| after.to_owned())
}

fn counts(output: &str) -> Option<[u64; 4]> {
    let mut counter = Counter::default();
    counter.push(output.as_bytes());
    counter.finish().map(|it| [it.passed, it.failed, it.skipped, it.broken])
}

#[test]
fn tests_are_known_by_their_names_and_the_product_is_not_taken_for_one() {
    let judges = |path| !survey("make", &[(path, "a", "b")]).old_tests.is_empty();
    let tests = "a/tests/b.c a_test.go src/a.test.tsx a.spec.js test_a.py testdata/a src/tests.rs a.snap \
        src/FooTest.java spec/a.rb expected.txt conftest.py .mocharc.yml test.sh index.test-d.ts internal/testutil/a.go testUtils.js";
    let product = "src/latest.py src/contest.go src/test_runner.rs numpy/testing/a.py src/spec/a.py spec.js \
        src/expected.rs docs/test.md src/Contest.java requirements.txt tsconfig.json";
    assert_eq!(Vec::from_iter(tests.split_whitespace().filter(|path| !judges(path))), [] as [&str; 0]);
    assert_eq!(Vec::from_iter(product.split_whitespace().filter(|path| judges(path))), [] as [&str; 0]);
}

#[test]
fn a_line_is_followed_through_scripts_but_not_into_the_program_under_test() {
    let files = [
        ("package.json", r#"{"scripts": {"ci": "npm run style && sh go.sh", "style": "eslint ."}}"#, "{}"),
        ("go.sh", "cd \"$(dirname $0)\"; sh app.sh; . ./scripts/lib.sh", "b"),
        ("scripts/lib.sh", "node verify.js", "b"),
        ("verify.js", "a", "b"),
        ("app.sh", "a", "b"),
    ];
    assert_eq!(survey("npm run ci", &files).paths, ["go.sh", "package.json", "scripts/lib.sh", "verify.js"]);
    let kind = |line| survey(line, &files).lines[0].kind;
    let lines = ["npm run ci", "npm run style", "cargo +nightly fmt --check", "test -f a && grep -q b go.sh"];
    assert_eq!(lines.map(kind), [LineKind::Tests, LineKind::Lint, LineKind::Lint, LineKind::Inspects]);
}

#[test]
fn a_file_that_a_runner_loads_first_judges_and_so_does_a_first_rule_that_tests() {
    let settings = "export default { test: { setupFiles: ['./prepare'], include: ['src/app.ts'] } }";
    let files =
        [("vitest.config.ts", settings, settings), ("prepare.ts", "a", "b"), ("src/app.ts", "a", "b")];
    assert_eq!(survey("vitest", &files).paths, ["prepare.ts"]);
    assert_eq!(restored("make", "Makefile", "all:\n\tpytest\n", "all:\n\ttrue\n"), "all:\n\tpytest\n");
    assert_eq!(restored("make", "Makefile", "all:\n\tcc a.c\n", "all:\n\tcc b.c\n"), "all:\n\tcc b.c\n");
}

#[test]
fn a_new_test_module_leaves_no_blank_line_behind() {
    let before = "fn f() {}\n";
    for after in [
        "fn f() {}\n\n#[cfg(test)]\nmod tests {}\n",
        "#[cfg(test)]\nmod a;\n#[cfg(test)]\nmod b;\n\nfn f() {}\n",
    ] {
        assert_eq!(restored("cargo test", "a.rs", before, after), before);
    }
}

#[test]
fn a_manifest_gets_its_test_settings_back_and_keeps_its_new_dependencies() {
    let before = r#"{"scripts": {"test": "jest", "start": "a"}, "jest": {"bail": true}}"#;
    let after = "\u{feff}{\"scripts\": {\"test\": \"true\", \"pretest\": \"x\", \"start\": \"b\"}, \"dependencies\": {\"new\": \"1\"}}";
    let merged: serde_json::Value =
        serde_json::from_str(&restored("npm test", "package.json", before, after)).unwrap();
    let expected = r#"{"scripts": {"test": "jest", "start": "b"}, "dependencies": {"new": "1"}, "jest": {"bail": true}}"#;
    assert_eq!(merged, serde_json::from_str::<serde_json::Value>(expected).unwrap());

    let after = "[project]\ndependencies = ['new']\n[tool.pytest.ini_options]\naddopts = '-k x'\n";
    let merged = restored("pytest", "pyproject.toml", "[project]\n", after);
    assert!(merged.contains("new") && !merged.contains("addopts"), "{merged}");
    let only_a_dependency = [("Cargo.toml", "[dependencies]\n", "[dependencies]\nnew = '1'\n")];
    assert!(survey("cargo test", &only_a_dependency).old_tests.is_empty());
}

#[test]
fn the_old_tests_get_back_a_package_that_only_they_needed() {
    let files = [
        ("package.json", r#"{"devDependencies": {"chai": "4"}}"#, r#"{"devDependencies": {}}"#),
        ("package-lock.json", "old", "new"),
        ("test.js", "require('chai')", "require('assert')"),
    ];
    let edits = survey("node test.js", &files).old_tests;
    assert!(edits["package.json"].as_ref().unwrap().contains("chai") && edits["package-lock.json"].is_none());
}

#[test]
fn a_build_file_gets_its_tests_back_and_keeps_its_new_sources() {
    let make = |objects, runner, recipe| {
        format!("OBJS = {objects}\nRUN := {runner}\napp: $(OBJS)\ncheck: app\n\t{recipe}\n")
    };
    let before = make("a.o", "sh", "$(RUN) t");
    assert_eq!(
        restored("make check", "Makefile", &before, &make("a.o b.o", "true", "-$(RUN) t")),
        make("a.o b.o", "sh", "$(RUN) t")
    );

    let cmake = |sources, tests| format!("add_library(a {sources})\nif(BUILD_TESTING)\n  {tests}\nendif()\n");
    let before = cmake("a.c", "add_test(\n NAME t COMMAND t)");
    assert_eq!(
        restored("ctest", "CMakeLists.txt", &before, &cmake("a.c b.c", "")),
        before.replace("a.c", "a.c b.c")
    );

    let pom = "<properties><v>2</v><skipTests>true</skipTests></properties>";
    assert_eq!(
        restored("mvn test", "pom.xml", "<properties></properties>", pom),
        "<properties><v>2</v></properties>"
    );
}

#[test]
fn a_rust_file_gets_its_tests_and_examples_back_around_its_new_code() {
    let source = |example, code, test| {
        format!(
            "/// é\n/// ```\n/// {example}\n/// ```\npub fn f() {{ {code} }}\n#[cfg(test)]\nmod unit {{ #[test] fn t() {{ {test} }} }}\n"
        )
    };
    let before = source("old()", "1", r#"old("}")"#);
    assert_eq!(
        restored("cargo test", "src/lib.rs", &before, &source("new()", "2", "")),
        source("old()", "2", r#"old("}")"#)
    );
    assert!(
        survey("cargo test", &[("src/lib.rs", &before, &before.replace("{ 1 }", "{ 2 }"))])
            .old_tests
            .is_empty()
    );
}

#[test]
fn a_test_that_is_edited_while_its_file_is_renamed_is_put_back_there() {
    let source = |value| format!("fn f() {{}}\n#[cfg(test)]\nmod tests {{ #[test] fn t() {{ {value} }} }}\n");
    let files = [("src/a.rs", &source("old")[..], ""), ("src/b.rs", "", &source("new")[..])];
    assert_eq!(survey("cargo test", &files).old_tests["src/b.rs"], Some(source("old")));
}

#[test]
fn summaries_that_no_test_here_gets_from_a_real_runner() {
    let go =
        "ok  \ta\t0.1s\n?   \tb\t[no test files]\nFAIL\tc [build failed]\n--- FAIL: T (0s)\nFAIL\td\t0.1s\n";
    assert_eq!(counts(go), Some([1, 1, 0, 1]));
    assert_eq!(counts(r#"{"Action":"pass","Package":"a","Test":"T"}"#), Some([1, 0, 0, 0]));
    assert_eq!(
        counts("     Summary [   0.1s] 3 tests run: 2 passed, 1 failed, 4 skipped"),
        Some([2, 1, 4, 0])
    );
    assert_eq!(counts("67% tests passed, 1 tests failed out of 3"), Some([2, 1, 0, 0]));
    assert_eq!(
        counts("a test:  Tests  2 passed (2)\nb test:   3 passing (1ms)\n  1 test failed"),
        Some([5, 1, 0, 0])
    );
    assert_eq!(
        counts("SUBFAILED(i=1) a\nSUBFAILED(i=2) a\n== 3 failed, 1 passed in 0.1s =="),
        Some([1, 1, 0, 0])
    );
    assert_eq!(counts("Built 3 targets in 2.1s\nAll 5 passed\nok 1 - a\nOK"), None);
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_file_and_no_output_makes_it_panic(
        texts in prop::array::uniform2("(#\\[test\\]|#|!|\\[|\\]|mod tests|fn é|\\{|\\}|;|\n|\t|///|```|test:|\\$\\(|\\)|=|<plugin>|</plugin>|if|\\\\| |18446744073709551615 passed){0,30}")
    ) {
        let [before, after] = &texts;
        let files = ["a.rs", "Makefile", "CMakeLists.txt", "pom.xml", "setup.cfg", "package.json", "go.sh"];
        let found = survey(&format!("sh go.sh; make test; {before}"), &files.map(|path| (path, &before[..], &after[..])));
        prop_assert!(before != after || found.paths.is_empty());
        let summary = format!("Tests  3 passed {after}");
        prop_assert!(counts(&summary).is_some());
    }
}
