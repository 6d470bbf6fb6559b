//! Makes this brain's folder in the store hold what its scope admits, and nothing else.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::json;
use skep_core::chain::{EventKind, Record};
use skep_core::error::Context;
use skep_core::principal::Principal;
use skep_core::{Error, Result, blocking};
use skep_fleet::bulletin::{Listed, Manifest};
use skep_fleet::signed;
use skep_fleet::store::{Item, StoreError};
use skep_proto::v1::SyncReport;

use super::exchange::Exchange;
use super::segment_folder::SegmentFolder;

/// What differs between a manifest and the segments that the store has.
pub struct Difference<'a> {
    pub missing: Vec<&'a Listed>,
    pub extra: Vec<String>,
}

impl<'a> Difference<'a> {
    pub fn between(manifest: &'a Manifest, mut in_store: BTreeMap<String, u64>) -> Self {
        let is_missing = |listed: &&Listed| in_store.remove(&listed.digest) != Some(listed.bytes);
        let missing = manifest.segments.iter().filter(is_missing).collect();
        Self { missing, extra: in_store.into_keys().collect() }
    }
}

impl Exchange {
    fn outbox(&self) -> PathBuf {
        super::folder(&self.fleet.instance.home).join("outbox")
    }

    /// Brings the outbox up to date with the ledger, and lists it.
    pub async fn manifest(&self, warnings: &mut Vec<String>) -> Result<Manifest> {
        let (scope, doubts) = self.fleet.publishing_scope(&self.config).await?;
        warnings.extend(doubts);
        let fleet = self.fleet.clone();
        let outbox = self.outbox();
        let retention = Some(self.config.fleet.shared_retention());
        blocking(move || {
            let segment_folder = SegmentFolder::update(
                &outbox,
                &fleet.instance.home,
                &fleet.instance.identity,
                &scope,
                retention,
            )?;
            // A plain digest would let a reader test guesses at which repositories are withheld.
            let mark = fleet
                .instance
                .identity
                .sign(format!("skep-fleet-epoch-v1 {}", segment_folder.recipe).as_bytes());
            let epoch = mark[..6].iter().fold(0, |epoch, byte| epoch << 8 | u64::from(*byte));
            Ok(Manifest {
                epoch,
                segments: segment_folder.segments().cloned().collect(),
                aged_out: segment_folder.aged_out,
            })
        })
        .await
    }

    pub async fn outgoing(&self, listed: &Listed) -> Result<Vec<u8>> {
        let path = self.outbox().join(&listed.digest);
        let digest = listed.digest.clone();
        blocking(move || {
            let bytes = std::fs::read(&path)
                .context("read a segment of the fleet")
                .map_err(|it| it.hint("a sync may have replaced it: try again"))?;
            if signed::digest(&bytes) == digest {
                return Ok(bytes);
            }
            std::fs::remove_file(&path).context("remove a damaged segment")?;
            Err(Error::failed(format!("{} was damaged", path.display())).hint("the next sync makes it again"))
        })
        .await
    }

    pub async fn publish(&self, principal: &Principal, report: &mut SyncReport) -> Result<()> {
        let manifest = self.manifest(&mut report.problems).await?;
        let in_store = self.own::<Manifest>().await?;
        let last = self.kept::<Manifest>(&self.key()).await?;
        if in_store.is_none() && !last.content.segments.is_empty() {
            report.problems.push("the store lacked this brain's manifest; if that is because it is another store or is not mounted, the earlier one keeps its rows".to_owned());
        }
        let there = match self.store.segments(&self.key()).await {
            Err(cause) if cause.is_odd_name() => {
                report.problems.push(format!("the list of this brain's segments {}", self.unread(&cause)));
                let listed = in_store
                    .iter()
                    .flat_map(|it| &it.content.segments)
                    .map(|it| (it.digest.clone(), it.bytes));
                last.content.segments.iter().map(|it| (it.digest.clone(), 0)).chain(listed).collect()
            }
            there => there.map_err(|cause| self.down(cause))?,
        };
        let Difference { missing, mut extra } = Difference::between(&manifest, there);
        let rows: u64 = manifest.segments.iter().map(|listed| listed.rows).sum();
        let data =
            json!({ "lanes": self.config.fleet.publish, "segments": manifest.segments.len(), "rows": rows });
        let record = Record::new(principal, EventKind::FleetPublished, data);
        let bulletin = self.issue(manifest.clone(), rows == 0, in_store.as_ref(), record).await?;

        // What is withdrawn goes first. What is only merged stays until its successor is listed.
        let is_narrowed = in_store.as_ref().is_none_or(|old| old.content.epoch != manifest.epoch);
        let withdrawn = self.remove(extra.extract_if(.., |_| is_narrowed).collect(), report).await;
        for listed in missing {
            let bytes = self.outgoing(listed).await?;
            let put = self.store.put(&self.key(), Item::Segment(&listed.digest), bytes).await;
            put.map_err(|cause| self.down(cause))?;
            report.published_segments += 1;
            report.published_rows += listed.rows;
        }
        if let Some(bulletin) = bulletin.filter(|it| in_store.as_ref() != Some(it)) {
            self.post(&bulletin).await?;
        }
        withdrawn.and(self.remove(extra, report).await).and(self.store.sweep(&self.key()).await).map_err(
            |cause| Error {
                hint: Some(
                    "peers no longer load it, but it stays in the store until it can be deleted".to_owned(),
                ),
                ..self.down(cause)
            },
        )
    }

    /// One that can't be deleted keeps no other.
    async fn remove(&self, digests: Vec<String>, report: &mut SyncReport) -> Result<(), StoreError> {
        let mut all = Ok(());
        for digest in digests {
            match self.store.delete(&self.key(), &digest).await {
                Ok(()) => report.removed_segments += 1,
                Err(StoreError::Silent) => return Err(StoreError::Silent),
                failed => all = all.and(failed),
            }
        }
        all
    }
}
