//! A jail's port, on the caller's loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, ChildStderr};

use skep_tests::browser::Browser;
use skep_tests::{World, until};

use crate::agents::events;
use crate::dashboard::fixture::Site;
use crate::mission::fixture::{Latch, assert_holds, spawn, text};

const SERVER: &str = "exec python3 -m http.server 8000";
/// It answers once its client has finished sending.
const ECHO: &str = "import socket
server = socket.create_server(('::1', 7000), family=socket.AF_INET6)
while True:
    with server.accept()[0] as client:
        client.sendall(b''.join(iter(lambda: client.recv(65536), b'')))";

/// A `skep` command that forwards one port.
pub struct Forwarding {
    child: Child,
    pub port: u16,
    _progress: BufReader<ChildStderr>,
}

impl Forwarding {
    pub fn start(world: &World, arguments: &[&str]) -> Self {
        let mut child = spawn(world, arguments);
        let mut progress = BufReader::new(child.stderr.take().unwrap());
        let mut said = String::new();
        while !said.contains("http://localhost:") {
            assert_ne!(progress.read_line(&mut said).unwrap(), 0, "{said}");
        }
        Self { child, port: said.trim().rsplit(':').next().unwrap().parse().unwrap(), _progress: progress }
    }

    fn exchange(&self, request: &[u8]) -> Vec<u8> {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        let mut answer = Vec::new();
        let sent = stream.write_all(request).and_then(|()| stream.shutdown(Shutdown::Write));
        let _ = sent.and_then(|()| stream.read_to_end(&mut answer));
        answer
    }

    fn get(&self) -> String {
        String::from_utf8(self.exchange(b"GET /README.md HTTP/1.0\r\n\r\n")).unwrap()
    }

    pub fn wait_for(&self, words: &str) {
        until(words, || self.get().contains(words).then_some(()));
    }
}

impl Drop for Forwarding {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

/// The addresses, as the kernel spells them, on which a process of this network listens.
fn listening(pid: i32) -> Vec<String> {
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    let held: Vec<_> = descriptors.filter_map(|it| std::fs::read_link(it.path()).ok()).collect();
    let tables =
        ["tcp", "tcp6"].map(|it| std::fs::read_to_string(format!("/proc/net/{it}")).unwrap()).concat();
    let rows = tables.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let own = rows.filter(|row| row[3] == "0A" && held.contains(&format!("socket:[{}]", row[9]).into()));
    own.map(|row| row[1].to_owned()).collect()
}

#[test]
fn a_browser_sees_the_runners_server_and_never_a_checks() {
    let world = World::new();
    let working = Latch::new(&world);
    let checking = "until [ -e ../never ]; do sleep 1; done";
    let work = format!("echo '<h1>Made in the jail</h1>' > index.html; {}", working.line());
    let flags = ["run", "--mount", &working.folder, "--service", SERVER, "--forward", "0:8000", "--check"];
    let forwarding =
        Forwarding::start(&world, &[&flags[..], &[checking, "--", "bash", "-c", &work]].concat());
    working.wait_for_arrival();
    forwarding.wait_for("hello");
    let mut browser = Browser::start();
    browser.open(&format!("http://127.0.0.1:{}/", forwarding.port));
    assert_eq!(browser.text("h1"), "Made in the jail");
    assert_eq!(events(&world, "port.forwarded"), [serde_json::json!({ "port": 8000 })]);

    working.open();
    until("the check's jail starts", || (events(&world, "jail.starting").len() == 2).then_some(()));
    assert_holds(&forwarding.get(), "502 Bad Gateway");
    assert_holds(&forwarding.get(), "setup and checks can't be reached");
}

#[test]
fn any_bytes_pass_both_ways_and_closed_connections_give_their_places_back() {
    let world = World::new();
    let forwarding = Forwarding::start(&world, &["jail", "--forward", "0:7000", "--", "python3", "-c", ECHO]);
    until("the server answers", || (forwarding.exchange(b"ping") == b"ping").then_some(()));
    let large: Vec<u8> = (0..3_000_000_u32).map(|it| (it % 251) as u8).collect();
    assert!(forwarding.exchange(&large) == large);
    (0..300).for_each(|_| assert_eq!(forwarding.exchange(b"ping"), b"ping"));

    let idle = Forwarding::start(&world, &["jail", "--forward", "0:7000", "--", "sleep", "600"]);
    idle.wait_for("nothing listens on port 7000 in the jail");
}

#[test]
fn a_port_is_opened_on_the_callers_loopback_alone_and_only_into_their_own_jail() {
    let site = Site::start();
    let [own, other] = ["operator --name own", "operator --name other"].map(|flags| {
        let mut laptop = World::new();
        laptop.set("SKEP_SERVER", &site.url);
        laptop.set("SKEP_TOKEN", site.token(flags));
        laptop
    });
    let brain = site.world().brain().unwrap().as_raw_pid();
    let before = listening(brain);
    let mission = own.run(&["--repo", "app", "--detach", "--service", SERVER], "sleep 600").exits(0).json();
    let watch = ["watch", text(&mission, "id"), "--forward", "0:8000"];
    let forwarding = Forwarding::start(&own, &watch);
    forwarding.wait_for("hello");

    assert_eq!((listening(brain), before.len()), (before, 1));
    let loopback = ["0100007F", "00000000000000000000000001000000"];
    let loopback = loopback.map(|address| format!("{address}:{:04X}", forwarding.port));
    assert_eq!(listening(forwarding.child.id() as i32), loopback);
    assert_holds(&Forwarding::start(&other, &watch).get(), "is someone else's");
}

#[test]
fn a_port_that_is_taken_or_wrong_is_refused_before_any_work() {
    let world = World::new();
    for address in ["127.0.0.1:0", "[::1]:0"] {
        let taken = TcpListener::bind(address).unwrap();
        let port = taken.local_addr().unwrap().port();
        let ran = world.run(&["--forward", &format!("{port}:3000")], "true").exits(2);
        ran.says(&format!("port {port} is taken on this machine")).says("--forward LOCAL:3000");
    }
    world.run(&["--forward", "localhost:3000"], "true").exits(2).says("loopback only");
    world.run(&["--forward", "0:61501"], "true").exits(2).says("is Skep's own");
    world.run(&["--forward", "0:3000", "--detach"], "true").exits(2).says("skep watch ID --forward");
    assert_eq!(world.skep(&["ls", "--json"]).exits(0).json(), serde_json::json!([]));
}

#[test]
fn as_root_another_user_of_the_machine_reads_nothing_from_a_forwarded_port() {
    use std::os::unix::process::CommandExt;
    assert!(rustix::process::geteuid().is_root(), "this test needs root");
    let world = World::of_ordinary_user();
    let forwarding = Forwarding::start(&world, &["jail", "--forward", "0:8000", "--", "sh", "-c", SERVER]);
    forwarding.wait_for("hello");
    for host in ["127.0.0.1", "[::1]", "[::ffff:127.0.0.1]"] {
        let mut curl = world.command("curl");
        curl.args(["-s", &format!("http://{host}:{}/README.md", forwarding.port)]);
        assert_eq!(curl.output().unwrap().stdout, b"hello\n", "{host}");
        let refused = String::from_utf8(curl.uid(65533).output().unwrap().stdout).unwrap();
        assert_eq!(refused, "skep: this port is open only to the user who forwards it\n", "{host}");
    }
}
