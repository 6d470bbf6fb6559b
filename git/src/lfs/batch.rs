//! Speaks Git LFS's batch API, in which a forge says how each object is to be transferred.
//!
//! The server is always the one at the repository's own address. What `.lfsconfig` names is the
//! repository's word, and so gets neither the token nor an object.

use std::collections::BTreeMap;

use http::header::{
    ACCEPT, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HOST, TRANSFER_ENCODING, USER_AGENT,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use reqwest::Response;
use serde::Deserialize;
use serde_json::{Value, json};
use skep_core::{Error, Result};
use url::Url;

use super::Pointer;
use crate::Wire;
use crate::wire::AGENT;

const MEDIA_TYPE: &str = "application/vnd.git-lfs+json";
/// This many objects go in one request, as with git-lfs.
pub const MAX_OBJECTS: usize = 100;
const MAX_REPLY_BYTES: usize = 4 << 20;

#[derive(Deserialize)]
struct Reply {
    objects: Vec<Verdict>,
}

#[derive(Deserialize)]
struct Verdict {
    oid: String,
    authenticated: Option<bool>,
    actions: Option<Actions>,
    error: Option<Complaint>,
}

/// An object that is offered and gets no action is on the server already.
#[derive(Default, Deserialize)]
pub struct Actions {
    pub download: Option<Action>,
    pub upload: Option<Action>,
    pub verify: Option<Action>,
}

#[derive(Clone, Default, Deserialize)]
pub struct Action {
    pub href: String,
    pub header: Option<BTreeMap<String, String>>,
    /// Whether the address or the headers sign in by themselves.
    #[serde(skip)]
    pub is_authenticated: bool,
}

#[derive(Deserialize)]
struct Complaint {
    message: String,
}

pub enum Body {
    None,
    Json(Value),
    Object(Vec<u8>),
}

/// Gives what is to be done for each of `pointers`, in their order, or why the forge won't have it.
pub fn ask(
    wire: &Wire,
    operation: &str,
    branch: Option<&str>,
    pointers: &[&Pointer],
) -> Result<Vec<Result<Actions>>> {
    let repository = wire.url.as_str().trim_end_matches('/').trim_end_matches(".git");
    let batch = Action { href: format!("{repository}.git/info/lfs/objects/batch"), ..Action::default() };
    let mut wanted = json!({ "operation": operation, "transfers": ["basic"], "objects": pointers });
    if let Some(branch) = branch {
        wanted["ref"] = json!({ "name": format!("refs/heads/{branch}") });
    }
    let reply = answer(wire, batch.send(wire, Body::Json(wanted))?)?;
    let reply: Reply = serde_json::from_slice(&reply).map_err(|_| failed(wire, "its answer is not valid"))?;
    let mut verdicts = BTreeMap::from_iter(reply.objects.into_iter().map(|it| (it.oid.clone(), it)));
    let actions = |pointer: &&Pointer| {
        let verdict =
            verdicts.remove(&pointer.oid).ok_or_else(|| failed(wire, "its answer leaves one out"))?;
        if let Some(complaint) = verdict.error {
            return Err(failed(wire, &complaint.message));
        }
        let mut actions = verdict.actions.unwrap_or_default();
        for action in [&mut actions.download, &mut actions.upload, &mut actions.verify].into_iter().flatten()
        {
            action.is_authenticated = verdict.authenticated.unwrap_or(false);
        }
        Ok(actions)
    };
    Ok(pointers.iter().map(actions).collect())
}

impl Action {
    /// A forge may keep its objects on another host. That one gets the forge's headers, and never the token.
    pub fn send(&self, wire: &Wire, body: Body) -> Result<Response> {
        let (method, media_type, body) = match body {
            Body::None => (Method::GET, None, None),
            Body::Json(json) => (Method::POST, Some(MEDIA_TYPE), Some(json.to_string().into_bytes())),
            Body::Object(content) => (Method::PUT, Some("application/octet-stream"), Some(content)),
        };
        let is_safe = |url: &Url| url.scheme() == "https" || url.scheme() == wire.url.scheme();
        let url = Url::parse(&self.href).ok().filter(is_safe);
        let unsafe_action = || failed(wire, "it names an unsafe address or header");
        let (url, headers) = url.zip(self.headers(media_type)).ok_or_else(unsafe_action)?;
        let needs_token = !self.is_authenticated && !headers.contains_key(AUTHORIZATION);
        let credential = wire.credential.as_ref().filter(|it| needs_token && it.covers(url.as_str()));
        let mut request = wire.client.request(method, url).headers(headers);
        if let Some(body) = body {
            request = request.body(body);
        }
        if let Some(credential) = credential {
            request = request.basic_auth(&credential.username, Some(credential.token.expose()));
        }
        wire.wait(request.send())
    }

    fn headers(&self, media_type: Option<&'static str>) -> Option<HeaderMap> {
        let mut headers = HeaderMap::new();
        headers.insert(USER_AGENT, HeaderValue::from_static(AGENT));
        headers.extend(media_type.map(|it| (CONTENT_TYPE, HeaderValue::from_static(it))));
        if media_type == Some(MEDIA_TYPE) {
            headers.insert(ACCEPT, HeaderValue::from_static(MEDIA_TYPE));
        }
        for (name, value) in self.header.iter().flatten() {
            headers.insert(name.parse::<HeaderName>().ok()?, value.parse().ok()?);
        }
        // The HTTP client frames the request itself.
        for name in [HOST, CONTENT_LENGTH, TRANSFER_ENCODING] {
            headers.remove(name);
        }
        Some(headers)
    }
}

/// Gives the body of a short answer that reports success.
pub fn answer(wire: &Wire, mut response: Response) -> Result<Vec<u8>> {
    let reply = wire.wait(skep_net::read_body(&mut response, MAX_REPLY_BYTES))?;
    let reply = Vec::from(reply.ok_or_else(|| failed(wire, "its answer is over 4 MiB"))?);
    if response.status().is_success() {
        return Ok(reply);
    }
    let words = serde_json::from_slice::<Complaint>(&reply).map(|it| format!(": {}", it.message));
    Err(failed(wire, &format!("HTTP {}{}", response.status().as_u16(), words.unwrap_or_default())))
}

pub fn failed(wire: &Wire, why: &str) -> Error {
    Error::failed(format!("Git LFS failed at {}: {}", wire.url, wire.quote(why)))
        .hint("check that LFS is switched on for the repository, and has room")
}
