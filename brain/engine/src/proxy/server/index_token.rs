//! A request that gets an index's token, and its answer, which must not give the token back.

use axum::body::Body;
use bytes::Bytes;
use futures_util::StreamExt;
use http::header::CONTENT_LENGTH;
use http::{HeaderMap, Method, Request, Response};
use hyper::body::{Body as _, Incoming};

use crate::proxy::index::Credential;

/// Others could change the method or the path, or have the answer compressed or cut into pieces.
const ASKING: [&str; 8] = [
    "accept",
    "cache-control",
    "git-protocol",
    "host",
    "if-modified-since",
    "if-none-match",
    "pragma",
    "user-agent",
];
/// Others could be a credential, as a session's cookie is.
const ANSWERING: [&str; 12] = [
    "cache-control",
    "content-disposition",
    "content-encoding",
    "content-length",
    "content-type",
    "date",
    "etag",
    "last-modified",
    "location",
    "retry-after",
    "x-checksum-sha1",
    "x-checksum-sha256",
];

pub(super) fn only_reads(request: &Request<Incoming>) -> bool {
    [Method::GET, Method::HEAD].contains(request.method()) && request.body().is_end_stream()
}

fn keep(headers: &HeaderMap, names: &[&str], credential: &Credential) -> HeaderMap {
    let is_clean = |value: &[u8]| credential.redactor.find(value).next().is_none();
    let kept =
        headers.iter().filter(|(name, value)| names.contains(&name.as_str()) && is_clean(value.as_bytes()));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

pub(super) fn lend(request: &mut Request<Incoming>, credential: &Credential) {
    *request.headers_mut() = keep(request.headers(), &ASKING, credential);
    request.headers_mut().insert("accept-encoding", http::HeaderValue::from_static("identity"));
    request.headers_mut().insert(&credential.header, credential.value.clone());
}

/// A new response, so that not even the status line's words come through.
pub(super) fn take_back(answer: Response<Incoming>, credential: &Credential) -> Response<Body> {
    let (parts, body) = answer.into_parts();
    let mut headers = keep(&parts.headers, &ANSWERING, credential);
    let body = if body.is_end_stream() {
        Body::empty()
    } else {
        // Redacting changes the length.
        headers.remove(CONTENT_LENGTH);
        let chunks = Some((Body::new(body).into_data_stream(), credential.redactor.stream()));
        Body::from_stream(futures_util::stream::unfold(chunks, async |open| {
            let (mut chunks, mut redacted) = open?;
            Some(match chunks.next().await {
                Some(chunk) => (chunk.map(|it| Bytes::from(redacted.push(&it))), Some((chunks, redacted))),
                None => (Ok(redacted.finish().into()), None),
            })
        }))
    };
    let mut response = Response::new(body);
    *response.status_mut() = parts.status;
    *response.headers_mut() = headers;
    response
}
