//! Sends the changed files to the brain, as data.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use skep_proto::CHUNK_BYTES;
use skep_proto::v1::change::Part;
use skep_proto::v1::{Acknowledged, Change, Entry};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use crate::snapshot::Changes;
use crate::{Error, Link};

pub async fn submit(mut link: Link, workspace: &Path, changes: Changes) -> Result<(), Error> {
    let (sender, parts) = mpsc::channel(8);
    let (read, answer) =
        tokio::join!(send_all(sender, workspace, changes), link.submit(ReceiverStream::new(parts)));
    read?;
    answer?;
    Ok(())
}

async fn send_all(sender: mpsc::Sender<Change>, workspace: &Path, changes: Changes) -> io::Result<()> {
    for path in changes.deleted {
        send(&sender, Part::Delete(path.into())).await?;
    }
    for path in changes.written {
        let name = Path::new(OsStr::from_bytes(&path));
        let unread =
            |cause| io::Error::other(format!("could not read {:.200}: {cause}", name.to_string_lossy()));
        make_readable(workspace, name).map_err(unread)?;
        send_file(&sender, &workspace.join(name), path.clone()).await.map_err(unread)?;
    }
    send(&sender, Part::End(Acknowledged {})).await
}

/// A program may have shut the file, or a folder above it, even to itself.
fn make_readable(workspace: &Path, name: &Path) -> io::Result<()> {
    let mut path = PathBuf::new();
    for step in std::iter::once(workspace.as_os_str()).chain(name) {
        path.push(step);
        let meta = path.symlink_metadata()?;
        let needed = if meta.is_dir() { 0o100 } else { 0o400 };
        if meta.mode() & needed == 0 {
            fs::set_permissions(&path, Permissions::from_mode(meta.mode() | needed))?;
        }
    }
    Ok(())
}

async fn send_file(sender: &mpsc::Sender<Change>, file: &Path, path: Vec<u8>) -> io::Result<()> {
    let meta = file.symlink_metadata()?;
    let (mode, mut content): (u32, Box<dyn Read>) = if meta.is_symlink() {
        (0o120_000, Box::new(io::Cursor::new(fs::read_link(file)?.into_os_string().into_vec())))
    } else {
        (if meta.mode() & 0o100 == 0 { 0o100_644 } else { 0o100_755 }, Box::new(File::open(file)?))
    };
    send(sender, Part::Put(Entry { path: path.into(), mode, size: meta.len() })).await?;
    loop {
        let mut data = Vec::new();
        if content.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut data)? == 0 {
            return Ok(());
        }
        send(sender, Part::Data(data.into())).await?;
    }
}

async fn send(sender: &mpsc::Sender<Change>, part: Part) -> io::Result<()> {
    sender
        .send(Change { part: Some(part) })
        .await
        .map_err(|_| io::Error::other("the brain refused the changes"))
}
