//! A mission's patch, file by file.

use maud::{Markup, html};
use skep_proto::v1::{Mission, MissionRequest, Step};

use super::results::{lines, totals};
use crate::layout::empty;
use crate::problem::PageResult;
use crate::visit::Visit;
use crate::words::exact;

const MAX_BYTES: usize = 2 << 20;
const MAX_LINES: usize = 20_000;
const MAX_STEP_BYTES: usize = 64 << 10;
const MAX_STEP_LINES: usize = 200;

#[derive(Debug, Default, PartialEq)]
struct File<'a> {
    path: String,
    /// What its header says, such as "new file mode 100755".
    notes: Vec<&'a str>,
    lines: Vec<Line<'a>>,
}

/// A line's number before and after, where it has one, and its text with its sign.
type Line<'a> = (Option<u64>, Option<u64>, &'a str);

/// The path in `a/PATH b/PATH`, which git quotes as C does if it is unusual. Skep's patches have no renames.
fn path(names: &str) -> String {
    let name = names.get(..names.len() / 2).unwrap_or(names);
    let Some(quoted) = name.strip_prefix("\"a/").and_then(|name| name.strip_suffix('"')) else {
        return name.strip_prefix("a/").unwrap_or(name).to_owned();
    };
    let mut bytes = quoted.bytes();
    let mut path = Vec::new();
    while let Some(byte) = bytes.next() {
        path.push(match (byte == b'\\').then(|| bytes.next()).flatten() {
            Some(first @ b'0'..=b'3') => {
                bytes.by_ref().take(2).fold(first & 7, |sum, it| (sum << 3) | (it & 7))
            }
            Some(letter) => b"abtnvfr".iter().position(|it| *it == letter).map_or(letter, |at| 7 + at as u8),
            None => byte,
        });
    }
    String::from_utf8_lossy(&path).into_owned()
}

fn parse<'a>(patch: impl Iterator<Item = &'a str>) -> Vec<File<'a>> {
    let mut files = Vec::<File>::new();
    let mut old = 0;
    let mut new = 0;
    let next = |number: &mut u64| Some(std::mem::replace(number, *number + 1));
    for line in patch {
        // A file's own lines all begin with a sign, so none can pass for a header.
        if let Some(names) = line.strip_prefix("diff --git ") {
            files.push(File { path: path(names), ..File::default() });
        }
        let Some(file) = files.last_mut() else { continue };
        if let Some(ranges) = line.strip_prefix("@@ -") {
            let start =
                |range: &str| range.split([',', ' ']).next().and_then(|it| it.parse().ok()).unwrap_or(0);
            old = start(ranges);
            new = start(ranges.split_once('+').unwrap_or_default().1);
            file.lines.push((None, None, line));
        } else if !file.lines.is_empty() {
            file.lines.push(match line.bytes().next() {
                Some(b'+') => (None, next(&mut new), line),
                Some(b'-') => (next(&mut old), None, line),
                Some(b' ') => (next(&mut old), next(&mut new), line),
                _ => (None, None, line),
            });
        } else if ["new ", "old ", "deleted ", "GIT binary"].iter().any(|start| line.starts_with(start)) {
            file.notes.push(line);
        }
    }
    files
}

fn note(header: &str) -> &str {
    match header {
        "new file mode 100644" => "new",
        "new file mode 100755" => "new, executable",
        "new file mode 120000" => "new symbolic link",
        "GIT binary patch" => "binary",
        _ if header.starts_with("deleted ") => "deleted",
        _ => header,
    }
}

