//! `skep session`: carries keys to a pseudo-terminal in the jail, and its screen back through a filter.
//! The terminal itself never enters the jail.

mod escape;
mod tty;

use skep_core::error::Context;
use skep_core::{Error, Result};
use skep_proto::v1::session_input::Part;
use skep_proto::v1::{SessionInput, SessionStart};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_stream::wrappers::UnboundedReceiverStream;

use self::escape::Escape;
use self::tty::Tty;
use crate::arguments::Run;
use crate::connect::{Brain, Remote};
use crate::output::{Output, tell};

/// Refuses, before any mission exists, a session that could not be held.
pub fn require(run: &Run, output: Output) -> Result<()> {
    if run.detach || run.directive.as_deref() == Some("-") {
        return Err(Error::usage("a session needs this terminal, so it takes neither --detach nor -")
            .hint("use `skep run` for unattended work"));
    }
    if !Tty::is_there(output) {
        return Err(Error::usage("a session needs a terminal for its input and its output")
            .hint("use `skep run` in a script, or `ssh -t` from another machine"));
    }
    Ok(())
}

/// The signals that end this program, which must first give the terminal back.
struct Endings([(SignalKind, Signal); 3]);

impl Endings {
    fn new() -> Result<Self> {
        let listen = |kind| signal(kind).map(|signal| (kind, signal)).context("listen for signals");
        Ok(Self([
            listen(SignalKind::hangup())?,
            listen(SignalKind::terminate())?,
            listen(SignalKind::quit())?,
        ]))
    }

    /// The status that a shell gives for the signal.
    async fn next(&mut self) -> i32 {
        let [(hangup, first), (terminate, second), (quit, third)] = &mut self.0;
        let kind = tokio::select! {
            _ = first.recv() => hangup,
            _ = second.recv() => terminate,
            _ = third.recv() => quit,
        };
        128 + kind.as_raw_value()
    }
}

/// This terminal, for a mission that may want it any number of times.
pub struct SessionTerminal {
    output: Output,
    /// A signal that was once listened for no longer ends the program by itself.
    watchdog: Option<JoinHandle<()>>,
}

impl SessionTerminal {
    pub fn new(output: Output) -> Option<Self> {
        Tty::is_there(output).then_some(Self { output, watchdog: None })
    }

    /// Returns, with the terminal as it was, once the runner has ended or has been hung up on.
    pub async fn attend(&mut self, brain: &mut Brain, id: &str) -> Result<()> {
        let mut endings = Endings::new()?;
        self.watchdog.take().inspect(JoinHandle::abort);
        tell("the session begins; Ctrl-] three times hangs up, and keeps the work");
        let mut tty = Tty::take(self.output)?;
        let carried = tokio::select! {
            carried = carry(brain, id, &mut tty) => carried,
            status = endings.next() => Ok(Some(status)),
        };
        tty.give_back().await;
        match carried {
            Ok(Some(status)) => {
                tell(&format!("the work goes on to its checks; follow it with: skep watch {id}"));
                std::process::exit(status);
            }
            Ok(None) => {}
            Err(error) => return Err(error),
        }
        self.watchdog = Some(tokio::spawn(async move { std::process::exit(endings.next().await) }));
        Ok(())
    }
}

/// Gives a status if this program is to exit. Returning ends the call, which is a hang-up.
async fn carry(brain: &mut Brain, id: &str, tty: &mut Tty) -> Result<Option<i32>> {
    let listen = |kind| signal(kind).context("listen for signals");
    let mut resized = listen(SignalKind::window_change())?;
    let mut interrupted = listen(SignalKind::interrupt())?;
    // A paste that the program is slow to read must not keep its screen from being drawn.
    let (sender, input) = mpsc::unbounded_channel();
    let send = |part| drop(sender.send(SessionInput { part: Some(part) }));
    let [term, colorterm] = ["TERM", "COLORTERM"].map(|name| std::env::var(name).unwrap_or_default());
    send(Part::Start(SessionStart { id: id.to_owned(), size: Some(tty.size()), term, colorterm }));
    let mut screen = brain.session(UnboundedReceiverStream::new(input)).await.remote()?.into_inner();
    let mut escape = Escape::default();
    let lost = Some(128 + SignalKind::hangup().as_raw_value());
    let cut =
        |error| Error { hint: Some(format!("`skep watch {id}` tells what became of the work")), ..error };
    loop {
        tokio::select! {
            biased;
            _ = resized.recv() => send(Part::Size(tty.size())),
            _ = interrupted.recv() => return Ok(None),
            keys = tty.keys() => match keys {
                Some(keys) if escape.is_completed_by(&keys) => return Ok(None),
                Some(keys) => send(Part::Keys(keys.into())),
                None => return Ok(lost),
            },
            drawn = screen.message() => match drawn.remote().map_err(cut)? {
                Some(drawn) if tty.draw(&drawn.data).is_ok() => tokio::task::yield_now().await,
                Some(_) => return Ok(lost),
                None => return Ok(None),
            },
        }
    }
}
