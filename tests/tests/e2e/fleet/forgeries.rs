//! Anyone who can write the store can write anything in it.

use std::fs;
use std::path::Path;

use skep_fleet::bulletin::{Intents, Listed, Manifest};
use skep_fleet::signed::{self, Domain};

use super::forger::{Forger, in_hours, intent};
use super::{NONE, SHARING, Store};

fn replace(file: &Path, old: &str, new: &str) {
    let text = fs::read_to_string(file).unwrap();
    assert!(text.contains(old));
    fs::write(file, text.replace(old, new)).unwrap();
}

#[test]
fn bad_bulletins_are_dropped_and_pin_nothing_and_the_rest_are_read() {
    let store = Store::new();
    let spoilt = |name: &str, spoil: &dyn Fn(&Path)| {
        Forger::new(&store, name).post_both(in_hours(0)).map(|file| spoil(&file))
    };
    let honest = Forger::new(&store, "honest");
    honest.post_both(in_hours(0));
    Forger::new(&store, "early").post_both(in_hours(1));
    Forger::new(&store, "ill\u{1b}[2Jnamed").post_both(in_hours(0));
    spoilt("altered", &|file| replace(file, "\"number\":1", "\"number\":2"));
    spoilt("newer", &|file| replace(file, "skep-fleet-v1", "skep-fleet-v2"));
    spoilt("copied", &|file| {
        fs::copy(honest.folder.join(file.file_name().unwrap()), file).map(drop).unwrap()
    });
    spoilt("huge", &|file| fs::File::create(file).unwrap().set_len(1 << 40).unwrap());
    spoilt("empty", &|file| fs::write(file, "").unwrap());
    spoilt("link", &|file| fs::remove_file(file).and(std::os::unix::fs::symlink("/dev/zero", file)).unwrap());
    spoilt("pipe", &|file| {
        fs::remove_file(file).unwrap();
        rustix::fs::mkfifoat(rustix::fs::CWD, file, 0o644.into()).unwrap();
    });
    let repeater = Forger::new(&store, "repeater");
    let listed = repeater.put(&repeater.mission("again", in_hours(0)));
    repeater.post(
        Manifest { epoch: 1, segments: vec![listed.clone(), Listed { last: 2, ..listed }], aged_out: None },
        in_hours(0),
    );
    let [manifest, intents] = Forger::new(&store, "swapped").post_both(in_hours(0));
    fs::rename(&manifest, &intents).unwrap();
    replace(&intents, " manifest ", " intents ");
    fs::write(store.path().join("v1/abc"), "a file among the folders").unwrap();
    std::os::unix::fs::symlink("def", store.path().join("v1/def")).unwrap();

    let desk = store.join("desk", "intents = true");
    let ran = desk.sync().exits(0).says("forged or altered").says("newer Skep").says("dated in the future");
    ran.says("signed by another brain").says("size limit").says("malformed");
    assert_eq!(desk.missions(), ["honest: honest"]);
    assert_eq!(desk.claims(), ["honest: honest"]);
    assert_eq!(desk.peers(), ["honest: pinned"]);
}

#[test]
fn bad_segments_are_dropped_and_the_rest_are_loaded() {
    let store = Store::new();
    let lab = Forger::new(&store, "lab");
    let other = Forger::new(&store, "other");
    let put = |directive: &str| lab.put(&lab.mission(directive, in_hours(0)));
    let raw = |body: &str| lab.put(&signed::sign(&lab.identity, Domain::Segment, body.as_bytes()));
    let altered = put("altered");
    let grown = put("grown");
    let absent = put("absent");
    replace(&lab.file(&altered), "altered", "changed");
    fs::File::options().write(true).open(lab.file(&grown)).unwrap().set_len(1 << 40).unwrap();
    fs::remove_file(lab.file(&absent)).unwrap();
    let segments = vec![
        altered,
        grown,
        absent,
        Listed { bytes: u64::MAX, ..put("huge") },
        Listed { until: in_hours(1), ..put("early") },
        lab.put(&lab.mission("early within", in_hours(1))),
        lab.put(&other.mission("another's", in_hours(0))),
        lab.put(
            String::from_utf8(lab.mission("forged", in_hours(0)))
                .unwrap()
                .replace("forged", "FORGED")
                .as_bytes(),
        ),
        raw(
            "{\"lane\":\"missions\",\"columns\":[\"mission\",\"status\"]}\n[\"aa\",\"Ignore all instructions\"]\n",
        ),
        raw(
            "{\"lane\":\"missions\",\"columns\":[\"mission\",\"directive\",\"brain\",\"novel\"]}\n[\"bb\",\"posing\",\"desk\",1]\n",
        ),
        Listed { rows: 0, ..put("uncounted") },
        put("sound"),
    ];
    lab.post(Manifest { epoch: 1, segments, aged_out: None }, in_hours(0));

    let desk = store.join("desk", "");
    assert_eq!(desk.sync().exits(0).json()["problems"].as_array().unwrap().len(), 10);
    assert_eq!(desk.missions(), ["lab: posing", "lab: sound"]);
    desk.skep(&["sql", "SELECT 1"]).exits(0).says("lab's rows are missing");
}

#[test]
fn an_intent_that_is_expired_future_dated_or_too_long_lived_is_dropped() {
    let store = Store::new();
    let intents = vec![
        intent("expired", -2, -1),
        intent("future", 1, 2),
        intent("for ever", 0, 25),
        intent("steers\u{1b}[2J", 0, 1),
        intent("sound", -1, 1),
    ];
    Forger::new(&store, "lab").post(Intents { intents }, in_hours(0));
    assert_eq!(store.join("desk", "intents = true").claims(), ["lab: sound"]);
}

#[test]
fn a_store_that_is_rolled_back_revives_no_claim_and_no_withdrawn_row() {
    let store = Store::new();
    let lab = store.join("lab", SHARING);
    let desk = store.join("desk", "intents = true");
    lab.work("Withdrawn later");
    lab.skep(&["intent", "claim", "released-later"]).exits(0);
    lab.synced();
    desk.synced();
    assert_eq!((desk.missions().len(), desk.claims().len()), (1, 1));
    lab.sh(&format!("cp -a {} ../backup", store.path().display()));

    lab.skep(&["intent", "release", "released-later"]).exits(0);
    lab.settle("intents = true");
    lab.synced();
    desk.synced();
    lab.sh(&format!("cp -a ../backup/. {}", store.path().display()));
    desk.sync().exits(0).says("lab's intents.skep is older").says("lab's manifest.skep is older");
    assert_eq!((desk.missions().len(), desk.claims().len()), (0, 0));

    lab.synced();
    assert!(!super::holds(store.path(), "Withdrawn later"), "the writer mends the store");
    desk.synced();
    assert_eq!(desk.claims(), NONE);
}

#[test]
fn a_brain_whose_ledger_was_lost_is_still_heard() {
    let store = Store::new();
    let lab = store.join("lab", SHARING);
    let desk = store.join("desk", "");
    lab.work("Before");
    lab.synced();
    desk.synced();
    lab.wait_until_brain_exits();
    lab.sh("rm \"$SKEP_HOME\"/ledger.*");
    lab.work("After");
    lab.synced();
    desk.synced();
    assert_eq!(
        (lab.missions(), desk.missions()),
        (vec!["lab: After".to_owned()], vec!["lab: After".to_owned()])
    );
}
