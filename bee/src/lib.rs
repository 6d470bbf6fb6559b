//! What runs inside a jail: the first process, which starts one program and speaks for it.
//!
//! The bee holds the link and no credential. Other processes of the jail can't inspect or signal
//! it, and don't inherit the link. The brain still trusts nothing that it sends.
//!
//! Those processes can run the same program as the built-in agent, or to call one of Skep's tools.

mod agent;
pub mod cache;
mod collect;
mod extract;
mod furnish;
mod guests;
mod home;
mod http;
mod landlock;
mod names;
mod overlay;
pub mod pod;
mod program;
mod relay;
mod remove;
mod reports;
mod services;
mod snapshot;
mod terminal;
mod tools;
mod visits;
mod walk;
mod watch;

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::process::{DumpableBehavior, getpid, set_dumpable_behavior};
use skep_proto::v1::link_client::LinkClient;
use skep_proto::v1::{Acknowledged, AssignRequest, Trouble, TroubleKind};
use skep_proto::{BEE, BEE_FAILED, SCRATCH, WORKSPACE};
use tonic::transport::Channel;

use crate::collect::Collector;
use crate::overlay::Layers;
use crate::program::{Finished, Program};

/// A shell's status for a program that it can't find.
const NOT_FOUND: u8 = 127;

type Link = LinkClient<Channel>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("skep-bee is started by the brain, as a jail's first process; run `skep` instead")]
    NotInJail,
    #[error("{1}")]
    Trouble(TroubleKind, String),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the link failed: {0}")]
    Link(#[from] tonic::Status),
}

/// Does what the brain assigns, and returns the program's exit status.
pub fn work() -> Result<u8, Error> {
    enter()?;
    let link = socket()?;
    link.set_nonblocking(true)?;
    let runtime = runtime()?;
    let status = runtime.block_on(async {
        let channel = skep_proto::pipe::channel(tokio::net::UnixStream::from_std(link)?).await;
        let mut link = Link::new(channel.map_err(io::Error::other)?);
        match assignment(link.clone()).await {
            Ok(status) => Ok(status),
            Err(error) => {
                program::kill_all();
                let kind = if let Error::Trouble(kind, _) = error { kind } else { TroubleKind::Unspecified };
                link.report(Trouble { kind: kind.into(), detail: error.to_string() }).await?;
                Ok(if kind == TroubleKind::ProgramMissing { NOT_FOUND } else { BEE_FAILED })
            }
        }
    });
    runtime.shutdown_background();
    status
}

/// Empties the tree that the brain mounted for that purpose.
pub fn remove() -> Result<u8, Error> {
    enter()?;
    remove::empty(Path::new(SCRATCH))?;
    Ok(0)
}

/// Moves the files of one home into another. Both lie in the tree that the brain mounted for that purpose.
pub fn rehome() -> Result<u8, Error> {
    enter()?;
    home::merge(&Path::new(SCRATCH).join(skep_proto::EARLIER_HOME), &Path::new(SCRATCH).join("home"))?;
    Ok(0)
}

/// Answers with the bytes and the files in the layer that the brain mounted for that purpose, and with
/// whether it alters a tracked file.
pub fn measure() -> Result<u8, Error> {
    enter()?;
    let stored = watch::measure(Path::new(SCRATCH), &watch::Stored::default())?;
    let answer = serde_json::json!([stored.bytes, stored.files, overlay::alters_tracked(Path::new(SCRATCH))]);
    write!(socket()?, "{answer}")?;
    Ok(0)
}

/// Succeeds if a program on this overlay can rename a folder of a lower layer, and make it anew.
pub fn probe() -> Result<u8, Error> {
    let folder = Path::new(WORKSPACE).join(skep_proto::PROBED);
    if !getpid().is_init() {
        std::fs::rename(&folder, folder.with_extension("renamed"))?;
        return Ok(std::fs::create_dir(folder).map(|()| 0)?);
    }
    enter()?;
    overlay::supervise()?;
    Ok(u8::from(!std::process::Command::new(BEE).arg("probe").status()?.success()))
}

/// Reads a document from the brain, and answers with its text or with what is wrong with it.
pub fn extract() -> Result<u8, Error> {
    enter()?;
    let mut brain = socket()?;
    let mut request = Vec::new();
    brain.read_to_end(&mut request)?;
    // The first line names the format.
    let mut parts = request.splitn(2, |byte| *byte == b'\n');
    let format = String::from_utf8_lossy(parts.next().unwrap_or_default());
    let (verdict, text) = match extract::text(&format, parts.next().unwrap_or_default()) {
        Ok(text) => ("text", text),
        Err(problem) => ("problem", problem),
    };
    // The brain hangs up on a text that is too long.
    let _ = write!(brain, "{verdict}\n{text}");
    Ok(0)
}

