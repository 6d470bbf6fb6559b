//! The tool `shell`: one command, bounded in time and output.

use std::collections::VecDeque;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};

use super::conversation::gap;
use super::toolkit::MAX_OUTPUT_BYTES;

const END_BYTES: usize = MAX_OUTPUT_BYTES / 2;
/// The most that a pipe holds.
const PIPE_BYTES: usize = 1 << 20;

/// The start and the end of what a command printed.
#[derive(Default)]
struct Printed {
    start: Vec<u8>,
    end: VecDeque<u8>,
    left_out: u64,
}

pub async fn run(command: &str, time: Duration) -> Result<String, String> {
    let (printed, status) =
        watch(command, time).await.map_err(|cause| format!("could not run the command: {cause}"))?;
    let text = printed.into_text();
    match status.map(|status| status.code().or(status.signal().map(|signal| 128 + signal))) {
        Some(Some(0)) => Ok(text),
        Some(code) => Err(format!("the command exited with status {}\n{text}", code.unwrap_or(-1))),
        None => Err(format!("the command was killed after {} s\n{text}", time.as_secs())),
    }
}

/// Returns when the shell has exited, whatever it left running. There is no status if time ran out.
async fn watch(command: &str, time: Duration) -> io::Result<(Printed, Option<ExitStatus>)> {
    let (mut child, mut output) = start(command)?;
    let mut printed = Printed::default();
    let mut buffer = vec![0; PIPE_BYTES];
    let mut is_open = true;
    let mut deadline = std::pin::pin!(tokio::time::sleep(time));
    let status = loop {
        tokio::select! {
            status = child.wait() => break Some(status?),
            read = output.read(&mut buffer), if is_open => match read? {
                0 => is_open = false,
                bytes => printed.push(&buffer[..bytes]),
            },
            () = &mut deadline => {
                if let Some(group) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
                    let _ = kill_process_group(group, Signal::KILL);
                }
                // It may have left its group.
                child.kill().await?;
                break None;
            }
        }
    };
    // One read takes what is left in the pipe, and does not wait for more.
    let bytes = rustix::io::read(&output, &mut buffer[..]).unwrap_or(0);
    printed.push(&buffer[..bytes]);
    // A background process would die of a closed pipe, and stall on a full one.
    tokio::spawn(async move { tokio::io::copy(&mut output, &mut tokio::io::sink()).await });
    Ok((printed, status))
}

fn start(command: &str) -> io::Result<(Child, Receiver)> {
    let (reader, writer) = io::pipe()?;
    let child = Command::new(std::env::var_os("SHELL").unwrap_or_else(|| "/bin/sh".into()))
        .args(["-c", "--", command])
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn()?;
    Ok((child, Receiver::from_owned_fd(reader.into())?))
}

impl Printed {
    fn push(&mut self, bytes: &[u8]) {
        let (start, end) = bytes.split_at(bytes.len().min(END_BYTES - self.start.len()));
        self.start.extend(start);
        self.end.extend(end);
        self.left_out += self.end.drain(..self.end.len().saturating_sub(END_BYTES)).len() as u64;
    }

    fn into_text(mut self) -> String {
        if self.left_out > 0 {
            self.start.extend(gap(self.left_out).bytes());
        }
        self.start.extend(self.end);
        String::from_utf8_lossy(&self.start).into_owned()
    }
}
