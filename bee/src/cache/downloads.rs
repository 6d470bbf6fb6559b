//! Finds the packages that each manager has downloaded into the home.
//!
//! Only what a manager finds by a digest or an exact version is listed. Its record of which versions exist is
//! left out, so every check resolves them anew, and so is whatever it has built or packed from the workspace.

use std::fs;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bstr::ByteSlice;
use gix_glob::wildmatch;
use serde_json::Value;
use skep_proto::{HOME, WORKSPACE};

use super::dependencies::files_in;

/// A folder of the home, with globs for the files in it.
struct Store {
    folder: &'static str,
    kept: &'static [&'static str],
    except: &'static [&'static str],
}

const fn store(
    folder: &'static str,
    kept: &'static [&'static str],
    except: &'static [&'static str],
) -> Store {
    Store { folder, kept, except }
}

const STORES: [Store; 9] = [
    store(".cargo", &["registry/cache/**", "git/db/**"], &[]),
    store("go/pkg/mod", &["**"], &["cache/vcs/**", "cache/download/sumdb/**", "cache/download/**/@v/list"]),
    store(".local/share/pnpm/store", &["v*/files/**", "v*/index/**", "v*/index.db"], &[]),
    store(".cache/yarn", &["v*/npm-*-integrity/**"], &[]),
    store(".yarn/berry/cache", &["*-npm-*.zip"], &[]),
    store(".bun/install/cache", &["*@@*/**", "@*/*@@*/**"], &[]),
    store(".cache/uv", &["archive-v*/**", "wheels-v*/pypi/**", "wheels-v*/index/**"], &[]),
    store(".cache/pypoetry/artifacts", &["**"], &[]),
    store(".gradle", &["caches/modules-2/files-2.1/**", "wrapper/dists/**"], &[]),
];

pub const GO_BUILDS: &str = ".cache/go-build";

pub fn find() -> Vec<PathBuf> {
    let home = Path::new(HOME);
    let mut found: Vec<PathBuf> = STORES.iter().flat_map(|store| store.files(home)).collect();
    found.extend(of_npm(&home.join(".npm/_cacache")));
    for folder in [".cache/pip/http", ".cache/pip/http-v2"] {
        found.extend(of_pip(&home.join(folder)));
    }
    found.extend(of_maven(&home.join(".m2/repository")));
    found.extend(built_by_go(&home.join(GO_BUILDS)));
    found
}

impl Store {
    fn files(&self, home: &Path) -> Vec<PathBuf> {
        let folder = home.join(self.folder);
        let matches = |globs: &[&str], file: &Path| {
            let inner = file.strip_prefix(&folder).unwrap_or(file).as_os_str().as_encoded_bytes();
            let mode = wildmatch::Mode::NO_MATCH_SLASH_LITERAL;
            globs.iter().any(|glob| wildmatch((*glob).into(), inner.into(), mode))
        };
        files_in(&folder).filter(|file| matches(self.kept, file) && !matches(self.except, file)).collect()
    }
}

/// npm keeps tarballs and lists of versions side by side. Its index tells them apart, by their addresses.
fn of_npm(cache: &Path) -> Vec<PathBuf> {
    let tarball = |line: &str| {
        let entry: Value = serde_json::from_str(line.split_once('\t')?.1).ok()?;
        let address = entry["key"].as_str()?.strip_prefix("make-fetch-happen:request-cache:")?;
        if !address.contains("/-/") || !address.ends_with(".tgz") {
            return None;
        }
        let (algorithm, digest) = entry["integrity"].as_str()?.split(' ').next()?.split_once('-')?;
        let digest = hex::encode(STANDARD.decode(digest).ok()?);
        let parts = ["content-v2", algorithm, digest.get(..2)?, digest.get(2..4)?, digest.get(4..)?];
        algorithm.chars().all(char::is_alphanumeric).then(|| cache.join(PathBuf::from_iter(parts)))
    };
    let mut found = Vec::new();
    for bucket in files_in(&cache.join("index-v5")) {
        let text = fs::read_to_string(&bucket).unwrap_or_default();
        let contents: Vec<PathBuf> = text.lines().filter_map(tarball).filter(|it| it.is_file()).collect();
        if !contents.is_empty() {
            found.extend(contents);
            found.push(bucket);
        }
    }
    found
}

/// pip keeps every response. Those that list versions are known by their media types.
fn of_pip(cache: &Path) -> Vec<PathBuf> {
    let is_package = |file: &PathBuf| {
        let with_headers = fs::read(file.with_extension(""));
        let listings = ["text/html", "application/vnd.pypi.simple", "application/json"];
        with_headers.is_ok_and(|bytes| !listings.iter().any(|kind| bytes.contains_str(kind)))
    };
    files_in(cache).filter(is_package).collect()
}

/// Maven notes where each file came from. One that `mvn install` put there names no repository.
fn of_maven(repository: &Path) -> Vec<PathBuf> {
    let is_downloaded = |origins: &PathBuf| {
        let is_remote = |text: String| !text.lines().any(|line| line.ends_with(">="));
        origins.ends_with("_remote.repositories") && fs::read_to_string(origins).is_ok_and(is_remote)
    };
    let versions = files_in(repository).filter(is_downloaded).filter_map(|it| Some(it.parent()?.to_owned()));
    let releases = versions.filter(|folder| !folder.to_string_lossy().ends_with("-SNAPSHOT"));
    releases.flat_map(|folder| files_in(&folder)).collect()
}

/// Go keys its builds by content, but not by a C header outside the package. What it built from the workspace
/// holds that folder's name, and is left out.
fn built_by_go(cache: &Path) -> Vec<PathBuf> {
    let own = format!("{WORKSPACE}/");
    let is_third_party = |file: &PathBuf| match file.as_os_str().as_encoded_bytes() {
        [.., b'-', b'a'] => true,
        [.., b'-', b'd'] => fs::read(file).is_ok_and(|bytes| !bytes.contains_str(&own)),
        _ => false,
    };
    files_in(cache).filter(is_third_party).collect()
}
