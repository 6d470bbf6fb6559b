//! The names by which a repository is known, however its path or URL is spelt.
//!
//! They only ever narrow what is shared, so a doubtful match counts as one.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use crate::config;
use crate::forge::{self, Forges};
use crate::repo::Source;

/// `host/owner/name` in lower case, with no scheme, user, port or `.git`.
pub fn of_url(forges: &Forges, text: &str) -> Option<String> {
    // An origin may well hold a token, which Skep refuses to use and must still see past.
    let bare = url::Url::parse(text.trim()).ok().filter(|url| url.has_host()).and_then(|mut url| {
        url.set_password(None).and(url.set_username("")).ok()?;
        Some(url.as_str().replacen("git://", "https://", 1))
    });
    let remote = forges.locate(bare.as_deref().unwrap_or(text)).ok()?;
    let host = remote.url.host_str()?;
    Some(format!("{}/{}", host.trim_start_matches("www.").trim_end_matches('.'), remote.path).to_lowercase())
}

/// A checkout's name for people first, and then its folders and its origin.
pub fn of_source(forges: &Forges, source: &Source) -> Vec<String> {
    let origin = source.origin().map(|origin| match as_path(&origin) {
        Some(path) => of_path(&source.root().join(path)),
        None => of_url(forges, &origin).unwrap_or_default(),
    });
    let folders: Vec<String> = source.folders().iter().map(|folder| of_path(folder)).collect();
    let best = origin.iter().chain(folders.last()).find(|name| !name.is_empty());
    best.cloned()
        .into_iter()
        .chain(folders.clone())
        .chain(origin.clone())
        .filter(|it| !it.is_empty())
        .collect()
}

/// What `repo` in a `[[repos]]` entry of `file` stands for, and whether it is known to be a repository.
pub fn of_entry(forges: &Forges, file: &Path, text: &str) -> (BTreeSet<String>, bool) {
    let Some(written) = as_path(text) else {
        let name = of_url(forges, text);
        return (name.iter().cloned().collect(), name.is_some());
    };
    let path = config::resolve(file, written);
    let source = Source::find(&path).ok().flatten();
    let mut names: BTreeSet<String> = source.iter().flat_map(|source| of_source(forges, source)).collect();
    names.insert(of_path(&path));
    // People leave the scheme out, as in `github.com/acme/app`.
    let is_host = |first: &str| first.contains('.') && first.starts_with(char::is_alphanumeric);
    let as_url = text.trim().split_once('/').filter(|(first, _)| is_host(first));
    let as_url = as_url.and_then(|_| of_url(forges, &format!("https://{}", text.trim())));
    let is_known = source.is_some() || as_url.is_some();
    names.extend(as_url);
    (names, is_known)
}

fn as_path(text: &str) -> Option<&Path> {
    let text = text.trim();
    text.strip_prefix("file://").or((!forge::is_url(text)).then_some(text)).map(Path::new)
}

/// Links are followed as far as the path still exists. A checkout and its `.git` are one.
pub fn of_path(path: &Path) -> String {
    let mut real = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(real.pop()),
            part => real.push(part),
        }
        real = real.canonicalize().unwrap_or(real);
    }
    real.display().to_string().trim_end_matches("/.git").to_owned()
}
