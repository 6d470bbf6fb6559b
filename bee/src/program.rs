//! Starts the assigned program, carries its input and output, and reaps every process.

use std::io;
use std::os::fd::OwnedFd;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, WaitStatus};
use skep_proto::v1::{Assignment, Chunk, Output, TroubleKind};
use skep_proto::{BEE_FAILED, pipe};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::sync::oneshot;
use tokio_stream::StreamExt;

use crate::cache::Reads;
use crate::reports::Reports;
use crate::services::Running;
use crate::terminal::Terminal;
use crate::{Error, Link, guests};

/// How long services have to stop in good order.
const STOPPING: Duration = Duration::from_secs(2);

pub struct Program {
    child: Child,
    terminal: Option<Terminal>,
    /// The one pipe for both of its output streams, if they share one.
    shared_output: Option<OwnedFd>,
    reads: Option<Reads>,
    reports: Option<Reports>,
    status: oneshot::Receiver<Finished>,
}

pub struct Finished {
    pub status: u8,
    /// How many processes it left running.
    pub leftovers: u64,
}

impl Program {
    pub fn start(assignment: &Assignment, services: Option<Running>) -> Result<Self, Error> {
        let resuming = assignment.resumption.as_ref().and_then(crate::home::resuming);
        let [name, arguments @ ..] = &resuming.as_ref().unwrap_or(&assignment.argv)[..] else {
            return Err(io::Error::other("the assignment has no program").into());
        };
        // The thread comes first, because the program may use up the jail's processes.
        let (started, start) = mpsc::channel();
        let (exited, status) = oneshot::channel();
        std::thread::Builder::new()
            .spawn(move || start.recv().map(|program| exited.send(reap(program, services))))?;
        let reads = assignment.notes_reads.then(Reads::watch);
        let reports = assignment.sums_reports.then(Reports::from_now);
        let mut command = Command::new(name);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut shared_output = None;
        if assignment.one_output {
            let (reader, writer) = io::pipe()?;
            command.stdout(writer.try_clone()?).stderr(writer);
            shared_output = Some(reader.into());
        }
        let terminal = assignment.terminal.map(|size| Terminal::open(size, &mut command)).transpose()?;
        let child = command
            .args(arguments)
            .env_clear()
            .envs(&assignment.env)
            .current_dir(crate::furnish::folder(assignment))
            .spawn()
            .map_err(|cause| match cause.kind() {
                io::ErrorKind::NotFound => Error::Trouble(TroubleKind::ProgramMissing, name.clone()),
                _ => Error::Trouble(TroubleKind::Unspecified, format!("could not start {name}: {cause}")),
            })?;
        started.send(Pid::from_child(&child)).map_err(io::Error::other)?;
        Ok(Self { child, terminal, shared_output, reads, reports, status })
    }

    /// Returns once the jail holds no other process and the brain has all of the output.
    pub async fn finish(mut self, mut link: Link) -> Result<Finished, Error> {
        if let Some(terminal) = self.terminal {
            return Ok(terminal.carry(link, self.status).await?.map_err(io::Error::other)?);
        }
        let output = |from: OwnedFd, stderr: bool| -> io::Result<_> {
            Ok(pipe::chunks(Receiver::from_owned_fd(from)?).map(move |Chunk { data }| Output {
                data,
                stderr,
                redrawn: false,
            }))
        };
        let stdout = self.shared_output.or(self.child.stdout.take().map(OwnedFd::from));
        let (Some(stdin), Some(stdout)) = (self.child.stdin.take(), stdout) else {
            return Err(io::Error::other("the program has no pipes").into());
        };
        let mut stdin = Some(Sender::from_owned_fd(stdin.into())?);
        let ending = move |chunk: Output| {
            // An empty chunk ends the stream, and by then no process is left that could write a report.
            let sum = self.reports.filter(|_| chunk.data.is_empty()).and_then(Reports::summary);
            let sum = sum.map(|line| Output { data: line.into(), ..Output::default() });
            tokio_stream::iter(sum.into_iter().chain([chunk]))
        };
        let stdout = futures_util::StreamExt::flat_map(output(stdout, false)?, ending);
        let input = match self.child.stderr.take() {
            Some(stderr) => link.stdio(stdout.merge(output(stderr.into(), true)?)).await,
            None => link.stdio(stdout).await,
        };
        let mut input = input?.into_inner();
        while let Some(Chunk { data }) = input.message().await? {
            // A program need not read its input.
            if let Some(open) = &mut stdin
                && (data.is_empty() || open.write_all(&data).await.is_err())
            {
                stdin = None;
            }
        }
        let finished = self.status.await.map_err(io::Error::other)?;
        self.reads.map(Reads::save).transpose()?;
        Ok(finished)
    }
}

/// Kills every other process of the jail.
pub fn kill_all() {
    guests::close();
    // As a process group, id 1 means all. An error means that there is none.
    let _ = rustix::process::kill_process_group(Pid::INIT, Signal::KILL);
}

fn reap(program: Pid, mut services: Option<Running>) -> Finished {
    let mut status = None;
    let mut leftovers = 0;
    let mut stopping = None::<Instant>;
    // A stop is reported too, if a process asked its parent to trace it.
    let code = |how: WaitStatus| how.exit_status().or(how.terminating_signal().map(|signal| 128 + signal));
    loop {
        if stopping.take_if(|since| since.elapsed() > STOPPING).is_some() {
            kill_all();
        }
        match rustix::process::wait(stopping.map_or(WaitOptions::empty(), |_| WaitOptions::NOHANG)) {
            Ok(Some((pid, how))) if pid == program && status.is_none() => {
                status = code(how);
                if status.is_some() {
                    guests::close();
                }
                // Nothing that it left behind may write to the workspace while that is read.
                if services.is_some() && status.is_some() {
                    let _ = rustix::process::kill_process_group(Pid::INIT, Signal::TERM);
                    stopping = Some(Instant::now());
                } else {
                    kill_all();
                }
            }
            Ok(Some((pid, how))) if status.is_none() => {
                code(how).inspect(|code| guests::ended(pid, *code));
                if let Some((services, code)) = services.as_mut().zip(code(how)) {
                    services.ended(pid, code);
                    if services.is_broken {
                        status = Some(BEE_FAILED.into());
                        kill_all();
                    }
                }
            }
            Ok(Some(_)) => leftovers += 1,
            Ok(None) => std::thread::sleep(Duration::from_millis(5)),
            Err(rustix::io::Errno::INTR) => {}
            Err(_) => {
                let status = status.and_then(|code| u8::try_from(code).ok()).unwrap_or(BEE_FAILED);
                return Finished { status, leftovers };
            }
        }
    }
}
