//! Finds an installed agent, and the least of the host that it needs, without running anything.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use serde_json::Value;
use skep_proto::BEE;

use super::Runner;

const MAX_MANIFEST_BYTES: u64 = 1 << 20;
const MAX_SHIM_BYTES: u64 = 16 << 10;
/// More dependencies than this are not followed.
const MAX_PACKAGES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Installed {
    /// Canonical.
    pub program: PathBuf,
    /// What must be visible, read-only, each at this very path. Under pnpm a dependency's path is a
    /// symbolic link: the jail must show what it points to in its place.
    pub mounts: Vec<PathBuf>,
}

pub fn locate(runner: &dyn Runner, path: &[PathBuf]) -> Option<Installed> {
    let name = runner.program()?;
    if name == BEE {
        return Some(Installed { program: BEE.into(), mounts: Vec::new() });
    }
    let mut found = path.iter().filter(|folder| folder.is_absolute()).map(|folder| folder.join(name));
    let program = found.find(|file| is_program(file))?.canonicalize().ok()?;
    let program = shim_target(&program).unwrap_or(program);
    let mounts = match program.ancestors().find(|folder| is_package(folder)) {
        Some(package) => with_dependencies(package),
        None => vec![bundle(&program, name).unwrap_or(&program).to_owned()],
    };
    Some(Installed { program, mounts })
}

fn is_program(file: &Path) -> bool {
    file.metadata().is_ok_and(|about| about.is_file() && about.permissions().mode() & 0o111 != 0)
}

/// Reads the start of a regular file.
fn read(file: &Path, limit: u64) -> Option<String> {
    let mut text = String::new();
    File::open(file.is_file().then_some(file)?).ok()?.take(limit).read_to_string(&mut text).ok()?;
    Some(text)
}

/// pnpm puts a shell script on `PATH`, which ends by running `$basedir/…/program "$@"`. Its versions
/// quote that path in different ways.
fn shim_target(shim: &Path) -> Option<PathBuf> {
    let script = read(shim, MAX_SHIM_BYTES).filter(|script| script.starts_with("#!/bin/sh"))?;
    let line = script.lines().rev().find_map(|line| line.trim_end().strip_suffix("\"$@\""))?;
    let (_, relative) = line.rsplit_once("$basedir")?.1.split_once('/')?;
    let target = shim.parent()?.join(relative.trim().trim_matches(['"', '\''])).canonicalize().ok()?;
    (is_program(&target) && target.ancestors().any(is_package)).then_some(target)
}

/// Only a folder directly in `node_modules`, or in a scope there, is a package. A home folder with a
/// `package.json` is not.
fn is_package(folder: &Path) -> bool {
    let mut above = folder.iter().rev().skip(1).map(|name| name.to_string_lossy());
    let kept_folder =
        above.next().and_then(|name| if name.starts_with('@') { above.next() } else { Some(name) });
    kept_folder.is_some_and(|name| name == "node_modules") && folder.join("package.json").is_file()
}

/// Codex's own installer leaves `bin/codex` in a folder that has a manifest and its helper programs.
fn bundle<'a>(program: &'a Path, name: &str) -> Option<&'a Path> {
    let folder = program.parent().filter(|bin| bin.ends_with("bin"))?.parent()?;
    folder.join(format!("{name}-package.json")).is_file().then_some(folder)
}

/// The package, and each installed dependency at the path where Node.js will look for it.
fn with_dependencies(package: &Path) -> Vec<PathBuf> {
    let mut mounts = BTreeSet::from([package.to_owned()]);
    let mut unread = vec![package.to_owned()];
    while let Some(package) = unread.pop() {
        for name in dependencies(&package) {
            let mut places = package.ancestors().map(|folder| folder.join("node_modules").join(&name));
            let Some(place) = places.find(|place| place.is_dir()) else { continue };
            // A link to anywhere but another package could show the jail any folder.
            let Some(real) = place.canonicalize().ok().filter(|real| is_package(real)) else { continue };
            if mounts.len() < MAX_PACKAGES && mounts.insert(place) {
                unread.push(real);
            }
        }
    }
    let outermost = |mount: &&PathBuf| !mount.ancestors().skip(1).any(|above| mounts.contains(above));
    mounts.iter().filter(outermost).cloned().collect()
}

fn dependencies(package: &Path) -> Vec<String> {
    let text = read(&package.join("package.json"), MAX_MANIFEST_BYTES).unwrap_or_default();
    let manifest: Value = serde_json::from_str(&text).unwrap_or_default();
    let tables = ["dependencies", "optionalDependencies"].map(|table| manifest[table].as_object());
    let plain =
        |name: &&String| Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
    tables.into_iter().flatten().flat_map(|table| table.keys()).filter(plain).cloned().collect()
}
