//! Writes a line to the log when a mission begins, waits or ends.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use skep_core::redact::Redactor;
use skep_core::{Result, blocking};
use skep_engine::instance::Instance;
use skep_engine::ledger::Snapshot;

use super::lifecycle::{Line, Screen};
use super::{STRIDE, Wakeup};
use crate::config::telemetry::Sensitivity;

/// What the manual shows as these lines' target, and so what a log's reader may pick them by.
const TARGET: &str = "skep_brain::telemetry::narrator";

pub(crate) async fn log_missions(
    instance: Arc<Instance>,
    mut told: u64,
    redactor: Redactor,
    mut wakeup: Wakeup,
) {
    let screen = Screen { ceiling: Sensitivity::Internal, redactor };
    while wakeup.ring(Duration::MAX).await {
        let instance = Arc::clone(&instance);
        let screen = screen.clone();
        match blocking(move || catch_up(&instance, &screen, told)).await {
            Ok(last) => told = last,
            Err(error) => tracing::warn!("{error}"),
        }
    }
}

fn catch_up(instance: &Instance, screen: &Screen, told: u64) -> Result<u64> {
    let ledger = Snapshot::take(&instance.home)?;
    let last = ledger.last_but(&[])?;
    for first in (told + 1..=last).step_by(STRIDE as usize) {
        screen.lines(&ledger, &(first..=last.min(first + STRIDE - 1)))?.iter().for_each(tell);
    }
    Ok(last)
}

fn tell(Line { event, fields, .. }: &Line) {
    let text = |name| fields.get(name).and_then(Value::as_str);
    let count = |name| fields.get(name)?.as_u64();
    let mission = text("mission");
    let principal = text("principal");
    let repo = text("repo");
    let status = text("status");
    if event.starts_with("mission.") {
        tracing::info!(target: TARGET, mission, principal, repo, status, duration_ms = count("duration_ms"), "{event}");
    } else {
        let task = text("task");
        let outcome = text("outcome");
        let purpose = text("purpose");
        tracing::debug!(target: TARGET,
            mission,
            principal,
            task,
            outcome,
            purpose,
            exit_code = count("exit_code"),
            "{event}"
        );
    }
}
