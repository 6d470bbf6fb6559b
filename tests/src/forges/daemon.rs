//! Runs an installed tool for no longer than the test process lives.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::server::{Request, eventually};

/// Its input closes when the test process ends, however that comes about.
const KEEPER: &str = r#"
folder=$1; shift
("$@" & echo $! >"$folder/pid"; wait; : >"$folder/ended") </dev/null >>"$folder/log" 2>&1 &
read -r _
[ -e "$folder/ended" ] || kill -9 "$(cat "$folder/pid")"
wait
rm -rf "$folder"
"#;

pub(crate) fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub(super) fn output(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output().unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

pub(crate) struct Daemon(Child);

impl Daemon {
    /// Runs `words` under `shell`, waits until `url` answers, and removes `folder` at the end.
    pub fn start(mut shell: Command, folder: &Path, words: &[&str], url: &str) -> Self {
        shell.args(["-c", KEEPER, "keeper"]).arg(folder).args(words).process_group(0);
        let daemon =
            Self(shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        eventually(url, || {
            let log = std::fs::read_to_string(folder.join("log")).unwrap_or_default();
            assert!(!folder.join("ended").exists(), "{words:?} ended:\n{log}");
            Request { target: "/".into(), ..Request::default() }.send(url).ok()
        });
        daemon
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Waiting closes the keeper's input first.
        let _ = self.0.wait();
    }
}
