//! Which missions a caller may see, steer, approve or reach into.

use skep_core::access::{Need, Role};
use skep_core::principal::{is_remote, person};
use skep_proto::v1::Mission;
use tonic::Status;

use super::{Access, denied};
use crate::auth::{NotSecond, decide};

fn not_second(id: &str, why: NotSecond) -> Status {
    let (cause, remedy) = match why {
        NotSecond::IsRequester => (format!("you asked for mission {id}"), ""),
        NotSecond::SharesMaker => (
            format!("one admin made or holds both your way in and that of whoever asked for mission {id}"),
            "; tokens count as different people's only if they were made on the brain's machine",
        ),
        NotSecond::UnnamedToken => (
            format!("your token has no name, and may belong to whoever asked for mission {id}"),
            "; a token that approves needs its holder's name",
        ),
        NotSecond::TokenWithoutEmail => (
            format!("your token may belong to the person who signed in and asked for mission {id}"),
            "; sign in too, or use a token whose name is your email address",
        ),
        NotSecond::NoPerson => (format!("your token names no person to approve mission {id}"), ""),
    };
    denied(
        &format!("{cause}, so someone else must approve it"),
        &format!("this brain has server.second_approver on{remedy}"),
    )
}

impl Access {
    /// The whole id of one of the caller's missions.
    pub async fn mission(&self, typed: &str) -> Result<String, Status> {
        Ok(self.brain.views.resolve_within(self.scopes.clone(), typed).await?)
    }

    /// For whatever starts a mission's bees again or tells them what to do. The brain's own user can
    /// grant more than a remote caller could ask for, and such a mission stays theirs.
    pub async fn mission_to_steer(&self, typed: &str) -> Result<String, Status> {
        let id = self.mission(typed).await?;
        if self.is_own_user() {
            return Ok(id);
        }
        self.require_uploader(&id).await?;
        let Some((grant, keys)) = self.brain.views.own_users_grant(&id).await? else {
            return self.require_within_ceiling(&id).await.map(|()| id);
        };
        let is_plain = grant.mounts.is_empty() && grant.variables.is_empty();
        if is_plain && self.could_ask_for(grant, keys).await?.is_ok() {
            return Ok(id);
        }
        Err(denied(
            &format!("mission {id} has mounts, variables, hosts or tools that a remote caller can't ask for"),
            "only the brain's own user can retry, resume or answer it",
        ))
    }

    /// The ceiling may have been lowered since a remote caller started the mission.
    async fn require_within_ceiling(&self, id: &str) -> Result<(), Status> {
        let (grant, keys) = self.brain.views.grant_of(id).await?;
        self.could_ask_for(grant, keys).await?
    }

    /// For whatever would show a mission's files, or have its bees do so.
    pub async fn require_uploader(&self, id: &str) -> Result<(), Status> {
        match self.brain.views.show(id).await?.uploaded_by {
            Some(uploader) if !self.is_own_user() && uploader != person(&self.principal.name) => Err(denied(
                &format!("mission {id} began from commits that someone else uploaded"),
                &format!("only they can fetch or steer it; `skep diff {id}` shows its change"),
            )),
            _ => Ok(()),
        }
    }

    /// For whatever lets a mission's work go ahead on a person's word.
    pub async fn mission_to_approve(&self, typed: &str) -> Result<String, Status> {
        let id = self.mission(typed).await?;
        let Mission { requester, continued_by, widened_by, awaits, .. } = self.brain.views.show(&id).await?;
        // Approving finished work starts no bee. A plan, a call and a closed finding can.
        let is_finished = matches!(awaits.as_deref(), Some("commit" | "criteria"));
        if !is_finished && !self.is_own_user() && is_remote(&requester) {
            self.require_within_ceiling(&id).await?;
        }
        if !self.brain.config.get()?.server.second_approver {
            return Ok(id);
        }
        let requesters = [vec![requester], continued_by, widened_by].concat();
        match self.brain.auth.why_not_second(&self.principal, requesters).await? {
            Some(why) => Err(not_second(&id, why)),
            None => Ok(id),
        }
    }

    /// Dropping work can't be undone, so it is for whoever asked for that work, or an admin.
    pub async fn mission_to_drop(&self, typed: &str) -> Result<String, Status> {
        if self.is_own_user() || decide(&self.principal, Need::All(Role::Admin)).is_ok() {
            return self.mission(typed).await;
        }
        self.mission(typed).await?;
        self.own_mission(typed).await.map_err(|_| {
            denied(
                "this mission is someone else's",
                "only whoever asked for a mission, or an admin, can drop its work",
            )
        })
    }

    /// For a way into a mission's jail, which may have mounts and variables that no remote caller could ask for.
    pub async fn own_mission(&self, typed: &str) -> Result<String, Status> {
        let id = self.mission(typed).await?;
        if !self.is_local()
            && person(&self.brain.views.show(&id).await?.requester) != person(&self.principal.name)
        {
            return Err(denied(
                &format!("mission {id} is someone else's session or run"),
                "only whoever asked for a mission can reach into its jail",
            ));
        }
        Ok(id)
    }
}
