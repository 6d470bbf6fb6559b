//! Holds the code to its layers: which crate may use which, and no cycle among the folders of a crate.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

/// Each crate's folder, and all of Skep's crates that it may use.
const CRATES: [(&str, &str); 14] = [
    ("proto", ""),
    ("sandbox", ""),
    ("fleet", ""),
    ("bee", "proto sandbox"),
    ("oracle", "fleet"),
    ("core", "proto fleet"),
    ("net", "core"),
    ("git", "core net proto fleet"),
    ("brain/forge", "core net"),
    ("brain/engine", "core net git forge proto fleet sandbox"),
    ("brain/gates", "core net forge"),
    ("brain/web", "core proto"),
    ("brain/server", "core net git forge engine gates web proto fleet sandbox"),
    ("cli", "core net git proto fleet bee sandbox server"),
];

/// A path from the crate's top or from a parent, and the list in braces that may end it.
static IMPORT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\b((?:crate|super)(?:::\w+)*)(?:::\{([^;]*)\};)?").unwrap());
static COMMENT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"//.*").unwrap());

/// For each file or folder, those beside it that it uses.
type Uses = BTreeMap<PathBuf, BTreeSet<PathBuf>>;

fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The Rust files beneath a folder, without tests, by their paths from `top`.
fn sources(top: &Path, folder: &Path) -> BTreeMap<PathBuf, String> {
    let mut all = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.file_stem().unwrap().to_string_lossy().ends_with("tests") {
            continue;
        }
        if path.is_dir() {
            all.extend(sources(top, &path));
        } else if path.extension().is_some_and(|it| it == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            all.insert(
                path.strip_prefix(top).unwrap().to_owned(),
                COMMENT.replace_all(code, "").into_owned(),
            );
        }
    }
    all
}

fn module_of(file: &Path) -> PathBuf {
    let module = file.with_extension("");
    let stands_for_its_folder = ["mod", "lib", "main"].iter().any(|name| module.ends_with(name));
    if stands_for_its_folder { module.parent().unwrap().to_owned() } else { module }
}

/// The whole path of everything that a module names through `crate` or `super`.
fn imports(module: &Path, code: &str) -> Vec<PathBuf> {
    let mut all = Vec::new();
    for found in IMPORT.captures_iter(code) {
        let mut path = module.to_owned();
        for part in found[1].split("::") {
            match part {
                "crate" => path.clear(),
                "super" => drop(path.pop()),
                name => path.push(name),
            }
        }
        let listed = found.get(2).map_or("", |list| list.as_str()).split(',');
        all.extend(listed.map(|item| path.join(item.trim().replace("::", "/"))));
    }
    all
}

fn uses(files: &BTreeMap<PathBuf, String>) -> Uses {
    let modules: BTreeSet<PathBuf> = files.keys().map(|file| module_of(file)).collect();
    let mut uses = Uses::new();
    for (file, code) in files {
        let module = module_of(file);
        for target in imports(&module, code) {
            let shared = module.iter().zip(&target).take_while(|(a, b)| a == b).count();
            let [from, to] = [&module, &target].map(|path| PathBuf::from_iter(path.iter().take(shared + 1)));
            if from.parent() == to.parent() && from != to && modules.contains(&to) {
                uses.entry(from).or_default().insert(to);
            }
        }
    }
    uses
}

fn reached_from(start: &Path, uses: &Uses) -> BTreeSet<PathBuf> {
    let mut reached = BTreeSet::new();
    let mut pending = vec![start];
    while let Some(next) = pending.pop() {
        pending.extend(
            uses.get(next)
                .into_iter()
                .flatten()
                .filter(|it| reached.insert((*it).clone()))
                .map(PathBuf::as_path),
        );
    }
    reached
}

/// Each two folders that use each other, be it by way of other files or folders.
fn cycles(files: &BTreeMap<PathBuf, String>) -> Vec<String> {
    let uses = uses(files);
    let folders =
        Vec::from_iter(uses.keys().filter(|module| files.keys().any(|file| file.starts_with(module))));
    let mut cycles = Vec::new();
    for (place, first) in folders.iter().enumerate() {
        for second in &folders[place + 1..] {
            if reached_from(first, &uses).contains(*second) && reached_from(second, &uses).contains(*first) {
                cycles.push(format!("{} and {}", first.display(), second.display()));
            }
        }
    }
    cycles
}

fn sources_of(folder: &str) -> BTreeMap<PathBuf, String> {
    let top = project().join(folder).join("src");
    sources(&top, &top)
}

#[test]
fn no_folders_of_a_crate_use_each_other() {
    for (folder, _) in CRATES {
        assert_eq!(cycles(&sources_of(folder)), [""; 0], "in {folder}");
    }
}

#[test]
fn a_cycle_by_way_of_a_file_is_found() {
    let files = |last: &str| {
        let each = [
            ("a/mod.rs", "use crate::{Error, b::B};"),
            ("b/one.rs", "super::super::c::f()"),
            ("b.rs", ""),
            ("c.rs", last),
        ];
        BTreeMap::from(each.map(|(path, code)| (PathBuf::from(path), code.to_owned())))
    };
    assert_eq!(cycles(&files("use crate::a::A;")), ["a and b"]);
    assert_eq!(cycles(&files("")), [""; 0]);
}

#[test]
fn each_crate_uses_only_those_listed_before_it() {
    let dependency = Regex::new(r"(?m)^skep-(\w+)").unwrap();
    for (folder, allowed) in CRATES {
        let manifest = fs::read_to_string(project().join(folder).join("Cargo.toml")).unwrap();
        for found in dependency.captures_iter(manifest.split("[dev-dependencies]").next().unwrap()) {
            assert!(allowed.split(' ').any(|name| *name == found[1]), "{folder} uses {}", &found[0]);
        }
    }
}

#[test]
fn the_client_names_the_brain_only_to_serve() {
    let naming = sources_of("cli").into_iter().filter(|(_, code)| code.contains("skep_server"));
    let files = Vec::from_iter(naming.map(|(file, _)| file));
    assert!(!files.is_empty() && files.iter().all(|file| module_of(file).starts_with("serve")), "{files:?}");
}

#[test]
fn the_dashboard_and_the_gates_have_no_way_to_a_key() {
    // These are all that `core` has for reading the environment, the state folder or a secret's file.
    let way = Regex::new(r"\b(Caller|Home|Outline|DeclaredSecrets|from_file|std::env|std::fs|tokio::fs)\b")
        .unwrap();
    for folder in ["brain/web", "brain/gates"] {
        for (file, code) in sources_of(folder) {
            assert_eq!(way.find(&code), None, "in {folder}: {}", file.display());
        }
    }
}
