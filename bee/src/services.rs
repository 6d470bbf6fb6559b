//! Starts the programs that run beside the assigned one, and tells the brain what they print and how they fail.

mod activity;

use std::collections::HashMap;
use std::io::{self, PipeWriter};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::pin::Pin;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
use skep_proto::v1::service_news::Part;
use skep_proto::v1::{Acknowledged, Assignment, Chunk, ServiceFault, ServiceNeed, ServiceNews, ServiceOrder};
use skep_proto::{WORKSPACE, pipe};
use tokio::net::unix::pipe::Receiver;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_stream::{Stream, StreamExt};
use tonic::Status;

use crate::{Error, Link, landlock};

const TICK: Duration = Duration::from_millis(10);
const BETWEEN_TRIES: Duration = Duration::from_millis(100);
/// How long a service with no readiness command is watched, to catch one that fails at once.
const SETTLING: Duration = Duration::from_millis(250);
/// The longest that such a service is waited for while it works and opens no port.
const MAX_SETTLING: Duration = Duration::from_secs(30);

/// The call that carries the news. It ends once no process of the jail is left, and `Running` is dropped.
pub struct Report(Option<JoinHandle<Result<(), Status>>>);

/// The services that were started.
pub struct Running {
    /// By their numbers, until they have exited.
    children: Vec<(u32, Child)>,
    news: mpsc::UnboundedSender<ServiceNews>,
    need: ServiceNeed,
    /// Whether one has failed that the program can't do without.
    pub is_broken: bool,
}

struct Starter {
    running: Running,
    shell: String,
    env: HashMap<String, String>,
}

impl Report {
    pub async fn finish(self) -> Result<(), Error> {
        let Some(call) = self.0 else { return Ok(()) };
        Ok(call.await.map_err(io::Error::other)??)
    }
}

/// Returns when every service is ready, or one has failed.
pub async fn start(assignment: &Assignment, link: Link) -> Result<(Option<Running>, Report), Error> {
    let Some(services) = assignment.services.clone() else { return Ok((None, Report(None))) };
    let (news, told) = mpsc::unbounded_channel();
    let mut all: Pin<Box<dyn Stream<Item = ServiceNews> + Send>> =
        Box::pin(UnboundedReceiverStream::new(told));
    let mut outputs = Vec::new();
    for (service, _) in (0..).zip(&services.each) {
        let open = |part: fn(Chunk) -> Part| -> io::Result<_> {
            let (reader, writer) = io::pipe()?;
            let chunks = pipe::chunks(Receiver::from_owned_fd(reader.into())?);
            Ok((chunks.map(move |chunk| ServiceNews { service, part: Some(part(chunk)) }), writer))
        };
        let own = open(Part::Output)?;
        let asked = open(Part::ReadyOutput)?;
        all = Box::pin(all.merge(own.0.merge(asked.0)));
        outputs.push((own.1, asked.1));
    }
    let report = tokio::spawn(carry(link, all));

    let running = Running { children: Vec::new(), news, need: services.need(), is_broken: false };
    let starter = Starter { running, shell: services.shell, env: assignment.env.clone() };
    let (done, started) = oneshot::channel();
    // What this thread starts, and nothing else, is shut in with it.
    std::thread::Builder::new().spawn(move || {
        let _ = done.send(landlock::shut_in().and_then(|()| starter.start(&services.each, outputs)));
    })?;
    Ok((Some(started.await.map_err(io::Error::other)??), Report(Some(report))))
}

async fn carry(mut link: Link, news: impl Stream<Item = ServiceNews> + Send + 'static) -> Result<(), Status> {
    link.services(news).await.map(drop)
}

