//! A repository's pull request template, made harmless and then filled in.
//!
//! After [`defuse`] it has no HTML and no fence but those that are written here, so nothing in it
//! stays open past a blank line to swallow what Skep adds.

use skep_core::terminal;
use skep_core::wording::cut;

use super::inert::{block, defuse};

/// Only this much of a template is read.
const MAX_INPUT_BYTES: usize = 64 << 10;
/// What the headings that ask for a description, and for testing, have in them.
const ASKS_WHAT: [&str; 6] = ["summary", "description", "what", "overview", "change", "motivation"];
const ASKS_CHECKS: [&str; 4] = ["test", "verif", "validat", "checks"];

pub(super) struct Template {
    /// Each a line, or a whole code block.
    pieces: Vec<String>,
}

impl Template {
    pub fn new(text: &str, max_bytes: usize) -> Self {
        let text = terminal::inert(&text[..text.floor_char_boundary(MAX_INPUT_BYTES)]);
        let text = without_comments(without_front_matter(text.trim_start_matches('\u{feff}')));
        let mut pieces = Vec::new();
        let mut room = max_bytes;
        let mut lines = text.trim().lines();
        // What a block's fences and blank lines take, and more.
        while let Some(line) = lines.next()
            && room > 32
        {
            let start = line.trim_start();
            let opens =
                |fence: &&str| start.starts_with(fence) && !start.trim_start_matches('`').contains('`');
            let piece = match ["```", "~~~"].into_iter().find(opens) {
                Some(fence) => {
                    let code = lines.by_ref().take_while(|line| !line.trim_start().starts_with(fence));
                    format!("\n{}\n", block(&code.collect::<Vec<_>>().join("\n"), room - 3))
                }
                None => cut(&defuse(&untick(line)), room - 1).into_owned(),
            };
            room = room.saturating_sub(piece.len() + 1);
            pieces.push(piece);
        }
        Self { pieces }
    }

    /// Puts each part under the first heading that asks for it. One that has none goes on top.
    pub fn fill(mut self, what: &str, checks: &str) -> String {
        let for_checks = self.heading(&ASKS_CHECKS, None);
        let for_what = self.heading(&ASKS_WHAT, for_checks);
        let mut top = Vec::new();
        for (part, place) in [(what, for_what), (checks, for_checks.or(for_what))] {
            match place {
                Some(at) => self.pieces[at] = format!("{}\n\n{part}\n", self.pieces[at].trim_end()),
                None => top.push(format!("{part}\n")),
            }
        }
        top.extend(self.pieces);
        top.join("\n").trim().to_owned()
    }

    fn heading(&self, words: &[&str], taken: Option<usize>) -> Option<usize> {
        (0..self.pieces.len()).filter(|at| Some(*at) != taken).find(|at| {
            let line = self.pieces[*at].to_lowercase();
            let is_heading = line.starts_with('#') && line.trim_start_matches('#').starts_with(' ');
            let mut said = line.split(|c: char| !c.is_alphabetic());
            // "Type of change" heads a list of boxes.
            is_heading
                && !line.contains("type")
                && said.any(|said| words.iter().any(|word| said.starts_with(word)))
        })
    }
}

/// A tick would be a claim made in Skep's name.
fn untick(line: &str) -> String {
    let item =
        line.trim_start_matches(|c: char| c.is_whitespace() || c.is_ascii_digit() || "-*+.)>".contains(c));
    match item.strip_prefix("[x]").or_else(|| item.strip_prefix("[X]")) {
        Some(rest) => format!("{}[ ]{rest}", &line[..line.len() - item.len()]),
        None => line.to_owned(),
    }
}

/// Gitea's templates may start with settings.
fn without_front_matter(text: &str) -> &str {
    text.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---\n")).map_or(text, |(_, body)| body)
}

/// They are advice to whoever fills the template in. One that is never closed stays, as plain text.
fn without_comments(mut text: &str) -> String {
    let mut out = String::new();
    while let Some((before, (_, after))) =
        text.split_once("<!--").and_then(|(before, rest)| Some((before, rest.split_once("-->")?)))
    {
        out.push_str(before);
        text = after;
    }
    out + text
}
