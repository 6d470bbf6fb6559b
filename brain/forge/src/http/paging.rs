//! Reads a list to its end.

use http::{HeaderMap, Method};
use serde::de::DeserializeOwned;
use serde_json::Value;
use skep_core::Error;

use super::{ForgeResult, Http, header};

struct Bound {
    pages: usize,
    mebibytes: usize,
}

const LIST: Bound = Bound { pages: 100, mebibytes: 64 };
const BACKLOG: Bound = Bound { pages: 2000, mebibytes: 1024 };

impl Http {
    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> ForgeResult<Vec<T>> {
        self.list_in(path, |page: Vec<T>| page).await
    }

    /// For a list that each page wraps in an object.
    pub(crate) async fn list_in<P: DeserializeOwned, T>(
        &self,
        path: &str,
        items: fn(P) -> Vec<T>,
    ) -> ForgeResult<Vec<T>> {
        let mut all = Vec::new();
        let take = |page| {
            let page = items(page);
            let count = page.len();
            all.extend(page);
            Some(count)
        };
        self.pages(path, LIST, take).await?;
        Ok(all)
    }

    /// Shows `visit` each item of a list that may be too long to keep, until it gives false.
    pub async fn walk(&self, path: &str, mut visit: impl FnMut(Value) -> bool) -> ForgeResult<()> {
        let take = |page: Vec<Value>| {
            let count = page.len();
            page.into_iter().all(&mut visit).then_some(count)
        };
        self.pages(path, BACKLOG, take).await
    }

    /// `take` gives a page's length, unless it wants no more.
    ///
    /// Pages are asked for by number, which every forge takes. A `Link` is read only as a sign
    /// that there is more: its address is never used, so it can't lead the token anywhere.
    async fn pages<P: DeserializeOwned>(
        &self,
        path: &str,
        Bound { pages, mebibytes }: Bound,
        mut take: impl FnMut(P) -> Option<usize>,
    ) -> ForgeResult<()> {
        let (size_name, size) = self.0.site.conventions.page_size;
        let mut so_far = 0;
        let mut bytes = 0;
        let mut previous = None;
        for number in 1..=pages {
            let mut url = self.url(path)?;
            url.query_pairs_mut()
                .append_pair(size_name, &size.to_string())
                .append_pair("page", &number.to_string());
            let reply = self.call(&Method::GET, &url, None).await?;
            // Some of Gitea's lists ignore paging and give everything each time.
            if previous.as_ref() == Some(&reply.body) {
                return Ok(());
            }
            let Some(count) = take(self.decode(&url, &reply)?) else { return Ok(()) };
            so_far += count;
            // A full page is never trusted to be the last: its cached headers may be out of date.
            if count != size && (count == 0 || !promises_more(&reply.headers, so_far)) {
                return Ok(());
            }
            bytes += reply.body.len();
            if bytes > mebibytes << 20 {
                break;
            }
            previous = Some(reply.body);
        }
        let forge = &self.0.site.name;
        let url = self.url(path)?;
        let what = format!("over {pages} pages or {mebibytes} MiB at {}", url.path());
        Err(Error::failed(format!("the forge {forge} lists {what}")).into())
    }
}

/// A page can be short and not the last: Gitea's operator may lower the page size, and GitLab
/// hides items after counting them.
fn promises_more(headers: &HeaderMap, so_far: usize) -> bool {
    let mut links = headers.get_all("link").iter().filter_map(|link| link.to_str().ok());
    links.any(|link| link.contains("rel=\"next\""))
        || header(headers, "x-next-page").is_some_and(|page| !page.is_empty())
        || header(headers, "x-total-count")
            .and_then(|total| total.parse().ok())
            .is_some_and(|total: usize| total > so_far)
}
