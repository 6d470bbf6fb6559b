//! A scripted bee against listeners that each test starts. No name reaches a real resolver.

use std::sync::Mutex;

use futures_util::FutureExt;
use skep_core::caller::Caller;
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::net::{TcpListener, TcpStream};

use super::*;
use crate::proxy::fixture::{OK, client_hello, head, listen, reply, rest};

const LISTED: [u8; 4] = [127, 0, 0, 2];

#[derive(Default)]
struct Setup {
    config: String,
    upload_left: Option<u64>,
    /// Each look-up after the first gives an address that is not listed.
    rebinding: bool,
    ledger_fails: bool,
}

/// A proxy that allows `a.test` on the listener's port.
struct Rig {
    proxy: Proxy,
    listener: TcpListener,
    port: u16,
    facts: Arc<Mutex<Vec<EgressFact>>>,
    lookups: Arc<AtomicU64>,
}

impl Setup {
    async fn start(self) -> Rig {
        let (listener, port) = listen().await;
        let config = toml::from_str(&format!("private = ['127.0.0.2']\n{}", self.config)).unwrap();
        let facts = Arc::new(Mutex::new(Vec::new()));
        let lookups = Arc::new(AtomicU64::new(0));
        let record = Arc::clone(&facts);
        let count = Arc::clone(&lookups);
        let network = Network::new(&config, &Caller::default()).unwrap().with_resolver(move |_| {
            let moved = count.fetch_add(1, Ordering::Relaxed) > 0 && self.rebinding;
            Ok(vec![if moved { [127, 0, 0, 3] } else { LISTED }.into()])
        });
        let recorder = Recorder::new(move |fact| {
            record.lock().unwrap().push(fact);
            std::future::ready(if self.ledger_fails { Err(Error::failed("full")) } else { Ok(()) }).boxed()
        });
        let rules = [skep_core::egress::policy::Rule::parse(&format!("a.test:{port}")).unwrap()].into();
        let proxy = Proxy::new(
            &rules,
            skep_core::egress::Opening::Allow,
            &config,
            network,
            self.upload_left,
            recorder,
        )
        .unwrap();
        Rig { proxy, listener, port, facts, lookups }
    }
}

impl Rig {
    async fn send(&self, request: &str) -> DuplexStream {
        let (mut bee, link) = tokio::io::duplex(1000);
        let proxy = self.proxy.clone();
        tokio::spawn(async move { proxy.serve(link).await });
        // The proxy may hang up halfway.
        let _ = bee.write_all(request.as_bytes()).await;
        bee
    }

    fn connect(&self) -> String {
        format!("CONNECT a.test:{} HTTP/1.1\r\n\r\n", self.port)
    }

    async fn accept(&self) -> TcpStream {
        self.listener.accept().await.unwrap().0
    }

    async fn tunnel(&self) -> (DuplexStream, TcpStream) {
        let mut bee = self.send(&self.connect()).await;
        assert_eq!(head(&mut bee).await, "HTTP/1.1 200 OK\r\n\r\n");
        (bee, self.accept().await)
    }

    fn facts(&self) -> Vec<EgressFact> {
        self.facts.lock().unwrap().clone()
    }

    fn visit(&self, sent: usize, received: usize, cut: Option<&str>) -> [EgressFact; 2] {
        let host = "a.test".to_owned();
        let port = self.port;
        let cut = cut.map(str::to_owned);
        let opened = EgressFact::Opened { host: host.clone(), port, address: LISTED.into() };
        [opened, EgressFact::Closed { host, port, sent: sent as u64, received: received as u64, cut }]
    }
}

#[tokio::test]
async fn a_name_that_no_rule_allows_is_refused_without_a_lookup() {
    let rig = Setup::default().start().await;
    let answer = rest(&mut rig.send("CONNECT B.test.:443 HTTP/1.1\r\n\r\n").await).await;
    let refusal = "b.test:443 is not allowed; to allow it, pass --allow b.test".to_owned();
    assert!(answer.starts_with(b"HTTP/1.1 403 ") && answer.ends_with(format!("{refusal}\n").as_bytes()));
    assert_eq!(
        rig.facts(),
        [EgressFact::Refused { host: "b.test".to_owned(), port: 443, refusal: refusal.into() }]
    );
    assert_eq!(rig.lookups.load(Ordering::Relaxed), 0);
    rig.tunnel().await;
    assert_eq!(rig.lookups.load(Ordering::Relaxed), 1);
}

