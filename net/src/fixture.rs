//! The listeners and TLS peers that the tests of this folder start.

use std::sync::Arc;

use rustls::pki_types::PrivateKeyDer;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::provider;

pub const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";

pub async fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.2:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// One HTTP head, or whatever came before the stream ended.
pub async fn head(from: &mut (impl AsyncRead + Unpin)) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n")
        && let Ok(byte) = from.read_u8().await
    {
        head.push(byte.into());
    }
    head
}

pub async fn rest(from: &mut (impl AsyncRead + Unpin)) -> Vec<u8> {
    let mut bytes = Vec::new();
    from.read_to_end(&mut bytes).await.unwrap();
    bytes
}

/// Reads a head, sends `answer`, and returns the head.
pub async fn reply(peer: &mut (impl AsyncRead + AsyncWrite + Unpin), answer: &str) -> String {
    let head = head(peer).await;
    peer.write_all(answer.as_bytes()).await.unwrap();
    head
}

/// A TLS server for 127.0.0.2, with its certificate and its key as PEM.
pub(crate) fn tls_server() -> (TlsAcceptor, String, String) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.2".to_owned()]).unwrap();
    let key = PrivateKeyDer::try_from(made.signing_key.serialize_der()).unwrap();
    let config =
        rustls::ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let config = config.unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![made.cert.der().clone()], key).unwrap();
    (Arc::new(config).into(), made.cert.pem(), made.signing_key.serialize_pem())
}

/// A ClientHello for `name`, cut into records of at most `fragment` bytes.
pub fn client_hello(name: &str, fragment: usize) -> Vec<u8> {
    let config =
        rustls::ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let config = config.unwrap().with_root_certificates(rustls::RootCertStore::empty());
    let mut config = config.with_no_client_auth();
    config.max_fragment_size = Some(fragment);
    config.alpn_protocols = vec![vec![b'p'; 200]; 40];
    let name = name.to_owned().try_into().unwrap();
    let mut client = rustls::ClientConnection::new(Arc::new(config), name).unwrap();
    let mut hello = Vec::new();
    while client.wants_write() {
        client.write_tls(&mut hello).unwrap();
    }
    hello
}
