//! Follows a mission until it stops, and turns Ctrl-C into a cancellation.

use skep_core::error::Context;
use skep_core::mission::status::{ShownStatus, Status};
use skep_core::terminal::inert_line;
use skep_core::{Error, Result};
use skep_proto::v1::Mission;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::connect::{Brain, Remote, named};
use crate::live::Live;
use crate::output::{DONE, FAILED, Output, WAITING, tell};
use crate::report;
use crate::session::SessionTerminal;

pub fn interrupts() -> Result<Signal> {
    signal(SignalKind::interrupt()).context("listen for Ctrl-C")
}

pub async fn begun(
    brain: &mut Brain,
    mission: Mission,
    detach: bool,
    interrupts: Signal,
    output: Output,
) -> Result<u8> {
    let model = mission.model.as_ref().map(|model| format!(" with {model}")).unwrap_or_default();
    tell(&inert_line(
        format!("mission {}: {}{model}, from {:.12}", mission.id, mission.runner, mission.base),
        300,
    ));
    let mut live = Live::new();
    live.tell_notes(&mission);
    if detach {
        drop(live);
        tell(&format!("follow it with: skep watch {}", mission.id));
        return output.result(&mission, || format!("{}\n", mission.id));
    }
    follow(brain, &mission.id, live, Some(interrupts), output).await
}

/// With `interrupts`, Ctrl-C cancels the mission, and a session gets this terminal. Without, it only stops the watching.
pub async fn follow(
    brain: &mut Brain,
    id: &str,
    mut live: Live,
    mut interrupts: Option<Signal>,
    output: Output,
) -> Result<u8> {
    let mut views = brain.watch(named(id)).await.remote()?.into_inner();
    let mut last = Mission::default();
    let mut cancelling = false;
    let mut session_terminal = SessionTerminal::new(output).filter(|_| interrupts.is_some());
    loop {
        if let Some(session_terminal) = session_terminal.as_mut()
            && last.wants_terminal
            && !cancelling
        {
            // What the mission was meanwhile is no news afterwards.
            drop(views);
            live.aside(session_terminal.attend(brain, id)).await?;
            last.wants_terminal = false;
            views = brain.watch(named(id)).await.remote()?.into_inner();
        }
        tokio::select! {
            view = views.message() => match view {
                Ok(Some(view)) => live.show(std::mem::replace(&mut last, view), &last),
                Ok(None) => break,
                // A mission can outlast a token. If there is no new one, asking again says so.
                Err(status) if status.code() == tonic::Code::Unauthenticated => {
                    views = brain.watch(named(id)).await.remote()?.into_inner();
                }
                Err(status) => return Err(status).remote(),
            },
            Some(()) = async { interrupts.as_mut()?.recv().await } => {
                if std::mem::replace(&mut cancelling, true) {
                    return Err(Error::failed("interrupted").hint(format!("`skep show {id}` tells how the mission ended")));
                }
                live.say("cancelling");
                let mut brain = brain.clone();
                let request = named(id);
                // If the mission has ended meanwhile, the report says how.
                tokio::spawn(async move { brain.cancel(request).await });
            }
        }
    }
    // A person reads each note once: as progress, or else in the report.
    if output.json {
        live.tell_notes(&last);
    }
    let notes = live.untold(&last);
    drop(live);
    output.result(&last, || report::whole(&Mission { notes, ..last.clone() }))?;
    Ok(match last.known_status() {
        Some(Status::Succeeded | Status::NoChanges) => DONE,
        Some(Status::Paused | Status::AwaitingReview) => WAITING,
        _ => FAILED,
    })
}
