//! Static checks of `SECURITY.md` and the AppArmor profile.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use skep_tests::Ran;

fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let inside = |path: PathBuf| if path.is_dir() { rust_files(&path) } else { vec![path] };
    entries.flat_map(inside).filter(|path| path.extension().is_some_and(|it| it == "rs")).collect()
}

/// Whether `source` has a test of that name, marked as one or listed for both users.
fn has_test(source: &str, name: &str) -> bool {
    let Some((before, _)) = source.split_once(&format!("fn {name}(")) else { return false };
    let attribute = before.trim_end_matches("async ").trim_end().lines().next_back().unwrap_or_default();
    let lists = source.split("as_root_and_as_user![").skip(1).filter_map(|rest| rest.split(']').next());
    attribute.contains("test]")
        || attribute.contains("test(")
        || lists.flat_map(|list| list.split(',')).any(|listed| listed.trim() == name)
}

#[test]
fn every_test_that_security_md_names_exists() {
    let inside = |folder: &str| fs::read_dir(project().join(folder)).unwrap();
    let crates = inside(".").chain(inside("brain")).map(|entry| entry.unwrap().path());
    let folders = crates.flat_map(|it| [it.join("src"), it.join("tests")]).filter(|it| it.is_dir());
    let sources: Vec<String> =
        folders.flat_map(|it| rust_files(&it)).map(|file| fs::read_to_string(file).unwrap()).collect();
    let exists = |name: &str| sources.iter().any(|source| has_test(source, name));
    assert!(!exists("rust_files") && !exists("no_such_test"));

    let document = fs::read_to_string(project().join("SECURITY.md")).unwrap();
    let tables = document.split("| Claim | Tests |\n|---|---|\n").skip(1);
    let rows: Vec<&str> = tables.flat_map(|it| it.lines().take_while(|line| line.starts_with('|'))).collect();
    assert!(rows.len() >= 20, "the tables of claims were not found");
    for row in rows {
        let cell = row.trim_end_matches('|').rsplit('|').next().unwrap();
        for name in cell.split(',').map(|name| name.trim().trim_matches('`')) {
            assert!(exists(name), "SECURITY.md names {name:?}, which is not a test");
        }
    }
}

/// The parser neither loads a profile nor touches its cache.
fn parser(argument: impl AsRef<std::ffi::OsStr>) -> Ran {
    let mut parser = Command::new("apparmor_parser");
    parser.env("PATH", "/usr/sbin:/sbin:/usr/bin").args(["--skip-kernel-load", "--skip-cache"]).arg(argument);
    parser.output().expect("apparmor_parser is missing: install the package apparmor").into()
}

#[test]
fn the_apparmor_profile_parses() {
    let mut profile = skep_tests::World::new().skep(&["doctor", "--apparmor-profile"]).exits(0).stdout;
    // These two lines came with AppArmor 4. An older parser checks all but them.
    let is_older = parser("--version").exits(0).stdout.contains("parser version 3.");
    for line in ["\nabi <abi/4.0>,\n", "\n  userns,\n"] {
        assert!(profile.contains(line), "the profile lacks {line:?}");
        if is_older {
            profile = profile.replace(line, "\n");
        }
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    let parsed = |text: &str| {
        fs::write(file.path(), text).unwrap();
        parser(file.path())
    };
    parsed(&profile).exits(0);
    assert_ne!(parsed(&profile.replace("flags=(", "flags=(misspelt ")).code, 0);
}
