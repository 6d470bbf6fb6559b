//! Keeps a jail that root starts from being root on the host.
//!
//! A user namespace only renames the user who made it, so a bee started by root would own root's
//! files. Root therefore starts bwrap as an id that no account has. That id can't walk through
//! private folders to the spec's mounts, so they are first attached where it can reach them, in a
//! mount namespace that only the starting thread has.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::CWD;
use rustix::mount::{
    MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, mount, mount_change, move_mount,
    open_tree,
};
use rustix::thread::UnshareFlags;

use crate::{Error, Mount, Overlay, step};

/// Debian and systemd both leave this id unassigned.
const UNASSIGNED_ID: u32 = 65530;
const STAGE: &str = "/run";

/// Who must own a jail's writable folders, when that is not this process's user.
pub fn host_owner() -> Option<u32> {
    rustix::process::geteuid().is_root().then_some(UNASSIGNED_ID)
}

/// Rewrites the mounts' sources to places that [`host_owner`] can reach from this thread.
pub(crate) fn stage(
    mounts: &mut [Mount],
    overlay: Option<&mut Overlay>,
    starter: Option<&mut PathBuf>,
) -> Result<(), Error> {
    let mut sources: Vec<&mut PathBuf> = mounts
        .iter_mut()
        .filter_map(|mount| match mount {
            Mount::ReadOnly { from, .. } | Mount::Writable { from, .. } => Some(from),
            _ => None,
        })
        .chain(starter)
        .collect();
    if let Some(Overlay { mounter, folder, lower }) = overlay {
        sources.extend([mounter, folder].into_iter().chain(lower));
    }
    let mut roots: Vec<PathBuf> = Vec::new();
    for source in sources.iter().map(|source| source.as_path()).collect::<BTreeSet<_>>() {
        if !roots.last().is_some_and(|root| source.starts_with(root)) && !is_reachable(source) {
            roots.push(source.to_owned());
        }
    }

    #[expect(unsafe_code)]
    // SAFETY: only unsharing the descriptor table can break other threads, and that is not asked for.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNS) }
        .map_err(step("make the mount namespace in which root gives up its identity"))?;
    // Nothing mounted from here on may show on the host.
    mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)
        .map_err(step("detach the mount namespace"))?;
    // Take hold of every source before the stage covers any of them.
    let whole =
        OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    let mut trees = Vec::new();
    for root in &roots {
        let tree = open_tree(CWD, root, whole).map_err(step(format!("open {}", root.display())))?;
        trees.push((tree, root.is_dir()));
    }
    mount("skep", STAGE, "tmpfs", MountFlags::empty(), c"mode=0755").map_err(step("mount the stage"))?;

    for (number, (root, (tree, is_folder))) in roots.iter().zip(trees).enumerate() {
        let at = Path::new(STAGE).join(number.to_string());
        if is_folder { fs::create_dir(&at) } else { fs::write(&at, "") }
            .map_err(step("make a mount point"))?;
        move_mount(tree, "", CWD, &at, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)
            .map_err(step(format!("stage {}", root.display())))?;
        for source in &mut sources {
            if let Ok(rest) = source.strip_prefix(root) {
                **source = at.components().chain(rest.components()).collect();
            }
        }
    }
    Ok(())
}

fn is_reachable(source: &Path) -> bool {
    let open_to_all = |folder: &Path| folder.metadata().is_ok_and(|meta| meta.mode() & 0o001 != 0);
    !source.starts_with(STAGE) && source.ancestors().skip(1).all(open_to_all)
}
