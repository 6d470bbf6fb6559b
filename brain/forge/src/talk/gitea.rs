//! Gitea's conversations. Its API never says who edited a text.

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::Value;

use super::wire::{Event, Issues, Text};
use super::{Editor, History, Item, Said, Talk, Thread, Topic, Visit, read, stamp};
use crate::http::ForgeResult;

pub struct Gitea(pub Issues);

#[async_trait]
impl Talk for Gitea {
    async fn comments_since(&self, since: Timestamp, visit: Visit<'_>) -> ForgeResult<()> {
        self.0.texts(&format!("issues/comments?since={}", stamp(since)), "comment", None, visit).await
    }

    async fn topics_since(&self, since: Timestamp) -> ForgeResult<Vec<Item<Topic>>> {
        self.0.topics(&format!("issues?state=all&since={}", stamp(since))).await
    }

    async fn inside(&self, topic: &Topic, _since: Timestamp, visit: Visit<'_>) -> ForgeResult<()> {
        let Issues { http, at } = &self.0;
        let thread = topic.opening.thread;
        for review in self.0.reviews(thread).await? {
            let with_lines = review.as_ref().ok().filter(|it| it.comments_count > 0).map(|it| it.id);
            let review = review.and_then(|review| review.said("review", Some(thread)));
            let submitted = review.as_ref().map(|review| review.at).unwrap_or_default();
            visit(review);
            let Some(id) = with_lines else { continue };
            let lines: Vec<Value> =
                http.get(&format!("{at}/pulls/{}/reviews/{id}/comments", thread.number)).await?;
            for line in lines {
                let line = read::<Text>("line", line).and_then(|line| line.said("line", Some(thread)));
                // A draft's comment keeps the date that it was written on.
                visit(line.map(|line| Said { at: line.at.max(submitted), ..line }));
            }
        }
        Ok(())
    }

    async fn history(&self, topic: &mut Topic) -> ForgeResult<History> {
        let Issues { http, at } = &self.0;
        let mut history = History::default();
        // Unpaged, since a page of it can be short without being the last.
        let entries: Option<Vec<Value>> =
            http.get(&format!("{at}/issues/{}/timeline", topic.opening.thread.number)).await?;
        let mut explained = topic.opening.at;
        for event in entries.into_iter().flatten().filter_map(|item| read::<Event>("event", item).ok()) {
            explained = explained.max(event.updated_at.unwrap_or(event.created_at));
            history.add(event);
        }
        // An edit of the text leaves no entry. All that shows of it is a change that none accounts for.
        // An entry and its issue may be stamped on either side of a second.
        let is_edited = topic.updated.as_second() > explained.as_second() + 1;
        topic.opening.editor = if is_edited { Editor::Unknown } else { Editor::Nobody };
        Ok(history)
    }

    async fn topic(&self, thread: Thread) -> ForgeResult<Topic> {
        self.0.topic(thread).await
    }

    async fn comments(&self, thread: Thread, visit: Visit<'_>) -> ForgeResult<()> {
        self.0.comments(thread, visit).await
    }

    async fn post(&self, thread: Thread, body: &str) -> ForgeResult<u64> {
        self.0.post(thread, body).await
    }

    async fn edit(&self, _thread: Thread, comment: u64, body: &str) -> ForgeResult<()> {
        self.0.edit(comment, body).await
    }
}
