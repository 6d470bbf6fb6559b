//! Commits that come from a caller's checkout, and a mission's branch on its way back.

use std::path::Path;
use std::sync::Arc;

use bytesize::ByteSize;
use serde_json::json;
use skep_core::chain::{EventKind, Record};
use skep_core::error::Context;
use skep_core::limits::Limits;
use skep_core::mission::expiry::Holding;
use skep_core::principal::Principal;
use skep_core::{Error, Result, blocking};
use skep_git::{MAX_OFFERED, Quarantine, Source, Store};
use skep_proto::CHUNK_BYTES;
use skep_proto::v1::{FetchReply, Order, UploadInput, UploadStart};
use tokio::sync::mpsc;

use super::repo_access::RepoAccess;
use crate::instance::Instance;
use crate::invocation::Invocation;
use crate::mission::store::MissionStore;

const MAX_OBJECTS: u64 = 200_000;
/// An upload has at most one part for each object, and one more for this many bytes.
const LEAST_PART_BYTES: u64 = 1024;

fn require_ids(ids: &[String]) -> Result<()> {
    let is_id = |id: &String| id.len() == 40 && id.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'));
    if ids.len() <= MAX_OFFERED && ids.iter().all(is_id) {
        return Ok(());
    }
    Err(Error::usage(format!("a request names up to {MAX_OFFERED} commits, each by its whole id")))
}

fn too_large(what: String) -> Error {
    Error::failed(format!("the upload is too large: {what}"))
        .hint("push the commits to a repository that the brain knows, so that it can fetch them")
}

/// Holds the parts to what `start` announced.
fn receive(
    into: &Quarantine,
    start: &UploadStart,
    limits: &Limits,
    mut next: impl FnMut() -> Result<Option<UploadInput>>,
) -> Result<()> {
    let mut objects = 0;
    let mut bytes = 0;
    let mut parts = 0;
    let mut content = Vec::new();
    while let Some(UploadInput { data, kind, .. }) = next()? {
        objects += u64::from(!kind.is_empty());
        bytes += data.len() as u64;
        parts += 1;
        if objects > start.objects
            || bytes > start.bytes
            || parts > start.objects + start.bytes / LEAST_PART_BYTES
        {
            return Err(Error::usage("the upload has more than it announced"));
        }
        content.extend_from_slice(&data);
        if content.len() as u64 > limits.changed_file.0 {
            return Err(too_large(format!("a file is over limits.changed_file, {}", limits.changed_file)));
        }
        if !kind.is_empty() {
            into.put(&kind, &std::mem::take(&mut content))?;
        }
    }
    Ok(())
}

fn send_lfs_object(file: &Path, sender: &mpsc::Sender<FetchReply>) -> Result<()> {
    let content = std::fs::read(file).context("read an LFS object")?;
    let piece = |data: &[u8]| FetchReply { lfs_data: data.to_vec().into(), ..FetchReply::default() };
    let end = FetchReply { ends_lfs_object: true, ..FetchReply::default() };
    let mut replies = content.chunks(CHUNK_BYTES).map(piece).chain([end]);
    replies.try_for_each(|reply| sender.blocking_send(reply)).context("send an LFS object")
}

/// Takes in commits from callers' checkouts, and sends them their missions' branches.
#[derive(Clone)]
pub struct Uploads {
    instance: Arc<Instance>,
    store: MissionStore,
}

impl Uploads {
    pub fn new(store: MissionStore) -> Self {
        Self { instance: Arc::clone(&store.instance), store }
    }

    /// Those of `commits` that the caller need not upload to `repo`.
    pub async fn offer(
        self,
        invocation: Invocation,
        repo: Option<String>,
        branch: Option<String>,
        commits: Vec<String>,
    ) -> Result<Vec<String>> {
        require_ids(&commits)?;
        let _busy = self.instance.activity.begin();
        let _waiting = invocation.abandoned.clone().drop_guard();
        blocking(move || {
            let config = invocation.settings()?;
            let order = Order { repo, uploaded: true, ..Order::default() };
            let repo_access = RepoAccess::new(&self.instance, &config, &order, &invocation)?;
            let upload_store = repo_access.upload_store()?;
            if upload_store.holds(&commits)?.len() < commits.len() {
                repo_access.stock(&upload_store, branch.as_deref(), &commits)?;
            }
            upload_store.holds(&commits)
        })
        .await
    }

