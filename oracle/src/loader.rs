//! Makes the database hold a list of segments, touching only those that came or went.
//!
//! A segment's rows and its line in `storage.segments` commit together, so a load that is killed leaves
//! whole segments, and the next one goes on from there.

mod batch;

use std::collections::{BTreeMap, BTreeSet};

use batch::Batch;
use duckdb::Connection;
use skep_fleet::Lane;
use skep_fleet::oracle::Live;

use crate::database::{self, NO_EXTENSIONS};
use crate::schema::{self, STORAGE};
use crate::{Error, Folders, Limits};

/// Ids in one DELETE.
const IDS_AT_ONCE: usize = 1000;

/// Returns the files that were skipped.
pub fn load(folders: &Folders, limits: Limits, live: &[Live]) -> Result<Vec<String>, Error> {
    let sizes = limits.settings();
    let sizes = sizes.iter().map(|(name, value)| (*name, value.as_str()));
    let mut connection = database::open(&folders.database_file(), sizes.chain(NO_EXTENSIONS))?;
    schema::create_or_verify(&mut connection)?;
    update(&connection, folders, live).map_err(Error::of_database)
}

fn update(connection: &Connection, folders: &Folders, live: &[Live]) -> duckdb::Result<Vec<String>> {
    let wanted: BTreeSet<&Live> = live.iter().collect();
    let held = held(connection)?;
    let gone: Vec<i64> = held.iter().filter(|(it, _)| !wanted.contains(it)).map(|(_, id)| *id).collect();
    let mut new: Vec<&Live> = wanted.into_iter().filter(|it| !held.contains_key(it)).collect();
    // Rows that lie in order of time let a query for recent ones pass over the rest.
    new.sort_by_key(|it| (&it.brain, it.last));
    let first_id = held.values().max().map_or(0, |id| id + 1);

    let mut skipped = Vec::new();
    connection.execute_batch("BEGIN")?;
    remove(connection, &gone)?;
    let mut batch = Batch::new(connection)?;
    for (id, segment) in (first_id..).zip(new) {
        if !batch.add(id, segment, &folders.segments)? {
            skipped.push(segment.file.clone());
        }
        if batch.is_full() {
            remove(connection, &batch.finish()?)?;
            connection.execute_batch("COMMIT; BEGIN")?;
            batch = Batch::new(connection)?;
        }
    }
    remove(connection, &batch.finish()?)?;
    // Closing would also fold the log into the file, but would not report a failure.
    connection.execute_batch("COMMIT; CHECKPOINT")?;
    Ok(skipped)
}

fn held(connection: &Connection) -> duckdb::Result<BTreeMap<Live, i64>> {
    let mut statement = connection.prepare("SELECT brain, file, last, id FROM storage.segments")?;
    let segments = statement.query_map([], |row| {
        Ok((Live { brain: row.get(0)?, file: row.get(1)?, last: row.get(2)? }, row.get(3)?))
    })?;
    segments.collect()
}

fn remove(connection: &Connection, ids: &[i64]) -> duckdb::Result<()> {
    for ids in ids.chunks(IDS_AT_ONCE) {
        let ids = ids.iter().map(i64::to_string).collect::<Vec<_>>().join(", ");
        for lane in Lane::ALL {
            connection
                .execute_batch(&format!("DELETE FROM {STORAGE}.{} WHERE _segment IN ({ids})", lane.name()))?;
        }
        connection.execute_batch(&format!("DELETE FROM {STORAGE}.segments WHERE id IN ({ids})"))?;
    }
    Ok(())
}
