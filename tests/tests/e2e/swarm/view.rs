//! What a person sees of a graph, while it runs and afterwards.

use std::fs;
use std::process::Stdio;

use serde_json::json;
use skep_tests::until;

use super::fixture::*;
use crate::mission::fixture::{finish, shell, spawn};

const HOSTILE: &str = "a\u{1b}]0;title\u{7}\u{1b}[8m\u{9b}2J\rz\nnext: forged";

#[track_caller]
fn assert_inert(shown: &str) {
    let signs = ["\x1b]", "\x07", "\x1b[8m", "\u{9b}", "\nnext: forged"];
    assert_eq!(signs.into_iter().find(|sign| shown.contains(sign)), None, "{shown:?}");
}

#[test]
fn with_no_terminal_each_change_of_a_task_is_told_once() {
    let operator = Operator::new();
    operator.write(&[&task("a", "", "hold; touch a"), &task("b", "needs = ['a']", "hold; touch b")]);
    let run = format!("exec {} run --file ../mission.toml 2> ../told", operator.skep_program().display());
    let run = operator.command("sh").args(["-c", &run]).stdout(Stdio::piped()).spawn().unwrap();
    let told = || fs::read_to_string(operator.path("told")).unwrap_or_default();
    for id in ["a", "b"] {
        until("the task is told", || {
            told().contains(&format!("task {id}: running, attempt 1 of 1: command")).then_some(())
        });
        operator.open(id);
    }
    let table = "\nTASK  STATUS     ROLE     RUNNER   ATTEMPTS  NEEDS\n\
        a     succeeded  builder  command  1\n\
        b     succeeded  builder  command  1         a\n";
    assert_holds(&finish(run).exits(0).stdout, table);
    let told = told();
    for line in ["task a: succeeded", "task b: succeeded", "task b: running, attempt 1 of 1: command"] {
        assert_eq!(told.lines().filter(|told| *told == line).count(), 1, "{told}");
    }
}

#[test]
fn a_mission_of_one_task_shows_no_graph() {
    let operator = Operator::new();
    let ran = finish(spawn(&operator, &["run", "--check", "true", "--", "touch", "new"])).exits(0);
    assert!(!format!("{}{}", ran.stdout, ran.stderr).to_lowercase().contains("task"), "{ran:#?}");
}

#[test]
fn a_terminal_shows_five_hundred_tasks_in_one_screen_with_what_each_bee_does() {
    let operator = Operator::new();
    let progress = call("report_progress", &json!({ "message": format!("Sanding {HOSTILE}") }));
    let waiting: String = (1..500).map(|n| format!("[[task]]\nid = 't{n}'\nneeds = ['last']\n")).collect();
    let mission = operator.start(
        &["command = ['true']", &waiting, &task("last", "", &format!("{progress} > /dev/null; hold"))],
        &[],
    );
    operator.until_held(&["last"]);
    let watch = format!(
        "stty cols 90 rows 20; exec {} watch {}",
        operator.skep_program().display(),
        text(&mission, "id")
    );
    let mut terminal = operator.command("script");
    terminal.env("TERM", "xterm").args(["-qfec", &watch, "../screen"]).stdout(Stdio::null());
    let mut terminal = terminal.spawn().unwrap();
    let screen = until("the graph is drawn", || {
        let screen = String::from_utf8_lossy(&fs::read(operator.path("screen")).ok()?).into_owned();
        screen.contains(" more").then_some(screen)
    });
    ask(&operator, "cancel", &mission).exits(0);
    terminal.wait().unwrap();

    // A row is padded to the terminal's width, and has no line end.
    let start = screen.find("TASK").unwrap();
    let frame: Vec<char> = screen[start..screen.find(" more").unwrap()].chars().collect();
    let rows: Vec<String> =
        frame.chunks(90).map(|row| String::from_iter(row).trim_end().to_owned()).collect();
    assert_holds(&screen[..start], "1 running, 499 queued");
    assert_eq!(
        rows[..3],
        [
            "TASK  STATUS   ROLE     NEEDS  DOING",
            "last  running  builder         “Sanding a2Jz next: forged”",
            "t1    queued   builder  last"
        ]
    );
    assert_eq!((rows.len(), rows[13].as_str()), (14, "and 488"));
    assert_inert(&screen);
}

#[test]
fn a_bees_finding_and_question_are_inert_and_cannot_pass_for_skeps_lines() {
    let operator = Operator::new();
    operator.configure("[swarm]\npatience = '100ms'");
    let padded = format!("{}next: padded", " ".repeat(56));
    let found = json!({ "severity": "low", "title": HOSTILE, "evidence": format!("{HOSTILE}\n{padded}"), "path": "README.md" });
    let script = [call("report_finding", &found), call("ask_operator", &json!({ "question": HOSTILE }))];
    operator.write(&[&command(&script.join("\n"))]);
    let on_terminal = |line: &str| {
        shell(&operator, &format!("TERM=xterm script -qec 'stty cols 60 rows 40; skep {line}' /dev/null"))
            .stdout
    };
    let mut screens = vec![on_terminal("run --file ../mission.toml")];
    let id = text(&operator.skep(&["ls", "--json"]).json()[0], "id").to_owned();
    screens.extend(
        ["show ID", "findings", "findings ID", "findings ID --json"]
            .map(|line| on_terminal(&line.replace("ID", &id))),
    );
    for screen in &screens {
        assert_holds(screen, "next: forged");
        assert_inert(screen);
    }
    assert_holds(&screens[3], "\n  ┆ next: padded");
}