impl Starter {
    fn start(mut self, each: &[ServiceOrder], outputs: Vec<(PipeWriter, PipeWriter)>) -> io::Result<Running> {
        for ((number, service), (own, asked)) in (0..).zip(each).zip(outputs) {
            self.running.tell(number, Part::Starting(Acknowledged {}));
            let listeners = activity::listeners();
            let child = self.spawn(&service.command, &own)?;
            let group = Pid::from_child(&child);
            self.running.children.push((number, child));
            let is_ready = match &service.ready {
                Some(line) => self.ask(number, line, &asked, service.timeout_ms())?,
                None => self.settle(group, listeners)?,
            };
            if !is_ready {
                self.running.is_broken = self.running.need != ServiceNeed::Unspecified;
                break;
            }
        }
        self.running.tell(0, Part::Begun(Acknowledged {}));
        Ok(self.running)
    }

    /// In a group of its own, so that neither Ctrl-C nor `kill 0` passes between it and the program.
    fn spawn(&self, line: &str, output: &PipeWriter) -> io::Result<Child> {
        let mut command = Command::new(&self.shell);
        command.args(["-c", line]).env_clear().envs(&self.env).current_dir(WORKSPACE).process_group(0);
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?).spawn()
    }

    /// Waits that long, unless a service fails. Gives whether none has.
    fn stay(&mut self, time: Duration) -> io::Result<bool> {
        let began = Instant::now();
        loop {
            for (number, mut child) in std::mem::take(&mut self.running.children) {
                match child.try_wait()?.map(|how| how.code().unwrap_or(128 + how.signal().unwrap_or(0))) {
                    None => self.running.children.push((number, child)),
                    // It has gone into the background, or has done its job.
                    Some(0) => {}
                    status => return Ok(self.fail(number, status)),
                }
            }
            if began.elapsed() >= time {
                return Ok(true);
            }
            std::thread::sleep(TICK);
        }
    }

    /// Waits until the jail has more than `listeners`, or the service has been idle for a moment. Gives whether
    /// no service has failed.
    fn settle(&mut self, group: Pid, listeners: usize) -> io::Result<bool> {
        let began = Instant::now();
        let mut last_busy = began;
        while self.stay(TICK)? {
            if activity::is_busy(group) {
                last_busy = Instant::now();
            }
            let is_listening = began.elapsed() >= SETTLING && activity::listeners() > listeners;
            if is_listening || last_busy.elapsed() >= SETTLING || began.elapsed() >= MAX_SETTLING {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Runs a readiness command until it passes. Gives whether it did in time, and no service has failed.
    fn ask(&mut self, number: u32, line: &str, output: &PipeWriter, timeout_ms: u64) -> io::Result<bool> {
        let began = Instant::now();
        let is_late = || began.elapsed() > Duration::from_millis(timeout_ms);
        while !is_late() {
            let mut asking = self.spawn(line, output)?;
            let is_ready = loop {
                if let Some(how) = asking.try_wait()? {
                    break how.success();
                }
                let are_alive = self.stay(TICK)?;
                if !are_alive || is_late() {
                    let _ = rustix::process::kill_process_group(Pid::from_child(&asking), Signal::KILL);
                    return Ok(are_alive && self.fail(number, None));
                }
            };
            let are_alive = self.stay(if is_ready { Duration::ZERO } else { BETWEEN_TRIES })?;
            if is_ready || !are_alive {
                return Ok(are_alive);
            }
        }
        Ok(self.fail(number, None))
    }

    /// Always false.
    fn fail(&self, number: u32, status: Option<i32>) -> bool {
        let fatal = self.running.need != ServiceNeed::Unspecified;
        self.running.tell(number, Part::Fault(ServiceFault { status, fatal }));
        false
    }
}

impl Running {
    fn tell(&self, service: u32, part: Part) {
        // If the link is gone, the jail is about to be.
        let _ = self.news.send(ServiceNews { service, part: Some(part) });
    }

    /// Takes note of a process that ended while the program ran.
    pub fn ended(&mut self, pid: Pid, status: i32) {
        let Some(place) = self.children.iter().position(|(_, child)| Pid::from_child(child) == pid) else {
            return;
        };
        let (number, _) = self.children.remove(place);
        if status != 0 {
            self.is_broken = self.need == ServiceNeed::Throughout;
            self.tell(number, Part::Fault(ServiceFault { status: Some(status), fatal: self.is_broken }));
        }
    }
}
