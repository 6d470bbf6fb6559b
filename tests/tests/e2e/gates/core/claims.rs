//! Two brains that hear the same trigger.

use std::path::Path;

use super::*;
use crate::swarm::fixture::assert_holds;

/// Each has a mock of its own, in which the same messages get the same ids.
fn member(name: &str, store: &Path, more: &str) -> Rig {
    let mut rig = Rig::new("");
    let fleet = format!("name = '{name}'\n[fleet]\nstore = '{}'\nintents = true", store.display());
    rig.settle(&fleet, &format!("{PEOPLE}\n{more}"));
    rig.start();
    rig
}

#[test]
fn of_two_brains_one_takes_a_trigger_whether_the_other_hears_it_at_once_or_late() {
    let store = tempfile::tempdir().unwrap();
    let [lab, peer] = ["lab", "desk"].map(|name| member(name, store.path(), ""));
    let thread = lab.chat.call(OWNER, "Late");
    lab.told(&thread, "succeeded");
    assert_eq!(peer.chat.call(OWNER, "Late"), thread);
    assert_eq!(peer.refusal(1), "the peer lab has taken it");
    assert_eq!((peer.chat.posts().len(), missions(&peer).len()), (0, 0));

    // The mocks number messages as they come, and one has had a post.
    peer.chat.write(STRANGER, "Filler", &serde_json::json!({}));
    let [one, other] = [&lab, &peer].map(|rig| rig.chat.call(OWNER, "At once"));
    assert_eq!(one, other);
    let outcomes = |gate: &Value| gate["missions"].as_u64().unwrap() + gate["refused"].as_u64().unwrap();
    let gates = [&lab, &peer].map(|rig| rig.gate(|gate| outcomes(gate) == 2));
    assert_eq!(missions(&lab).len() + missions(&peer).len(), 2, "{gates:#?}");
}

#[test]
fn a_peers_claim_is_waited_on_for_a_bounded_time() {
    let store = tempfile::tempdir().unwrap();
    let lab = member("lab", store.path(), "claim_wait = '4s'");
    let peer = member("desk", store.path(), "");
    let first = peer.chat.call(STRANGER, "Only to learn its id");
    let id = text(&peer.gate(|gate| gate["refused"] == 1)["refusals"][0], "trigger").to_owned();
    peer.skep(&["intent", "claim", &format!("repo#chat:{id}")]).exits(0);

    assert_eq!(lab.chat.call(OWNER, "Work"), first);
    lab.told(&first, "succeeded");
    let time = |kind: &str| {
        let event = lab.events().into_iter().find(|event| event["kind"] == kind).unwrap();
        text(&event, "time").parse::<jiff::Timestamp>().unwrap()
    };
    assert!(time("mission.created").duration_since(time("gate.accepted")).as_secs() >= 4);
    assert_holds(&peer.skep(&["intent", "ls"]).stdout, "lab");
}
