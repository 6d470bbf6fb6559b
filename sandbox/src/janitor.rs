//! Kills the jails that were still starting when this process died.
//!
//! bwrap's child waits for a signal from bwrap before it asks to die with it. If bwrap is killed in
//! between, the child waits for ever. So every bwrap starts in the process group of a shell that
//! does nothing but wait for this process to go, and then kills its group.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, PoisonError};

static JANITOR: Mutex<Option<Child>> = Mutex::new(None);

/// The process group to start a jail in. It also keeps a terminal's Ctrl-C away from bwrap.
pub(crate) fn group() -> io::Result<i32> {
    let mut slot = JANITOR.lock().unwrap_or_else(PoisonError::into_inner);
    slot.take_if(|janitor| !matches!(janitor.try_wait(), Ok(None)));
    let janitor = match &mut *slot {
        Some(janitor) => janitor,
        empty => {
            // Nothing is ever written to its input, which closes when this process ends.
            let mut shell = Command::new("/bin/sh");
            shell
                .args(["-c", "read -r _; kill -9 0", "skep-janitor"])
                .env_clear()
                .current_dir("/")
                .process_group(0);
            empty.insert(shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?)
        }
    };
    Ok(janitor.id().cast_signed())
}
