//! A call that waits for a person. It lives in memory, and ends with its bee.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use skep_core::terminal::revealed;
use skep_core::{Error, Result, surely};
use skep_proto::v1;
use tokio::sync::mpsc;

use super::event::{Event, Fact};
use super::outreach::Call;
use crate::Brain;
use crate::tools::upstream::{CallStage, ToolFact};

pub struct Held {
    pub task: usize,
    pub tool: String,
    /// The arguments, for a person to read.
    pub shown: String,
    arguments_sha256: String,
    decide: mpsc::Sender<bool>,
}

/// Takes the call off the board, however the wait ends.
struct Posted<'a>(&'a Call, u32);

impl Drop for Posted<'_> {
    fn drop(&mut self) {
        let drive = &self.0.drive;
        drive.brain.live.update(&drive.mission.id, |live| drop(live.calls.remove(&self.1)));
    }
}

impl Call {
    pub async fn await_approval(&self, arguments: &Value, patience: Duration) -> Result<()> {
        let drive = &self.drive;
        let number = self.record(CallStage::Held).await?.tally.held;
        let (decide, mut decided) = mpsc::channel(1);
        let shown = revealed(&drive.outfit.redactor.text(&format!("{arguments:#}")));
        let held = Held {
            task: self.task,
            tool: self.tool.clone(),
            shown,
            arguments_sha256: self.arguments_sha256.clone(),
            decide,
        };
        drive.brain.live.update(&drive.mission.id, |live| drop(live.calls.insert(number, Arc::new(held))));
        let posted = Posted(self, number);
        let decision = tokio::time::timeout(patience, decided.recv()).await;
        drop(posted);
        match decision {
            Ok(Some(true)) => Ok(()),
            Ok(Some(false)) => Err(Error::failed("a person has refused this call: go on without it")),
            _ => self.refuse("unapproved", "nobody approved this call in time: go on without it").await,
        }
    }
}

impl Brain {
    pub async fn decide_call(
        self: Arc<Self>,
        principal: String,
        id: String,
        call: u32,
        approved: bool,
    ) -> Result<v1::Mission> {
        surely(async move {
            let mut taken = None;
            self.live.update(&id, |live| taken = live.calls.remove(&call));
            let held = taken.ok_or_else(|| {
                Error::failed(format!("mission {id} has no call {call} that waits"))
                    .hint(format!("`skep show {id}` lists those that do"))
            })?;
            let tool = held.tool.clone();
            let arguments_sha256 = held.arguments_sha256.clone();
            let fact =
                ToolFact::Call { tool, arguments_sha256, stage: CallStage::Decided { call, approved } };
            self.transition(&id, &principal, Event::Fact(Some(held.task), Fact::Tool(fact))).await?;
            held.decide.try_send(approved).map_err(|_| {
                Error::failed(format!("the bee has stopped waiting for call {call}, so it was not made"))
            })?;
            self.show(&id).await
        })
        .await
    }

    /// A person approves a call by its number, so that they approve the one that they read.
    pub(super) fn require_no_call(&self, id: &str) -> Result<()> {
        self.live.get(id).calls.first_key_value().map_or(Ok(()), |(call, held)| {
            Err(Error::usage(format!("mission {id} is running, and its call {call} of {} waits", held.tool))
                .hint(format!("read it with `skep show {id}`, then add --call {call}")))
        })
    }
}
