//! Reads one of Slack's messages, from an event or from history.

use jiff::Timestamp;
use serde::Deserialize;
use skep_core::untrusted::Untrusted;

use crate::kinds::chat::Words;
use crate::{Sender, Trigger};

/// The subtypes that a person writes. The others are edits, joins, topics and the like.
const WRITTEN: [&str; 3] = ["thread_broadcast", "file_share", "me_message"];

#[derive(Deserialize)]
pub struct Bot {
    user_id: String,
    team_id: String,
    enterprise_id: Option<String>,
    pub bot_id: Option<String>,
}

/// A message's name in its channel, which is also its time.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Ts {
    pub text: String,
    pub at: Timestamp,
}

impl TryFrom<String> for Ts {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let micros = text.split_once('.').filter(|(_, fraction)| fraction.len() == 6);
        let micros = micros.and_then(|(seconds, fraction)| format!("{seconds}{fraction}").parse().ok());
        let at = micros.and_then(|micros| Timestamp::from_microsecond(micros).ok());
        Ok(Self { at: at.ok_or("a ts is seconds, a dot and six digits")?, text })
    }
}

#[derive(Deserialize)]
pub struct Posted {
    pub ts: Ts,
    /// Only an event has it.
    #[serde(default)]
    pub channel: String,
    pub latest_reply: Option<Ts>,
    thread_ts: Option<Ts>,
    subtype: Option<String>,
    user: Option<String>,
    user_team: Option<String>,
    team: Option<String>,
    user_profile: Option<Profile>,
    bot_id: Option<String>,
    text: Option<String>,
    attachments: Option<Vec<Attachment>>,
    blocks: Option<Vec<Block>>,
}

#[derive(Deserialize)]
struct Profile {
    name: Option<String>,
}

/// A shared message, or a link's preview.
#[derive(Deserialize)]
struct Attachment {
    text: Option<String>,
    fallback: Option<String>,
}

#[derive(Deserialize)]
struct Block {
    block_id: Option<String>,
}

impl Posted {
    pub fn id(&self, channel: &str) -> String {
        format!("{channel}:{}", self.ts.text)
    }

    pub fn thread(&self) -> &str {
        &self.thread_ts.as_ref().unwrap_or(&self.ts).text
    }

    pub(crate) fn is_by(&self, bot: &Bot) -> bool {
        self.user.as_ref() == Some(&bot.user_id) || (self.bot_id.is_some() && self.bot_id == bot.bot_id)
    }

    pub(crate) fn has_key(&self, key: &str) -> bool {
        self.blocks
            .iter()
            .flatten()
            .any(|block| block.block_id.as_ref().is_some_and(|id| id.starts_with(key)))
    }

    pub fn trigger(&self, channel: &str, bot: &Bot, since: Timestamp) -> Option<Trigger> {
        let user = self.user.as_deref().filter(|user| *user != "USLACKBOT")?;
        let is_written = self.subtype.as_deref().is_none_or(|subtype| WRITTEN.contains(&subtype));
        if !is_written || self.bot_id.is_some() || self.is_by(bot) || self.ts.at < since {
            return None;
        }
        let is_ours = |team: &String| *team == bot.team_id || Some(team) == bot.enterprise_id.as_ref();
        let id = match self.user_team.as_ref().or(self.team.as_ref()) {
            Some(team) if !is_ours(team) => format!("{team}:{user}"),
            _ => user.to_owned(),
        };
        let name = self.user_profile.as_ref().and_then(|it| it.name.as_deref()).unwrap_or_default();
        let words = self.words(bot);
        Some(Trigger {
            id: self.id(channel),
            thread: format!("{channel}:{}", self.thread()),
            sender: Sender { id, name: Untrusted::new(name), ..Sender::default() },
            addressed: words.calls || channel.starts_with('D'),
            text: words.text(),
            quoted: words.quoted(),
            ..Trigger::default()
        })
    }

    /// Its lines in a thread's transcript. Other bots' count, since an alert may be what is to be fixed.
    pub fn transcript(&self, bot: &Bot) -> Option<String> {
        let who = self.user.as_ref().or(self.bot_id.as_ref())?;
        let words = self.words(bot);
        let quoted: String = words.quoted().raw().lines().map(|line| format!("> {line}\n")).collect();
        (!self.is_by(bot)).then(|| format!("{who}: {}\n{quoted}", words.text().raw()))
    }

    fn words(&self, bot: &Bot) -> Words {
        let mut words = Words::default();
        let mut in_code = false;
        let mut quotes_rest = false;
        let mentions = [format!("<@{}>", bot.user_id), format!("<@{}|", bot.user_id)];
        for line in self.text.as_deref().unwrap_or_default().lines() {
            quotes_rest |= !in_code && line.starts_with("&gt;&gt;&gt;");
            if quotes_rest || (!in_code && line.starts_with("&gt;")) {
                let quote = plain(line.trim_start_matches("&gt;").trim_start(), &mut words);
                words.others.push(quote);
                continue;
            }
            for (index, part) in line.split("```").enumerate() {
                in_code ^= index > 0;
                let spans: Vec<&str> = part.split('`').collect();
                // A backtick that is never closed starts no code.
                let mut prose = spans.iter().step_by(2).chain(spans.last());
                words.calls |= !in_code && prose.any(|span| mentions.iter().any(|it| span.contains(it)));
            }
            let line = plain(line, &mut words);
            words.own.extend([&line, "\n"]);
        }
        for shared in
            self.attachments.iter().flatten().filter_map(|it| it.text.as_ref().or(it.fallback.as_ref()))
        {
            let shared = plain(shared, &mut words);
            words.others.push(shared);
        }
        let is_first = |it: &String| self.text.iter().any(|text| text.trim_start().starts_with(it));
        let name = format!("@{}", bot.user_id);
        if mentions.iter().any(is_first) {
            // A mention needs no space after it.
            words.own = words.own.replacen(&name, &format!("{name}:"), 1);
        }
        words.drop_leading(|word| word == name);
        words
    }
}

/// Text as its sender saw it. Slack puts mentions and links in angle brackets, and escapes the rest.
fn plain(text: &str, words: &mut Words) -> String {
    let unescaped = |text: &str| text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
    let mut plain = String::new();
    let mut rest = text;
    while let Some((before, (inside, after))) =
        rest.split_once('<').and_then(|(before, open)| Some((before, open.split_once('>')?)))
    {
        let (target, label) = inside.split_once('|').unwrap_or((inside, ""));
        let shown = match (target.chars().next(), label) {
            (Some('!'), "") => target.replacen('!', "@", 1),
            (Some('@'), _) | (_, "") => target.to_owned(),
            (Some('#'), _) => format!("#{label}"),
            (Some('!'), _) => label.to_owned(),
            _ => {
                // Slack makes a link of whatever looks like a host, such as `main.rs`.
                let bare = target.split_once(':').map(|(_, rest)| rest.trim_start_matches('/'));
                if target != label && bare != Some(label) {
                    words.hidden_link(&unescaped(label), &unescaped(target));
                }
                label.to_owned()
            }
        };
        plain.extend([before, &shown]);
        rest = after;
    }
    unescaped(&(plain + rest))
}

#[cfg(test)]
mod tests;
