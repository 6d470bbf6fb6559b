//! A session: an attempt whose runner is on a pseudo-terminal in its jail, with a person at the other end.
//!
//! The attempt offers a seat, and one client takes it. Keys and the screen then pass as bytes. When that
//! client goes, however it goes, the runner is hung up on, and its work is collected as after any exit.

use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{BoxStream, StreamExt};
use git2::Oid;
use skep_core::redact::Redactor;
use skep_core::secret::Secret;
use skep_core::terminal::{Legible, inert_line};
use skep_core::untrusted::Untrusted;
use skep_core::{Error, Result};
use skep_proto::v1::session_input::Part;
use skep_proto::v1::{Order, Output, SessionStart, WindowSize};
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::{ReceiverStream, WatchStream};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::capture::Capture;
use super::drive::Drive;
use super::event::{Fact, Failure};
use super::task::{Duty, TaskPlan};
use super::vigil::Pulse;
use crate::Brain;
use crate::runner::{Runner, Runners};

const DEFAULT_TIMEOUT_MS: u64 = 24 * 3600 * 1000;
/// How long a seat is offered. Whoever follows the mission takes it at once.
const PATIENCE: Duration = Duration::from_secs(15);
/// A first prompt is one argument, and Linux takes 128 KiB of that.
const MAX_PROMPT_BYTES: usize = 120 * 1024;
/// The status of a program that Ctrl-C ended.
const INTERRUPTED: i32 = 130;
const MAX_NAME_BYTES: usize = 64;
const USUAL_TERM: &str = "xterm-256color";
const USUAL_SIZE: WindowSize = WindowSize { rows: 24, columns: 80 };

const HUNG_UP: &str = "the session's terminal was lost or left, so the work may be unfinished";

/// Where an attempt waits for its client.
pub type Seat = mpsc::Sender<Client>;

/// A person's terminal, as the brain has it.
pub struct Client {
    principal: String,
    /// `TERM` and its like.
    pub variables: Vec<(String, String)>,
    pub keys: BoxStream<'static, Bytes>,
    pub window: Window,
    pub screen: Viewer,
}

