//! What an earlier version stored opens whole. Each folder of `tests/formats` is kept as it was written.

use std::fs;
use std::path::Path;

use serde_json::Value;
use skep_tests::World;

/// A later version may add fields, and may change none.
fn holds(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().all(|(name, then)| now.get(name).is_some_and(|now| holds(now, then)))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| holds(now, then))
        }
        _ => now == then,
    }
}

#[test]
fn a_stored_ledger_identity_export_and_receipt_still_open() {
    let versions: Vec<_> =
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("formats")).unwrap().collect();
    assert!(!versions.is_empty());
    for folder in versions.into_iter().map(|entry| entry.unwrap().path()) {
        let (world, stored) = (World::new(), |name: &str| fs::read_to_string(folder.join(name)).unwrap());
        world.configure("");
        // The fixtures are signed with the key whose seed is all zeros.
        fs::write(world.skep_home.join("identity.key"), format!("skep-identity-v1 {}\n", "A".repeat(43)))
            .unwrap();
        fs::write(world.skep_home.join("ledger.head"), stored("ledger.head")).unwrap();
        rusqlite::Connection::open(world.skep_home.join("ledger.db"))
            .unwrap()
            .execute_batch(&stored("ledger.sql"))
            .unwrap();

        let missions = world.skep(&["ls", "--json"]).exits(0).json();
        assert!(holds(&missions, &serde_json::from_str(&stored("missions.json")).unwrap()), "{missions:#}");
        assert_eq!(world.skep(&["audit", "export"]).exits(0).stdout, stored("export.jsonl"));
        world.skep(&["audit", "verify", "--file", folder.join("export.jsonl").to_str().unwrap()]).exits(0);
        world.skep(&["receipt", "verify", folder.join("receipt.json").to_str().unwrap()]).exits(0);
        world.run(&[], "touch new").exits(0);
        world.skep(&["audit", "verify"]).exits(0);
    }
}
