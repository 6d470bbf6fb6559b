//! The outbox's SQL: what a gate has yet to say, and what its service has.

use rusqlite::params;
use skep_core::Result;
use skep_core::chain::digest;
use skep_core::error::Context;
use skep_engine::ledger::{Entry, WRITE};
use skep_gates::Message;

use super::queue::now;

/// A message that may be out of date on its service.
pub struct Post {
    pub number: i64,
    pub key: String,
    pub thread: String,
    pub mission: Option<String>,
    /// As JSON.
    pub message: Option<String>,
    pub due: i64,
    pub tried: bool,
    pub id: Option<String>,
    pub shown: Option<String>,
}

/// The same cause gives the same key, and so one message.
pub fn key(gate: &str, cause: &[&str]) -> String {
    digest(format!("{gate}\0{}", cause.join("\0")))[..32].to_owned()
}

pub fn has(entry: &Entry<'_>, key: &str) -> Result<bool> {
    entry.exists("SELECT 1 FROM posts WHERE key = ?", [key])
}

pub fn say(entry: &Entry<'_>, gate: &str, thread: &str, key: &str, message: &Message) -> Result<()> {
    let sql = "INSERT OR IGNORE INTO posts (gate, key, thread, time, message) VALUES (?, ?, ?, ?, ?)";
    entry.execute(sql, [gate, key, thread, &now(), &serde_json::to_string(message).context(WRITE)?]).map(drop)
}

/// Gives the mission a new progress message in the thread. An earlier one there keeps the result that it shows.
pub fn follow(entry: &Entry<'_>, gate: &str, thread: &str, trigger: &str, mission: &str) -> Result<()> {
    let moved = Message { headline: format!("Mission {mission} goes on below."), ..Message::default() };
    let sql = "UPDATE posts SET mission = NULL, message = iif(due, ?, NULL), due = iif(due, due + 1, 0)
               WHERE mission = ? AND +gate = ? AND thread = ?";
    entry.execute(sql, [&serde_json::to_string(&moved).context(WRITE)?, mission, gate, thread])?;
    let sql = "INSERT INTO posts (gate, key, thread, time, mission) VALUES (?, ?, ?, ?, ?)";
    entry.execute(sql, [gate, &key(gate, &["progress", trigger, mission]), thread, &now(), mission]).map(drop)
}

pub fn due(entry: &Entry<'_>, gate: &str) -> Result<Vec<Post>> {
    let sql =
        "SELECT number, key, thread, mission, message, due, tried, id, shown FROM posts INDEXED BY due_posts
               WHERE gate = ? AND due ORDER BY number";
    entry.rows(sql, [gate], |row| {
        let (number, key, thread, mission, message, due, tried, id, shown) = row.try_into()?;
        Ok(Post { number, key, thread, mission, message, due, tried, id, shown })
    })
}

/// It is stored before the first try, so that after a crash the message is looked for.
pub(crate) fn mark_tried(entry: &Entry<'_>, number: i64) -> Result<()> {
    entry.execute("UPDATE posts SET tried = 1 WHERE number = ?", [number]).map(drop)
}

pub(crate) fn mark_shown(entry: &Entry<'_>, number: i64, id: &str, shown: Option<&str>) -> Result<()> {
    entry.execute("UPDATE posts SET id = ?, shown = ? WHERE number = ?", params![id, shown, number]).map(drop)
}

/// Unless there has been a new cause since `due` was read.
pub fn settle(entry: &Entry<'_>, number: i64, due: i64) -> Result<()> {
    entry
        .execute("UPDATE posts SET due = 0, message = NULL WHERE number = ? AND due = ?", [number, due])
        .map(drop)
}
