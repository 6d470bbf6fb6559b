//! What a person at the terminal does next, when work was not accepted or a question has been answered.

use skep_core::Result;
use skep_core::mission::need::Need;
use skep_core::mission::state::Awaits;
use skep_core::mission::status::{ShownStatus, Status};
use skep_proto::v1::{ContinueRequest, Mission, MissionRequest};

use super::following::Follower;
use super::kept;
use crate::check::{Offers, question_on};
use crate::connect::Remote;
use crate::keyboard::{Keyboard, Mode};
use crate::output::{is_yes, tell, write_stderr};
use crate::server::is_remote;

impl Follower<'_> {
    /// Gives the status to exit with, which is `status` unless the person changes the outcome. It gives `None` if
    /// they have set the mission to work again.
    pub(super) async fn ask_what_next(&mut self, mission: &Mission, status: u8) -> Result<Option<u8>> {
        if !self.can_ask() {
            return Ok(Some(status));
        }
        if let Some(need) = mission.need.clone().and_then(Need::of_message)
            && !is_remote()
        {
            self.offer(&need, mission).await?;
        }
        if mission.read_only && !mission.session && mission.is_done() && mission.summary.is_some() {
            self.ask_for_follow_up(status).await
        } else if self.has_left_session && mission.has_status(Status::Failed) && mission.unpublished {
            self.ask_about_refused(mission, status).await
        } else if mission.session && Awaits::of(mission) == Some(Awaits::Tests) && self.has_left_session {
            self.ask_about_tests(mission, status).await
        } else {
            Ok(Some(status))
        }
    }

    async fn ask_about_tests(&mut self, mission: &Mission, status: u8) -> Result<Option<u8>> {
        let keyboard = Keyboard::take(Mode::Keys)?;
        tell("\nIs this change meant?\n  a  Approve it\n  g  Go back in\n  k  Keep it for later");
        let request = self.request();
        match self.choose(&keyboard, b"agk\n\x1b").await {
            Some(b'a') => {
                let commit = mission.review_commit.clone();
                let review_id = mission.review_id.clone();
                self.brain
                    .approve(MissionRequest { commit, review_id, ..request })
                    .await
                    .remote()
                    .map(|_| None)
            }
            Some(b'g') => {
                let MissionRequest { id, environment, .. } = request;
                let request = ContinueRequest { id, environment, session: true, ..Default::default() };
                self.brain.r#continue(request).await.remote().map(|_| None)
            }
            _ => Ok(Some(status)),
        }
    }

    /// `None` if a signal comes first.
    async fn unless_interrupted<T>(&mut self, typed: impl Future<Output = Option<T>>) -> Option<T> {
        tokio::select! {
            typed = typed => typed,
            Some(()) = async { self.interrupts.as_mut()?.recv().await } => None,
            Some(_) = async { Some(self.endings.as_mut()?.next().await) } => None,
        }
    }

    /// A mission keeps the files that it began with, so a yes holds for later ones.
    async fn offer(&mut self, need: &Need, mission: &Mission) -> Result<()> {
        let keyboard = Keyboard::take(Mode::Lines)?;
        write_stderr(format!("\n{} [y/N] ", question_on(need)).as_bytes())?;
        let answer = self.unless_interrupted(async { Some(keyboard.line().await) }).await;
        if answer.is_some_and(|answer| is_yes(&answer)) {
            Offers::new(self.home, &mission.repo).supply(need)?;
            tell("the next mission here will have it");
        }
        Ok(())
    }

    async fn ask_for_follow_up(&mut self, status: u8) -> Result<Option<u8>> {
        let keyboard = Keyboard::take(Mode::Lines)?;
        write_stderr(b"\nask more, or press Enter to end: ")?;
        let directive = self
            .unless_interrupted(async { Some(keyboard.line().await) })
            .await
            .filter(|line| !line.is_empty());
        if directive.is_none() {
            return Ok(Some(status));
        }
        let request = ContinueRequest {
            id: self.id.clone(),
            directive,
            environment: self.environment.clone(),
            ..Default::default()
        };
        self.brain.r#continue(request).await.remote().map(|_| None)
    }

    /// Waits for one of `keys`.
    async fn choose(&mut self, keyboard: &Keyboard, keys: &[u8]) -> Option<u8> {
        let chosen = async {
            loop {
                if let [key] = keyboard.keys().await?[..]
                    && keys.contains(&key)
                {
                    return Some(key);
                }
            }
        };
        self.unless_interrupted(chosen).await
    }

    async fn ask_about_refused(&mut self, mission: &Mission, status: u8) -> Result<Option<u8>> {
        let keyboard = Keyboard::take(Mode::Keys)?;
        let accept = match (&mission.remedy, mission.change_refused) {
            (Some(_), _) => "  a  Accept the change as it is, and check it\n",
            (None, false) => "  a  Accept it as an unchecked branch\n",
            (None, true) => "",
        };
        loop {
            tell(&format!("\nWhat now?\n  g  Go back in\n{accept}  k  Keep it for later\n  d  Drop it"));
            let request = self.request();
            match self.choose(&keyboard, if accept.is_empty() { b"gkd\n\x1b" } else { b"gakd\n\x1b" }).await {
                Some(b'g') => return self.brain.retry(request).await.remote().map(|_| None),
                Some(b'a') if mission.remedy.is_some() => {
                    let request = MissionRequest { widening: mission.remedy.clone(), ..request };
                    return self.brain.retry(request).await.remote().map(|_| None);
                }
                Some(b'a') => {
                    return kept::take_work(self.home, &mut self.brain, mission, request, self.output)
                        .await
                        .map(Some);
                }
                Some(b'd') => {
                    tell("drop the work and the conversation for good? [y/n]");
                    if self.choose(&keyboard, b"yn\n\x1b").await == Some(b'y') {
                        return kept::remove(self.home, vec![self.id.clone()], self.output)
                            .await
                            .map(|_| Some(status));
                    }
                }
                _ => return Ok(Some(status)),
            }
        }
    }
}
