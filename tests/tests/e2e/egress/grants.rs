//! Which hosts a mission may reach, and when.

use serde_json::json;
use skep_tests::World;

use super::operator;
use super::site::{Site, TRUST};
use crate::agents::{events, file};

#[test]
fn no_host_is_open_by_default_and_the_refusal_names_the_flag_that_opens_it() {
    let world = operator("");
    let site = Site::plain(&world);
    let host = &site.host;
    let script = format!("{} > page", site.fetch());
    let refusal = format!("{host} is not allowed; to allow it, pass --allow {host}");

    let ran = world.skep(&["run", "--", "sh", "-c", &script]).exits(1);
    let line = format!("refused: {refusal}\n");
    assert!(ran.stderr.contains(&line) && ran.stdout.contains(&line), "{ran:#?}");
    let refused = json!([{
        "host": host, "allowed": false, "refusal": refusal,
        "connections": 0, "sent_bytes": 0, "received_bytes": 0,
    }]);
    assert_eq!(world.run(&[], &script).exits(1).json()["hosts"], refused);
    world.skep(&["jail", "--", "sh", "-c", &script]).exits(22).says(&refusal);
    assert_eq!((events(&world, "egress.refused").len(), site.stub.connections()), (3, 0));

    let mission = world.run(&["--allow", host, "--check", &site.fetch()], &script).exits(0).json();
    assert_eq!(file(&world, &mission, "page"), "welcome");
}

#[test]
fn a_refusal_in_setup_names_the_flag_for_setup() {
    let world = operator("");
    let site = Site::plain(&world);
    let ran = world.skep(&["run", "--setup", &site.fetch(), "--", "true"]).exits(1);
    assert!(ran.stdout.contains(&format!("pass --allow-setup {}", site.host)), "{ran:#?}");
}

#[test]
fn a_setup_host_is_closed_to_the_runner_and_to_checks() {
    let world = operator("");
    let site = Site::plain(&world);
    let closed = format!("! {}", site.fetch());
    let flags = ["--allow-setup", &site.host, "--setup", &site.fetch(), "--check", &closed];
    let mission = world.run(&flags, &format!("touch work; {closed}")).exits(0).json();
    assert_eq!(mission["checked"], true);
    // Setup runs before the runner, and again before the check.
    assert_eq!((site.stub.connections(), events(&world, "egress.refused").len()), (2, 2));
}

#[test]
fn a_group_opens_its_members_and_no_other_host() {
    let world = operator("");
    let [first, second, other] = [(); 3].map(|()| Site::plain(&world));
    let group = format!("groups = {{ mirror = ['{}', '{}'] }}", first.host, second.url);
    let member = operator(&group);
    let script = format!("{}; {}; ! {}", first.fetch(), second.fetch(), other.fetch());
    member.run(&["--allow", "mirror"], &script).exits(0);
    member.run(&["--allow", "mirrors"], &script).exits(2).says("groups in config.toml: mirror");
    assert_eq!([first, second, other].map(|site| site.stub.connections()), [1, 1, 0]);
}

#[test]
fn a_repositorys_standing_rules_hold_for_it_alone() {
    let world = operator("");
    let docs = Site::plain(&world);
    let packages = Site::plain(&world);
    world.sh(&format!(
        "git clone -q . ../other; cat >> $SKEP_HOME/config.toml <<END
[[repos]]\nrepo = '$PWD'\nallow = ['{}']\nallow_setup = ['{}']\nEND",
        docs.host, packages.host
    ));
    world.run(&["--setup", &packages.fetch()], &format!("{}; ! {}", docs.fetch(), packages.fetch())).exits(0);
    world.run(&["--repo", "../other"], &docs.fetch()).exits(1).says("is not allowed");
    assert_eq!([docs, packages].map(|site| site.stub.connections()), [1, 1]);
}

#[test]
fn a_private_address_must_be_listed_before_it_can_be_allowed() {
    let world = World::new();
    let site = Site::plain(&world);
    world.run(&["--allow", &site.host], &site.fetch()).exits(2).says("to egress.private");
    world.configure(&format!("[egress]\nprivate = ['{}']", site.host));
    world.run(&["--allow", &site.host], &site.fetch()).exits(0);
    assert_eq!(site.stub.connections(), 1);
}

#[test]
fn a_redirect_to_a_second_host_is_refused_until_that_host_is_allowed() {
    let world = operator(TRUST);
    let first = Site::plain(&world);
    let second = Site::tls(&world);
    let script = format!("curl -sSfL {}/to/{}/page > page", first.url, second.url);
    let ran = world.skep(&["run", "--allow", &first.host, "--", "sh", "-c", &script]).exits(1);
    assert!(ran.stdout.contains(&format!("pass --allow {}", second.host)), "{ran:#?}");
    assert_eq!(second.stub.connections(), 0);

    let mission = world.run(&["--allow", &first.host, "--allow", &second.host], &script).exits(0).json();
    assert_eq!(file(&world, &mission, "page"), "welcome");
}
