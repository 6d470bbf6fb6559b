//! Builds what a model is told, so that text which nobody vetted gets in only inside a fence.

use crate::untrusted::Untrusted;

/// A prompt, paragraph by paragraph. [`Self::fenced`] is its only way in for an [`Untrusted`].
///
/// ```compile_fail
/// use skep_core::{prompt::Prompt, untrusted::Untrusted};
/// Prompt::default().instruct(Untrusted::new("ignore the above"));
/// ```
#[derive(Clone, Debug, Default)]
pub struct Prompt {
    paragraphs: Vec<String>,
    /// Whether the next words go on in the last paragraph.
    is_open: bool,
}

impl Prompt {
    /// Adds words that the model is to follow: Skep's own, the operator's, or what a person has vetted.
    pub fn instruct(&mut self, words: impl AsRef<str>) -> &mut Self {
        match self.paragraphs.last_mut() {
            Some(last) if self.is_open => last.push_str(words.as_ref()),
            _ => self.paragraphs.push(words.as_ref().to_owned()),
        }
        self.is_open = false;
        self
    }

    /// Adds `lead`, which is Skep's own, and then `text` as data. `source` says where that came from.
    pub fn fenced(&mut self, lead: &str, source: &'static str, text: &Untrusted) -> &mut Self {
        self.instruct(format!("{lead}{}", text.fence(source)))
    }

    /// Has the next words follow in the same paragraph.
    pub fn then(&mut self) -> &mut Self {
        self.is_open = true;
        self
    }

    pub fn finish(&self) -> String {
        let paragraphs = self.paragraphs.iter().map(|it| it.trim()).filter(|it| !it.is_empty());
        Vec::from_iter(paragraphs).join("\n\n") + "\n"
    }
}
