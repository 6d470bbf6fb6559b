//! A mission that meets a full disk waits for `skep resume`. It uses no attempt, and no brain starts it again.

use std::fs;
use std::path::PathBuf;

use skep_core::home::Home;
use skep_core::mission::event::Event;
use skep_core::mission::state::Mission;
use skep_core::principal::Principal;
use skep_core::{Error, Result};

use super::MissionStore;

/// With less than this free, a jail's writes may have been refused.
const LEAST_FREE_BYTES: u64 = 256 * 1024;

/// An empty file needs no room. It says that the mission waits, while the ledger can't.
fn mark(home: &Home, id: &str) -> PathBuf {
    home.mission(id).join("disk-full")
}

fn reason(home: &Home, id: &str) -> String {
    let message = format!("the disk of {} is full", home.state.display());
    let hint = format!("free some space, and `skep resume {id}` goes on");
    skep_core::Error { hint: Some(hint), ..skep_core::Error::failed(message) }.to_string()
}

/// Fails if the state's disk is full. What a jail did on such a disk says nothing of the project.
pub(crate) fn require_room(home: &Home) -> Result<()> {
    let Ok(disk) = rustix::fs::statvfs(&home.state) else { return Ok(()) };
    // A file system that counts no blocks or no files reports none of them as free.
    let lacks_blocks = disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < LEAST_FREE_BYTES;
    let lacks_files = disk.f_files > 0 && disk.f_favail == 0;
    if lacks_blocks || lacks_files { Err(Error::failed("the disk is full")) } else { Ok(()) }
}

/// Call this when the mission is set to work again.
pub(crate) fn stop_waiting(home: &Home, id: &str) {
    let _ = fs::remove_file(mark(home, id));
}

impl MissionStore {
    /// Pauses a mission that is under way. The caller works under its claim.
    pub(crate) async fn wait_for_room(&self, id: &str) {
        let reason = reason(&self.instance.home, id);
        // If not even this can be made, the next brain fails to record its restart, and so waits too.
        let _ = fs::File::create(mark(&self.instance.home, id));
        match self.transition(id, &Principal::Brain, Event::Paused { reason: reason.clone() }).await {
            Ok(_) => stop_waiting(&self.instance.home, id),
            // Another of its tasks has paused it already, or a person has ended it.
            Err(_) if self.mission(id).await.is_ok_and(|it| !it.status.is_active()) => {
                stop_waiting(&self.instance.home, id)
            }
            Err(_) => self.live.stall(id, reason),
        }
    }

    /// Whether an earlier brain left the mission waiting for room, or there is none now.
    pub(crate) fn lacks_room(&self, mission: &Mission) -> bool {
        mission.status.is_active()
            && (mark(&self.instance.home, &mission.id).exists() || require_room(&self.instance.home).is_err())
    }
}
