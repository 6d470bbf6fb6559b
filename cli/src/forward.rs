//! `--forward`: listens on this machine's loopback, and has the brain carry each connection into the jail.

mod owner;

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use skep_core::home::Home;
use skep_core::{Error, Result};
use skep_proto::pipe;
use skep_proto::v1::forward_input::Part;
use skep_proto::v1::{ForwardInput, ForwardStart};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use crate::arguments::Port;
use crate::connect::{Brain, connect};
use crate::output::tell;

const MAX_PORTS: usize = 16;
/// How long a refused client has to finish its request, so that it gets the answer and no reset.
const LINGER: Duration = Duration::from_secs(2);

impl Port {
    /// `localhost` is both addresses, and a browser must not find another program on either.
    async fn listen(&mut self) -> io::Result<Vec<TcpListener>> {
        let first = TcpListener::bind((Ipv4Addr::LOCALHOST, self.local)).await?;
        self.local = first.local_addr()?.port();
        match TcpListener::bind((Ipv6Addr::LOCALHOST, self.local)).await {
            Err(error) if error.kind() == ErrorKind::AddrInUse => Err(error),
            second => Ok([first].into_iter().chain(second).collect()),
        }
    }
}

/// Ports that are held before any work starts, and served until this program exits.
pub struct Listeners {
    each: Vec<(Port, Vec<TcpListener>)>,
    brain: Option<Brain>,
}

impl Listeners {
    pub async fn open(home: &Home, ports: &[Port]) -> Result<Self> {
        if ports.len() > MAX_PORTS {
            return Err(Error::usage(format!("--forward takes up to {MAX_PORTS} ports")));
        }
        let mut each = Vec::new();
        for mut port in ports.iter().copied() {
            let listeners = port.listen().await.map_err(|cause| {
                let Port { local, jailed } = port;
                let other = format!("take another, as in --forward LOCAL:{jailed}, where 0 is any free one");
                match cause.kind() {
                    ErrorKind::AddrInUse => Error::usage(format!("port {local} is taken on this machine"))
                        .hint(format!("stop the program that has it, or {other}")),
                    _ => Error::usage(format!("could not listen on port {local}: {cause}")).hint(other),
                }
            })?;
            each.push((port, listeners));
        }
        // On a connection of their own, stalled downloads hold up neither a session nor the progress.
        let brain = if each.is_empty() { None } else { Some(connect(home).await?) };
        Ok(Self { each, brain })
    }

    pub fn serve_mission(self, id: &str) {
        self.serve(&ForwardStart { id: id.to_owned(), ..ForwardStart::default() });
    }

    /// Gives the name that the jail must have, if any port is forwarded.
    pub fn serve_jail(self) -> Option<String> {
        self.brain.as_ref()?;
        let name = format!("{}-{}", std::process::id(), jiff::Timestamp::now().as_nanosecond());
        self.serve(&ForwardStart { jail_name: Some(name.clone()), ..ForwardStart::default() });
        Some(name)
    }

    fn serve(self, jail: &ForwardStart) {
        let Some(brain) = self.brain else { return };
        for (Port { local, jailed }, listeners) in self.each {
            tell(&format!("the jail's port {jailed} is at http://localhost:{local}"));
            for listener in listeners {
                let start = ForwardStart { port: jailed.into(), ..jail.clone() };
                tokio::spawn(accept(listener, brain.clone(), start));
            }
        }
    }
}

async fn accept(listener: TcpListener, brain: Brain, start: ForwardStart) {
    loop {
        match listener.accept().await {
            Ok((client, _)) => drop(tokio::spawn(carry(client, brain.clone(), start.clone()))),
            // Out of descriptors: the client waits in the backlog until one is free.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

async fn carry(client: TcpStream, mut brain: Brain, start: ForwardStart) -> Result<(), Status> {
    client.set_nodelay(true)?;
    let from = client.peer_addr()?;
    let to = client.local_addr()?;
    if tokio::task::spawn_blocking(move || owner::is_another_users(from, to)).await.unwrap_or(true) {
        return Ok(refuse(client, "this port is open only to the user who forwards it").await?);
    }
    let (sender, sent) = mpsc::channel(1);
    let _ = sender.try_send(ForwardInput { part: Some(Part::Start(start)) });
    let answer = match brain.forward(ReceiverStream::new(sent)).await {
        Ok(answer) => answer.into_inner(),
        Err(status) => return Ok(refuse(client, status.message()).await?),
    };
    let (reader, writer) = client.into_split();
    let input = pipe::chunks(reader).map(|chunk| ForwardInput { part: Some(Part::Data(chunk.data)) });
    pipe::exchange(input, sender, pipe::drain(answer, writer)).await
}

/// The reason goes to the browser, which then tries again: a session may have the terminal.
async fn refuse(mut client: TcpStream, reason: &str) -> io::Result<()> {
    let page = format!("skep: {reason}\n");
    let answer = format!(
        "HTTP/1.1 502 Bad Gateway\r\ncontent-type: text/plain; charset=utf-8\r\n\
         x-content-type-options: nosniff\r\ncache-control: no-store\r\nrefresh: 2\r\n\
         connection: close\r\ncontent-length: {}\r\n\r\n{page}",
        page.len()
    );
    client.write_all(answer.as_bytes()).await?;
    client.shutdown().await?;
    let _ = tokio::time::timeout(LINGER, tokio::io::copy(&mut client, &mut tokio::io::sink())).await;
    Ok(())
}
