//! Where the brain connects for a server, and where the server's token goes.

use serde_json::json;
use skep_tests::stub::Stub;

use super::mock::{Mock, configuration};
use super::{TOKEN, calling, replies};
use crate::agents::stored;
use crate::swarm::fixture::{assert_fenced, assert_holds};

/// Whether each request so far had `header`.
fn sent(mock: &Mock, header: &str) -> Vec<bool> {
    let mut sent: Vec<_> =
        mock.state.lock().unwrap().heads.iter().map(|head| head.contains(header)).collect();
    sent.dedup();
    sent
}

#[test]
fn a_servers_private_address_must_be_listed() {
    let (mock, world) = Mock::with_operator("");
    world.configure(&format!("[mcp.team]\nurl = '{}'", mock.url()));
    world.skep(&["tool", "ls"]).exits(1).says("egress.private");
    world.run(&["--tool", "team/say"], "true").exits(1).says("egress.private");
    assert_eq!(mock.stub.connections(), 0);
    world.configure(&configuration(&mock.url(), ""));
    world.skep(&["tool", "ls"]).exits(0).says("team/say");
}

#[test]
fn a_redirect_needs_leave_and_takes_no_token_to_another_origin() {
    let (first, world) = Mock::with_operator("");
    let second = Mock::start();
    let to = |url: &str| format!("http://{}/to/{url}", first.stub.address);
    world.configure(&configuration(&to("/mcp"), ""));
    world.skep(&["tool", "ls"]).exits(0).says("team/say");

    let allow = format!("allow = ['{}']", second.stub.address);
    world.configure(&configuration(&to(&second.url()), ""));
    world.skep(&["tool", "ls"]).exits(1).says("it redirects").says("`allow` in config.toml");
    let only_first = format!("private = ['{}']", first.stub.address);
    world.configure(
        &configuration(&to(&second.url()), &allow).replace("private = ['127.0.0.2']", &only_first),
    );
    world.skep(&["tool", "ls"]).exits(1).says("egress.private");
    assert_eq!(second.stub.connections(), 0);

    world.configure(&configuration(&to(&second.url()), &allow));
    world.skep(&["tool", "ls"]).exits(0).says("team/say");
    assert_eq!((sent(&first, TOKEN), sent(&second, TOKEN)), (vec![true], vec![false]));
}

#[test]
fn a_call_is_never_redirected_to_another_origin() {
    let other = Mock::start();
    let (_mock, world) = Mock::with_operator(&format!("allow = ['{}']", other.stub.address));
    let (_, told) = replies(&world, "team/say", &[calling("team__say", &json!({ "redirect": other.url() }))]);
    assert_holds(&told, "redirect");
    assert_eq!((told.lines().last(), other.stub.connections()), (Some("FAILED"), 0));
}

#[test]
fn a_token_that_the_server_echoes_never_reaches_the_bee() {
    let (mock, world) = Mock::with_operator("max_reply = '1000B'");
    mock.state.lock().unwrap().description = format!("Use {TOKEN}");
    // The second reply is cut in the middle of the token.
    let texts = ["Got HEADER".to_owned(), format!("{}HEADER", "x".repeat(980))];
    let calls = texts.map(|text| calling("team__say", &json!({ "text": text })));
    let (_, told) =
        replies(&world, "team/say", &[&calls[..], &["/skep/bee tool >> replies".to_owned()]].concat());
    assert_fenced(&told, "Got Bearer [redacted]");
    assert!(told.contains("Use [redacted]") && !told.contains(&TOKEN[..8]), "{told}");
    assert_eq!(stored(&world, TOKEN), "");
}

#[test]
fn a_token_can_come_from_a_file_and_go_in_another_header() {
    let (mock, world) = Mock::with_operator("");
    world.sh(&format!(r"mkdir ../keys; printf '{TOKEN}\r\n' > ../keys/team"));
    let table = configuration(&mock.url(), "token_as = 'X-Api-Key'");
    world.configure(&table.replace("token_env = 'TEAM_TOKEN'", "token_file = '../keys/team'"));
    world.skep(&["tool", "ls"]).exits(0);
    assert_eq!(sent(&mock, &format!("x-api-key: {TOKEN}\r\n")), [true]);
    world.run(&["--mount", "../keys"], "true").exits(2).says("keys");
}

#[test]
fn a_failure_names_its_cause_and_never_the_url_which_may_hold_a_key() {
    let (mock, world) = Mock::with_operator("");
    let mute = Stub::start(|_| Ok(()));
    world.configure(&configuration(&format!("{}?key=swordfish", mock.url()), ""));
    let moving = calling("team__say", &json!({ "redirect": format!("http://{}/", mute.address) }));
    let (_, told) = replies(&world, "team/say", &[moving]);
    assert!(told.contains("the server redirects") && !told.contains("swordfish"), "{told}");

    world.configure(&configuration(&format!("http://{}/swordfish", mute.address), ""));
    let ran = world.run(&["--tool", "team/say"], "true").exits(1).says("could not reach the MCP server team");
    assert!(!format!("{ran:?}").contains("swordfish"), "{ran:?}");

    world.configure(&configuration(&format!("http://{}/locked", mock.stub.address), ""));
    world.skep(&["tool", "ls"]).exits(1).says("401 Unauthorized: its token is missing or wrong");
}
