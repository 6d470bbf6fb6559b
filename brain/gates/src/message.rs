//! What the core has a gate say.

use serde::{Deserialize, Serialize};

/// Plain text, already redacted and free of control characters. No part of it is markup.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Message {
    /// One short line in Skep's own words.
    pub headline: String,
    /// It may be empty, and may quote a bee.
    pub body: String,
    /// The pull request's address.
    pub link: Option<String>,
}

impl Message {
    /// The headline, the link and the body, for a service with no better way to show them.
    pub fn plain(&self) -> String {
        let parts = [&self.headline[..], self.link.as_deref().unwrap_or_default(), &self.body];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
    }

    /// With as much of its body as `fits` takes.
    #[must_use]
    pub fn cut(self, fits: impl Fn(&Self) -> bool) -> Self {
        if fits(&self) {
            return self;
        }
        let until = |end: usize| Self { body: format!("{}…", &self.body[..end]), ..self.clone() };
        let ends: Vec<usize> = self.body.char_indices().map(|(at, _)| at).collect();
        let fitting = ends.partition_point(|end| fits(&until(*end)));
        until(ends[..fitting].last().copied().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_reply_full_of_emoji_fits_in_the_chats_own_units_and_keeps_its_link() {
        let link = Some("https://forge.test/a/b/pulls/1".to_owned());
        let long = Message { headline: "Done.".into(), body: "🐝".repeat(5000), link };
        let units: [fn(&str) -> usize; 3] =
            [str::len, |it| it.encode_utf16().count(), |it| it.chars().count()];
        for count in units {
            let cut = long.clone().cut(|message| count(&message.plain()) <= 4096);
            assert!((4093..=4096).contains(&count(&cut.plain())));
            assert!(cut.body.ends_with("🐝…") && cut.link == long.link);
        }
        assert_eq!(long.clone().cut(|_| true), long);
    }
}
