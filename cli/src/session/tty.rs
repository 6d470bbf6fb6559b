//! The person's terminal, in raw mode for as long as a session lasts.

use std::fs::File;
use std::io::{self, IsTerminal, Stdin, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::termios::{self, OptionalActions, SpecialCodeIndex, Termios};
use skep_core::Result;
use skep_core::error::Context;
use skep_core::terminal::{LAST_ANSWER, LAST_QUESTION, Screen};
use skep_proto::v1::WindowSize;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::output::Output;

/// How long the terminal has for the answers that it still owes.
const ANSWER_PATIENCE: Duration = Duration::from_secs(1);
const TAKE: &str = "take the terminal";

/// Dropping it gives the terminal back.
pub struct Tty {
    keyboard: AsyncFd<Stdin>,
    display: File,
    screen: Screen,
    usual: Termios,
    is_undone: bool,
}

/// With `--json`, standard output is for the result alone.
fn draws_on_stdout(output: Output) -> bool {
    !output.json && io::stdout().is_terminal()
}

impl Tty {
    pub fn is_there(output: Output) -> bool {
        io::stdin().is_terminal() && (draws_on_stdout(output) || io::stderr().is_terminal())
    }

    #[expect(unsafe_code)]
    pub fn take(output: Output) -> Result<Self> {
        let stdout = io::stdout();
        let stderr = io::stderr();
        let display = if draws_on_stdout(output) { stdout.as_fd() } else { stderr.as_fd() };
        let display = display.try_clone_to_owned().context(TAKE)?.into();
        // SAFETY: this program never closes or replaces its standard input.
        let keyboard = unsafe { AsyncFd::register_with_interest(io::stdin(), Interest::READABLE) };
        let keyboard = keyboard.map_err(io::Error::from).context(TAKE)?;
        let usual = termios::tcgetattr(&keyboard).context(TAKE)?;
        let mut raw = usual.clone();
        raw.make_raw();
        // A read then never waits. O_NONBLOCK would do that to the shell, and to writes, as well.
        raw.special_codes[SpecialCodeIndex::VMIN] = 0;
        termios::tcsetattr(&keyboard, OptionalActions::Now, &raw).context(TAKE)?;
        Ok(Self { keyboard, display, screen: Screen::default(), usual, is_undone: false })
    }

    pub fn size(&self) -> WindowSize {
        let size = termios::tcgetwinsize(&self.display).ok();
        size.map(|size| WindowSize { rows: size.ws_row.into(), columns: size.ws_col.into() })
            .unwrap_or_default()
    }

    /// `None` once the terminal is gone.
    pub async fn keys(&self) -> Option<Vec<u8>> {
        let mut buffer = [0; 4096];
        loop {
            let mut ready = self.keyboard.readable().await.ok()?;
            match rustix::io::read(&self.keyboard, &mut buffer) {
                Ok(0) if ready.ready().is_read_closed() => return None,
                Ok(0) | Err(rustix::io::Errno::AGAIN) => ready.clear_ready(),
                Ok(count) => return Some(buffer[..count].to_vec()),
                Err(rustix::io::Errno::INTR) => {}
                Err(_) => return None,
            }
        }
    }

    pub fn draw(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.display.write_all(self.screen.push(bytes).as_bytes())
    }

    /// Also waits for the answers to the program's questions, so that the shell doesn't take them as keys.
    pub async fn give_back(mut self) {
        self.undo();
        if self.screen.may_be_answered() && self.display.write_all(LAST_QUESTION.as_bytes()).is_ok() {
            let answered = async {
                let mut heard = Vec::new();
                while let Some(keys) = self.keys().await {
                    heard.drain(..heard.len().saturating_sub(LAST_ANSWER.len()));
                    heard.extend(keys);
                    if heard.windows(LAST_ANSWER.len()).any(|it| it == LAST_ANSWER) {
                        break;
                    }
                }
            };
            let _ = tokio::time::timeout(ANSWER_PATIENCE, answered).await;
        }
    }

    /// A terminal that is gone needs nothing undone, so errors are of no account here.
    fn undo(&mut self) {
        if !std::mem::replace(&mut self.is_undone, true) {
            let _ = write!(self.display, "{}\r\n", self.screen.undo());
        }
    }
}

impl Drop for Tty {
    fn drop(&mut self) {
        self.undo();
        // Keys that were meant for the program must not reach the shell either.
        let _ = termios::tcsetattr(&self.keyboard, OptionalActions::Flush, &self.usual);
    }
}
