//! Documents that the brain fetches.

use std::io::Write;

use serde_json::json;
use skep_tests::World;
use skep_tests::stub::{Request, Stub, respond};

use super::{knowledge, listed, looked_up, on};
use crate::agents::events;
use crate::swarm::fixture::assert_holds;

/// `/to/URL` redirects there.
fn site() -> Stub {
    Stub::start(|mut socket| {
        let request = Request::read(&mut socket)?;
        match request.target() {
            "/missing" => respond(&mut socket, "404 Not Found", b"Gone"),
            "/loop" => respond(&mut socket, "302 Found\r\nLocation: /loop", b""),
            "/endless" => {
                socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
                (0..64).try_for_each(|_| socket.write_all(&[b'a'; 1 << 20]))
            }
            target => match target.strip_prefix("/to/") {
                Some(url) => respond(&mut socket, &format!("302 Found\r\nLocation: {url}"), b""),
                None => respond(
                    &mut socket,
                    "200 OK\r\nContent-Type: text/html; charset=iso-8859-1",
                    b"<p>The caf\xe9 menu</p>",
                ),
            },
        }
    })
}

fn list_as_private(world: &World, sites: &[&Stub]) {
    let addresses: Vec<_> = sites.iter().map(|site| site.address).collect();
    world.configure(&format!("[egress]\nprivate = {}", json!(addresses)));
}

#[test]
fn a_url_and_each_redirect_pass_the_egress_policy() {
    let world = World::new();
    let first = site();
    let second = site();
    let url = format!("http://{}/to/http://{}/page", first.address, second.address);
    let other = second.address.to_string();
    knowledge(&world, &["add", &url]).exits(1).says("egress.private");
    assert_eq!(first.connections(), 0);

    list_as_private(&world, &[&first]);
    knowledge(&world, &["add", &url, "--allow", &other]).exits(1).says("egress.private");
    list_as_private(&world, &[&first, &second]);
    knowledge(&world, &["add", &url]).exits(1).says(&format!("--allow {other}"));
    assert_eq!((second.connections(), listed(&world, &["ls"], "id")), (0, json!([])));

    let entry = knowledge(&world, &["add", &url, "--allow", &other]).exits(0).json();
    assert_eq!(
        (&on(&world, "show", &entry)["text"], &entry["source"]),
        (&json!("The café menu"), &json!(url))
    );
    assert_eq!(events(&world, "knowledge.fetching").last().unwrap()["port"], second.address.port());
}

#[test]
fn a_url_that_gives_no_document_says_why() {
    let world = World::new();
    let site = site();
    list_as_private(&world, &[&site]);
    for (url, cause) in [
        (format!("http://{}/missing", site.address), "404"),
        (format!("http://{}/loop", site.address), "more than 5 times"),
        (format!("http://{}/endless", site.address), "over the limit of 32 MiB"),
        (format!("http://me:swordfish@{}/", site.address), "a user or a password"),
        (format!("file://{}/README.md", world.repo.display()), "not an http or https URL"),
    ] {
        let ran = knowledge(&world, &["add", &url]).exits(1).says(cause);
        assert!(!format!("{ran:?}").contains("swordfish"), "{ran:?}");
    }
    assert_eq!(listed(&world, &["ls"], "id"), json!([]));
}

#[test]
fn a_bee_is_not_told_the_query_of_a_url() {
    let world = World::new();
    let site = site();
    list_as_private(&world, &[&site]);
    knowledge(&world, &["add", &format!("http://{}/page?signature=swordfish", site.address)]).exits(0);
    assert_holds(&looked_up(&world, &[], "menu").1, &format!("| From http://{}/page\n", site.address));
}
