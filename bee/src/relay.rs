//! Listens on the jail's own loopback and carries each connection over the link.

use std::io;
use std::time::Duration;

use skep_proto::{MODEL_ADDRESS, PROXY_ADDRESS, pipe};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tonic::Status;

use crate::Link;

#[derive(Clone, Copy)]
enum Service {
    Model,
    Proxy,
}

/// Relays until the result is dropped.
pub async fn listen(link: &Link) -> io::Result<JoinSet<()>> {
    let mut listeners = JoinSet::new();
    for (address, service) in [(MODEL_ADDRESS, Service::Model), (PROXY_ADDRESS, Service::Proxy)] {
        listeners.spawn(accept(TcpListener::bind(address).await?, service, link.clone()));
    }
    Ok(listeners)
}

async fn accept(listener: TcpListener, service: Service, link: Link) {
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((connection, _)) => drop(connections.spawn(carry(connection, service, link.clone()))),
            // Out of descriptors: the caller waits in the backlog until one is free.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
        while connections.try_join_next().is_some() {}
    }
}

async fn carry(connection: TcpStream, service: Service, mut link: Link) -> Result<(), Status> {
    connection.set_nodelay(true)?;
    let (reader, writer) = connection.into_split();
    let answer = match service {
        Service::Model => link.model(pipe::chunks(reader)).await?,
        Service::Proxy => link.proxy(pipe::chunks(reader)).await?,
    };
    pipe::drain(answer.into_inner(), writer).await
}
