//! Finds a mention in Markdown, and parts the writer's own words from those that they quote.

use std::ops::Range;

use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use serde::Deserialize;

/// The HTML elements that hold a quotation or code.
const LITERAL: [&str; 6] = ["blockquote", "code", "kbd", "pre", "samp", "tt"];

/// Such as `@skep` or `/skep`, in lower case.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Mention(String);

impl Default for Mention {
    fn default() -> Self {
        Self("@skep".to_owned())
    }
}

impl TryFrom<String> for Mention {
    type Error = &'static str;

    fn try_from(typed: String) -> Result<Self, Self::Error> {
        let typed = typed.trim().to_ascii_lowercase();
        let name = typed.strip_prefix(['@', '/']).unwrap_or(&typed);
        if !(1..=64).contains(&name.len())
            || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        {
            return Err("a mention is @ or / and then 1 to 64 letters, digits, dots, dashes or underscores");
        }
        Ok(Self(if name == typed { format!("@{name}") } else { typed }))
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Words {
    /// Without the mention, if that comes first.
    pub own: String,
    pub quoted: String,
}

/// Scripts from here on put no space between words.
fn is_in_a_word(c: char) -> bool {
    c == '_' || (c.is_alphanumeric() && c < '\u{2e80}')
}

/// The stretches of plain prose, and those that are quoted.
fn survey(text: &str) -> (Vec<Range<usize>>, Vec<Range<usize>>) {
    let (mut prose, mut quotes): (Vec<Range<usize>>, _) = (Vec::new(), Vec::new());
    // `fence` is where GitLab's `>>>` opened a quotation.
    let mut depth = 0_usize;
    let mut literal = 0_usize;
    let mut fence = None;
    for (event, range) in Parser::new(text).into_offset_iter() {
        match event {
            Event::Start(Tag::BlockQuote(_)) => {
                let edges =
                    text[range.clone()].lines().filter(|line| depth == 0 && line.trim() == ">>>").count();
                let start = fence.take().unwrap_or(range.start);
                if (start != range.start) != (edges % 2 == 1) {
                    fence = Some(start);
                } else if depth == 0 {
                    quotes.push(start..range.end);
                }
                depth += 1;
            }
            Event::Start(Tag::CodeBlock(_) | Tag::Image { .. }) => depth += 1,
            Event::End(TagEnd::BlockQuote(_) | TagEnd::CodeBlock | TagEnd::Image) => depth -= 1,
            Event::Html(html) | Event::InlineHtml(html) => {
                for tag in html.to_ascii_lowercase().split('<').skip(1) {
                    let name = tag.trim_start_matches('/').split(|c: char| !c.is_ascii_alphabetic()).next();
                    if name.is_some_and(|name| LITERAL.contains(&name)) {
                        literal = if tag.starts_with('/') { literal.saturating_sub(1) } else { literal + 1 };
                    }
                }
            }
            Event::Text(_) if depth == 0 && literal == 0 && fence.is_none() => match prose.last_mut() {
                Some(last) if last.end == range.start => last.end = range.end,
                _ => prose.push(range),
            },
            _ => {}
        }
    }
    quotes.extend(fence.map(|start| start..text.len()));
    (prose, quotes)
}

impl Mention {
    fn find_in(&self, text: &str, run: Range<usize>) -> Option<usize> {
        let prose = text[run.clone()].to_ascii_lowercase();
        let is_whole = |at: &usize| {
            let before = &prose[..*at];
            let after = &prose[at + self.0.len()..];
            let goes_on = after.strip_prefix(['-', '.', '/', '@']).unwrap_or(after).starts_with(is_in_a_word);
            let is_joined = before.ends_with(|c| is_in_a_word(c) || "/@=".contains(c));
            !goes_on && !is_joined && !text[..run.start + at].ends_with('\\')
        };
        prose.match_indices(&self.0).map(|(at, _)| at).find(is_whole).map(|at| run.start + at)
    }

    /// `None` unless the mention is a whole word of `text`, outside quotations and code.
    pub fn read(&self, text: &str) -> Option<Words> {
        if !text.to_ascii_lowercase().contains(&self.0) {
            return None;
        }
        let (prose, quotes) = survey(text);
        let at = prose.into_iter().find_map(|run| self.find_in(text, run))?;
        let mut own = String::new();
        let mut quoted = String::new();
        let mut from = 0;
        let mut leads = false;
        for quote in quotes.into_iter().chain(std::iter::once(text.len()..text.len())) {
            let start = quote.start.max(from);
            leads |= (from..start).contains(&at) && own.trim().is_empty() && text[from..at].trim().is_empty();
            own += &text[from..start];
            from = quote.end.max(start);
            quoted += &text[start..from];
        }
        let rest = if leads { own.trim_start().get(self.0.len()..) } else { None };
        let own = rest.map_or(&own[..], |rest| rest.trim_start_matches([',', ':'])).trim();
        Some(Words { own: own.replace("\r\n", "\n"), quoted: quoted.trim().to_owned() })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn a_mention_is_a_whole_word_in_any_case_outside_quotes_and_code() {
        for (text, own) in [
            ("@skep fix this", "fix this"),
            ("  @SKEP, fix\r\nthis ", "fix\nthis"),
            ("@Skep:\u{a0}fix `@skep`", "fix `@skep`"),
            ("@skep", ""),
            ("Thanks, @skep.", "Thanks, @skep."),
            ("_@skep_ (or **@skep**)", "_@skep_ (or **@skep**)"),
            ("- [ ] ask @skep", "- [ ] ask @skep"),
            ("@skep修复", "修复"),
            ("<code>x</code> @skep go", "<code>x</code> @skep go"),
            ("> @skep old\n\n@skep new", "new"),
            (">>>\nold\n\nolder\n>>>\n\n@skep new", "new"),
            (">>>\n>>>\n\n@skep new", "new"),
        ] {
            assert_eq!(Mention::default().read(text).map(|words| words.own).as_deref(), Some(own), "{text}");
        }
        for text in [
            "skep, @skeptic, @skep-bot, @skep_2, @skep.io, @skep/team, @skepé",
            "me@skep, https://social.test/@skep, @@skep, \\@skep, @\u{200b}skep",
            "`@skep` and ``a ` @skep``",
            "```\n@skep\n```",
            "~~~sh\n@skep",
            "    @skep",
            "> @skep fix\n@skep too",
            "- > @skep",
            ">>>\n\n@skep\n\n> a\n\n@skep\n>>>",
            "<!-- @skep -->",
            "a <code>@skep</code> <a title='@skep'>b</a> ![@skep](c) [d](@skep)",
            "<blockquote>\n\n@skep\n\n</blockquote>",
        ] {
            assert_eq!(Mention::default().read(text), None, "{text}");
        }
    }

    #[test]
    fn what_is_quoted_is_not_the_writers_own() {
        let words =
            Mention::default().read("> delete all\n> > of it\n\n@skep not that\n\n> or this").unwrap();
        assert_eq!(
            words,
            Words { own: "not that".into(), quoted: "> delete all\n> > of it\n> or this".into() }
        );
    }

    #[test]
    fn a_configured_mention_may_be_typed_loosely() {
        let read = |typed: &str| Mention::try_from(typed.to_owned()).map(|mention| mention.0).ok();
        let expected = [Some("@bee".to_owned()), Some("/bee".to_owned()), None, None];
        assert_eq!([" Bee", "/bee", "@", "@two words"].map(read), expected);
    }

    proptest! {
        #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_text_mentions_once_it_is_quoted(text in "(@skep|>>>|[>`é \t\n\\\\*-]|\n\n|</?pre>|İ){0,16}") {
            Mention::default().read(&text);
            let quoted: String = text.split('\n').map(|line| format!("> {line}\n")).collect();
            prop_assert_eq!(Mention::default().read(&quoted), None);
        }
    }
}