/// The first size and the later ones, whose end is a hang-up.
pub type Window = (WindowSize, BoxStream<'static, WindowSize>);

pub struct Viewer {
    sender: mpsc::Sender<Bytes>,
    gone: CancellationToken,
    /// Dropping it tells the client's call that the runner has ended.
    _seated: DropGuard,
}

/// Fills in what differs for a session, and refuses what one can't be.
pub fn prepare(order: &mut Order) -> Result<()> {
    if !order.session {
        return Ok(());
    }
    if order.plan || order.tasks.len() > 1 {
        return Err(one_runner());
    }
    require_short(order.directive.as_deref().unwrap_or_default())?;
    order.timeout_ms.get_or_insert(DEFAULT_TIMEOUT_MS);
    if order.tasks.iter().map(|task| &task.command).chain([&order.command]).any(|words| !words.is_empty()) {
        if order.follow == Some(true) {
            return Err(Error::usage("--follow would run the session's command again, with nobody at it")
                .hint("leave it out, or hold the session with an agent"));
        }
        order.follow = Some(false);
    }
    Ok(())
}

/// Makes a session's one task interactive. The tasks that are added later run unattended.
pub fn cast(runners: &Runners, order: &Order, mut tasks: Vec<TaskPlan>) -> Result<Vec<TaskPlan>> {
    if !order.session {
        return Ok(tasks);
    }
    let [task] = &mut tasks[..] else { return Err(one_runner()) };
    if task.crew.duty != Duty::Writes {
        return Err(Error::usage(format!("the role {} keeps no changes", task.crew.role))
            .hint("leave the session's task a builder's"));
    }
    let runner = runners.named(&task.crew.runner)?;
    runner.interface(&[], None, None).ok_or_else(|| no_interface(runner.name()))?;
    let own = order.tasks.first();
    task.interactive = true;
    task.crew.attempts = own.and_then(|it| it.attempts).or(order.attempts).unwrap_or(1);
    task.crew.silence_ms = own.and_then(|it| it.silence_ms).or(order.silence_ms);
    Ok(tasks)
}

fn one_runner() -> Error {
    Error::usage("a session has one terminal, so it can have no plan, race or graph of tasks")
        .hint("use `skep run` for those")
}

pub fn no_interface(runner: &str) -> Error {
    Error::usage(format!("the runner `{runner}` has no interactive interface")).hint(
        "use Claude Code, Codex, Gemini CLI or OpenCode, or name a program, as in: skep session -- bash",
    )
}

pub fn require_short(prompt: &str) -> Result<()> {
    if prompt.len() > MAX_PROMPT_BYTES {
        return Err(Error::usage("a session's first prompt is over the limit of 120 KiB")
            .hint("put the text in a file of the repository, and name that"));
    }
    Ok(())
}

/// A terminal that does not know its size says 0.
fn known(size: Option<WindowSize>) -> WindowSize {
    size.filter(|size| size.rows > 0 && size.columns > 0).unwrap_or(USUAL_SIZE)
}

fn variables(start: &SessionStart) -> Vec<(String, String)> {
    let name = |text: &str| {
        let is_name = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.+".contains(&byte));
        (is_name && (1..=MAX_NAME_BYTES).contains(&text.len())).then(|| text.to_owned())
    };
    // A jail has only the system's descriptions, and these families are in every system's.
    let is_common = |term: &String| {
        let family = term.strip_suffix("-256color").unwrap_or(term);
        ["xterm", "screen", "tmux", "linux", "vt100", "vt220", "dumb"].contains(&family)
    };
    let term = name(&start.term).filter(is_common).unwrap_or_else(|| USUAL_TERM.to_owned());
    let colours = name(&start.colorterm).map(|colours| ("COLORTERM".to_owned(), colours));
    [("TERM".to_owned(), term)].into_iter().chain(colours).collect()
}

impl Brain {
    /// Takes the seat that the mission offers. The future carries the input until either side has gone.
    pub fn attend(
        &self,
        id: &str,
        principal: String,
        start: &SessionStart,
        mut input: BoxStream<'static, Part>,
        screen: mpsc::Sender<Bytes>,
    ) -> Result<impl Future<Output = ()> + use<>> {
        let first = known(start.size);
        let gone = CancellationToken::new();
        let over = CancellationToken::new();
        let (size, sizes) = watch::channel(first);
        let (typed, keys) = mpsc::channel(16);
        let client = Client {
            principal,
            variables: variables(start),
            keys: ReceiverStream::new(keys).boxed(),
            window: (first, WatchStream::new(sizes).boxed()),
            screen: Viewer { sender: screen.clone(), gone: gone.clone(), _seated: over.clone().drop_guard() },
        };
        let mut seat = None;
        self.live.update(id, |live| seat = live.seat.take());
        seat.and_then(|seat| seat.try_send(client).ok()).ok_or_else(|| {
            Error::failed(format!("mission {id} is not waiting for a terminal: it has one, or has gone on"))
        })?;
        Ok(async move {
            let carry = async {
                while let Some(part) = input.next().await {
                    match part {
                        Part::Keys(bytes) => drop(typed.send(bytes).await),
                        Part::Size(new) => drop(size.send_replace(known(Some(new)))),
                        Part::Start(_) => break,
                    }
                }
            };
            tokio::select! {
                biased;
                () = over.cancelled() => {}
                () = screen.closed() => gone.cancel(),
                () = carry => gone.cancel(),
            }
            drop(size);
        })
    }
}

impl Drive {
    /// With nobody to take the seat, the mission pauses, as it does for want of a key.
    pub(super) async fn await_client(&self) -> Result<Client> {
        let id = &self.mission.id;
        let (seat, mut taken) = mpsc::channel(1);
        self.brain.live.update(id, |live| live.seat = Some(seat));
        let client = self.stop.run_until_cancelled(tokio::time::timeout(PATIENCE, taken.recv())).await;
        self.brain.live.update(id, |live| live.seat = None);
        let client = client.and_then(Result::ok).flatten().ok_or_else(|| {
            Error::missing_secret("the session has no terminal")
                .hint(format!("run `skep resume {id}` on one; the work so far is kept"))
        })?;
        self.witness(client.principal.clone(), || ()).record(Fact::Attended).await?;
        Ok(client)
    }

    /// Shows the screen as it is, and keeps its text: an agent's as its transcript, a command's in the log.
    /// Gives whether the client went first, and the end of that text.
    pub(super) async fn mirror(
        &self,
        viewer: Viewer,
        (runner, phase): (&dyn Runner, &str),
        log: Capture,
        pulse: &Pulse,
        mut printed: mpsc::Receiver<Output>,
        halt: &CancellationToken,
    ) -> Result<(bool, Untrusted)> {
        let mut kept = if runner.program().is_some() { self.capture("transcript", phase)? } else { log };
        let passed = self.outfit.passed()?.into_iter().map(|(name, value)| (name, Secret::new(value)));
        let mut legible = Legible::default();
        let mut fragments = Redactor::new(passed)?.fragments();
        while let Some(Output { data, .. }) = printed.recv().await {
            pulse.beat();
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
    pub(super) async fn take_leave(
        &self,
        number: usize,
        name: &str,
        (code, hung_up): (i32, bool),
        tree: Option<Oid>,
        output: &Untrusted,
    ) -> Result<(Option<Failure>, Vec<String>)> {
        if hung_up || code == 0 || code == INTERRUPTED {
            return Ok((None, hung_up.then(|| HUNG_UP.to_owned()).into_iter().collect()));
        }
        let from = self.mission.tasks[number].from.clone();
        let exited = format!("{name} exited with status {code}");
        let before = self.in_store(move |store| store.tree_of(&from)).await?;
        if tree.is_some_and(|tree| tree != before) {
            return Ok((None, vec![exited]));
        }
        let last = output.raw().lines().next_back().map(|line| format!(": {}", inert_line(line, 200)));
        Ok((Some(Failure::of(&(exited + &last.unwrap_or_default()))), Vec::new()))
    }
}
