//! A session: an attempt whose runner is on a pseudo-terminal in its jail, with a person at the other end.
//!
//! The attempt offers a seat, and one client takes it. Keys and the screen then pass as bytes. When that
//! client goes, however it goes, the runner is hung up on, and its work is collected as after any exit.

use std::time::Duration;

use git2::Oid;
use skep_core::mission::event::{Fact, Failure};
use skep_core::redact::Redactor;
use skep_core::secret::Secret;
use skep_core::terminal::{Legible, inert_line};
use skep_core::untrusted::Untrusted;
use skep_core::{Error, Result};
use skep_proto::v1::Output;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::watchdog::Watchdog;
use crate::mission::job::Job;
use crate::mission::store::capture::Capture;
use crate::mission::store::terminal_slot::{Client, Viewer};
use crate::runner::Runner;

/// How long a seat is offered. Whoever follows the mission takes it at once.
const PATIENCE: Duration = Duration::from_secs(15);
/// The status of a program that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

const HUNG_UP: &str = "the session's terminal was lost or left, so the work may be unfinished";

/// With nobody to take the seat, the mission pauses, as it does for want of a key.
pub(crate) async fn await_client(job: &Job) -> Result<Client> {
    let id = &job.mission.id;
    let (terminal_slot, mut taken) = mpsc::channel(1);
    job.store.live.update(id, |live| live.terminal_slot = Some(terminal_slot));
    let client = job.stop.run_until_cancelled(tokio::time::timeout(PATIENCE, taken.recv())).await;
    job.store.live.update(id, |live| live.terminal_slot = None);
    let client = client.and_then(Result::ok).flatten().ok_or_else(|| {
        Error::missing_secret("the session has no terminal")
            .hint(format!("run `skep resume {id}` on one; the work so far is kept"))
    })?;
    job.recorder(client.principal.clone(), || ()).record(Fact::Attended).await?;
    Ok(client)
}

/// Shows the screen as it is, and keeps its text: an agent's as its transcript, a command's in the log.
/// Gives whether the client went first, and the end of that text.
pub(crate) async fn mirror(
    job: &Job,
    viewer: Viewer,
    (runner, phase): (&dyn Runner, &str),
    log: Capture,
    watchdog: &Watchdog,
    mut printed: mpsc::Receiver<Output>,
    halt: &CancellationToken,
) -> Result<(bool, Untrusted)> {
    let mut kept =
        if runner.program().is_some() { job.progress().capture("transcript", phase)? } else { log };
    let passed = job.jail_context.passed()?.into_iter().map(|(name, value)| (name, Secret::new(value)));
    let mut legible = Legible::default();
    let mut fragments = Redactor::new(passed)?.fragments();
    while let Some(Output { data, .. }) = printed.recv().await {
        watchdog.beat();
        // A client that has stopped reading must not keep the work from being collected.
        tokio::select! {
            biased;
            _ = viewer.sender.send(data.clone()) => {}
            () = viewer.gone.cancelled() => {}
            () = halt.cancelled() => {}
        }
        kept.push(&fragments.push(legible.push(&data).as_bytes()), false);
    }
    kept.push(&fragments.finish(), false);
    Ok((viewer.gone.is_cancelled(), kept.finish()?))
}

/// A shell exits as its last command did, so a status fails a session only if there is no work to check.
/// Also gives the notes.
pub(crate) async fn finish_session(
    job: &Job,
    number: usize,
    name: &str,
    (code, hung_up): (i32, bool),
    tree: Option<Oid>,
    output: &Untrusted,
) -> Result<(Option<Failure>, Vec<String>)> {
    if hung_up || code == 0 || code == INTERRUPTED {
        return Ok((None, hung_up.then(|| HUNG_UP.to_owned()).into_iter().collect()));
    }
    let from = job.mission.tasks[number].from.clone();
    let exited = format!("{name} exited with status {code}");
    let before = job.in_store(move |store| store.tree_of(&from)).await?;
    if tree.is_some_and(|tree| tree != before) {
        return Ok((None, vec![exited]));
    }
    let last = output.raw().lines().next_back().map(|line| format!(": {}", inert_line(line, 200)));
    Ok((Some(Failure::of(&(exited + &last.unwrap_or_default()))), Vec::new()))
}
