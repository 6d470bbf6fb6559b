//! Tells whether a reply's writer can have read the question that is open now.

use std::cmp::Ordering;

use rusqlite::params;
use skep_core::Result;
use skep_engine::ledger::Entry;
use skep_gates::Trigger;

pub(crate) const NOT_THIS_QUESTION: &str =
    "this reply is not to the question that is open now; write it again in reply to that question";

/// `number` is the trigger's in the inbox, and `key` is that of the question's message.
pub(crate) fn follows_question(
    entry: &Entry<'_>,
    gate: &str,
    number: i64,
    trigger: &Trigger,
    key: &str,
) -> Result<bool> {
    // A reply to an earlier message that shows no mission's progress is most likely to an earlier question.
    let sql = "SELECT asked.id FROM posts AS asked, triggers
               WHERE asked.key = ?1 AND triggers.number = ?2 AND asked.tried AND asked.time <= triggers.time
               AND NOT EXISTS (SELECT 1 FROM posts WHERE gate = ?3 AND id = ?4
                               AND mission IS NULL AND number < asked.number)";
    let asked: Vec<Option<String>> =
        entry.rows(sql, params![key, number, gate, trigger.reply_to], |row| row.get(0))?;
    // A trigger can arrive long after it was written, but its id tells its place in the conversation.
    let is_earlier = |post: &Option<String>| post.as_ref().is_some_and(|post| was_before(&trigger.id, post));
    Ok(asked.first().is_some_and(|post| !is_earlier(post)))
}

/// Each service numbers the messages of a conversation in order. Ids that differ in more than one such number
/// are from different series, and say nothing.
fn was_before(message: &str, other: &str) -> bool {
    let is_number = |part: &str| part.bytes().all(|it| it.is_ascii_digit() || it == b'.');
    let differing: Vec<_> = message.split(':').zip(other.split(':')).filter(|(a, b)| a != b).collect();
    match differing[..] {
        [(a, b)] if is_number(a) && is_number(b) => a.len().cmp(&b.len()).then(a.cmp(b)) == Ordering::Less,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_of_one_series_tell_which_message_came_first() {
        for (first, second) in [
            ("comment:9", "comment:10"),
            ("7:-100:41:3", "7:-100:42:3"),
            ("C1:1700000000.000100", "C1:1700000001.000001"),
        ] {
            assert!(was_before(first, second) && !was_before(second, first), "{first}");
        }
        assert!(!was_before("line:9", "comment:10") && !was_before("comment:9", "review:9"));
    }
}
