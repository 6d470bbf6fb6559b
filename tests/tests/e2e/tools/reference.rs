//! Real agents, and the protocol's own reference server.

use std::io::{self, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use skep_tests::stub::{Request, Stub, respond};
use skep_tests::{World, tool, until};

use super::mock::configuration;
use super::{TOKEN, calling, replies};
use crate::agents::{events, scripted, stored};
use crate::swarm::fixture::{assert_fenced, assert_holds, file, text};

const PROGRAM: &str = "mcp/node_modules/.bin/mcp-server-everything";
/// Writes down each made-up token that the jail can see. The pattern doesn't match itself.
const DUMP: &str = "{ cat /proc/*/environ /proc/*/cmdline; find ~ /tmp /etc /workspace -type f -exec cat {} +; } \
    2>/dev/null | grep -aoE 'made-up-t[o]ken-[a-z0-9]+' | sort -u > seen";

/// The server on a Unix socket, behind a proxy that wants the token.
struct Hosted {
    server: Child,
    guard: Stub,
    methods: Arc<Mutex<Vec<String>>>,
}

impl Hosted {
    fn start(world: &mut World) -> Self {
        let path = world.path("mcp.sock");
        let methods = Arc::new(Mutex::new(Vec::new()));
        let mut server = world.command(tool(PROGRAM));
        server.arg("streamableHttp").env("PORT", &path).stdout(Stdio::null()).stderr(Stdio::null());
        let server = server.spawn().unwrap();
        let seen = Arc::clone(&methods);
        until("the server listens", || UnixStream::connect(&path).ok());
        let guard = Stub::start(move |mut socket| {
            let mut server = UnixStream::connect(&path)?;
            let mut from = server.try_clone()?;
            let mut to = socket.try_clone()?;
            std::thread::spawn(move || {
                io::copy(&mut from, &mut to).and_then(|_| to.shutdown(Shutdown::Both))
            });
            while let Ok(request) = Request::read(&mut socket) {
                if request.header("authorization") != Some(&format!("Bearer {TOKEN}")) {
                    respond(&mut socket, "401 Unauthorized", b"")?;
                    break;
                }
                seen.lock().unwrap().extend(request.head.split(' ').next().map(str::to_owned));
                server.write_all(&[request.head.as_bytes(), &request.body].concat())?;
            }
            server.shutdown(Shutdown::Both)
        });
        world.set("TEAM_TOKEN", TOKEN);
        world.configure(&configuration(&format!("http://{}/mcp", guard.address), ""));
        Self { server, guard, methods }
    }
}

impl Drop for Hosted {
    fn drop(&mut self) {
        self.server.kill().and_then(|()| self.server.wait()).unwrap();
    }
}

fn local(world: &mut World) {
    world.set("TEAM_TOKEN", TOKEN);
    let program = json!(tool(PROGRAM));
    let folder = json!(tool("mcp"));
    world.configure(&format!(
        "[mcp.team]\ncommand = [{program}]\nmount = [{folder}]\ntoken_env = 'TEAM_TOKEN'"
    ));
}

fn calls_a_tool<Server>(runner: &str, start: impl FnOnce(&mut World) -> Server) {
    let script = [r#"tool team__get_sum {"a": 1200, "b": 34}"#, "tool team__get_env {}", DUMP];
    let (mut world, model) = scripted(move |_| script.map(String::from).into());
    let _server = start(&mut world);
    // The search finds a token that is passed in.
    let flags =
        ["--tool", "team/get-sum,team/get-env", "--env", "PASSED=x-made-up-token-passed", "--attempts", "1"];
    let mission =
        world.skep(&[&["run", "--json", "Add", "--runner", runner], &flags[..]].concat()).exits(0).json();
    assert_eq!(file(&world, &mission, "seen"), "made-up-token-passed");
    assert_eq!(mission["tools"], json!({ "team/get-env": 1, "team/get-sum": 1 }));
    let bodies: Vec<_> = model.requests().iter().map(|seen| seen.body.to_string()).collect();
    assert!(
        bodies.iter().any(|body| body.contains("| The sum of 1200 and 34 is 1234.")),
        "{:?}",
        bodies.last()
    );
    assert!(bodies.iter().all(|body| !body.contains(TOKEN)));
    assert_eq!(stored(&world, TOKEN), "");
}

#[test]
fn claude_calls_a_jailed_server_whose_token_is_nowhere_in_its_own_jail() {
    calls_a_tool("claude", local);
}

#[test]
fn codex_calls_a_jailed_server_whose_token_is_nowhere_in_its_own_jail() {
    calls_a_tool("codex", local);
}

#[test]
fn claude_calls_a_server_over_http_whose_token_is_nowhere_in_the_jail() {
    calls_a_tool("claude", Hosted::start);
}

#[test]
fn codex_calls_a_server_over_http_whose_token_is_nowhere_in_the_jail() {
    calls_a_tool("codex", Hosted::start);
}

#[test]
fn a_local_server_has_its_token_in_a_jail_of_its_own_and_nothing_else_of_the_operators() {
    let mut world = World::new();
    local(&mut world);
    world.set("OPENAI_API_KEY", crate::agents::KEY);
    let (_, told) = replies(&world, "team/get-env", &[calling("team__get_env", &json!({}))]);
    assert_fenced(&told, r#""TEAM_TOKEN": "[redacted]""#);
    assert!(!told.contains("OPENAI_API_KEY") && !told.contains("SKEP_HOME"), "{told}");
    let ends = events(&world, "jail.ended");
    let ends: Value = ends.iter().map(|it| json!([it["purpose"], it["exit_code"].is_number()])).collect();
    assert_eq!(ends, json!([["runner", true], ["tool", true]]));
}

#[test]
fn a_local_server_reaches_only_the_hosts_of_its_own_table() {
    let site = Stub::start(|mut socket| {
        Request::read(&mut socket).and_then(|_| respond(&mut socket, "200 OK", b""))
    });
    let world = World::new();
    let address = site.address.to_string();
    for (allow, connections) in [(json!([]), 0), (json!([address]), 1)] {
        let command =
            json!(["sh", "-c", format!("curl -s http://{address}/ >&2; exec \"$0\""), tool(PROGRAM)]);
        world.configure(&format!(
            "[egress]\nprivate = ['{address}']\n[mcp.team]\ncommand = {command}\nmount = [{}]\nallow = {allow}",
            json!(tool("mcp"))
        ));
        world.run(&["--tool", "team/echo", "--allow", &address], "true").exits(0);
        assert_eq!(site.connections(), connections);
    }
}

#[test]
fn what_is_not_text_is_left_out_and_the_session_is_ended() {
    let mut world = World::new();
    let hosted = Hosted::start(&mut world);
    let (_, told) = replies(&world, "team/get-tiny-image", &[calling("team__get_tiny_image", &json!({}))]);
    assert_fenced(&told, "[image left out]");
    assert_eq!(hosted.methods.lock().unwrap().last().unwrap(), "DELETE");

    world.set("TEAM_TOKEN", "made-up-wrong-token");
    let before = hosted.guard.connections();
    let mission = world.run(&["--tool", "team/echo"], "true").exits(1).json();
    assert_holds(text(&mission, "reason"), "could not reach the MCP server team");
    assert_holds(text(&mission, "reason"), "401");
    assert_eq!(hosted.guard.connections(), before + 1);
}
