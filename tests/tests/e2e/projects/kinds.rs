//! `skep init` on projects of further kinds.

use serde_json::{Value, json};
use skep_tests::registries::{init, init_and_commit, online};

use super::*;

/// The test in `check.c` fails until the work mends it.
#[track_caller]
fn goes_from_init_to_a_checked_branch(kind: &str, files: &[(&str, &str)]) {
    let world = World::new();
    write(&world, "check.c", "int main(void) { return 1; }\n");
    files.iter().for_each(|(name, content)| write(&world, name, content));
    world.commit("");
    assert_eq!(init(&world, &[])["projects"], json!([kind]));
    world.commit("");
    assert_ne!(world.skep(&["check"]).code, 0);
    let mission = world.run(&[], "sed -i s/1/0/ check.c").exits(0).json();
    assert_eq!((&mission["checked"], changed(&world, &mission)), (&json!(true), "M check.c".to_owned()));
}

#[test]
fn a_cmake_project_goes_from_init_to_a_checked_branch() {
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nenable_testing()
        add_executable(app check.c)\nadd_test(NAME app COMMAND app)";
    goes_from_init_to_a_checked_branch("CMake", &[("CMakeLists.txt", lists)]);
}

#[test]
fn a_meson_project_goes_from_init_to_a_checked_branch() {
    let build = "project('app', 'c')\ntest('app', executable('app', 'check.c'))";
    goes_from_init_to_a_checked_branch("Meson", &[("meson.build", build)]);
}

#[test]
fn an_autotools_project_goes_from_init_to_a_checked_branch() {
    let configure = "AC_INIT([app], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n";
    let make = "check_PROGRAMS = app\napp_SOURCES = check.c\nTESTS = app\n";
    goes_from_init_to_a_checked_branch("autotools", &[("configure.ac", configure), ("Makefile.am", make)]);
}

#[test]
fn a_make_project_goes_from_init_to_a_checked_branch() {
    goes_from_init_to_a_checked_branch("Make", &[("Makefile", "tests := none\ntest: check\n\t./check\n")]);
}

#[test]
fn the_agent_finds_the_manager_that_setup_installed() {
    let world = online("/usr/bin".as_ref());
    write(&world, "package.json", r#"{"packageManager": "bun@1", "scripts": {"test": "bun test"}}"#);
    write(&world, "a.test.js", "test('adds', () => expect(1 + 1).toBe(3))");
    assert_eq!(init_and_commit(&world)["path"], json!(["~/.local/bin"]));
    let mission =
        world.run(&["--allow-test-changes"], "bun --version; sed -i s/3/2/ a.test.js").exits(0).json();
    assert_eq!(changed(&world, &mission), "M a.test.js");
}

fn checks_of(files: &[(&str, &str)]) -> Value {
    let world = World::new();
    files.iter().for_each(|(name, content)| write(&world, name, content));
    init(&world, &[])["checks"].take()
}

#[test]
fn a_python_workspace_beside_a_bun_front_end_gets_both_checks_and_no_linter_that_writes() {
    let scripts = r#"{"scripts": {"lint": "biome check --write", "lint:check": "biome check"}}"#;
    let checks = checks_of(&[
        ("pyproject.toml", "[tool.uv.workspace]\nmembers = ['backend']"),
        ("uv.lock", ""),
        ("backend/pyproject.toml", "[project]\nname = 'api'\n[dependency-groups]\ndev = ['pytest']"),
        ("frontend/package.json", scripts),
        ("frontend/bun.lock", "{}"),
        ("Makefile", "test:\n\tfalse\n"),
    ]);
    let expected =
        ["cd ./backend && uv run --no-sync python -m pytest", "cd ./frontend && bun run lint:check"];
    assert_eq!(checks, json!(expected));
}

#[test]
fn a_librarys_website_is_not_checked_and_a_tested_package_beneath_it_is() {
    let checks = checks_of(&[
        ("package.json", r#"{"scripts": {"test": "jest"}}"#),
        ("test-site/package.json", r#"{"scripts": {"build": "docusaurus build"}}"#),
        ("test-site/package-lock.json", "{}"),
        ("server/package.json", r#"{"scripts": {"test": "jest"}}"#),
        ("server/package-lock.json", "{}"),
    ]);
    assert_eq!(checks, json!(["CI=true npm run test", "cd ./server && CI=true npm run test"]));
}

#[test]
fn deno_bundler_and_composer_projects_get_their_own_test_commands() {
    assert_eq!(checks_of(&[("deno.json", r#"{"tasks": {"test": "deno test"}}"#)]), json!(["deno task test"]));
    assert_eq!(checks_of(&[("Gemfile", ""), (".rspec", "")]), json!(["bundle exec rspec"]));
    assert_eq!(checks_of(&[("composer.json", "{}"), ("phpunit.xml", "")]), json!(["vendor/bin/phpunit"]));
}
