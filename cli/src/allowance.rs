//! Adds hosts for one repository to the operator's configuration. What the file holds stays, byte for byte.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use skep_core::config::{Outline, RepoConfig};
use skep_core::egress::Rules;
use skep_core::error::Context;
use skep_core::home::Home;
use skep_core::remote::ForgeAddresses;
use skep_core::terminal::revealed;
use skep_core::{Error, Result, document};
use skep_git::{Source, key};
use skep_proto::v1::Order;

/// One `[[repos]]` entry. The entries for a repository add up.
#[derive(Default)]
pub struct Entry {
    pub repo: String,
    pub allow: BTreeSet<String>,
    pub allow_setup: BTreeSet<String>,
}

/// A TOML string on one line, in which nothing is hidden from whoever reads it.
pub fn toml_string(text: &str) -> String {
    let spelt = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c.is_control() || revealed(&c.to_string()) != c.to_string() => {
            format!("\\U{:08X}", u32::from(c))
        }
        _ => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(spelt).collect::<String>())
}

pub fn path_text(path: &Path) -> Result<String> {
    let odd = || Error::usage("the repository's path is not UTF-8").hint("rename its folder");
    path.to_str().map(str::to_owned).ok_or_else(odd)
}

/// The rules that the configuration already gives a checkout's `setup`.
pub fn standing(home: &Home, config: &Outline, source: &Source) -> Result<Rules> {
    // Only an entry with a path can be a checkout's, so the configured forges don't matter.
    let forges = ForgeAddresses::new(Vec::new());
    let entries = key::entries_for(
        &forges,
        &home.config,
        &config.repos,
        &key::of_source(&forges, source),
        &source.folders(),
    );
    let defaults = RepoConfig::fill_in(&entries, Order::default());
    skep_core::egress::expand(&config.egress, &[defaults.allow, defaults.allow_setup].concat())
}

impl Entry {
    pub fn is_empty(&self) -> bool {
        self.allow.is_empty() && self.allow_setup.is_empty()
    }

    pub fn lines(&self) -> String {
        let mut lines = format!("[[repos]]\nrepo = {}\n", toml_string(&self.repo));
        for (key, hosts) in [("allow", &self.allow), ("allow_setup", &self.allow_setup)] {
            if !hosts.is_empty() {
                let hosts: Vec<_> = hosts.iter().map(|host| toml_string(host)).collect();
                lines += &format!("{key} = [{}]\n", hosts.join(", "));
            }
        }
        lines
    }

    /// Appends the entry, unless the file would not load afterwards.
    pub fn save(&self, home: &Home) -> Result<()> {
        let name = home.config.display().to_string();
        let mut old = String::new();
        let step = format!("add to {name}");
        home.config.parent().map(fs::create_dir_all).transpose().context(&step)?;
        let file = File::options().read(true).append(true).create(true).mode(0o600).open(&home.config);
        let mut file = file.context(&step)?;
        file.lock().and_then(|()| file.read_to_string(&mut old)).context(&step)?;
        let gap = match old.chars().next_back() {
            None => "",
            Some('\n') => "\n",
            Some(_) => "\n\n",
        };
        let more =
            format!("{gap}{}", self.lines()).replace('\n', if old.contains("\r\n") { "\r\n" } else { "\n" });
        document::toml::<Outline>(&name, format!("{old}{more}").as_bytes()).map_err(|error| {
            Error::usage(format!("a [[repos]] table can't be added: {}", error.message))
                .hint("add the hosts by hand, or write each of its `repos` as a [[repos]] table")
        })?;
        let written = file.write_all(more.as_bytes()).and_then(|()| file.sync_all());
        // Half an entry would leave a file that doesn't load.
        written.inspect_err(|_| drop(file.set_len(old.len() as u64))).context(&step)
    }
}