fn file(file: &File<'_>) -> Markup {
    let added = file.lines.iter().filter(|line| matches!(line, (None, Some(_), _))).count();
    let removed = file.lines.iter().filter(|line| matches!(line, (Some(_), None, _))).count();
    html! {
        details.card.diff open {
            summary {
                code { (exact(&file.path.replace('\n', "\\n"))) }
                @for header in &file.notes { span.pill.idle { (note(header)) } }
                (lines(added as u64, removed as u64))
            }
            table {
                @for (old, new, text) in &file.lines {
                    @if old.is_none() && new.is_none() {
                        tr.hunk { td {} td {} td {} td { (exact(text)) } }
                    } @else {
                        tr.added[old.is_none()].removed[new.is_none()] {
                            td { @if let Some(old) = old { (old) } }
                            td { @if let Some(new) = new { (new) } }
                            td { (text[..1]) }
                            td { (exact(&text[1..])) }
                        }
                    }
                }
            }
        }
    }
}

/// The patch, or a little more than `max_bytes` of it.
async fn fetch(visit: &Visit, request: MissionRequest, max_bytes: usize) -> PageResult<Vec<u8>> {
    let mut chunks = visit.brain().diff(request).await?.into_inner();
    let mut patch = Vec::new();
    while patch.len() <= max_bytes
        && let Some(chunk) = chunks.message().await?
    {
        patch.extend_from_slice(&chunk.data);
    }
    Ok(patch)
}

/// A diff that can't be had says why in its place.
pub async fn of_step(visit: &Visit, step: &Step) -> Markup {
    let request =
        MissionRequest { id: step.mission.clone(), step: Some(step.step), ..MissionRequest::default() };
    let patch = match fetch(visit, request, MAX_STEP_BYTES).await {
        Ok(patch) => patch,
        Err(problem) => return problem.notice(),
    };
    let text = String::from_utf8_lossy(&patch[..patch.len().min(MAX_STEP_BYTES)]);
    let mut lines = text.split_terminator('\n');
    let files = parse(lines.by_ref().take(MAX_STEP_LINES));
    html! {
        @for it in &files { (file(it)) }
        @if patch.len() > MAX_STEP_BYTES || lines.next().is_some() {
            p.muted { code { (format!("skep diff {} --step {}", step.mission, step.step)) } " prints the rest." }
        }
    }
}

pub async fn whole(visit: &Visit, mission: &Mission) -> PageResult<Markup> {
    let request = MissionRequest { id: mission.id.clone(), ..MissionRequest::default() };
    let patch = fetch(visit, request, MAX_BYTES).await?;
    let text = String::from_utf8_lossy(&patch);
    let mut lines = text.split_terminator('\n');
    let files = parse(lines.by_ref().take(MAX_LINES));
    let is_cut = patch.len() > MAX_BYTES || lines.next().is_some();
    Ok(html! {
        @if is_cut {
            p.notice.wait role="alert" {
                "This is only the start of the diff. " code { "skep diff " (mission.id) } " prints it all."
            }
        }
        @if files.is_empty() {
            (empty("No changes", html! { "The diff shows here once a task has made a commit." }))
        } @else {
            p.muted { (totals(mission)) }
        }
        @for it in &files { (file(it)) }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_numbered_and_none_passes_for_a_header() {
        let patch = "diff --git a/a b b/a b\nold mode 100644\n--- a/a b\n+++ b/a b\n@@ -7,2 +9 @@ x\n same\n\
                     --- a/x\n+diff --git a/x b/x\n\\ No newline at end of file\n\
                     diff --git \"a/\\303\\251\\t\\\"\" \"b/\\303\\251\\t\\\"\"\nGIT binary patch\nliteral 1\n+abc";
        let lines = vec![
            (None, None, "@@ -7,2 +9 @@ x"),
            (Some(7), Some(9), " same"),
            (Some(8), None, "--- a/x"),
            (None, Some(10), "+diff --git a/x b/x"),
            (None, None, "\\ No newline at end of file"),
        ];
        let text = File { path: "a b".into(), notes: vec!["old mode 100644"], lines };
        let binary = File { path: "é\t\"".into(), notes: vec!["GIT binary patch"], lines: Vec::new() };
        assert_eq!(parse(patch.lines()), [text, binary]);
    }
}
