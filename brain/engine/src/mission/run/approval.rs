//! A call that waits for a person. It lives in memory, and ends with its bee.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use skep_core::mission::tool_fact::CallStage;
use skep_core::terminal::revealed;
use skep_core::{Error, Result};
use tokio::sync::mpsc;

use super::upstream_tools::Call;
use crate::mission::store::live::Held;

/// Takes the call off the board, however the wait ends.
struct Posted<'a>(&'a Call, u32);

impl Drop for Posted<'_> {
    fn drop(&mut self) {
        let job = &self.0.job;
        job.store.live.update(&job.mission.id, |live| drop(live.calls.remove(&self.1)));
    }
}

impl Call {
    pub(crate) async fn await_approval(&self, arguments: &Value, patience: Duration) -> Result<()> {
        let job = &self.job;
        let number = self.record(CallStage::Held).await?.tally.held;
        let (decide, mut decided) = mpsc::channel(1);
        let shown = revealed(&job.jail_context.redactor.text(&format!("{arguments:#}")));
        let held = Held {
            task: self.task,
            tool: self.tool.clone(),
            shown,
            arguments_sha256: self.arguments_sha256.clone(),
            decide,
        };
        job.store.live.update(&job.mission.id, |live| drop(live.calls.insert(number, Arc::new(held))));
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
