//! Fetches peers' segments, and keeps only those that hold up.

use std::path::Path;

use jiff::Timestamp;
use skep_core::{Result, blocking};
use skep_fleet::bulletin::{Listed, MAX_SEGMENT_ROWS, MAX_SKEW, Manifest};
use skep_fleet::pins::Peer;
use skep_fleet::signed::{self, Domain, Flaw};
use skep_fleet::store::Item;
use skep_fleet::{PublicKey, segment};
use skep_proto::v1::SyncReport;

use super::exchange::Exchange;
use super::{holdings, segment_folder};

/// Why a segment is not here.
enum Lack {
    Absent,
    /// The store failed. The text says how.
    Unread(String),
    Flawed(Flaw),
}

impl Exchange {
    pub async fn pull(&self, id: &str, report: &mut SyncReport) -> Result<()> {
        let mut may_look_again = true;
        let (peer, manifest, lacks) = loop {
            let (peer, manifest) = match self.hear::<Manifest>(id).await? {
                Ok(Some(heard)) => heard,
                Ok(None) => return self.miss(id, report).await,
                Err(problem) => {
                    report.problems.push(problem);
                    return Ok(());
                }
            };
            let lacks = self.fetch_all(&peer, &manifest.content, report).await?;
            // The peer may have merged its segments since its manifest was read.
            let is_overtaken = lacks.iter().any(|(_, lack)| matches!(lack, Lack::Absent));
            if !is_overtaken || !std::mem::take(&mut may_look_again) {
                break (peer, manifest, lacks);
            }
        };
        report.problems.extend(lacks.iter().map(|(digest, lack)| {
            let why = match lack {
                Lack::Absent => "is listed, but is not in the store".to_owned(),
                Lack::Unread(why) => why.clone(),
                Lack::Flawed(flaw) => flaw.to_string(),
            };
            format!("{}'s segment {} {why}", peer.name, &digest[..digest.len().min(12)])
        }));

        if !peer.name.eq_ignore_ascii_case(&manifest.name) {
            let old = &peer.name;
            let new = &manifest.name;
            report.problems.push(format!(
                "{old} now calls itself {new}; to use that name: skep peer trust {new} {}",
                peer.key
            ));
        }

        // A store that falters costs no rows that are here already, unless they were withdrawn.
        let kept = self.kept::<Manifest>(&peer.key).await?;
        let fails = lacks.iter().any(|(_, lack)| matches!(lack, Lack::Unread(_)));
        if fails && kept.content.epoch == manifest.content.epoch {
            return Ok(());
        }
        let _turn = self.fleet.turns.loading.lock().await;
        self.keep(peer.key, manifest.clone()).await?;
        let folder = holdings::folder_of(&self.fleet.instance.home, &peer.key);
        let horizon = self.horizon();
        let live = move || {
            segment_folder::keep_only(
                &folder,
                manifest.content.segments.iter().filter(|it| it.until >= horizon),
            )
        };
        blocking(live).await?;
        report.peers.push(peer.name);
        Ok(())
    }

    /// A manifest that is gone withdraws nothing, because anyone can delete one.
    async fn miss(&self, id: &str, report: &mut SyncReport) -> Result<()> {
        let Some(peer) = self.fleet.pins().await?.heard().find(|peer| peer.key.id() == id).cloned() else {
            return Ok(());
        };
        if !self.kept::<Manifest>(&peer.key).await?.content.segments.is_empty() {
            let name = peer.name;
            report.problems.push(format!("{name}'s manifest is not in the store; its rows stay here until they age out, or `skep peer revoke {name}`"));
        }
        Ok(())
    }

    fn horizon(&self) -> Timestamp {
        segment_folder::horizon(self.config.fleet.shared_retention())
    }

    async fn fetch_all(
        &self,
        peer: &Peer,
        manifest: &Manifest,
        report: &mut SyncReport,
    ) -> Result<Vec<(String, Lack)>> {
        let folder = holdings::folder_of(&self.fleet.instance.home, &peer.key);
        let horizon = self.horizon();
        let mut lacks = Vec::new();
        for listed in
            manifest.segments.iter().filter(|it| it.until >= horizon && !segment_folder::holds(&folder, it))
        {
            let Err(lack) = self.fetch(peer.key, listed, &folder).await? else {
                report.fetched_segments += 1;
                report.fetched_rows += listed.rows;
                continue;
            };
            lacks.push((listed.digest.clone(), lack));
            // Each of these may have taken a whole time-out.
            if lacks.iter().filter(|(_, lack)| matches!(lack, Lack::Unread(_))).count() >= 3 {
                break;
            }
        }
        Ok(lacks)
    }

    async fn fetch(&self, key: PublicKey, listed: &Listed, folder: &Path) -> Result<Result<(), Lack>> {
        if listed.bytes > Domain::Segment.max_bytes() || listed.rows > MAX_SEGMENT_ROWS {
            return Ok(Err(Lack::Flawed(Flaw::TooLarge)));
        }
        if listed.until.duration_since(Timestamp::now()) > MAX_SKEW {
            return Ok(Err(Lack::Flawed(Flaw::FutureDated)));
        }
        let bytes = match self.store.get(&key.id(), Item::Segment(&listed.digest), listed.bytes).await {
            Ok(Some(Ok(bytes))) => bytes,
            Ok(Some(Err(flaw))) => return Ok(Err(Lack::Flawed(flaw))),
            Ok(None) => return Ok(Err(Lack::Absent)),
            Err(cause) => return Ok(Err(Lack::Unread(self.unread(&cause)))),
        };
        let listed = listed.clone();
        let folder = folder.to_owned();
        blocking(move || match verify(&bytes, &key, &listed) {
            Ok(()) => segment_folder::write(&folder, &listed.digest, &bytes).map(Ok),
            Err(flaw) => Ok(Err(Lack::Flawed(flaw))),
        })
        .await
    }
}

fn verify(bytes: &[u8], key: &PublicKey, listed: &Listed) -> Result<(), Flaw> {
    if bytes.len() as u64 != listed.bytes || signed::digest(bytes) != listed.digest {
        return Err(Flaw::Replaced);
    }
    if signed::open(bytes, Domain::Segment)?.0 != *key {
        return Err(Flaw::Misplaced);
    }
    let now = Timestamp::now();
    // There may be fewer rows than listed: those of a lane that this version lacks are passed over.
    segment::rows(bytes)?.zip(1..).try_for_each(|(row, count)| {
        if count > listed.rows {
            return Err(Flaw::TooLarge);
        }
        let is_future = row?.times().any(|time| time.duration_since(now) > MAX_SKEW);
        if is_future { Err(Flaw::FutureDated) } else { Ok(()) }
    })
}
