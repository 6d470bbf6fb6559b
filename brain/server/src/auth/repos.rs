//! The repositories that roles are limited to, and those that a remote caller can name. All of it blocks.

use std::path::Path;

use skep_core::config::RepoConfig;
use skep_core::home::Home;
use skep_core::{Error, Result};
use skep_forge::Forges;
use skep_git::key;
use skep_proto::v1::Order;

use crate::config::Config;

pub struct Repos<'a> {
    home: &'a Home,
    config: &'a Config,
    forges: skep_core::remote::ForgeAddresses,
}

impl<'a> Repos<'a> {
    pub fn new(home: &'a Home, config: &'a Config) -> Result<Self> {
        Ok(Self { home, config, forges: Forges::addresses(&config.forges)? })
    }

    /// A URL as it is, or the whole path.
    fn spelt(&self, written: &str) -> String {
        match skep_core::remote::is_url(written) {
            true => written.to_owned(),
            false => skep_core::document::resolve(&self.home.config, written.as_ref()).display().to_string(),
        }
    }

    pub fn named(&self, name: &str) -> Option<String> {
        let is_it = |repo: &&RepoConfig| repo.name.as_deref() == Some(name.trim());
        self.config.repos.iter().find(is_it).map(|repo| self.spelt(&repo.repo))
    }

    /// For a name from `[[repos]]`, a URL, or a path that starts at `from`.
    pub fn keys(&self, text: &str, from: &Path) -> Result<Vec<String>> {
        key::of_text(&self.forges, from, self.named(text).as_deref().unwrap_or(text))
    }

    /// The URL or whole path of a repository as the configuration writes it.
    pub fn written(&self, text: &str) -> String {
        self.named(text).unwrap_or_else(|| self.spelt(text))
    }

    /// For a repository as the configuration writes it.
    pub(crate) fn keys_of_written(&self, text: &str) -> Result<Vec<String>> {
        key::of_text(&self.forges, "/".as_ref(), &self.written(text))
    }

    /// The URL or path that a remote caller's word stands for. Any other URL would have the brain
    /// fetch from wherever the caller likes.
    pub fn offered(&self, text: &str) -> Result<String> {
        if let Some(repo) = self.named(text) {
            return Ok(repo);
        }
        let hint = "give a URL on one of the brain's forges, or a name that `skep whoami` lists";
        if !skep_core::remote::is_url(text) {
            return Err(Error::failed("a remote caller can't name a path on the brain's machine").hint(hint));
        }
        let remote = self.forges.locate(text)?;
        match key::entries_for(&self.forges, &self.home.config, &self.config.repos, &[remote.key()], &[])
            .first()
        {
            _ if remote.forge.is_some() => Ok(text.to_owned()),
            Some(listed) => Ok(listed.repo.clone()),
            None => {
                Err(Error::failed(format!("the brain's configuration does not know {}", remote.url))
                    .hint(hint))
            }
        }
    }

    /// The options that the configuration gives every mission on the repository with these keys.
    pub fn defaults(&self, keys: &[String]) -> Order {
        let entries = key::entries_for(&self.forges, &self.home.config, &self.config.repos, keys, &[]);
        RepoConfig::fill_in(&entries, Order::default())
    }

    /// Each entry of `[[repos]]` that a remote caller can name.
    pub fn listed(&self) -> impl Iterator<Item = &'a String> {
        let words = self.config.repos.iter();
        words.filter_map(|repo| {
            repo.name.as_ref().or(Some(&repo.repo).filter(|url| skep_core::remote::is_url(url)))
        })
    }
}
