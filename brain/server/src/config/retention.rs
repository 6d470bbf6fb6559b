//! The `[retention]` table. Without a window, nothing of that kind is ever removed.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, de};
use skep_core::document;
use skep_core::document::parse_duration;
use skep_core::mission::expiry::Holding;

const SECOND: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_hours(24);
const CENTURY: Duration = Duration::from_hours(24 * 36_525);

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RetentionConfig {
    pub transcripts: Window,
    pub messages: Window,
    pub workspaces: Window,
    #[serde(deserialize_with = "document::duration")]
    pub interval: Duration,
}

impl Default for RetentionConfig {
    fn default() -> Self {
        let forever = Window(None);
        Self {
            transcripts: forever,
            messages: forever,
            workspaces: forever,
            interval: Duration::from_hours(1),
        }
    }
}

impl RetentionConfig {
    pub(crate) fn validate(&self) -> Result<(), String> {
        let is_valid = (SECOND..=DAY).contains(&self.interval);
        if is_valid { Ok(()) } else { Err("retention.interval must be from 1s to 1 day".to_owned()) }
    }

    pub(crate) fn of(&self, holding: Holding) -> Window {
        match holding {
            Holding::Transcripts => self.transcripts,
            Holding::Messages => self.messages,
            Holding::Workspace => self.workspaces,
        }
    }

    /// Each window that is set, by its key.
    pub(crate) fn windows(&self) -> impl Iterator<Item = (String, String)> {
        let all =
            [("transcripts", self.transcripts), ("messages", self.messages), ("workspaces", self.workspaces)];
        all.into_iter().filter_map(|(key, window)| {
            Some((key.to_owned(), humantime::format_duration(window.0?).to_string()))
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Window(Option<Duration>);

impl Window {
    /// What is older than this is past the window.
    pub(crate) fn horizon(self, now: Timestamp) -> Option<Timestamp> {
        now.checked_sub(self.0?).ok()
    }
}

impl<'de> Deserialize<'de> for Window {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = String::deserialize(from)?;
        if text.trim().eq_ignore_ascii_case("forever") {
            return Ok(Self(None));
        }
        // Whoever writes 6m for half a year would lose all but the last six minutes.
        if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "m") {
            return Err(de::Error::custom("in a window, m could mean two things: write months or min"));
        }
        let window = parse_duration(&text).ok().filter(|window| (SECOND..=CENTURY).contains(window));
        let rule = "a window is \"forever\", or from 1s to 100 years, such as \"30d\"";
        window.map(|window| Self(Some(window))).ok_or_else(|| de::Error::custom(rule))
    }
}