    /// `next` gives the parts after `start`, and may block.
    pub async fn upload(
        self,
        invocation: Invocation,
        start: UploadStart,
        next: impl FnMut() -> Result<Option<UploadInput>> + Send + 'static,
    ) -> Result<()> {
        require_ids(std::slice::from_ref(&start.commit))?;
        let _busy = self.instance.activity.begin();
        blocking(move || {
            let config = invocation.settings()?;
            let Limits { changed_total, workspace, .. } = config.limits;
            if start.objects > MAX_OBJECTS || start.bytes > changed_total.0 {
                return Err(too_large(format!(
                    "it has {} objects in {}, and may have {MAX_OBJECTS} in limits.changed_total, {changed_total}",
                    start.objects,
                    ByteSize(start.bytes)
                )));
            }
            let order = Order { repo: start.repo.clone(), uploaded: true, ..Order::default() };
            let upload_store = RepoAccess::new(&self.instance, &config, &order, &invocation)?.upload_store()?;
            if upload_store.bytes() + start.bytes > workspace.0 {
                return Err(too_large(format!("with your earlier ones it is over limits.workspace, {workspace}")));
            }
            let upload = upload_store.quarantine()?;
            receive(&upload, &start, &config.limits, next)?;
            let objects = upload_store.judge(&upload, &start.commit)?;
            let data = json!({ "commit": start.commit, "objects": objects.len() });
            let record = Record::new(&invocation.principal, EventKind::RepoUploaded, data)
                .with_text("repo", start.repo.as_deref().unwrap_or_default());
            tokio::runtime::Handle::current().block_on(self.instance.ledger.transact(|entry| entry.append(record)))?;
            upload_store.keep(&upload, &objects)
        })
        .await
    }

    /// Sends the commit that the mission published last or that of a branch that was taken, and what the caller lacks of its history.
    pub async fn send_branch(
        self,
        principal: Principal,
        id: String,
        taken: Option<String>,
        known: Vec<String>,
        sender: mpsc::Sender<FetchReply>,
    ) -> Result<()> {
        require_ids(&known)?;
        let mission = self.store.mission(&id).await?;
        let published = mission.delivered.as_ref().map(|signed| &signed.commit);
        let Some(commit) = taken.map_or(published, |branch| mission.taken.get(&branch)).cloned() else {
            return Err(Error::failed(format!(
                "mission {id} is {}, and has published no branch",
                mission.status.name()
            ))
            .hint(format!("`skep show {id}` says what it needs, and `skep diff {id}` has its work so far")));
        };
        let in_store = self.instance.home.mission(&id).join("git");
        let brain = self.clone();
        let published = commit.clone();
        let find = move || {
            let plan = &mission.plan;
            let Err(gone) = mission.require(Holding::Workspace) else {
                let objects = Store::open(&in_store)?.made_lfs_files(&plan.base, &published)?;
                return Ok((Source::open_exactly(&in_store)?, objects));
            };
            if plan.pull.is_some() {
                return Err(gone);
            }
            let source =
                crate::mission::store::source_of(plan, &brain.instance.home, None).map_err(|_| gone)?;
            let objects = source.added_lfs_files(&plan.base, &published)?;
            Ok((source, objects))
        };
        let (source, lfs_files) = blocking(find).await?;
        let record = Record::new(&principal, EventKind::BranchFetched, json!({ "commit": commit }));
        self.instance
            .ledger
            .transact(move |entry| entry.append(Record { mission: Some(id), ..record }))
            .await?;
        let _ = sender.send(FetchReply { commit: commit.clone(), ..FetchReply::default() }).await;
        blocking(move || {
            let send = |data: &[u8]| FetchReply { data: data.to_vec().into(), ..FetchReply::default() };
            let emit =
                |bytes: &[u8]| bytes.chunks(CHUNK_BYTES).all(|data| sender.blocking_send(send(data)).is_ok());
            source.pack(&commit, &known, emit)?;
            lfs_files.iter().try_for_each(|file| send_lfs_object(file, &sender))
        })
        .await
    }
}
