//! Swaps the keys of a package's manifest that steer its tests, and leaves its dependencies as they are.

use std::collections::BTreeSet;

use skep_proto::json::Json;

use super::conventions::{Role, file_name};

/// So many calls of one script by another are followed.
const MAX_WORDS: usize = 256;

/// One kind of manifest. Each list has keys from the top, with dots for tables and spaces between the keys.
pub struct Manifest {
    name: &'static str,
    runner: &'static str,
    lint: &'static str,
    dependencies: &'static str,
    test_dependencies: &'static str,
    pub lockfiles: &'static str,
}

const MANIFESTS: [Manifest; 3] = [
    Manifest {
        name: "package.json",
        runner: "jest mocha ava vitest tap c8 nyc jasmine config",
        lint: "eslintConfig eslintIgnore prettier xo standard",
        dependencies: "dependencies optionalDependencies peerDependencies",
        test_dependencies: "devDependencies",
        lockfiles: "package-lock.json npm-shrinkwrap.json pnpm-lock.yaml yarn.lock bun.lock",
    },
    Manifest {
        name: "pyproject.toml",
        runner: "tool.pytest tool.coverage tool.tox tool.hatch.envs tool.pdm.scripts tool.poe \
            project.entry-points.pytest11",
        lint: "tool.ruff tool.mypy tool.black tool.pyright tool.pylint tool.isort tool.flake8",
        dependencies: "project.dependencies tool.poetry.dependencies",
        test_dependencies: "dependency-groups project.optional-dependencies tool.poetry.group tool.uv.dev-dependencies",
        lockfiles: "uv.lock poetry.lock pdm.lock",
    },
    Manifest {
        name: "Cargo.toml",
        runner: "test package.autotests lib.test lib.doctest lib.harness profile.test workspace.default-members",
        lint: "lints workspace.lints",
        dependencies: "dependencies build-dependencies target workspace.dependencies package.version",
        test_dependencies: "dev-dependencies",
        lockfiles: "Cargo.lock",
    },
];

impl Manifest {
    pub fn of(path: &str) -> Option<&'static Self> {
        MANIFESTS.iter().find(|manifest| manifest.name == file_name(path))
    }

    fn is_json(&self) -> bool {
        self.name.ends_with(".json")
    }

    pub fn parse(&self, text: &str) -> Option<Json> {
        let text = text.trim_start_matches('\u{feff}');
        if self.is_json() { serde_json::from_str(text).ok() } else { toml::from_str(text).ok() }
    }

    pub fn write(&self, manifest: &Json) -> Option<String> {
        if self.is_json() {
            serde_json::to_string_pretty(manifest).ok().map(|text| text + "\n")
        } else {
            toml::to_string(manifest).ok()
        }
    }

    /// `onto`, with what `from` has for these roles. `scripts` are those that the checks name.
    pub fn swap(&self, onto: &Json, from: &Json, roles: &[Role], scripts: &BTreeSet<String>) -> Json {
        let mut swapped = onto.clone();
        for (role, keys) in [(Role::Runner, self.runner), (Role::Lint, self.lint)] {
            if roles.contains(&role) {
                take(&mut swapped, from, keys);
            }
        }
        if self.is_json() {
            for name in with_callees([onto, from], scripts) {
                put(&mut swapped, &["scripts", &name], &from["scripts"][&*name]);
            }
        }
        swapped
    }

    /// Whether the change drops something that only tests need, and alters no dependency of the product.
    pub fn drops_test_dependency(&self, base: &Json, change: &Json) -> bool {
        let is_same = |key| at(base, key) == at(change, key);
        self.dependencies.split_ascii_whitespace().all(is_same)
            && self
                .test_dependencies
                .split_ascii_whitespace()
                .any(|key| has_lost(at(base, key), at(change, key)))
    }

    pub fn take_test_dependencies(&self, onto: &mut Json, from: &Json) {
        take(onto, from, self.test_dependencies);
    }
}

/// Whether a word of a command names this script, as `test` and `test:*` do, or one that has it for a hook.
pub fn names_script(word: &str, script: &str) -> bool {
    let hooked = ["pre", "post"].iter().filter_map(|hook| script.strip_prefix(hook));
    let is_named = |name: &str| word.strip_suffix(":*").map_or(word == name, |group| name.starts_with(group));
    std::iter::once(script).chain(hooked).any(is_named)
}

pub fn scripts_of(manifest: &Json) -> impl Iterator<Item = (&String, &str)> {
    let scripts = if let Json::Object(scripts) = &manifest["scripts"] { Some(scripts) } else { None };
    scripts.into_iter().flatten().filter_map(|(name, line)| Some((name, line.as_str()?)))
}

/// The scripts that `named` leads to, in either version of one package of a workspace.
fn with_callees(versions: [&Json; 2], named: &BTreeSet<String>) -> BTreeSet<String> {
    let mut words = Vec::from_iter(named.iter().map(String::as_str));
    let mut found = BTreeSet::new();
    for _ in 0..MAX_WORDS {
        let Some(word) = words.pop() else { break };
        for (name, _) in versions.into_iter().flat_map(scripts_of) {
            if names_script(word, name) && found.insert(name.clone()) {
                // Only the version that is put back can call others.
                let line = versions[1]["scripts"][name.as_str()].as_str().unwrap_or_default();
                let calls = Vec::from_iter(line.split_whitespace());
                words.extend(
                    calls
                        .windows(2)
                        .filter(|pair| ["run", "yarn", "pnpm"].contains(&pair[0]))
                        .map(|pair| pair[1]),
                );
            }
        }
    }
    found
}

fn at<'a>(manifest: &'a Json, key: &str) -> &'a Json {
    key.split('.').fold(manifest, |table, name| &table[name])
}

fn take(onto: &mut Json, from: &Json, keys: &str) {
    for key in keys.split_ascii_whitespace() {
        put(onto, &Vec::from_iter(key.split('.')), at(from, key));
    }
}

/// Null removes the key.
fn put(table: &mut Json, key: &[&str], value: &Json) {
    let Json::Object(fields) = table else { return };
    let [first, rest @ ..] = key else { return };
    match (rest, value) {
        ([], Json::Null) => drop(fields.shift_remove(*first)),
        ([], value) => drop(fields.insert((*first).to_owned(), value.clone())),
        (_, Json::Null) => fields.get_mut(*first).into_iter().for_each(|inner| put(inner, rest, value)),
        _ => put(
            fields.entry((*first).to_owned()).or_insert_with(|| Json::Object(Default::default())),
            rest,
            value,
        ),
    }
}

fn has_lost(base: &Json, change: &Json) -> bool {
    match base {
        Json::Object(fields) => fields.iter().any(|(name, inner)| has_lost(inner, &change[name.as_str()])),
        Json::Array(items) => {
            let kept = BTreeSet::from_iter(change.items().map(Json::to_string));
            items.iter().any(|item| !kept.contains(&item.to_string()))
        }
        other => !other.is_null() && change.is_null(),
    }
}
