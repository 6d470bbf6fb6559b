//! Pinning, trusting and revoking.

use super::{ALL, NONE, SHARING, Store, holds};

#[test]
fn a_second_key_for_a_pinned_name_is_refused_and_reported() {
    let store = Store::new();
    let lab = store.join("lab", ALL);
    let desk = store.join("desk", SHARING);
    lab.work("The real one");
    lab.synced();
    desk.synced();
    for (name, words) in [("LAB", "pinned to another key"), ("desk", "this brain's own name")] {
        let impostor = store.join(name, SHARING);
        impostor.work("The false one");
        impostor.skep(&["intent", "claim", "everything"]).exits(0);
        impostor.sync().exits(0);
        desk.sync().exits(0).says(words).says(&impostor.key());
        desk.skep(&["peer", "trust", name, &impostor.key()]).says("can't be trusted");
    }
    assert_eq!((desk.missions(), desk.claims()), (vec!["lab: The real one".to_owned()], vec![]));
    assert_eq!(desk.peers(), ["LAB: refused", "desk: refused", "lab: pinned"]);
    desk.skep(&["audit", "list"]).exits(0).says("peer.pinned").says("peer.refused");
}

#[test]
fn a_strict_brain_hears_only_those_that_it_was_told_to_trust() {
    let store = Store::new();
    let lab = store.join("lab", ALL);
    let desk = store.join("desk", "strict = true");
    lab.work("Mend the fence");
    lab.synced();
    desk.sync().exits(0).says("not trusted yet");
    assert_eq!(desk.missions(), NONE);

    desk.skep(&["peer", "trust", "lab", "ed25519:short"]).exits(2).says("skep peer id");
    desk.skep(&["peer", "trust", "two words", &lab.key()]).exits(2).says("ASCII letters");
    desk.skep(&["peer", "trust", "lab", &format!(" {}\n", lab.key())]).exits(0);
    desk.synced();
    assert_eq!(
        (desk.missions(), desk.peers()),
        (vec!["lab: Mend the fence".to_owned()], vec!["lab: trusted".to_owned()])
    );
}

#[test]
fn a_key_that_is_trusted_beforehand_beats_whoever_comes_first() {
    let store = Store::new();
    let lab = store.join("lab", ALL);
    let impostor = store.join("lab", ALL);
    let desk = store.join("desk", "");
    desk.skep(&["peer", "trust", "lab", &lab.key()]).exits(0);
    impostor.work("The false one");
    impostor.synced();
    desk.sync().exits(0).says("pinned to another key");
    assert_eq!(desk.missions(), NONE);
}

#[test]
fn a_revoked_brain_is_gone_and_cannot_return_under_a_new_name() {
    let store = Store::new();
    let lab = store.join("lab", SHARING);
    let desk = store.join("desk", SHARING);
    lab.work("Mend the fence");
    lab.skep(&["intent", "claim", "the-gate"]).exits(0);
    lab.synced();
    desk.synced();
    assert_eq!((desk.missions().len(), desk.claims().len()), (1, 1));

    desk.skep(&["peer", "revoke", "nobody"]).exits(2).says("no peer named nobody");
    desk.skep(&["peer", "revoke", "lab"]).exits(0);
    assert!(!holds(&desk.skep_home.join("fleet"), "Mend the fence"));
    desk.synced();
    assert_eq!((desk.missions().len(), desk.claims().len()), (0, 0));

    let reborn = store.join("annex", ALL);
    reborn.work("Back again");
    reborn.synced();
    desk.sync().exits(0).says("not trusted yet");
    assert_eq!(
        (desk.missions().len(), desk.peers()),
        (0, vec!["annex: refused".to_owned(), "lab: revoked".to_owned()])
    );

    desk.skep(&["peer", "trust", "annex", &reborn.key()]).exits(0);
    desk.synced();
    assert_eq!(desk.missions(), ["annex: Back again"]);
}
