//! Reads `config.toml`, and keeps a serving brain's settings in force while the file is being replaced.
//!
//! Editors and deployment tools remove or truncate a file before they write it. The defaults have no
//! review, second approver, budget or retention window of the operator's, so they must not apply meanwhile.

use std::collections::BTreeMap;
use std::fs::{self};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use skep_core::config::read;
use skep_core::home::Home;
use skep_core::{Result, lock};

use super::Config;

/// A changed file counts once nobody has written to it for this long.
const QUIET: Duration = Duration::from_millis(100);
const MAX_WAITS: usize = 10;

/// The last text that loaded, for each file that a serving brain of this process depends on.
static LAST_GOOD: Mutex<BTreeMap<PathBuf, LastGood>> = Mutex::new(BTreeMap::new());

#[derive(Clone)]
struct LastGood {
    text: String,
    /// Whether the log already says that this text stands in for the file.
    is_standing_in: bool,
}

/// The first part of a file can be valid TOML that lacks the tables which follow.
fn read_once_quiet(home: &Home) -> Result<String> {
    let age = || fs::metadata(&home.config).ok()?.modified().ok()?.elapsed().ok();
    for _ in 0..MAX_WAITS {
        let Some(wait) = age().and_then(|age| QUIET.checked_sub(age)) else { break };
        std::thread::sleep(wait);
    }
    read(home)
}

fn has_settings(text: &str) -> bool {
    text.lines().map(str::trim).any(|line| !line.is_empty() && !line.starts_with('#'))
}

impl Config {
    pub fn load(home: &Home) -> Result<Self> {
        let text = read(home)?;
        let Some(last) = lock(&LAST_GOOD).get(&home.config).cloned() else { return Self::parse(home, &text) };
        let text = if text == last.text { text } else { read_once_quiet(home)? };
        if has_settings(&text) || !has_settings(&last.text) {
            return Self::parse_and_keep(home, text);
        }
        if !last.is_standing_in {
            let name = home.config.display();
            tracing::warn!("{name} is missing or empty, so its last settings hold until the brain restarts");
            lock(&LAST_GOOD).entry(home.config.clone()).and_modify(|last| last.is_standing_in = true);
        }
        Self::parse(home, &last.text)
    }

    /// Loads the file for `skep serve`. From now on its last good text stands in while it is missing or empty.
    pub(crate) fn load_to_serve(home: &Home) -> Result<Self> {
        Self::parse_and_keep(home, read(home)?)
    }

    fn parse_and_keep(home: &Home, text: String) -> Result<Self> {
        let config = Self::parse(home, &text)?;
        lock(&LAST_GOOD).insert(home.config.clone(), LastGood { text, is_standing_in: false });
        Ok(config)
    }
}
