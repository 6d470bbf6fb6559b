//! Where a session's attempt meets the terminal of its person.

use bytes::Bytes;
use futures_util::stream::{BoxStream, StreamExt};
use skep_core::principal::Principal;
use skep_core::{Error, Result};
use skep_proto::v1::session_input::Part;
use skep_proto::v1::{SessionStart, WindowSize};
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::{ReceiverStream, WatchStream};
use tokio_util::sync::{CancellationToken, DropGuard};

const MAX_NAME_BYTES: usize = 64;

const USUAL_TERM: &str = "xterm-256color";

const USUAL_SIZE: WindowSize = WindowSize { rows: 24, columns: 80 };

/// Where an attempt waits for its client.
pub type TerminalSlot = mpsc::Sender<Client>;

/// A person's terminal, as the brain has it.
pub struct Client {
    pub principal: Principal,
    /// `TERM` and its like.
    pub variables: Vec<(String, String)>,
    pub keys: BoxStream<'static, Bytes>,
    pub window: Window,
    pub screen: Viewer,
}

/// The first size and the later ones, whose end is a hang-up.
pub type Window = (WindowSize, BoxStream<'static, WindowSize>);

pub struct Viewer {
    pub sender: mpsc::Sender<Bytes>,
    pub gone: CancellationToken,
    /// Dropping it tells the client's call that the runner has ended.
    _seated: DropGuard,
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

impl super::live::LiveMissions {
    /// Takes the seat that the mission offers. The future carries the input until either side has gone.
    pub fn attend(
        &self,
        id: &str,
        principal: Principal,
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
        let mut terminal_slot = None;
        self.update(id, |live| terminal_slot = live.terminal_slot.take());
        terminal_slot.and_then(|terminal_slot| terminal_slot.try_send(client).ok()).ok_or_else(|| {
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
