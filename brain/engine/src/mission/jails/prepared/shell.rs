//! How a `setup` line or a check is run, so that no failure inside it goes unseen.

use skep_core::untrusted::Untrusted;

use crate::jail;
use crate::runner::Launch;

const GUARDED: &str = include_str!("lines.bash");
/// An older `sh` has no `pipefail`.
const FOR_PLAIN_SH: &str = "(set -o pipefail) 2>/dev/null && set -o pipefail; ";
/// The shell's status for a program that wrote to a pipe which nobody reads any more.
const KILLED_BY_SIGPIPE: i32 = 128 + 13;

/// The first command that fails ends the line, even inside a pipeline. Its output keeps the order of writing.
pub fn launch(line: &str) -> Launch {
    let shell = jail::shell();
    // A file that was saved with CRLF may have passed them on.
    let line = line.replace("\r\n", "\n");
    let argv = if !shell.ends_with("bash") {
        [shell, "-ec", &format!("{FOR_PLAIN_SH}{line}")].map(String::from).into()
    } else if may_hide_a_failure(&line) {
        [shell, "-c", GUARDED, shell, &line].map(String::from).into()
    } else {
        [shell, "-e", "-o", "pipefail", "-c", &line].map(String::from).into()
    };
    Launch { argv, one_output: true, ..Launch::default() }
}

/// `set -e` goes on to the next command after a failure behind `!` or before `&&`.
fn may_hide_a_failure(line: &str) -> bool {
    line.trim().contains([';', '\n']) && (line.contains("&&") || line.contains('!'))
}

/// Whether the line failed because one of its programs wrote to another that had stopped reading.
pub fn has_broken_pipe(line: &str, code: i32, output: &Untrusted) -> bool {
    // Python, Node and Rust ignore the signal, and complain of the failed write.
    let complains = || ["Broken pipe", "EPIPE"].iter().any(|words| output.raw().contains(words));
    let has_pipe = line.replace("||", "").contains('|');
    has_pipe && (code == KILLED_BY_SIGPIPE || (code != 0 && complains()))
}