#[tokio::test]
async fn a_name_that_moves_to_a_private_address_is_dialled_where_it_was_judged() {
    let rig = Setup { rebinding: true, ..Setup::default() }.start().await;
    rig.tunnel().await;
    let answer = head(&mut rig.send(&rig.connect()).await).await;
    assert!(answer.contains(&format!("add \"127.0.0.3:{}\" to egress.private", rig.port)), "{answer}");
}

#[tokio::test]
async fn an_upstream_proxy_is_given_the_judged_address_and_its_answer_stays_with_the_brain() {
    let (upstream, port) = listen().await;
    let rig = Setup { config: format!("proxy = 'me:pw@127.0.0.2:{port}'"), ..Setup::default() }.start().await;
    for (answer, status, heard) in [("200 OK", "200", true), ("407 No", "502", false)] {
        let mut bee = rig.send(&rig.connect()).await;
        let answer = format!("HTTP/1.1 {answer}\r\n\r\nbanner");
        let asked = reply(&mut upstream.accept().await.unwrap().0, &answer).await;
        let to = format!("127.0.0.2:{}", rig.port);
        let expected =
            format!("CONNECT {to} HTTP/1.1\r\nHost: {to}\r\nProxy-Authorization: Basic bWU6cHc=\r\n\r\n");
        assert_eq!(asked, expected);
        let got = String::from_utf8(rest(&mut bee).await).unwrap();
        assert_eq!((&got[9..12], got.contains("banner")), (status, heard));
    }
}

#[tokio::test]
async fn nothing_is_dialled_off_the_record() {
    for (ledger_fails, status) in [(true, "503"), (false, "200")] {
        let rig = Setup { ledger_fails, ..Setup::default() }.start().await;
        assert_eq!(&head(&mut rig.send(&rig.connect()).await).await[9..12], status);
        assert_eq!(rig.listener.into_std().unwrap().accept().is_err(), ledger_fails);
    }
}

#[tokio::test]
async fn each_plain_request_is_judged_and_names_only_its_own_host() {
    let rig = Setup::default().start().await;
    let headers = "Host: b.test\r\nProxy-Authorization: x\r\nConnection: X-Hop\r\nX-Hop: 1\r\n\r\n";
    let request = |host| format!("GET http://{host}:{}?q HTTP/1.1\r\n{headers}", rig.port);
    let mut bee = rig.send(&["a.test", "a.test", "b.test"].map(request).concat()).await;
    let mut host = rig.accept().await;
    let passed = format!("GET /?q HTTP/1.1\r\nHost: a.test:{}\r\n\r\n", rig.port);
    for _ in 0..2 {
        assert_eq!(reply(&mut host, OK).await, passed);
        assert_eq!(head(&mut bee).await, OK);
    }
    assert!(head(&mut bee).await.starts_with("HTTP/1.1 403 "));
    assert_eq!(rest(&mut host).await, b"");
    assert_eq!(rig.facts().last(), rig.visit(2 * passed.len(), 2 * OK.len(), None).last());
}

#[tokio::test]
async fn plain_http_in_a_tunnel_names_only_the_tunnels_host() {
    let rig = Setup::default().start().await;
    let (mut bee, mut host) = rig.tunnel().await;
    for path in ["/", "http://b.test/"] {
        bee.write_all(format!("GET {path} HTTP/1.1\r\nHost: b.test\r\n\r\n").as_bytes()).await.unwrap();
        assert_eq!(
            reply(&mut host, OK).await,
            format!("GET / HTTP/1.1\r\nHost: a.test:{}\r\n\r\n", rig.port)
        );
        assert_eq!(head(&mut bee).await, OK);
    }
}

