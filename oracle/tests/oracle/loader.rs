//! The database holds the listed segments, whole, and nothing else.

use std::fs;
use std::ops::Range;

use serde_json::json;
use skep_fleet::lane::{ActionRow, MissionRow};
use skep_fleet::oracle::{DATABASE_FILE, Live, Reply};
use skep_fleet::signed::{self, Domain};
use skep_fleet::value::{Id, Word};
use skep_fleet::{Lane, Row};
use skep_oracle::database;

use crate::fleet::Fleet;
use crate::sample;

const SEQS: &str = "SELECT seq FROM actions ORDER BY seq";

fn actions(seqs: Range<u64>) -> Vec<Row> {
    seqs.map(|seq| ActionRow { seq: Some(seq), ..ActionRow::default() }.into()).collect()
}

fn mission(status: &str) -> [Row; 1] {
    [MissionRow { mission: Id::new("a1"), status: Word::new(status), ..MissionRow::default() }.into()]
}

fn alter(fleet: &Fleet, sql: &str) {
    database::open(&fleet.folders.database_file(), []).unwrap().execute_batch(sql).unwrap();
}

#[track_caller]
fn assert_unreadable(reply: Reply) {
    assert!(matches!(reply, Reply::Unreadable(_)), "{reply:?}");
}

#[test]
fn empty_list_gives_every_lane_its_columns_after_brain() {
    let fleet = Fleet::empty();
    for lane in Lane::ALL {
        let table = fleet.table(&format!("FROM {}", lane.name()), 10);
        let columns: Vec<_> = ["brain"].into_iter().chain(lane.columns().iter().map(|it| it.name)).collect();
        assert_eq!(table.columns, columns);
        assert!(table.rows.is_empty());
    }
}

#[test]
fn loaded_segment_is_neither_read_nor_added_again() {
    let fleet = Fleet::new();
    let [first, second] = [1, 2].map(|seq| fleet.segment("lab", seq, &actions(seq..seq + 1)));
    fleet.load(&[&first, &first]);
    fs::remove_file(fleet.folders.segments.join(&first.file)).unwrap();
    fleet.load(&[&first, &second]);
    assert_eq!(fleet.rows(SEQS), json!([[1], [2]]));
}

#[test]
fn segment_that_is_no_longer_listed_goes_and_can_return() {
    let fleet = Fleet::new();
    let [first, second] = [1, 2].map(|seq| fleet.segment("lab", seq, &actions(seq..seq + 1)));
    for (live, rows) in [
        (&[&first, &second][..], json!([[1], [2]])),
        (&[&second], json!([[2]])),
        (&[&first], json!([[1]])),
        (&[], json!([])),
    ] {
        fleet.load(live);
        assert_eq!(fleet.rows(SEQS), rows);
    }
}

#[test]
fn each_brain_has_the_keyed_row_of_its_latest_listed_segment() {
    let fleet = Fleet::new();
    let early = fleet.segment("lab", 9, &mission("running"));
    let late = fleet.segment("lab", 10, &mission("failed"));
    let peer = fleet.segment("ops", 1, &mission("queued"));
    let sql = "SELECT brain, status FROM missions ORDER BY brain";
    fleet.load(&[&late]);
    fleet.load(&[&late, &early, &peer]);
    assert_eq!(fleet.rows(sql), json!([["lab", "failed"], ["ops", "queued"]]));
    assert_eq!(fleet.rows("FROM missions WHERE status = 'running'"), json!([]));
    fleet.load(&[&early]);
    assert_eq!(fleet.rows(sql), json!([["lab", "running"]]));
}

#[test]
fn renamed_brain_has_its_rows_under_the_new_name() {
    let fleet = Fleet::new();
    let live = fleet.segment("lab", 1, &actions(1..2));
    fleet.load(&[&live]);
    fleet.load(&[&Live { brain: "o'ps".into(), ..live }]);
    assert_eq!(fleet.rows("SELECT brain FROM actions"), json!([["o'ps"]]));
}

#[test]
fn bad_file_is_skipped_whole_and_the_rest_load() {
    let fleet = Fleet::new();
    let good = fleet.segment("lab", 9, &actions(1..2));
    let body =
        format!("{{\"lane\":\"actions\",\"columns\":[\"seq\"]}}\n{}[\"text\"]\n", "[7]\n".repeat(5000));
    let named = |last, file: &str| Live { brain: "lab".into(), file: file.into(), last };
    std::os::unix::fs::symlink(&good.file, fleet.folders.segments.join("link")).unwrap();
    let bad = [
        fleet.file("lab", 1, &signed::sign(&fleet.identity, Domain::Segment, body.as_bytes())),
        fleet.file("lab", 2, b"not a segment"),
        named(3, "missing"),
        named(4, &format!("../segments/{}", good.file)),
        named(5, fleet.folders.segments.join(&good.file).to_str().unwrap()),
        named(6, "link"),
    ];
    let live: Vec<_> = bad.iter().chain([&good]).collect();
    for _ in 0..2 {
        let skipped = bad.iter().map(|it| it.file.clone()).collect();
        assert_eq!(fleet.try_load(&live), Reply::Loaded { skipped });
        assert_eq!(fleet.rows(SEQS), json!([[1]]));
    }
}

#[test]
fn load_of_several_transactions_keeps_every_row_and_leaves_one_file() {
    let fleet = Fleet::new();
    let live = [0, 1, 2].map(|at| fleet.segment("lab", at, &actions(at * 51_000..(at + 1) * 51_000)));
    fleet.load(&live.each_ref());
    let files: Vec<_> =
        fs::read_dir(&fleet.folders.database).unwrap().map(|it| it.unwrap().file_name()).collect();
    assert_eq!(files, [DATABASE_FILE]);
    assert_eq!(fleet.rows("SELECT count(*), max(seq) FROM actions"), json!([[153_000, 152_999]]));
}

#[test]
fn missing_database_is_unreadable() {
    assert_unreadable(Fleet::new().ask(SEQS));
}

#[test]
fn damaged_database_is_unreadable_until_it_is_deleted() {
    let damages: [fn(&mut Vec<u8>); 3] = [
        |bytes| *bytes = b"not a database".to_vec(),
        |bytes| bytes.truncate(20_000),
        |bytes| bytes[16_384..].iter_mut().step_by(1000).for_each(|byte| *byte ^= 1),
    ];
    for damage in damages {
        let fleet = sample::fleet();
        let file = fleet.folders.database_file();
        let mut bytes = fs::read(&file).unwrap();
        damage(&mut bytes);
        fs::write(&file, bytes).unwrap();
        assert_unreadable(fleet.ask(SEQS));
        assert_unreadable(fleet.try_load(&[]));
        fs::remove_file(&file).unwrap();
        fleet.load(&sample::segments(&fleet).each_ref());
        assert_eq!(fleet.rows("SELECT count(*) FROM actions"), json!([[5]]));
    }
}

#[test]
fn database_of_another_version_is_unreadable() {
    let fleet = Fleet::empty();
    alter(&fleet, "UPDATE storage.origin SET definition = 'older'");
    assert_unreadable(fleet.ask(SEQS));
    assert_unreadable(fleet.try_load(&[]));
}

#[test]
fn database_with_an_altered_table_is_not_loaded_into() {
    let fleet = Fleet::empty();
    alter(&fleet, "ALTER TABLE storage.usage ADD COLUMN extra INTEGER");
    assert_unreadable(fleet.try_load(&[]));
}
