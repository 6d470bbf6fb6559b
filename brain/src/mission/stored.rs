//! How a mission lies in the ledger: one row, and one more for each task and finding.
//!
//! An event writes only the parts that it changed, and reads none if the mission is in memory. So its
//! cost does not grow with the graph.

use std::sync::{Arc, Mutex};

use hashlink::LruCache;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::state::{FORMAT, Mission};
use crate::error::Context;
use crate::ledger::{Entry, Record, Stored};
use crate::{Error, Result, lock};

const TASK: &str = "task";
const FINDING: &str = "finding";
const REMEMBERED: usize = 256;
const STORE: &str = "store the mission";

/// Missions as they were last saved, each with the hash of that event. A transaction that is rolled back
/// leaves a hash which the ledger does not have.
#[derive(Clone)]
pub struct Memory(Arc<Mutex<LruCache<String, (String, Mission)>>>);

impl Default for Memory {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(LruCache::new(REMEMBERED))))
    }
}

impl Memory {
    pub fn load(&self, entry: &Entry<'_>, id: &str) -> Result<Mission> {
        let revision = entry.mission_revision(id)?;
        let mut known = lock(&self.0);
        match known.get(id).filter(|(saved, _)| Some(saved) == revision.as_ref()) {
            Some((_, mission)) => Ok(mission.clone()),
            None => parse(
                id,
                &entry.mission(id)?.ok_or_else(|| Error::usage(format!("there is no mission {id}")))?,
            ),
        }
    }

    /// `before` is the mission as the ledger has it.
    pub fn save(
        &self,
        entry: &mut Entry<'_>,
        before: Option<&Mission>,
        mission: &mut Mission,
        mut record: Record,
    ) -> Result<()> {
        put_parts(entry, &mission.id, TASK, before.map_or(&[], |it| &it.tasks), &mission.tasks)?;
        put_parts(entry, &mission.id, FINDING, before.map_or(&[], |it| &it.findings), &mission.findings)?;
        record.data["status"] = mission.status.name().into();
        let (state, record) = (
            serde_json::to_string(mission).context(STORE)?,
            Record { mission: Some(mission.id.clone()), ..record },
        );
        let revision = entry.put_mission(mission.has_work(), &state, record)?;
        let mut known = lock(&self.0);
        if mission.has_work() {
            known.insert(mission.id.clone(), (revision, mission.clone()));
        } else {
            known.remove(&mission.id);
        }
        Ok(())
    }
}

fn put_parts<T: Serialize>(
    entry: &mut Entry<'_>,
    id: &str,
    kind: &str,
    before: &[Arc<T>],
    now: &[Arc<T>],
) -> Result<()> {
    let is_changed =
        |(number, part): &(usize, &Arc<T>)| before.get(*number).is_none_or(|old| !Arc::ptr_eq(old, part));
    for (number, part) in now.iter().enumerate().filter(is_changed) {
        entry.put_part(id, kind, number, &serde_json::to_string(&**part).context(STORE)?)?;
    }
    Ok(())
}

#[derive(Deserialize)]
struct Versioned {
    format: u32,
}

pub fn parse(id: &str, stored: &Stored) -> Result<Mission> {
    let step = format!("read mission {id}");
    let format = serde_json::from_str::<Versioned>(&stored.state).context(&step)?.format;
    if format > FORMAT {
        return Err(Error::failed(format!("mission {id} was written by a newer Skep")).hint("upgrade"));
    }
    if format < FORMAT {
        return Err(Error::failed(format!(
            "mission {id} was written by a build of Skep from before its first release"
        )));
    }
    let mut mission: Mission = serde_json::from_str(&stored.state).context(&step)?;
    mission.requester.clone_from(&stored.requester);
    mission.tasks = parts(stored, TASK).context(&step)?;
    mission.findings = parts(stored, FINDING).context(&step)?;
    Ok(mission)
}

fn parts<T: DeserializeOwned>(stored: &Stored, kind: &str) -> serde_json::Result<Vec<Arc<T>>> {
    let these = stored.parts.iter().filter(|(its, _)| its == kind);
    these.map(|(_, state)| serde_json::from_str(state).map(Arc::new)).collect()
}
