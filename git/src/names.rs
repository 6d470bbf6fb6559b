//! The names by which a repository is known, however its path or URL is spelt.
//!
//! They only ever narrow what is shared, so a doubtful match counts as one.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use skep_core::redact::Redactor;
use skep_core::remote::ForgeAddresses;
use skep_core::scan;

use crate::Source;
use crate::key::of_path;

/// How many checkouts are followed from one remote to the next.
const MAX_CHECKOUTS: usize = 16;

/// `host/owner/name` in lower case, with no scheme, user, port or `.git`.
pub fn of_url(forges: &ForgeAddresses, text: &str) -> Option<String> {
    // An origin may well hold a token, which Skep refuses to use and must still see past.
    let bare = url::Url::parse(text.trim()).ok().filter(|url| url.has_host()).and_then(|mut url| {
        url.set_password(None).and(url.set_username("")).ok()?;
        Some(url.as_str().replacen("git://", "https://", 1))
    });
    let remote = forges.locate(bare.as_deref().unwrap_or(text)).ok()?;
    let host = remote.url.host_str()?;
    Some(format!("{}/{}", host.trim_start_matches("www.").trim_end_matches('.'), remote.path).to_lowercase())
}

/// A URL's name, and then that name on any host, because SSH lets people call a host what they like.
pub fn all_of_url(forges: &ForgeAddresses, text: &str) -> Vec<String> {
    let name = of_url(forges, text);
    let anywhere = name.as_ref().and_then(|name| Some(format!("*/{}", name.split_once('/')?.1)));
    name.into_iter().chain(anywhere).collect()
}

/// A checkout's name for people first. Then its folders, its remotes, and theirs if they are checkouts.
pub fn of_source(forges: &ForgeAddresses, source: &Source) -> Vec<String> {
    let local =
        |source: &Source, remote: &str| Source::find(&source.root().join(as_path(remote)?)).ok().flatten();
    let folder = |source: &Source| source.folders().last().map(|folder| of_path(folder));
    // A repository can have a say in its own origin, so only a plain name is shown.
    let origin = source.origin(forges).and_then(|origin| match as_path(&origin) {
        Some(_) => folder(&local(source, &origin)?),
        None => of_url(forges, &origin).filter(|name| is_plain(name) && !holds_secret(&origin)),
    });
    let mut names: Vec<String> = origin.or_else(|| folder(source)).into_iter().collect();
    let mut pending: Vec<Source> = Source::open(&source.root()).into_iter().collect();
    let mut seen = BTreeSet::new();
    while let Some(source) = pending.pop()
        && seen.len() < MAX_CHECKOUTS
    {
        if !seen.insert(of_path(&source.root())) {
            continue;
        }
        names.extend(source.folders().iter().map(|folder| of_path(folder)).chain(lasting_name(&source)));
        for remote in source.remotes() {
            names.extend(
                as_path(&remote)
                    .map_or_else(|| all_of_url(forges, &remote), |it| vec![of_path(&source.root().join(it))]),
            );
            pending.extend(local(&source, &remote));
        }
    }
    names
}

fn is_plain(name: &str) -> bool {
    name.len() <= 128 && name.bytes().all(|c| c.is_ascii_alphanumeric() || b"._+~/-".contains(&c))
}

/// A token before the host is no part of the name.
fn holds_secret(url: &str) -> bool {
    let place = url.rsplit('@').next().unwrap_or(url);
    scan::mask(&Redactor::default(), place) != place
}

/// One that a checkout keeps when it is moved.
fn lasting_name(source: &Source) -> Option<String> {
    let meta = source.folders().last()?.metadata().ok()?;
    Some(format!("inode:{}:{}", meta.ino(), meta.created().ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos()))
}

/// What `repo` in a `[[repos]]` entry of `file` stands for, and whether it is known to be a repository.
pub fn of_entry(forges: &ForgeAddresses, file: &Path, text: &str) -> (BTreeSet<String>, bool) {
    let Some(written) = as_path(text) else {
        let names = all_of_url(forges, text);
        return (names.iter().cloned().collect(), !names.is_empty());
    };
    let path = skep_core::document::resolve(file, written);
    let source = Source::find(&path).ok().flatten();
    let mut names: BTreeSet<String> = source.iter().flat_map(|source| of_source(forges, source)).collect();
    names.insert(of_path(&path));
    // People leave the scheme out, as in `github.com/acme/app`.
    let is_host = |first: &str| first.contains('.') && first.starts_with(char::is_alphanumeric);
    let as_url = text.trim().split_once('/').filter(|(first, _)| is_host(first));
    let as_url = as_url.map(|_| all_of_url(forges, &format!("https://{}", text.trim()))).unwrap_or_default();
    let is_known = source.is_some() || !as_url.is_empty();
    names.extend(as_url);
    (names, is_known)
}

fn as_path(text: &str) -> Option<&Path> {
    let text = text.trim();
    text.strip_prefix("file://").or((!skep_core::remote::is_url(text)).then_some(text)).map(Path::new)
}
