//! Reads the two files of queries.

const HOSTILE: &str = include_str!("../hostile.sql");
const HONEST: &str = include_str!("../honest.sql");

/// The groups of hostile queries that reach for something, as opposed to `memory`.
pub const REACHING: &[&str] =
    &["files", "attach", "copy", "network", "settings", "environment", "statements"];

/// Each query, after its group.
fn lines(file: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut group = "";
    file.lines().filter_map(move |line| {
        group = line.strip_prefix("-- group: ").unwrap_or(group);
        (!line.is_empty() && !line.starts_with("--")).then_some((group, line))
    })
}

pub fn hostile(groups: &[&str]) -> Vec<&'static str> {
    for group in groups {
        assert!(lines(HOSTILE).any(|(it, _)| it == *group), "no query is in the group {group}");
    }
    lines(HOSTILE).filter(|(group, _)| groups.contains(group)).map(|(_, sql)| sql).collect()
}

/// A query of the group `memory`, at another size.
pub fn resized(sql: &str, size: u64) -> String {
    assert!(sql.contains("4000000000"), "{sql}");
    sql.replace("4000000000", &size.to_string())
}

/// Each query, with the rows that it gives on the sample.
pub fn honest() -> Vec<(&'static str, serde_json::Value)> {
    let queries = lines(HONEST).map(|(_, line)| line.rsplit_once(" -- => ").unwrap());
    queries.map(|(sql, rows)| (sql, serde_json::from_str(rows).unwrap())).collect()
}

#[test]
fn files_hold_forty_queries_each_and_no_group_goes_untested() {
    assert_eq!(hostile(REACHING).len() + hostile(&["memory"]).len(), lines(HOSTILE).count());
    assert!(hostile(REACHING).len() >= 40);
    assert!(honest().len() >= 40);
}
