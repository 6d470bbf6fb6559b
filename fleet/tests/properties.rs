//! Seeded properties of the signed formats, the blocks and the pins.

#![allow(clippy::unwrap_used)]

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use skep_fleet::blocks::blocks;
use skep_fleet::lane::MissionRow;
use skep_fleet::pins::{Peer, Pins, Standing};
use skep_fleet::signed::{self, Domain};
use skep_fleet::value::{Directive, MicroUsd, Name};
use skep_fleet::{Identity, Row, segment};

fn identity() -> Identity {
    Identity::load_or_create(&tempfile::tempdir().unwrap().path().join("key")).unwrap()
}

#[test]
fn no_byte_of_a_signed_item_can_change_be_added_or_be_left_out() {
    let item = signed::sign(&identity(), Domain::Manifest, b"{}\n");
    assert!(signed::open(&item, Domain::Manifest).is_ok());
    assert!(signed::open(&item, Domain::Intents).is_err());
    for at in 0..item.len() {
        for with in [&[item[at] ^ 1][..], &[item[at] ^ 0x20], &[], &[item[at], b' ']] {
            let changed = [&item[..at], with, &item[at + 1..]].concat();
            assert!(signed::open(&changed, Domain::Manifest).is_err(), "byte {at}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn whatever_row_is_written_is_read_back(text in "(?s).{0,300}", number: u64, cost: u32) {
        let row = Row::from(MissionRow {
            directive: Directive::from_operator(&text),
            repo: Name::from_operator(&text),
            attempts: Some(number),
            usd: Some(MicroUsd(cost.into())),
            ..MissionRow::default()
        });
        let written = segment::write(&identity(), std::slice::from_ref(&row));
        prop_assert_eq!(segment::rows(&written).unwrap().collect::<Vec<_>>(), [Ok(row)]);
    }

    #[test]
    fn blocks_cover_each_event_once_and_stay_few(first in 1..5_000_000u64, length in 0..20_000_000u64) {
        let cut = blocks(first..=first + length - 1);
        let end = cut.iter().try_fold(first, |next, it| (*it.start() == next && !it.is_empty()).then(|| it.end() + 1));
        prop_assert_eq!(end, Some(first + length));
        prop_assert!(cut.len() as u64 <= length / 65_536 + 62);
    }

    #[test]
    fn a_name_never_has_two_keys_and_a_revoked_key_needs_trust(steps in prop::collection::vec((0..3u8, 0..4usize, 0..3usize), 0..40)) {
        let keys = [(); 3].map(|()| identity().public_key());
        let mut pins = Pins::default();
        for (step, name, key) in steps {
            let peer = Peer { name: ["a", "A", "b", "own"][name].into(), key: keys[key], standing: Standing::Refused, since: Timestamp::UNIX_EPOCH };
            let before = pins.clone();
            match step {
                0 => drop(pins.trust(peer)),
                1 => drop(pins.revoke(&peer.name, peer.since)),
                _ => {
                    drop(pins.sight(peer, "own", false));
                    let has_revoked = before.all().iter().any(|it| it.standing == Standing::Revoked);
                    prop_assert!(!has_revoked || pins.heard().eq(before.heard()));
                }
            }
            let names: std::collections::BTreeSet<_> = pins.heard().map(|it| it.name.to_lowercase()).collect();
            prop_assert_eq!(names.len(), pins.heard().count());
        }
    }
}
