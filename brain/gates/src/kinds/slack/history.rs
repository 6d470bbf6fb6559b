//! Finds what was written while there was no socket. Slack gives up on an event after a few minutes.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::value::RawValue;
use skep_core::Result;

use super::api::{Api, Pace};
use super::posted::{Bot, Posted};
use crate::{Fault, GateResult, Inbox, Trigger};

/// Covers a socket that was dead before that was known, and clocks that differ.
const OVERLAP: SignedDuration = SignedDuration::from_mins(5);

#[derive(Deserialize)]
struct Channel {
    id: String,
}

/// Records that the inbox has everything that was written before `complete`.
pub async fn mark(inbox: &dyn Inbox, complete: Timestamp) -> Result<()> {
    inbox.accept(Vec::new(), Some(format!("1 {complete}"))).await
}

pub async fn catch_up(api: &Api, bot: &Bot, inbox: &dyn Inbox) -> GateResult<()> {
    let cursor = inbox.cursor().await?;
    let marked =
        cursor.and_then(|it| it.strip_prefix("1 ")?.parse::<Timestamp>().ok()?.checked_sub(OVERLAP).ok());
    let since = marked.unwrap_or(Timestamp::MIN).max(inbox.began());
    let reader = Reader { api, bot, inbox, since };
    let mut channels = BTreeMap::<String, BTreeSet<String>>::new();
    for kind in ["public_channel", "private_channel", "im", "mpim"] {
        let arguments = [("types", kind), ("exclude_archived", "true")];
        let listed = match api.list("users.conversations", &arguments, Pace::Patient, |_| false).await {
            // An app is given scopes only for the kinds of conversation that it is used in.
            Err(Fault::Permanent(error)) if error.message.ends_with("missing_scope") => continue,
            listed => listed?,
        };
        let listed = listed.iter().filter_map(|it| serde_json::from_str::<Channel>(it.get()).ok());
        channels.extend(listed.map(|channel| (channel.id, BTreeSet::new())));
    }
    for (channel, ts) in inbox.threads().await?.iter().filter_map(|thread| thread.split_once(':')) {
        channels.entry(channel.to_owned()).or_default().insert(ts.to_owned());
    }
    for (channel, threads) in channels {
        reader.channel(&channel, threads).await?;
    }
    Ok(())
}

struct Reader<'a> {
    api: &'a Api,
    bot: &'a Bot,
    inbox: &'a dyn Inbox,
    since: Timestamp,
}

impl Reader<'_> {
    /// History holds no replies, but says when each thread was last written in. `threads` have a
    /// mission, and are read even if they began too long ago to be listed.
    async fn channel(&self, channel: &str, mut threads: BTreeSet<String>) -> GateResult<()> {
        let is_old =
            |it: &RawValue| serde_json::from_str(it.get()).is_ok_and(|it: Posted| it.ts.at < self.since);
        let listed =
            self.api.list("conversations.history", &[("channel", channel)], Pace::Patient, is_old).await;
        let mut found = Vec::new();
        for message in self.read(channel, listed).await? {
            if message.latest_reply.as_ref().is_some_and(|reply| reply.at >= self.since) {
                threads.insert(message.ts.text);
            } else if message.thread() != message.ts.text {
                // A reply that was also sent to the channel.
                threads.extend((message.ts.at >= self.since).then(|| message.thread().to_owned()));
            } else {
                threads.remove(&message.ts.text);
                let trigger = message.trigger(channel, self.bot, self.since).filter(|it| it.addressed);
                found.extend(trigger.map(|trigger| (message.ts.at, trigger)));
            }
        }
        for ts in threads {
            let listed = self.api.thread(channel, &ts, Pace::Patient).await;
            found.extend(self.in_thread(channel, &self.read(channel, listed).await?).await?);
        }
        found.sort_by_key(|(at, _)| *at);
        Ok(self.inbox.accept(found.into_iter().map(|(_, trigger)| trigger).collect(), None).await?)
    }

    /// What people said before the mention that the bot first answered was not meant for it, and must
    /// not count now that the thread has a mission.
    async fn in_thread(&self, channel: &str, messages: &[Posted]) -> Result<Vec<(Timestamp, Trigger)>> {
        let mut found = Vec::<(_, Trigger)>::new();
        let mut is_answered = false;
        let mut is_called = false;
        for message in messages {
            is_answered |= message.is_by(self.bot);
            let Some(trigger) = message.trigger(channel, self.bot, Timestamp::MIN) else { continue };
            is_called |= trigger.addressed || is_answered;
            if trigger.addressed && !is_answered && self.inbox.has(&trigger.id).await? {
                found.retain(|(_, earlier)| earlier.addressed);
            }
            if is_called && message.ts.at >= self.since {
                found.push((message.ts.at, trigger));
            }
        }
        Ok(found)
    }

    /// One conversation or message that can't be read doesn't hold up the rest.
    async fn read(&self, channel: &str, listed: GateResult<Vec<Box<RawValue>>>) -> GateResult<Vec<Posted>> {
        let is_gone = |why: &str| why.ends_with("_not_found") || why.ends_with("not_in_channel");
        let listed = match listed {
            Err(Fault::Permanent(error)) if is_gone(&error.message) => Vec::new(),
            Err(Fault::Permanent(error)) => {
                self.inbox.set_aside(&format!("{channel}:history"), &error.to_string()).await?;
                Vec::new()
            }
            listed => listed?,
        };
        let read: Vec<Posted> = listed.iter().filter_map(|it| serde_json::from_str(it.get()).ok()).collect();
        if read.len() < listed.len() {
            self.inbox.set_aside(&format!("{channel}:history"), "a message there can't be read").await?;
        }
        Ok(read)
    }
}
