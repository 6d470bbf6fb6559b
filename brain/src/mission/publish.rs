//! Hands finished work over, as a local branch or a push.

use skep_core::{Error, Result};
use skep_forge::{Forge, Forges, State};
use skep_git::{Pushed, Source, Wire};

use super::drive::Drive;
use super::event::Event;
use super::state::PullPlan;

const KEPT: &str = "the commit is kept, and `skep retry ID` publishes it without running the agent again";

pub(super) fn kept(error: Error) -> Error {
    let hint = error.hint.as_ref().map_or_else(|| KEPT.to_owned(), |hint| format!("{hint}; {KEPT}"));
    Error { hint: Some(hint), ..error }
}

impl Drive {
    pub(super) async fn publish(&self, commit: String) -> Result<Event> {
        let plan = self.mission.plan.clone();
        let branch = self.mission.branch_name();
        let from = self.mission.pushed.clone();
        let Some(pull) = &plan.pull else {
            let drive = self.clone();
            let add = move |store: &_| {
                drive.source()?.move_branch(store, &plan.base, from.as_deref(), &commit, &branch)
            };
            return self.in_store(add).await.map(|()| Event::Published).map_err(kept);
        };
        self.show_phase("pushing");
        let (forge, url) = self.forge(pull).map_err(kept)?;
        if let Some(open) = &self.mission.pull
            && forge.poll(open.number).await.map_err(kept)?.state != State::Open
        {
            return Ok(Event::Overtaken);
        }
        let wire = self.wire(&forge, url).await.map_err(kept)?;
        match self
            .in_store(move |store| store.push(&wire, &branch, &plan.base, from.as_deref(), &commit))
            .await
            .map_err(kept)?
        {
            Pushed::Done => Ok(Event::Published),
            Pushed::Overtaken if self.mission.pushed.is_some() => Ok(Event::Overtaken),
            Pushed::Overtaken => {
                let error = Error::failed(format!(
                    "{} already holds someone else's commit",
                    self.mission.branch_name()
                ));
                Err(kept(error.hint("rename or delete that branch")))
            }
        }
    }

    /// Opens the repository that the mission began in, wherever it is now. It blocks.
    pub(super) fn source(&self) -> Result<Source> {
        let source = self.mission.plan.source(&self.brain.home, Some(&self.around.directory))?;
        Ok(source.seen_by(&self.around.caller))
    }

    pub(super) fn forge(&self, pull: &PullPlan) -> Result<(Forge, url::Url)> {
        // A token's file is read each time, because it may have been renewed.
        let forges = Forges::new(&self.outfit.config.forges, &[&self.around.caller, &self.brain.own])?;
        let remote = forges.locate(&pull.url)?;
        let gone = || {
            Error::usage(format!("config.toml no longer has the forge of {}", pull.url)).hint("restore it")
        };
        Ok((forges.open(&remote, self.outfit.network.client()?)?.ok_or_else(gone)?, remote.url))
    }

    pub(super) async fn wire(&self, forge: &Forge, url: url::Url) -> Result<Wire> {
        let client = self.outfit.network.client()?;
        let credential = Some(forge.git_credential().await?);
        Ok(Wire {
            url,
            client,
            credential,
            bytes_left: std::sync::Arc::new(self.outfit.jailer.limits.workspace.0.into()),
            stop: self.stop.clone(),
        })
    }
}
