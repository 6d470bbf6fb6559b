//! What passes in a connection to an allowed host, and what is recorded of it.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::mpsc;

use serde_json::json;
use skep_tests::stub::{OUTSIDE, Request, Stub};

use super::operator;
use super::site::{Site, TRUST};
use crate::agents::{events, file, stored};

/// A shell command that opens a tunnel to `host`, and runs Python with it as `tunnel`.
fn in_tunnel(host: &Stub, python: &str) -> String {
    format!(
        r#"python3 - <<'END'
import os, socket, time, urllib.parse
proxy = urllib.parse.urlparse(os.environ["https_proxy"])
tunnel = socket.create_connection((proxy.hostname, proxy.port))
tunnel.sendall(b"CONNECT {} HTTP/1.1\r\n\r\n")
head = b""
while not head.endswith(b"\r\n\r\n"):
    head += tunnel.recv(1) or exit("no answer")
assert b" 200 " in head, head
{python}
END"#,
        host.address
    )
}

/// A host that reads to the end, tells the test what it got, and only then sends it all back.
fn echo() -> (Stub, mpsc::Receiver<Vec<u8>>) {
    let (tell, got) = mpsc::channel();
    let stub = Stub::start(move |mut socket| {
        let mut bytes = Vec::new();
        let _ = socket.read_to_end(&mut bytes);
        let _ = tell.send(bytes.clone());
        socket.write_all(&bytes)
    });
    (stub, got)
}

#[test]
fn a_tunnel_that_the_bee_half_closes_delivers_every_byte_both_ways() {
    let world = operator("");
    let (host, _got) = echo();
    let python = "sent = b'x' + os.urandom(6_000_000)
tunnel.sendall(sent)
tunnel.shutdown(socket.SHUT_WR)
time.sleep(0.3)
assert tunnel.makefile('rb').read() == sent";
    let ran = world.run(&["--allow", &host.address.to_string()], &in_tunnel(&host, python)).exits(0);
    let used = &ran.json()["hosts"][0];
    assert_eq!(json!([used["sent_bytes"], used["received_bytes"]]), json!([6_000_001, 6_000_001]));
}

#[test]
fn a_tunnel_that_the_host_half_closes_still_carries_what_the_bee_sends() {
    let (tell, got) = mpsc::channel();
    let host = Stub::start(move |mut socket| {
        socket.write_all(b"go on")?;
        socket.shutdown(Shutdown::Write)?;
        tell.send(io::copy(&mut socket, &mut io::sink()).ok()).map_err(io::Error::other)
    });
    // The bee exits as soon as it has written, while most of the bytes are still on their way.
    let python = "assert tunnel.makefile('rb').read() == b'go on'\ntunnel.sendall(b'x' * 6_000_000)";
    operator("").run(&["--allow", &host.address.to_string()], &in_tunnel(&host, python)).exits(0);
    assert_eq!(got.recv().unwrap(), Some(6_000_000));
}

#[test]
fn every_connection_is_in_the_ledger_with_its_bytes() {
    let world = operator("");
    let (host, _got) = echo();
    let exchange = |size: u32| {
        let python =
            format!("tunnel.sendall(b'x' * {size})\ntunnel.shutdown(1)\ntunnel.makefile('rb').read()");
        in_tunnel(&host, &python)
    };
    let script = format!("{}\n{}", exchange(10), exchange(70_000));
    world.run(&["--allow", &host.address.to_string()], &script).exits(0);
    let port = host.address.port();
    let opened = json!({ "host": OUTSIDE, "port": port, "verdict": "allowed", "address": OUTSIDE });
    assert_eq!(events(&world, "egress.opened"), [opened.clone(), opened]);
    let closed = |bytes: u32| {
        json!({
            "host": OUTSIDE, "port": port, "verdict": "allowed", "sent_bytes": bytes, "received_bytes": bytes,
        })
    };
    assert_eq!(events(&world, "egress.closed"), [closed(10), closed(70_000)]);
    world.skep(&["audit", "verify"]).exits(0);
}

