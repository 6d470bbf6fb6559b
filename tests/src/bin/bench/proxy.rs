//! How fast a download passes the egress proxy, beside socat and srt's proxy.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};

use skep_tests::stub::Stub;
use skep_tests::{Ran, World, until};

use crate::figure::{Figure, machine};
use crate::operator::Operator;
use crate::peers::Peers;
use crate::process::Running;
use crate::turns::in_turns;

const ROUNDS: u64 = 5;
const MEGABYTE: usize = 1_000_000;
/// curl keeps the time, so starting a jail is not counted.
/// srt exempts private addresses from its proxy, and neither sandbox names one for Gopher.
const CURL: [&str; 4] = [
    "sh",
    "-c",
    "curl -sS --noproxy '' --proxy \"$http_proxy\" -m 600 -o /dev/null -w '%{size_download} %{time_total}' \"$@\"",
    "curl",
];

pub fn measure(skep: &Path, megabytes: u64) -> Vec<Figure> {
    println!("{ROUNDS} downloads of {megabytes} MB each way, in turns; medians (p10 to p90); {}", machine());
    let server = Stub::start(move |socket| send(socket, megabytes));
    let host = server.address.to_string();
    let operator = Operator::new(skep);
    let peers = Peers::new(&[&host]);
    operator.world.configure(&format!("[egress]\nprivate = ['{host}']"));
    let (_socat, relayed) = socat(&peers.world, server.address);
    let jail = || {
        let mut command = operator.world.command(skep);
        command.args(["jail", "--allow", &host, "--"]);
        command
    };
    // Gopher is a line one way and bare bytes the other, so a proxy relays it as it does TLS.
    let tunnel = format!("gopher://{host}/9zeros");
    let plain = format!("http://{host}/zeros");
    let tunnel = ["--proxytunnel", &tunnel];
    let plain = [&*plain];
    let relayed = format!("http://{relayed}/zeros");
    let contenders: [(&dyn Fn() -> Command, &[&str]); 5] = [
        (&jail, &tunnel),
        (&jail, &plain),
        (&|| peers.world.command("env"), &[&relayed]),
        (&|| peers.srt(), &tunnel),
        (&|| peers.srt(), &plain),
    ];
    let results = operator.serving(|brain| {
        in_turns(ROUNDS, contenders, |(around, words)| {
            operator.wait_until_idle(brain);
            download(around().args(CURL).args(*words), megabytes)
        })
    });
    figures(megabytes, results.map(|results| results.into_iter().flatten().collect()))
}

/// From the seconds of the downloads that arrived whole.
fn figures(megabytes: u64, seconds: [Vec<f64>; 5]) -> Vec<Figure> {
    let names = ["Skep, tunnel", "Skep, plain HTTP", "socat", "srt, tunnel", "srt, plain HTTP"];
    let mut figures = Vec::new();
    for (name, seconds) in names.into_iter().zip(&seconds) {
        let rates: Vec<_> = seconds.iter().map(|seconds| megabytes as f64 / seconds).collect();
        figures.extend((!rates.is_empty()).then(|| Figure::median(name, &rates, "MB/s")));
        let cut = Figure::faults(&format!("{name}, downloads cut short"), ROUNDS as usize - rates.len());
        figures.push(Figure { target: cut.target.filter(|_| name.starts_with("Skep")), ..cut });
    }
    let [tunnel, plain, socat, srt_tunnel, srt_plain] = &seconds;
    let ratios = [
        ("time in a tunnel, Skep to socat", tunnel, socat, 100.0),
        ("time for plain HTTP, Skep to socat", plain, socat, 100.0),
        ("time in a tunnel, Skep to srt", tunnel, srt_tunnel, 50.0),
        ("time for plain HTTP, Skep to srt", plain, srt_plain, 50.0),
    ];
    let known = ratios.into_iter().filter(|(_, ours, theirs, _)| !ours.is_empty() && !theirs.is_empty());
    figures.extend(known.map(|(what, ours, theirs, target)| Figure::ratio(what, ours, theirs).under(target)));
    figures
}

/// Its seconds, if every byte arrived.
fn download(curl: &mut Command, megabytes: u64) -> Option<f64> {
    let ran = Ran::from(curl.output().expect("curl starts"));
    let numbers = ran.stdout.split_once(' ').and_then(|(bytes, seconds)| {
        bytes.parse::<u64>().ok().filter(|bytes| *bytes > 0).zip(seconds.trim().parse().ok())
    });
    assert!(numbers.is_some(), "nothing was downloaded: {ran:#?}");
    numbers.filter(|(bytes, _)| ran.code == 0 && *bytes == megabytes * MEGABYTE as u64).map(|(_, it)| it)
}

fn send(mut socket: TcpStream, megabytes: u64) -> io::Result<()> {
    let mut lines = BufReader::new(&socket).lines().map_while(Result::ok);
    let Some(first) = lines.next() else { return Ok(()) };
    if first.starts_with("GET ") {
        lines.find(String::is_empty);
        let bytes = megabytes * MEGABYTE as u64;
        write!(socket, "HTTP/1.1 200 OK\r\nContent-Length: {bytes}\r\nConnection: close\r\n\r\n")?;
    }
    let block = vec![0; MEGABYTE];
    (0..megabytes).try_for_each(|_| socket.write_all(&block))
}

/// One relay with socat's own buffer size, and where it listens.
fn socat(world: &World, server: SocketAddr) -> (Running, SocketAddr) {
    let free = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|listener| listener.local_addr());
    let address = free.expect("a free port on loopback");
    let listen = format!("TCP-LISTEN:{},bind={},fork", address.port(), address.ip());
    let mut socat = world.command("socat");
    socat.args([listen, format!("TCP:{server}")]).stderr(Stdio::null());
    let socat = Running(socat.spawn().expect("socat starts"));
    until("socat listens", || TcpStream::connect(address).ok());
    (socat, address)
}
