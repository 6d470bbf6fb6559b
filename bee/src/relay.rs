//! Listens on the jail's own loopback and carries each connection over the link.

use std::io;
use std::time::Duration;

use skep_proto::{MODEL_ADDRESS, PROXY_ADDRESS, TOOLS_ADDRESS, pipe};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tonic::Status;

use crate::Link;

#[derive(Clone, Copy)]
enum Service {
    Model,
    Proxy,
    Tools,
}

/// How long what a finished program wrote may take to reach its host.
const LINGER: Duration = Duration::from_secs(5);

pub struct Relays {
    listeners: JoinSet<()>,
    /// Each connection to the proxy holds a sender.
    open: mpsc::Receiver<()>,
}

impl Relays {
    /// As a kernel would, delivers what is left in the sockets of processes that have exited.
    pub async fn finish(mut self) {
        self.listeners.shutdown().await;
        let _ = tokio::time::timeout(LINGER, self.open.recv()).await;
    }
}

pub async fn listen(link: &Link) -> io::Result<Relays> {
    let mut listeners = JoinSet::new();
    let (held, open) = mpsc::channel(1);
    listeners.spawn(accept(TcpListener::bind(MODEL_ADDRESS).await?, Service::Model, link.clone(), None));
    listeners.spawn(accept(TcpListener::bind(TOOLS_ADDRESS).await?, Service::Tools, link.clone(), None));
    listeners.spawn(accept(
        TcpListener::bind(PROXY_ADDRESS).await?,
        Service::Proxy,
        link.clone(),
        Some(held),
    ));
    Ok(Relays { listeners, open })
}

async fn accept(listener: TcpListener, service: Service, link: Link, held: Option<mpsc::Sender<()>>) {
    loop {
        match listener.accept().await {
            Ok((connection, _)) => {
                let carried = carry(connection, service, link.clone());
                let held = held.clone();
                tokio::spawn(async move {
                    let _held = held;
                    carried.await
                });
            }
            // Out of descriptors: the caller waits in the backlog until one is free.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

async fn carry(connection: TcpStream, service: Service, mut link: Link) -> Result<(), Status> {
    connection.set_nodelay(true)?;
    let (reader, writer) = connection.into_split();
    let answer = match service {
        Service::Model => link.model(pipe::chunks(reader)).await?,
        Service::Proxy => link.proxy(pipe::chunks(reader)).await?,
        Service::Tools => link.tools(pipe::chunks(reader)).await?,
    };
    pipe::drain(answer.into_inner(), writer).await
}
