//! Who is at the other end of the brain's socket, and a connection that counts as activity.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use skep_engine::busy::Busy;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::UnixStream;
use tonic::transport::server::Connected;

use crate::auth::Proof;

pub struct Client {
    stream: UnixStream,
    _busy: Busy,
}

impl Client {
    /// Admits this user's processes, except those in the brain's own jails.
    pub fn admit(stream: UnixStream, busy: Busy) -> Option<Self> {
        let peer = stream.peer_cred().ok()?;
        let is_owner = peer.uid() == rustix::process::geteuid().as_raw();
        (is_owner && descends_from_brain(peer.pid()?) == Some(false)).then_some(Self { stream, _busy: busy })
    }
}

/// A jail's processes can't leave the brain's family: an orphan goes to the jail's first process.
/// `None` means that the line broke while it was followed.
fn descends_from_brain(mut pid: i32) -> Option<bool> {
    let brain = rustix::process::getpid().as_raw_nonzero().get();
    for generation in 0.. {
        if pid == brain || pid == 0 {
            return Some(pid == brain);
        }
        let status = match std::fs::read(format!("/proc/{pid}/status")) {
            Ok(status) => status,
            // With `hidepid`, another user's process can't be read. None of a jail's is another user's.
            Err(_) if generation > 0 && is_another_users(pid) => return Some(false),
            Err(_) => break,
        };
        let status = String::from_utf8_lossy(&status);
        pid = status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()?;
    }
    None
}

fn is_another_users(pid: i32) -> bool {
    rustix::process::Pid::from_raw(pid)
        .is_some_and(|pid| rustix::process::test_kill_process(pid) == Err(rustix::io::Errno::PERM))
}

impl Connected for Client {
    type ConnectInfo = Proof;

    fn connect_info(&self) -> Proof {
        Proof::Socket
    }
}

impl AsyncRead for Client {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buf)
    }
}

impl AsyncWrite for Client {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, buf)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
