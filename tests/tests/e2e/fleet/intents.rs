//! Claims, and the warnings that they give.

use serde_json::json;
use skep_tests::{World, until};

use super::{NONE, Store, holds};
use crate::mission::fixture::{Latch, ask};

const INTENTS: &str = "intents = true";

#[test]
fn a_mission_claims_renews_and_releases_its_subject() {
    let store = Store::new();
    let lab = store.join("lab", "intents = true\nclaim_ttl = '6s'");
    let desk = store.join("desk", INTENTS);
    let latch = Latch::new(&lab);
    let mission = latch.hold(&lab, &["--subject", "the-fence"], &format!("{}; touch made", latch.line()));
    let claim = || desk.skep(&["intent", "ls", "--json"]).exits(0).json().get(0).cloned();
    let first = until("the claim is seen", claim);
    assert_eq!(
        (&first["brain"], &first["subject"], &first["mission"]),
        (&json!("lab"), &json!("the-fence"), &mission["id"])
    );
    until("it is renewed", || {
        claim().filter(|now| now["sequence"] != first["sequence"] && now["expires"] != first["expires"])
    });

    // From here on only a release can end the claim in time.
    lab.settle("intents = true\nclaim_ttl = '1h'");
    let is_lasting = |now: &serde_json::Value| {
        let expires: jiff::Timestamp = now["expires"].as_str().unwrap().parse().unwrap();
        expires.duration_since(jiff::Timestamp::now()).as_mins() > 30
    };
    until("it lasts", || claim().filter(is_lasting));
    latch.open();
    lab.wait_until_brain_exits();
    assert_eq!(ask(&lab, "show", &mission).json()["status"], "succeeded");
    assert_eq!(desk.claims(), NONE);
    assert!(!holds(store.path(), "the-fence"));
    lab.skep(&["audit", "verify"]).exits(0);
}

#[test]
fn a_peers_claim_warns_and_never_blocks() {
    let store = Store::new();
    let lab = store.join("lab", INTENTS);
    let desk = store.join("desk", INTENTS);
    let latch = Latch::new(&lab);
    let held = latch.hold(&lab, &["Mend the fence"], &latch.line());
    until("the claim is seen", || desk.claims().pop());
    let notes = |flags: &[&str]| {
        let mission = desk.run(flags, "touch made").exits(0).json();
        desk.wait_until_brain_exits();
        ask(&desk, "show", &mission).json()["notes"].to_string()
    };
    assert!(notes(&["mend  the FENCE"]).contains("the peer lab also claims repo#"));
    assert_eq!(notes(&["Paint the gate"]), "[]");
    desk.skep(&["run", "Mend the fence", "--", "sh", "-c", "sleep 1; touch made"])
        .exits(0)
        .says("the peer lab also claims");
    desk.skep(&["audit", "list"]).exits(0).says("intent.contested");

    ask(&lab, "cancel", &held);
    until("the claim is released", || desk.claims().is_empty().then_some(()));
    assert_eq!(notes(&["Mend the fence"]), "[]");
}

#[test]
fn a_person_claims_and_releases_only_their_own() {
    let store = Store::new();
    let lab = store.join("lab", INTENTS);
    let desk = store.join("desk", INTENTS);
    lab.skep(&["intent", "claim", " The gate ", "--ttl", "2h"]).exits(0);
    assert_eq!(desk.claims(), ["lab: The gate"]);
    desk.skep(&["intent", "release", "The gate"]).exits(1).says("no claim");
    desk.skep(&["intent", "claim", "the GATE"]).exits(0).says("the peer lab also claims");
    assert_eq!(lab.claims(), ["lab: The gate", "desk: the GATE"]);
    lab.skep(&["intent", "release", "the gate"]).exits(0);
    assert_eq!(desk.claims(), ["desk: the GATE"]);

    lab.skep(&["intent", "claim", "brief", "--ttl", "1s"]).exits(0);
    until("it expires", || (desk.claims().len() == 1).then_some(()));
    desk.settle("");
    desk.synced();
    assert_eq!(lab.claims(), NONE);
}

#[test]
fn a_claim_that_is_too_long_secret_or_switched_off_is_refused() {
    World::new().skep(&["intent", "claim", "anything"]).exits(2).says("intents = true");
    let store = Store::new();
    let mut lab = store.join("lab", INTENTS);
    lab.world.set("OPENAI_API_KEY", "made-up-key-5d1f0c9b");
    lab.skep(&["intent", "claim", "x", "--ttl", "25h"]).exits(2).says("24h");
    for subject in [&"x".repeat(257), " ", "two\nlines", "\x1b[2J"] {
        lab.skep(&["intent", "claim", subject]).exits(2).says("one line of 1 to 256 bytes");
    }
    lab.skep(&["intent", "claim", "rotate made-up-key-5d1f0c9b"]).exits(2).says("holds a secret");
    lab.run(&["--subject", "rotate made-up-key-5d1f0c9b"], "true").exits(2).says("holds a secret");
    assert_eq!(lab.claims(), NONE);
}

#[test]
fn a_claim_waits_out_a_store_that_is_down() {
    let store = Store::new();
    let lab = store.join("lab", INTENTS);
    let desk = store.join("desk", INTENTS);
    std::fs::write(store.path().join("v1"), "in the way").unwrap();
    lab.skep(&["intent", "claim", "the-gate"]).exits(0).says("peers will not know");
    let mission = lab.work("Go on regardless");
    lab.wait_until_brain_exits();
    ask(&lab, "show", &mission).exits(0).says("peers could not be told");
    std::fs::remove_file(store.path().join("v1")).unwrap();
    lab.synced();
    assert_eq!(desk.claims(), ["lab: the-gate"]);
}
