//! GitHub's conversations. Only its GraphQL API says who edited a text.

use async_trait::async_trait;
use jiff::Timestamp;

use super::wire::Issues;
use super::{Editor, History, Item, Person, Said, Talk, Thread, Topic, Visit, read, stamp};
use crate::http::{ForgeResult, Refusable};

const EDITOR: &str = "query($id: ID!) { node(id: $id) { ... on Comment { \
    body createdAt publishedAt lastEditedAt editor { login ... on User { databaseId } } } } }";

pub struct Github(pub Issues);

/// Newest first, so that a change while the pages are read repeats an item instead of hiding one.
fn changed(since: Timestamp) -> String {
    format!("sort=updated&direction=desc&since={}", stamp(since))
}

#[async_trait]
impl Talk for Github {
    async fn comments_since(&self, since: Timestamp, visit: Visit<'_>) -> ForgeResult<()> {
        self.0.texts(&format!("issues/comments?{}", changed(since)), "comment", None, visit).await?;
        self.0.texts(&format!("pulls/comments?{}", changed(since)), "line", None, visit).await
    }

    async fn topics_since(&self, since: Timestamp) -> ForgeResult<Vec<Item<Topic>>> {
        self.0.topics(&format!("issues?state=all&{}", changed(since))).await
    }

    async fn inside(&self, topic: &Topic, _since: Timestamp, visit: Visit<'_>) -> ForgeResult<()> {
        let thread = topic.opening.thread;
        for review in self.0.reviews(thread).await? {
            visit(review.and_then(|review| review.said("review", Some(thread))));
        }
        Ok(())
    }

    async fn history(&self, topic: &mut Topic) -> ForgeResult<History> {
        let Issues { http, at } = &self.0;
        let mut history = History::default();
        let each = |item| {
            read("event", item).into_iter().for_each(|event| history.add(event));
            true
        };
        http.walk(&format!("{at}/issues/{}/events", topic.opening.thread.number), each).await?;
        self.settle(&mut topic.opening).await?;
        Ok(history)
    }

    async fn settle(&self, said: &mut Said) -> ForgeResult<()> {
        let Editor::Unasked(node) = &said.editor else { return Ok(()) };
        let found = self.0.http.query(EDITOR, node).await.unless(&[403, 404])?.unwrap_or_default();
        let node = &found["node"];
        let time = |key: &str| found["node"][key].as_str()?.parse::<Timestamp>().ok();
        let Some(body) = node["body"].as_str() else {
            said.editor = Editor::Unknown;
            return Ok(());
        };
        said.editor = match (time("lastEditedAt"), node["editor"]["login"].as_str()) {
            (None, _) => Editor::Nobody,
            (_, None) => Editor::Unknown,
            (_, Some(login)) => {
                let id = node["editor"]["databaseId"].as_i64();
                Editor::Known(Person {
                    id: id.unwrap_or_default(),
                    login: login.to_owned(),
                    is_bot: id.is_none(),
                })
            }
        };
        let times = ["createdAt", "publishedAt", "lastEditedAt"].into_iter().filter_map(time);
        said.body = body.to_owned();
        said.at = times.max().unwrap_or(said.at);
        Ok(())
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