#[test]
fn the_upload_cap_holds_for_all_of_a_missions_jails_together() {
    let world = operator("[limits]\nupload = '100KB'");
    let (host, got) = echo();
    let send =
        in_tunnel(&host, "tunnel.sendall(b'x' * 60_000)\ntunnel.shutdown(1)\ntunnel.makefile('rb').read()");
    let allowed = host.address.to_string();
    world.run(&["--allow", &allowed], &send).exits(0);
    assert_eq!(got.recv().unwrap().len(), 60_000);

    let mission = world.run(&["--allow", &allowed, "--setup", &send], &send).exits(1).json();
    assert!(mission["reason"].as_str().unwrap().contains("limits.upload"), "{mission}");
    let uploaded: usize = got.iter().take(2).map(|bytes| bytes.len()).sum();
    assert!((60_000..=100_000).contains(&uploaded), "{uploaded}");
}

#[test]
fn a_hello_for_another_server_name_never_reaches_the_host() {
    let world = operator(TRUST);
    let (host, got) = echo();
    let site = Site::tls(&world);
    let address = host.address.to_string();
    let script = format!("curl -sS --connect-to other.test:443:{address} https://other.test/");
    let ran = world.skep(&["run", "--allow", &address, "--", "sh", "-c", &script]).exits(1);
    ran.says(&format!("refused: the TLS server name was other.test, not {OUTSIDE}"));
    assert_eq!(got.recv().unwrap(), b"");
    assert_eq!(events(&world, "egress.closed")[0]["verdict"], "cut");
    world.run(&["--allow", &site.host], &site.fetch()).exits(0);
}

#[test]
fn a_jail_trusts_a_private_authority_only_if_the_operator_names_it() {
    let mut world = operator("");
    let site = Site::tls(&world);
    let logs = world.logs(&world.run(&["--allow", &site.host], &site.fetch()).exits(1).json());
    assert!(logs.contains("certificate"), "{logs}");
    world.set("SSL_CERT_FILE", world.path("ca.pem").display().to_string());
    world.run(&["--allow", &site.host], &site.fetch()).exits(0);
}

#[test]
fn connections_go_through_the_upstream_proxy_whose_password_the_bee_never_sees() {
    let (tell, asked) = mpsc::channel();
    let upstream = Stub::start(move |mut brain| {
        let request = Request::read(&mut brain)?;
        let _ = tell.send([request.target(), request.header("proxy-authorization").unwrap()].join(" "));
        let port = request.target().rsplit(':').next().unwrap().parse().unwrap();
        let mut host = TcpStream::connect((OUTSIDE, port))?;
        brain.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        let mut from_brain = brain.try_clone()?;
        let mut to_host = host.try_clone()?;
        std::thread::spawn(move || io::copy(&mut from_brain, &mut to_host));
        io::copy(&mut host, &mut brain)?;
        brain.shutdown(Shutdown::Write)
    });
    let url = format!("http://user:open-sesame-42@{}", upstream.address);
    let configured = operator(&format!("{TRUST}\nproxy = '{url}'"));
    let mut inherited = operator(TRUST);
    inherited.set("HTTPS_PROXY", url);
    for world in [&configured, &inherited] {
        let site = Site::tls(world);
        let mission = world.run(&["--allow", &site.host], &format!("{} > page; env > seen", site.fetch()));
        let mission = mission.exits(0).json();
        assert_eq!(file(world, &mission, "page"), "welcome");
        assert!(!file(world, &mission, "seen").contains("sesame"));
        let expected = format!("{} Basic dXNlcjpvcGVuLXNlc2FtZS00Mg==", site.host);
        assert_eq!(asked.try_iter().collect::<Vec<_>>(), [expected]);
    }
    assert_eq!(stored(&inherited, "sesame"), "");
}