#[tokio::test]
async fn only_a_hello_for_the_allowed_name_leaves_a_tunnel() {
    let alert = vec![21, 3, 1, 0, 2, 1, 90];
    for fragment in [32, 16_000] {
        for (hello, cut) in [
            (client_hello("A.test", fragment), None),
            (client_hello("b.test", fragment), Some("the TLS server name was b.test, not a.test")),
            (client_hello("127.0.0.2", fragment), Some("the TLS ClientHello did not name a.test")),
            (alert.clone(), Some("the TLS ClientHello could not be read")),
        ] {
            let rig = Setup::default().start().await;
            let (mut bee, mut host) = rig.tunnel().await;
            bee.write_all(&hello).await.unwrap();
            bee.shutdown().await.unwrap();
            let passed = if cut.is_none() { hello } else { Vec::new() };
            assert_eq!(rest(&mut host).await, passed);
            drop(host);
            rest(&mut bee).await;
            assert_eq!(rig.facts(), rig.visit(passed.len(), 0, cut));
        }
    }
}

#[tokio::test]
async fn every_byte_arrives_whichever_side_closes_first() {
    let data: Vec<u8> = (0..500_000_u32).map(|n| (n % 251) as u8).collect();
    async fn pass(from: &mut (impl AsyncWrite + Unpin), to: &mut (impl AsyncRead + Unpin), data: &[u8]) {
        let send = async { from.write_all(data).await.and(from.shutdown().await).unwrap() };
        assert!(tokio::join!(send, rest(to)).1 == data);
    }
    let rig = Setup::default().start().await;
    let (mut bee, mut host) = rig.tunnel().await;
    pass(&mut bee, &mut host, &data).await;
    pass(&mut host, &mut bee, &data).await;
    let (mut bee, mut host) = rig.tunnel().await;
    pass(&mut host, &mut bee, &data).await;
    pass(&mut bee, &mut host, &data).await;
}

#[tokio::test]
async fn the_upload_cap_counts_heads_and_bodies() {
    for (cap, over) in [(20, true), (120, true), (300, false)] {
        let rig = Setup { upload_left: Some(cap), ..Setup::default() }.start().await;
        let head = format!("PUT http://a.test:{}/ HTTP/1.1\r\nContent-Length: 100\r\n\r\n", rig.port);
        let _bee = rig.send(&(head + &"x".repeat(100))).await;
        let mut host = rig.accept().await;
        if over {
            assert!(rig.proxy.fatal().await.message.contains("limits.upload"));
            assert!(rest(&mut host).await.len() as u64 <= cap);
        } else {
            reply(&mut host, "").await;
            tokio::io::AsyncReadExt::read_exact(&mut host, &mut [0; 100]).await.unwrap();
            assert_eq!(rig.proxy.failure(), None);
        }
    }
}

#[tokio::test]
async fn dropping_a_connection_ends_it_and_records_its_close() {
    let rig = Setup::default().start().await;
    let (mut bee, link) = tokio::io::duplex(1000);
    bee.write_all(rig.connect().as_bytes()).await.unwrap();
    tokio::select! {
        () = rig.proxy.serve(link) => panic!("the tunnel ended by itself"),
        _ = head(&mut bee) => {}
    }
    assert_eq!(rig.facts(), rig.visit(0, 0, None));
    assert_eq!(rest(&mut rig.accept().await).await, b"");
}

#[tokio::test]
async fn an_oversized_head_and_endless_refusals_are_stopped() {
    let rig = Setup::default().start().await;
    for (padding, status) in [(MAX_HEAD_BYTES * 2, "431"), (MAX_HEAD_BYTES / 2, "403")] {
        let request = format!("GET http://b.test/ HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(padding));
        assert_eq!(&head(&mut rig.send(&request).await).await[9..12], status);
    }
    let target = Target::of_request("GET", "http://b.test/").unwrap();
    for _ in 1..MAX_REFUSALS {
        assert!(rig.proxy.failure().is_none() && rig.proxy.open(&target).await.is_err());
    }
    assert!(rig.proxy.fatal().await.message.contains("refused attempts"));
}
