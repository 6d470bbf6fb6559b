//! Finds what Cargo has built from third-party crates alone.
//!
//! Cargo keys those by version, features, flags and compiler. It judges a project's own crates by file times,
//! which prove nothing on another commit, so they are always built anew.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use skep_proto::{HOME, WORKSPACE};

use super::dependencies::files_in;
use super::tracked::Tracked;

/// Cargo names each file or folder in these `NAME-HASH`, where the hash stands for one step of the build.
const FINGERPRINTS: &str = ".fingerprint";
const OUTPUTS: [&str; 2] = ["deps", "build"];
const DOWNLOADED: [&str; 2] = [".cargo/registry/src", ".cargo/git/checkouts"];

pub fn find(tracked: &Tracked) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for manifest in tracked.0.keys().filter(|file| file.ends_with("Cargo.toml")) {
        let target = manifest.with_file_name("target");
        if target.is_symlink() {
            continue;
        }
        // A profile's folder lies at the top, or in one for its platform.
        let folders = children(&target).flat_map(|outer| children(&outer).chain([outer]));
        let profiles = folders.filter(|folder| folder.join(FINGERPRINTS).is_dir());
        let built: Vec<PathBuf> = profiles.flat_map(|profile| in_profile(&target, &profile)).collect();
        if !built.is_empty() {
            found.extend(built);
            found.extend(files_in(&target.join("CACHEDIR.TAG")));
        }
    }
    found
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn name_and_hash(path: &Path) -> Option<(String, String)> {
    let (name, rest) = path.file_name()?.to_str()?.rsplit_once('-')?;
    Some((name.to_owned(), rest.split('.').next()?.to_owned()))
}

fn in_profile(target: &Path, profile: &Path) -> Vec<PathBuf> {
    let steps: Vec<PathBuf> = children(&profile.join(FINGERPRINTS)).collect();
    let packages: BTreeMap<String, String> =
        steps.iter().filter_map(|step| name_and_hash(step)).map(|(name, hash)| (hash, name)).collect();
    let package_of = |path: &Path| packages.get(&name_and_hash(path)?.1);
    let outputs: Vec<PathBuf> = OUTPUTS.iter().flat_map(|folder| children(&profile.join(folder))).collect();

    let mut downloaded = BTreeSet::new();
    let mut own = BTreeSet::new();
    for output in &outputs {
        for input in children(output).chain([output.clone()]).flat_map(|file| inputs_named_in(&file)) {
            if DOWNLOADED.iter().any(|folder| input.starts_with(Path::new(HOME).join(folder))) {
                downloaded.insert(package_of(output));
            } else if input.is_relative() || (input.starts_with(WORKSPACE) && !input.starts_with(target)) {
                own.insert(package_of(output));
            }
        }
    }
    let is_third_party = |path: &&PathBuf| {
        let package = package_of(path);
        package.is_some() && downloaded.contains(&package) && !own.contains(&package)
    };
    steps.iter().chain(&outputs).filter(is_third_party).flat_map(|path| files_in(path)).collect()
}

/// The files that rustc says it has read, or those outside its own crate that a build script says it has.
fn inputs_named_in(file: &Path) -> Vec<PathBuf> {
    let text = || fs::read_to_string(file).unwrap_or_default();
    if file.extension().is_some_and(|extension| extension == "d") {
        let text = text();
        let inputs = text.lines().filter(|line| !line.starts_with('#')).filter_map(|it| it.strip_suffix(':'));
        inputs.map(PathBuf::from).collect()
    } else if file.ends_with("output") {
        let text = text();
        let inputs = text.lines().filter_map(|line| line.split_once(":rerun-if-changed="));
        inputs.map(|(_, path)| PathBuf::from(path)).filter(|path| path.is_absolute()).collect()
    } else {
        Vec::new()
    }
}
