//! The part of a task's work that is not in its commit.

use serde::{Deserialize, Serialize};
use skep_core::redact::Redactor;
use skep_core::terminal::inert_line;
use skep_core::{Result, scan};
use skep_git::Store;
use skep_git::intake::Round;
use skep_proto::v1::AsideSource;

const MAX_NAME_CHARS: usize = 60;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Remainder {
    pub aside: Vec<Aside>,
    /// Each line names something that only a workspace holds, and says why.
    pub left_out: Vec<String>,
}

/// Work that is in the mission's store, and that only `skep take` makes a branch of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Aside {
    /// It is fit to end a branch's name, and no other of the task's has it.
    pub name: String,
    pub commit: String,
    pub kind: AsideKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AsideKind {
    /// A branch, a stash, a worktree or a clone in the jail.
    Git,
    /// What a command had written when it was stopped, and made to start over.
    Interrupted,
    /// A worktree or a clone that ended with the jail that has this id.
    Temporary(String),
    /// What was written in the folders that `setup` made.
    Setup,
    /// The task's work before it met a conflict. It goes once the task has landed.
    Conflicted,
    /// The other version of some files that a restart of the machine may have cut short.
    Doubtful,
    /// Edits inside the submodule at this path.
    Submodule(String),
}

/// Leaves only what every branch's name may hold.
pub fn plain_name(text: &str) -> String {
    let words =
        text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_').filter(|word| !word.is_empty());
    let name: String = Vec::from_iter(words).join("-").chars().take(MAX_NAME_CHARS).collect();
    if name.is_empty() { "branch".to_owned() } else { name }
}

impl Remainder {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn set_aside(&mut self, name: &str, commit: String, kind: AsideKind) {
        if self.aside.iter().any(|known| known.commit == commit) {
            return;
        }
        let plain = plain_name(name);
        let mut name = plain.clone();
        for number in 2.. {
            if self.aside.iter().all(|known| known.name != name) {
                break;
            }
            name = format!("{plain}-{number}");
        }
        self.aside.push(Aside { name, commit, kind });
    }

    /// Adds what a round has beside its tree, and drops whatever that tree holds too. `from` is the commit
    /// that the task builds on.
    pub fn with(mut self, store: &Store, round: &Round, from: &str, redactor: &Redactor) -> Result<Self> {
        for aside in &round.aside {
            let name = scan::mask(redactor, &aside.name);
            let mut parent = aside.base.map(|base| base.to_string());
            let kind = match aside.source {
                None => AsideKind::Submodule(name.clone()),
                Some(AsideSource::Unspecified) => AsideKind::Git,
                Some(AsideSource::Temporary) => AsideKind::Temporary(round.jail.clone()),
                Some(AsideSource::Setup) => AsideKind::Setup,
            };
            // What an earlier attempt built may have been refused, and must not become history unseen.
            if aside.source.is_some() && !parent.as_ref().is_some_and(|base| store.descends(from, base)) {
                parent = Some(from.to_owned());
            }
            self.set_aside(&name, store.checkpoint(parent.as_deref(), aside.tree)?, kind);
        }
        let mut apart = Vec::new();
        for aside in self.aside {
            let is_submodule = matches!(aside.kind, AsideKind::Submodule(_));
            if is_submodule || !store.holds_changes_of(round.tree, &aside.commit)? {
                apart.push(aside);
            }
        }
        self.aside = apart;
        let lines = round.left_out.iter().chain(&round.left_out_aside);
        self.left_out.extend(lines.map(|line| scan::mask(redactor, line)));
        Ok(self)
    }

    /// What the report of the mission `id` says of it.
    pub fn notes(&self, id: &str) -> Vec<String> {
        let aside = self.aside.iter().map(|aside| {
            let what = match &aside.kind {
                AsideKind::Setup => {
                    "what was written in the folders that setup made is not included".to_owned()
                }
                AsideKind::Conflicted => "the work as it was before its conflict is kept".to_owned(),
                AsideKind::Doubtful => {
                    "the restart of the machine may have cut some files short, so their other version is kept"
                        .to_owned()
                }
                AsideKind::Git | AsideKind::Temporary(_) => {
                    format!("the work that git held as {} is not included", aside.name)
                }
                AsideKind::Interrupted => {
                    "what the command wrote before it started over is not included".to_owned()
                }
                AsideKind::Submodule(path) => {
                    format!("changes inside the submodule {} are not included", inert_line(path, 100))
                }
            };
            format!("{what}; `skep take {id}` makes a branch of that")
        });
        aside.chain(self.left_out.iter().map(|line| format!("left out: {line}"))).collect()
    }
}
