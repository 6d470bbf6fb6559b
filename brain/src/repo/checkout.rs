//! Writes a fresh workspace. The brain does this before any bee has seen the folder.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use git2::Index;
use git2::build::CheckoutBuilder;

use super::{Protection, SUBMODULE, Store, tree};
use crate::error::Context;
use crate::jail::Limits;
use crate::{Error, Result};

/// Where a jail sees its mission's objects.
pub const OBJECTS: &str = "/skep/objects";
const CHECK_OUT: &str = "check out the workspace";

/// The files change owner after the index is written, so git must not compare owners or change times.
const CONFIG: &str = "[core]
\trepositoryformatversion = 0
\tfilemode = true
\tcheckStat = minimal
\ttrustctime = false
[gc]
\tauto = 0
[user]
\tname = Skep bee
\temail = bee@localhost
";

impl Store {
    /// Checks `commit` out into the empty folder `workspace`, with the submodules that the store has.
    pub fn check_out(&self, commit: &str, workspace: &Path, limits: &Limits) -> Result<()> {
        let odb = self.repo.odb().context(CHECK_OUT)?;
        let cuts = fs::read_to_string(self.repo.path().join("shallow")).ok();
        let (mut pending, mut bytes, mut files) =
            (vec![(workspace.to_owned(), commit.to_owned(), cuts)], 0, 0);
        while let Some((folder, commit, cuts)) = pending.pop() {
            for leaf in tree::leaves(&self.repo, self.tree_of(&commit)?)? {
                files += 1;
                if leaf.mode != SUBMODULE {
                    bytes += odb.read_header(leaf.id).context(CHECK_OUT)?.0 as u64;
                } else if self.repo.find_commit(leaf.id).is_ok() {
                    pending.push((
                        folder.join(&leaf.path),
                        leaf.id.to_string(),
                        Some(format!("{}\n", leaf.id)),
                    ));
                }
            }
            if bytes > limits.workspace.0 || files > limits.files {
                return Err(Error::failed("the commit's files are over limits.workspace or limits.files")
                    .hint("raise them in config.toml"));
            }
            self.write_files(&commit, &folder, cuts)?;
        }
        Ok(())
    }

    fn write_files(&self, commit: &str, folder: &Path, cuts: Option<String>) -> Result<()> {
        let git = folder.join(".git");
        for inner in ["objects/info", "refs/heads", "info"] {
            fs::create_dir_all(git.join(inner)).context(CHECK_OUT)?;
        }
        let files = [
            ("HEAD", "ref: refs/heads/work\n".to_owned()),
            ("refs/heads/work", format!("{commit}\n")),
            ("config", CONFIG.to_owned()),
            ("objects/info/alternates", format!("{OBJECTS}\n")),
        ];
        for (name, content) in files.into_iter().chain(cuts.map(|cuts| ("shallow", cuts))) {
            fs::write(git.join(name), content).context(CHECK_OUT)?;
        }
        // A handle of its own, because this one takes on a working tree.
        let (mut repo, tree) = (Self::open(self.repo.path())?.repo, self.tree_of(commit)?);
        let mut write = || {
            // Attributes come from the index alone, as they do for the guard. A `.gitattributes` in the
            // working tree would be read too, and may say something else once it has been converted.
            // So the working tree is an empty folder, and the files go to another.
            repo.set_workdir(&git.join("info"), false)?;
            let mut index = Index::open(&git.join("index"))?;
            repo.set_index(&mut index)?;
            index.read_tree(&repo.find_tree(tree)?)?;
            repo.checkout_tree(
                repo.find_tree(tree)?.as_object(),
                Some(CheckoutBuilder::new().force().refresh(false).target_dir(folder)),
            )
        };
        write().context(CHECK_OUT)
    }

    /// The paths of `commit` to mount read-only while it is checked.
    pub fn protected_paths(&self, commit: &str, protection: &Protection) -> Result<BTreeSet<PathBuf>> {
        Ok(protection.cover(&tree::leaves(&self.repo, self.tree_of(commit)?)?))
    }
}
