//! Uploads a mission's LFS objects to a forge, through the batch API and the basic transfer.
//!
//! The server is always the one at the repository's own address. What `.lfsconfig` names is the
//! repository's word, and so gets neither the token nor an object.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use http::header::{
    ACCEPT, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HOST, TRANSFER_ENCODING, USER_AGENT,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::Pointer;
use crate::error::Context;
use crate::repo::wire::AGENT;
use crate::repo::{Store, Wire};
use crate::{Error, Result};

const MEDIA_TYPE: &str = "application/vnd.git-lfs+json";
/// This many objects go in one request, as with git-lfs.
const BATCH: usize = 100;
const MAX_REPLY_BYTES: usize = 4 << 20;

#[derive(Deserialize)]
struct Reply {
    objects: Vec<Verdict>,
}

/// An object with neither an error nor an action is on the server already.
#[derive(Deserialize)]
struct Verdict {
    oid: String,
    authenticated: Option<bool>,
    actions: Option<Actions>,
    error: Option<Complaint>,
}

#[derive(Deserialize)]
struct Actions {
    upload: Option<Action>,
    verify: Option<Action>,
}

#[derive(Deserialize)]
struct Action {
    href: String,
    header: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
struct Complaint {
    message: String,
}

struct Request<'a> {
    method: Method,
    action: &'a Action,
    /// Whether the address or the headers sign in by themselves.
    is_authenticated: bool,
    media_type: &'static str,
    body: Vec<u8>,
}

impl Store {
    /// It comes before the push, so that no branch names an object that the forge lacks.
    pub(in crate::repo) fn upload_lfs_objects(
        &self,
        wire: &Wire,
        branch: &str,
        base: &str,
        commit: &str,
    ) -> Result<()> {
        self.made_lfs_objects(base, commit)?.chunks(BATCH).try_for_each(|some| upload(wire, branch, some))
    }
}

fn upload(wire: &Wire, branch: &str, objects: &[(Pointer, PathBuf)]) -> Result<()> {
    let repository = wire.url.as_str().trim_end_matches('/').trim_end_matches(".git");
    let batch = Action { href: format!("{repository}.git/info/lfs/objects/batch"), header: None };
    let wanted = json!({
        "operation": "upload",
        "transfers": ["basic"],
        "ref": { "name": format!("refs/heads/{branch}") },
        "objects": Vec::from_iter(objects.iter().map(|(pointer, _)| pointer)),
    });
    let reply = send(wire, Request::json(&batch, false, &wanted))?;
    let reply: Reply =
        serde_json::from_slice(&reply).map_err(|_| refused(wire, "its answer is not valid"))?;
    for (pointer, file) in objects {
        let verdict = reply.objects.iter().find(|verdict| verdict.oid == pointer.oid);
        transfer(wire, verdict.ok_or_else(|| refused(wire, "its answer leaves one out"))?, pointer, file)?;
    }
    Ok(())
}

fn transfer(wire: &Wire, verdict: &Verdict, pointer: &Pointer, file: &Path) -> Result<()> {
    if let Some(complaint) = &verdict.error {
        return Err(refused(wire, &complaint.message));
    }
    let Some(Actions { upload: Some(action), verify }) = &verdict.actions else { return Ok(()) };
    let is_authenticated = verdict.authenticated.unwrap_or(false);
    let body = std::fs::read(file).context("read an LFS object")?;
    let media_type = "application/octet-stream";
    send(wire, Request { method: Method::PUT, action, is_authenticated, media_type, body })?;
    if let Some(action) = verify {
        send(wire, Request::json(action, is_authenticated, &json!(pointer)))?;
    }
    Ok(())
}

impl<'a> Request<'a> {
    fn json(action: &'a Action, is_authenticated: bool, body: &serde_json::Value) -> Self {
        let body = body.to_string().into_bytes();
        Self { method: Method::POST, action, is_authenticated, media_type: MEDIA_TYPE, body }
    }

    fn headers(&self) -> Option<HeaderMap> {
        let usual = [(USER_AGENT, AGENT), (ACCEPT, MEDIA_TYPE), (CONTENT_TYPE, self.media_type)];
        let mut headers = HeaderMap::from_iter(usual.map(|(name, it)| (name, HeaderValue::from_static(it))));
        for (name, value) in self.action.header.iter().flatten() {
            headers.insert(name.parse::<HeaderName>().ok()?, value.parse().ok()?);
        }
        // The HTTP client frames the request itself.
        for name in [HOST, CONTENT_LENGTH, TRANSFER_ENCODING] {
            headers.remove(name);
        }
        Some(headers)
    }
}

/// A forge may keep its objects on another host. That one gets the forge's headers, and never the token.
fn send(wire: &Wire, request: Request<'_>) -> Result<Vec<u8>> {
    let is_safe = |url: &Url| url.scheme() == "https" || url.scheme() == wire.url.scheme();
    let url = Url::parse(&request.action.href).ok().filter(is_safe);
    let (url, headers) =
        url.zip(request.headers()).ok_or_else(|| refused(wire, "it names an unsafe address or header"))?;
    let needs_token = !request.is_authenticated && !headers.contains_key(AUTHORIZATION);
    let credential = wire.credential.as_ref().filter(|it| needs_token && it.covers(url.as_str()));
    let mut call = wire.client.request(request.method, url).headers(headers).body(request.body);
    if let Some(credential) = credential {
        call = call.basic_auth(&credential.username, Some(credential.token.expose()));
    }
    let mut response = wire.wait(call.send())?;
    let mut reply = Vec::new();
    while let Some(chunk) = wire.wait(response.chunk())? {
        reply.extend_from_slice(&chunk);
        if reply.len() > MAX_REPLY_BYTES {
            return Err(refused(wire, "its answer is over 4 MiB"));
        }
    }
    if response.status().is_success() {
        return Ok(reply);
    }
    let words = serde_json::from_slice::<Complaint>(&reply).map(|it| format!(": {}", it.message));
    Err(refused(wire, &format!("HTTP {}{}", response.status().as_u16(), words.unwrap_or_default())))
}

fn refused(wire: &Wire, why: &str) -> Error {
    Error::failed(format!("{} did not take the mission's LFS objects: {}", wire.url, wire.quote(why)))
        .hint("check that Git LFS is switched on for the repository, and has room")
}
