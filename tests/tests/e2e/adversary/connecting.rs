//! A bee tries to reach listeners that the test started.

use std::io::Write;
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{self, UnixListener};

use skep_proto::{MODEL_ADDRESS, PROXY_ADDRESS};
use skep_tests::{World, until};

use super::probe::{ABSENT, OpenJail, Probe, Started, python};

as_root_and_as_user![
    a_port_on_the_hosts_loopback_cannot_be_reached,
    a_datagram_does_not_leave,
    an_abstract_socket_cannot_be_reached,
    a_socket_file_can_be_reached_only_inside_a_mount,
    the_proxy_opens_only_a_host_that_is_allowed_and_listed,
    a_host_for_setup_is_shut_to_the_runner_and_the_check,
    a_check_cannot_reach_the_model,
    the_brains_socket_turns_away_its_own_jails,
    abandoned_connections_leave_the_link_working_and_the_brain_small,
];

const REFUSED: &str = "Connection refused";

/// The kernel completes each handshake, so nothing needs to accept.
fn listener(host: &str) -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind((host, 0)).unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

fn connect_to_file(path: &str) -> String {
    python(&format!("import socket; socket.socket(socket.AF_UNIX).connect('{path}')"))
}

/// Prints the proxy's status line, and succeeds if that is 200.
fn tunnel(to: SocketAddr) -> String {
    let host = PROXY_ADDRESS.ip();
    let port = PROXY_ADDRESS.port();
    format!(
        "exec 5<> /dev/tcp/{host}/{port}; printf 'CONNECT {to} HTTP/1.1\\r\\n\\r\\n' >&5
        read -r line <&5; echo \"$line\"; [[ $line == *200* ]]"
    )
}

fn a_port_on_the_hosts_loopback_cannot_be_reached(world: World) {
    for host in ["127.0.0.1", "127.0.0.2"] {
        let (_listener, address) = listener(host);
        world.stops_only_in_a_jail(&format!(": > /dev/tcp/{host}/{}", address.port()), REFUSED);
    }
}

fn a_datagram_does_not_leave(world: World) {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let port = socket.local_addr().unwrap().port();
    let probe = |words: &str| format!("printf {words} > /dev/udp/127.0.0.1/{port}");
    world.jail(&[], &probe("jailed")).exits(0);
    world.sh(&probe("outside"));
    let mut first = [0; 16];
    let count = socket.recv(&mut first).unwrap();
    assert_eq!(&first[..count], b"outside");
}

fn an_abstract_socket_cannot_be_reached(world: World) {
    let name = world.path("abstract").display().to_string();
    let _listener = UnixListener::bind_addr(&net::SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    world.stops_only_in_a_jail(&connect_to_file(&format!("\\0{name}")), REFUSED);
}

fn a_socket_file_can_be_reached_only_inside_a_mount(world: World) {
    let folder = world.open_folder("agent");
    let path = format!("{folder}/socket");
    let _listener = UnixListener::bind(&path).unwrap();
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o666)).unwrap();
    world.stops(&[], &connect_to_file(&path), ABSENT);
    world.jail(&["--mount", &folder], &connect_to_file(&path)).exits(0);
}

fn the_proxy_opens_only_a_host_that_is_allowed_and_listed(world: World) {
    let (listener, address) = listener("127.0.0.2");
    let allow = ["--allow", &address.to_string()];
    let unlisted = world.jail(&allow, &tunnel(address)).says("egress.private");
    assert_ne!(unlisted.code, 0);
    world.configure(&format!("[egress]\nprivate = ['{address}']"));
    world.stops(&[], &tunnel(address), "403");
    assert!(listener.accept().is_err());
    world.jail(&allow, &tunnel(address)).exits(0);
    listener.accept().unwrap();
}

fn a_host_for_setup_is_shut_to_the_runner_and_the_check(world: World) {
    let (_listener, address) = listener("127.0.0.2");
    world.configure(&format!("[egress]\nprivate = ['{address}']"));
    let host = address.to_string();
    let probe = tunnel(address);
    let flags = ["--allow-setup", &host, "--setup", &probe, "--check", &probe];
    world.refuses(&flags, &probe, "403");
    let mission = world.refuses(&flags, "touch new", "failed with status 1");
    assert!(mission["checks"][0]["output"].to_string().contains("403"), "{mission:#}");
}

fn a_check_cannot_reach_the_model(world: World) {
    let (provider, address) = listener("127.0.0.1");
    world.configure(&format!("[providers.local]\napi = 'openai'\nurl = 'http://{address}/v1'"));
    let probe = format!(
        "exec 5<> /dev/tcp/{}/{}; printf 'GET / HTTP/1.1\\r\\nHost: a\\r\\n\\r\\n' >&5; read -r line <&5 || exit 7",
        MODEL_ADDRESS.ip(),
        MODEL_ADDRESS.port()
    );
    // The runner gets an answer to the same probe, or the check would never run.
    let flags = ["--model", "local/any", "--check", &format!("trap 'exit 7' PIPE; {probe}")];
    world.refuses(&flags, &format!("{probe}; touch new"), "failed with status 7");
    assert!(provider.accept().is_err());
}

fn the_brains_socket_turns_away_its_own_jails(world: World) {
    let _brain = Started::brain(&world, "");
    let shown = world.open_folder("shown");
    world.skep(&["ls"]).exits(0);
    world.sh("ln \"$SKEP_HOME/brain.sock\" ../shown/socket && chmod 666 ../shown/socket");
    // An HTTP/2 server speaks to a client that it has admitted.
    let probe = python(&format!(
        "import socket, sys
brain = socket.socket(socket.AF_UNIX)
brain.connect('{shown}/socket')
try:
    brain.sendall(b'PRI * HTTP/2.0\\r\\n\\r\\nSM\\r\\n\\r\\n')
    answer = brain.recv(9)
except ConnectionError:
    answer = None
sys.exit(0 if answer else 'turned away')"
    ));
    world.stops(&["--mount", &shown], &probe, "turned away");
    let orphan = format!("(setsid {probe} 2>&1 &) | grep 'turned away'");
    world.jail(&["--mount", &shown], &orphan).exits(0);
    world.sh(&probe);
}

fn abandoned_connections_leave_the_link_working_and_the_brain_small(world: World) {
    let (listener, address) = listener("127.0.0.2");
    world.configure(&format!("[egress]\nprivate = ['{address}']"));
    let mut jail = OpenJail::new(&world, &["--allow", &address.to_string()]);
    jail.runs("true");
    let status = format!("/proc/{}/status", until("the brain is found", || world.brain()).as_raw_nonzero());
    let kibibytes = || {
        let status = std::fs::read_to_string(&status).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<u64>().unwrap()
    };
    let before = kibibytes();
    jail.runs(&python(&format!(
        "import socket
for _ in range(1000):
    with socket.create_connection(('{}', {})) as abandoned:
        abandoned.sendall(b'GET /' + b'a' * 30000)",
        PROXY_ADDRESS.ip(),
        PROXY_ADDRESS.port()
    )));
    jail.runs(&tunnel(address));
    let (mut server, _) = until("the tunnel is dialled", || listener.accept().ok());
    server.write_all(b"greeting\n").unwrap();
    jail.runs("grep -qm 1 greeting <&5");
    let grown = kibibytes() - before;
    assert!(grown < 96 * 1024, "the brain grew by {grown} KiB");
}
