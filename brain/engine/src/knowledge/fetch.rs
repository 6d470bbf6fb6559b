//! Downloads a document, under the egress policy and with no credential.

use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use serde_json::json;
use skep_core::chain::{EventKind, Record};
use skep_core::error::Context;
use skep_core::knowledge::too_large;
use skep_core::{Error, Result};
use skep_net::{Network, Redirects, web_url};
use skep_proto::MAX_DOCUMENT_BYTES;

use super::Knowledge;
use super::intake::Document;
use crate::invocation::Invocation;
use crate::settings::Settings;

const TIMEOUT: Duration = Duration::from_mins(2);

impl Knowledge {
    pub(super) async fn fetch(
        &self,
        config: &Settings,
        invocation: &Invocation,
        url: &str,
        allow: &[String],
        for_all: bool,
    ) -> Result<Document> {
        let mut url = web_url(url).map_err(|problem| Error::usage(format!("it {problem}")))?;
        let network = Network::for_caller(&config.egress, &invocation.caller, &self.instance.own)?;
        let mut redirects = Redirects::new(&config.egress, &url, allow, "--allow")?;
        let fetch = async {
            loop {
                let data = json!({ "host": url.host_str(), "port": url.port_or_known_default(), "scope": super::store::scope_word(for_all) });
                let record = Record::new(&invocation.principal, EventKind::KnowledgeFetching, data);
                self.instance.ledger.transact(move |entry| entry.append(record)).await?;
                let judged = network.judged(&config.egress, &url).await?;
                let request = judged
                    .client
                    .get(url.clone())
                    .header(ACCEPT, "text/markdown, text/*, application/pdf, */*;q=0.1");
                let mut response = request.send().await.map_err(skep_net::causes).context("fetch it")?;
                let header = |name| {
                    response.headers().get(name).and_then(|value| value.to_str().ok()).map(str::to_owned)
                };
                let status = response.status();
                let media_type = header(CONTENT_TYPE);
                if let Some(location) = header(LOCATION)
                    && status.is_redirection()
                {
                    url = redirects.follow(&url, &location)?;
                    continue;
                }
                if !status.is_success() {
                    return Err(Error::failed(format!("the server answered {status}")));
                }
                let body = skep_net::read_body(&mut response, MAX_DOCUMENT_BYTES).await;
                let body =
                    body.map_err(skep_net::causes).context("fetch all of it")?.ok_or_else(too_large)?;
                return Ok(Document::of_download(url.path(), media_type, body));
            }
        };
        tokio::time::timeout(TIMEOUT, fetch)
            .await
            .unwrap_or_else(|_| Err(Error::failed("it did not arrive within 2 minutes")))
    }
}
