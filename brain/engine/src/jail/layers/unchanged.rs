//! Remembers that a large checkout has been verified, for as long as the kernel reports no change to it.
//!
//! Otherwise every workspace would cost a walk over the whole repository.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Mutex;

use super::{CHECKOUT, Content, Layer, Name};

/// A smaller checkout is quick to verify again.
const MIN_FILES: u64 = 1000;
/// The user's other programs need watches too.
const MAX_WATCHED_FOLDERS: usize = 8000;
const MAX_WATCHED_LAYERS: usize = 4;

/// The most recently verified come first.
static VERIFIED: Mutex<VecDeque<Watch>> = Mutex::new(VecDeque::new());

pub struct Watch {
    name: Name,
    events: OwnedFd,
}

pub fn is_unchanged(layer: &Layer) -> bool {
    let mut verified = skep_core::lock(&VERIFIED);
    verified.retain(|watch| rustix::io::ioctl_fionread(&watch.events) == Ok(0));
    verified.iter().any(|watch| watch.name == layer.name)
}

/// Starts to watch the checkout among `layers`. Do this before verifying it, so that no change falls in between.
pub async fn watch(layers: &[&Layer]) -> Option<Watch> {
    let is_large_checkout =
        |layer: &&&Layer| matches!(layer.content, Content::Checkout) && layer.size.files >= MIN_FILES;
    let layer = layers.iter().find(is_large_checkout)?;
    let folder = layer.folder.join(CHECKOUT);
    let events = tokio::task::spawn_blocking(move || watch_folders(&folder)).await.ok()?.ok()?;
    Some(Watch { name: layer.name.clone(), events })
}

impl Watch {
    /// Notes that its layer has been found intact.
    pub fn confirm(self) {
        let mut verified = skep_core::lock(&VERIFIED);
        verified.retain(|watch| watch.name != self.name);
        verified.push_front(self);
        verified.truncate(MAX_WATCHED_LAYERS);
    }
}

/// No jail has ever been able to write `top`.
fn watch_folders(top: &Path) -> io::Result<OwnedFd> {
    use rustix::fs::inotify::{self, CreateFlags, WatchFlags as On};

    let changes =
        On::MODIFY | On::ATTRIB | On::CREATE | On::DELETE | On::MOVE | On::DELETE_SELF | On::MOVE_SELF;
    let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
    let folders = walkdir::WalkDir::new(top).into_iter().filter_entry(|entry| entry.file_type().is_dir());
    for (number, folder) in folders.enumerate() {
        if number == MAX_WATCHED_FOLDERS {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        inotify::add_watch(&events, folder?.path(), changes | On::DONT_FOLLOW)?;
    }
    Ok(events)
}
