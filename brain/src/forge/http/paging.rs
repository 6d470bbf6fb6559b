//! Reads a list to its end.

use http::{HeaderMap, Method};
use serde::de::DeserializeOwned;

use super::{Answer, Http, header};
use crate::Error;

const MAX_PAGES: usize = 100;
const MAX_LIST_BYTES: usize = 64 << 20;

impl Http {
    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> Answer<Vec<T>> {
        self.list_in(path, |page: Vec<T>| page).await
    }

    /// For a list that each page wraps in an object.
    ///
    /// Pages are asked for by number, which every forge takes. A `Link` is read only as a sign
    /// that there is more: its address is never used, so it can't lead the token anywhere.
    pub async fn list_in<P: DeserializeOwned, T>(
        &self,
        path: &str,
        items: fn(P) -> Vec<T>,
    ) -> Answer<Vec<T>> {
        let (size_name, size) = self.0.site.kind.dialect().page_size;
        let (mut all, mut bytes, mut previous) = (Vec::new(), 0, None);
        for number in 1..=MAX_PAGES {
            let mut url = self.url(path)?;
            url.query_pairs_mut()
                .append_pair(size_name, &size.to_string())
                .append_pair("page", &number.to_string());
            let reply = self.call(&Method::GET, &url, None).await?;
            // Some of Gitea's lists ignore paging and give everything each time.
            if previous.as_ref() == Some(&reply.body) {
                return Ok(all);
            }
            let page = items(self.decode(&url, &reply)?);
            let count = page.len();
            all.extend(page);
            // A full page is never trusted to be the last: its cached headers may be out of date.
            if count != size && (count == 0 || !promises_more(&reply.headers, all.len())) {
                return Ok(all);
            }
            bytes += reply.body.len();
            if bytes > MAX_LIST_BYTES {
                break;
            }
            previous = Some(reply.body);
        }
        let (forge, url) = (&self.0.site.name, self.url(path)?);
        Err(Error::failed(format!("the forge {forge} lists over 100 pages or 64 MiB at {}", url.path()))
            .into())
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
