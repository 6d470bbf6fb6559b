//! The kinds of gate. A new one is one file, a variant here and its line in [`Kind::table`].

mod chat;
pub mod forge;
mod schedule;
mod slack;
mod telegram;

use serde::Deserialize;
use skep_core::Result;

use crate::{Gate, Setup, Source};

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Kind {
    Forge(forge::Keys),
    Schedule(schedule::ScheduleTable),
    Slack(slack::SlackTable),
    Telegram(telegram::TelegramTable),
}

impl Kind {
    pub fn table(&self) -> &dyn Table {
        match self {
            Self::Forge(table) => table,
            Self::Schedule(table) => table,
            Self::Slack(table) => table,
            Self::Telegram(table) => table,
        }
    }
}

/// A kind's own keys in a `[[gates]]` table. It has `#[serde(deny_unknown_fields)]`.
pub trait Table: Send + Sync {
    /// As `kind` spells it.
    fn kind(&self) -> &'static str;

    /// Every secret that it names, so that each is taken from the environment, redacted, scanned
    /// for, and kept out of jails.
    fn secrets(&self) -> Vec<Source<'_>> {
        Vec::new()
    }

    /// Whether people send its triggers. If not, each is the operator's own, and nothing is said in return.
    fn has_senders(&self) -> bool {
        true
    }

    /// Whether this can be a sender's id. The error says what one looks like.
    fn check_id(&self, _id: &str) -> Result<(), &'static str> {
        Ok(())
    }

    /// Calls no service. An error names the key, and the core adds the gate's place.
    fn open(&self, setup: &Setup<'_>) -> Result<Box<dyn Gate>>;
}