/// Lists Skep's tools, or calls one, for another process of the jail. The inner error is the tool's.
pub fn tool(arguments: &[String]) -> Result<Result<String, String>, Error> {
    Ok(runtime()?.block_on(tools::command(arguments)))
}

/// Writes the files of the archive on standard input into a folder, for a person who has sent them.
pub fn unpack(folder: &str) -> Result<u8, Error> {
    let mut archive = tar::Archive::new(io::stdin().lock());
    // A build must see that they are new.
    archive.set_preserve_mtime(false);
    archive.unpack(folder)?;
    Ok(0)
}

/// Runs the built-in agent on the task on standard input, and returns its exit status.
pub fn agent(arguments: &[String]) -> Result<u8, Error> {
    Ok(u8::from(!runtime()?.block_on(agent::run(arguments))))
}

/// The socket to the brain, which is standard input.
fn socket() -> io::Result<UnixStream> {
    io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from)
}

fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

fn enter() -> Result<(), Error> {
    // A bee kills every process that it can, so it must never run anywhere else.
    if !getpid().is_init() {
        return Err(Error::NotInJail);
    }
    // Its children have its user id. This keeps them from its memory and its descriptors.
    Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable).map_err(io::Error::from)?)
}

async fn assignment(mut link: Link) -> Result<u8, Error> {
    // A baseline is as large as its workspace needs.
    link = link.max_decoding_message_size(usize::MAX);
    let mut assignment = link.assign(AssignRequest {}).await?.into_inner();
    if assignment.argv.is_empty() {
        let collecting = assignment.collecting.unwrap_or_default();
        return Collector::start(link, collecting).await?.finish().await.map(|()| 0);
    }
    home::furnish(&assignment)?;
    let workspace = Path::new(WORKSPACE);
    let limits = assignment.watch.unwrap_or_default();
    let mut allowed = limits;
    let mut collector = None;
    if let Some(collecting) = assignment.collecting.take() {
        if collecting.baseline.is_some() {
            // The workspace's last jail may have been killed in the middle of a git command, or at a limit.
            let _ = std::fs::remove_file(workspace.join(".git/index.lock"));
            allowed = watch::with_room_to_mend(limits)?;
        }
        collector = Some(Collector::start(link.clone(), collecting).await?);
    }
    assignment.furnishing.as_ref().map(furnish::workspace).transpose()?;
    let relays = relay::listen(&link, assignment.sockets.as_ref()).await?;
    let mut breach = watch::start(allowed)?;
    if Layers::of(workspace).is_some() {
        overlay::supervise()?;
    }
    tokio::spawn(visits::receive(link.clone()));
    let mut waiting = link.clone();
    let mut halt = std::pin::pin!(async { waiting.await_halt(Acknowledged {}).await.is_ok() });
    let (services, report) = tokio::select! {
        biased;
        started = services::start(&assignment, link.clone()) => started?,
        _ = &mut halt => return Ok(BEE_FAILED),
        Ok(error) = &mut breach => return Err(error),
    };
    if services.as_ref().is_some_and(|services| services.is_broken) {
        drop(services);
        program::kill_all();
        watch::storage(&limits)?;
        return report.finish().await.map(|()| BEE_FAILED);
    }
    let program = Program::start(&assignment, services)?;
    if assignment.collect {
        tokio::spawn(guests::receive(link.clone(), assignment.env.clone()));
    }

    let mut finishing = std::pin::pin!(program.finish(link.clone()));
    let Finished { status, leftovers } = tokio::select! {
        finished = &mut finishing => {
            relays.finish().await;
            finished?
        }
        true = halt => {
            program::kill_all();
            drop(relays);
            finishing.await?
        }
        Ok(error) = breach => return Err(error),
    };
    report.finish().await?;
    overlay::settle();
    // A program can pass the limit and end between two measurements.
    if (1..leftovers).contains(&limits.processes) {
        return Err(Error::Trouble(TroubleKind::Processes, String::new()));
    }
    watch::storage(&limits)?;
    if let Some(collector) = collector {
        collector.finish().await?;
    }
    Ok(status)
}
