//! What the database holds: a table for each lane in the schema `storage`, and a view of it to query.

use duckdb::Connection;
use skep_fleet::Lane;
use skep_fleet::lane::{BRAIN, Column};

use crate::Error;

pub const STORAGE: &str = "storage";

/// Every table and view of the file, as DuckDB would write it.
const CATALOG: &str = "SELECT coalesce(string_agg(sql, ' ' ORDER BY sql), '') FROM (
    SELECT sql FROM duckdb_tables() UNION ALL SELECT sql FROM duckdb_views() WHERE NOT internal)";

/// Gives a new database its tables, and holds any other to its first form.
pub fn create_or_verify(connection: &mut Connection) -> Result<(), Error> {
    let catalog = text(connection, CATALOG).map_err(Error::of_database)?;
    if catalog.is_empty() {
        return create(connection).map_err(Error::of_database);
    }
    verify(connection)?;
    if text(connection, "SELECT catalog FROM storage.origin").map_err(Error::of_database)? != catalog {
        return Err(Error::Unreadable("the database's tables were altered".into()));
    }
    Ok(())
}

/// Whether this version of the oracle would have made the same database.
pub fn verify(connection: &Connection) -> Result<(), Error> {
    if text(connection, "SELECT definition FROM storage.origin").map_err(Error::of_database)? != definition()
    {
        return Err(Error::Unreadable("the database was made by another version of skep-oracle".into()));
    }
    Ok(())
}

fn create(connection: &mut Connection) -> duckdb::Result<()> {
    let transaction = connection.transaction()?;
    transaction.execute_batch(&definition())?;
    transaction
        .execute("INSERT INTO storage.origin VALUES (?, ?)", [definition(), text(&transaction, CATALOG)?])?;
    transaction.commit()
}

fn text(connection: &Connection, sql: &str) -> duckdb::Result<String> {
    connection.query_row(sql, [], |row| row.get(0))
}

fn definition() -> String {
    let lanes: String = Lane::ALL.iter().flat_map(|lane| [table(*lane), view(*lane)]).collect();
    format!("-- skep-oracle {}\n{}{lanes}", env!("CARGO_PKG_VERSION"), include_str!("schema.sql"))
}

fn table(lane: Lane) -> String {
    let columns = list(lane, |column| format!(r#""{}" {}"#, column.name, column.kind.sql_type()));
    format!("CREATE TABLE {STORAGE}.{} (_segment BIGINT NOT NULL, {columns});\n", lane.name())
}

/// A row that a later one replaces stays stored, because the later one's segment may be dropped first.
fn view(lane: Lane) -> String {
    let name = lane.name();
    let columns = list(lane, |column| format!(r#"stored."{}""#, column.name));
    let all = format!("CREATE VIEW {name} AS SELECT {columns} FROM {STORAGE}.{name} AS stored");
    if lane.key().is_empty() {
        return format!("{all};\n");
    }
    let key: String = lane.key().iter().map(|column| format!(r#", stored."{column}""#)).collect();
    format!(
        "{all} JOIN {STORAGE}.segments ON segments.id = stored._segment
        QUALIFY row_number() OVER (
            PARTITION BY stored.brain{key} ORDER BY segments.last DESC, stored.rowid DESC
        ) = 1;\n"
    )
}

fn list(lane: Lane, item: impl Fn(&Column) -> String) -> String {
    [BRAIN].iter().chain(lane.columns()).map(item).collect::<Vec<_>>().join(", ")
}
