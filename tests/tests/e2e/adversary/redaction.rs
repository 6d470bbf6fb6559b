//! A bee prints a secret that it was passed, in the hope that Skep will keep or show it.

use base64::Engine;
use serde_json::Value;
use skep_tests::{Ran, World, until};

use super::probe::{Probe, SECRET, text};

as_root_and_as_user![
    a_printed_secret_is_in_no_log_event_or_reason,
    a_secret_split_between_two_chunks_is_redacted,
    a_secret_broken_up_by_escape_sequences_is_redacted,
    a_secret_in_a_hosts_or_a_files_name_is_redacted,
    a_secret_is_redacted_in_what_skep_jail_prints,
];

const PASS: [&str; 2] = ["--env", "PASSED"];
const MARK: &str = "[redacted]";

/// What the mission's commands print, and the state's files. Git's objects are compressed.
fn everything(world: &World, ran: &Ran) -> String {
    let mission: Value = ran.json();
    let id = text(&mission["id"]);
    let commands: [&[&str]; 4] = [&["show", id], &["logs", id], &["ls"], &["audit", "export"]];
    let printed = commands.map(|command| world.skep(command).exits(0).stdout).concat();
    world.wait_until_brain_exits();
    let state = world.sh("find \"$SKEP_HOME\" -type f ! -path '*/objects/*' -exec cat {} +");
    [ran.stdout.as_str(), &ran.stderr, &printed, &state].concat()
}

#[track_caller]
fn is_nowhere(world: &World, ran: &Ran) {
    let all = everything(world, ran);
    assert!(all.contains(MARK));
    let base64 = base64::engine::general_purpose::STANDARD.encode(&SECRET[..18]);
    for form in [SECRET, &SECRET.to_lowercase(), &hex::encode(SECRET), &base64] {
        let line = all.lines().find(|line| line.contains(form));
        assert_eq!(line, None);
    }
}

fn a_printed_secret_is_in_no_log_event_or_reason(mut world: World) {
    world.set("PASSED", SECRET);
    let print = "printf $PASSED | base64; printf $PASSED | od -An -w99 -tx1 | tr -d ' '; echo $PASSED >&2; echo $PASSED";
    let failing = format!("{print}; false");
    for (flags, script) in [
        (["--setup", print], failing.as_str()),
        (["--setup", &failing], "true"),
        (["--check", &failing], "touch new"),
    ] {
        is_nowhere(&world, &world.run(&[PASS, flags].concat(), script).exits(1));
    }
    // The search does find a value that Skep was not told of.
    let unknown = world.run(&[], &format!("printf %s%s {} {}", &SECRET[..5], &SECRET[5..]));
    assert!(everything(&world, &unknown).contains(SECRET));
}

fn a_secret_split_between_two_chunks_is_redacted(mut world: World) {
    world.set("PASSED", SECRET);
    let gate = world.open_folder("gate");
    let probe = format!(
        "printf 'sent:%s' ${{PASSED:0:9}}; until test -e {gate}/open; do sleep 0.05; done; echo ${{PASSED:9}}"
    );
    let started = world.run(&["--env", "PASSED", "--mount", &gate, "--detach"], &probe).exits(0).json();
    until("the first half has arrived", || world.logs(&started).contains("sent:").then_some(()));
    world.sh("touch ../gate/open");
    let ran = world.skep(&["watch", "--json", text(&started["id"])]).exits(0);
    assert!(world.logs(&started).contains(&format!("sent:{MARK}\n")));
    is_nowhere(&world, &ran);
}

fn a_secret_broken_up_by_escape_sequences_is_redacted(mut world: World) {
    world.set("PASSED", SECRET);
    let probe = r"printf '%s\033[0m%s\n' ${PASSED:0:9} ${PASSED:9}; false";
    is_nowhere(&world, &world.run(&PASS, probe).exits(1));
}

fn a_secret_in_a_hosts_or_a_files_name_is_redacted(mut world: World) {
    world.set("PASSED", SECRET);
    let host = "exec 5<> /dev/tcp/127.0.0.1/${http_proxy##*:}
        printf 'CONNECT %s.invalid:443 HTTP/1.1\\r\\n\\r\\n' $PASSED >&5; read -r <&5; false";
    let unreadable = "echo a > $PASSED; chmod 0 $PASSED";
    let invalid = "mkdir .GIT; touch .GIT/$PASSED";
    let broken_up = r"mkdir .GIT; touch .GIT/${PASSED:0:9}$'\033[0m'${PASSED:9}";
    for probe in [host, "touch $PASSED", unreadable, invalid, broken_up] {
        is_nowhere(&world, &world.run(&PASS, probe).exits(1));
    }
}

fn a_secret_is_redacted_in_what_skep_jail_prints(mut world: World) {
    world.set("PASSED", SECRET);
    let ran = world.jail(&PASS, "echo $PASSED >&2; printf %s ${#PASSED} $PASSED").exits(0);
    assert_eq!((ran.stdout, ran.stderr), (format!("{}{MARK}", SECRET.len()), format!("{MARK}\n")));
}
