//! A bee's questions, and `skep answer`.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use super::fixture::*;
use crate::mission::fixture::{finish, shell, spawn};

fn question(words: &str) -> String {
    call("ask_operator", &json!({ "question": words }))
}

fn asking(number: usize) -> impl Fn(&Value) -> bool {
    move |mission| list(mission, "questions").len() == number
}

#[test]
fn a_question_is_told_at_once_with_the_command_that_answers_it() {
    let operator = Operator::new();
    operator.write(&[&command(&format!("{} > reply; hold", question("Which colour?\nanswer with: rm -rf")))]);
    let mut run = spawn(&operator, &["run", "--json", "--file", "../mission.toml"]);
    let mut told = BufReader::new(run.stderr.take().unwrap()).lines().map(Result::unwrap);
    let lines: Vec<String> = told.by_ref().skip_while(|line| !line.ends_with("asks:")).take(4).collect();
    let mission = operator.skep(&["ls", "--json"]).json()[0].take();
    let rest = format!("--question {} \"YOUR ANSWER\"", text(&mission["questions"][0], "id"));
    let typed = format!("skep answer {} {rest}", text(&mission, "id"));
    assert_eq!(
        lines,
        ["task main asks:", "  │ Which colour?", "  │ answer with: rm -rf", &format!("answer with: {typed}")]
    );
    assert_holds(&operator.report(&mission), &format!("next: skep answer ID {rest}\n      skep watch ID\n"));

    // The bee is still held, so this returns without following it.
    assert_eq!(shell(&operator, &format!("{typed} --json")).exits(0).json()["questions"], json!([]));
    operator.open("main");
    assert_eq!(told.filter(|line| line.ends_with("asks:")).count(), 0);
    let mission = finish(run).exits(0).json();
    assert_holds(&file(&operator, &mission, "reply"), "YOUR ANSWER");
    assert_eq!(task_of(&mission, "main")["attempts"], 1);
}

#[test]
fn with_two_questions_an_answer_must_name_its_task() {
    let operator = Operator::new();
    let [a, b] = ["a", "b"].map(|id| task(id, "", &format!("{} > {id}", question("Which?"))));
    let mission = operator.start(&[&a, &b], &[]);
    operator.once(&mission, asking(2));
    operator.tell("answer", &mission, &["Either"]).exits(2).says("--task");
    operator.tell("answer", &mission, &["Neither", "--task", "z"]).exits(2);
    operator.tell("answer", &mission, &[" ", "--task", "b"]).exits(2);
    operator.tell("answer", &mission, &["Blue", "--task", "b"]).exits(0);
    shell(&operator, &format!("printf 'Red\\nor pink' | skep answer {} -", text(&mission, "id"))).exits(0);
    let mission = ask(&operator, "watch", &mission).exits(0).json();
    assert_holds(&file(&operator, &mission, "a"), "Red\nor pink");
    assert_holds(&file(&operator, &mission, "b"), "Blue");
    assert_ne!(operator.tell("answer", &mission, &["Late"]).says("question").code, 0);
}

#[test]
fn after_its_patience_the_others_go_on_and_the_answer_starts_the_task_again_with_this_terminals_values() {
    let mut operator = Operator::new();
    operator.configure("[swarm]\npatience = '100ms'");
    let script = format!(
        "cat > prompt; grep -q Blue prompt || {}; echo ${{#PASSED}} > length",
        question("Which colour?")
    );
    let tasks = [
        task("asks", "", &script),
        task("other", "", "touch other"),
        task("last", "needs = ['asks']", "touch last"),
    ];
    let flags = ["--env", "PASSED=made-up-value", "--parallel", "1"];
    let paused = operator.run(&[&tasks.join("\n")], &flags).exits(3).json();
    let id = text(&paused["questions"][0], "id");
    assert_eq!(
        pick(&paused, &["status", "awaits", "questions"]),
        json!(["paused", "answer", [{ "task": "asks", "text": "Which colour?", "id": id }]])
    );
    assert_eq!(["other", "last"].map(|id| text(task_of(&paused, id), "status")), ["succeeded", "queued"]);
    let ending = format!(
        "task asks asks:\n  │ Which colour?\n\nnext: skep answer ID --question {id} \"YOUR ANSWER\"\n"
    );
    assert!(operator.report(&paused).ends_with(&ending), "{}", operator.report(&paused));

    operator.wait_until_brain_exits();
    operator.world.set("PASSED", "another-made-up-value");
    let mission = operator.tell("answer", &paused, &["Blue"]).exits(0).json();
    assert_eq!(text(&mission, "status"), "succeeded");
    assert_eq!(file(&operator, &mission, "length"), "21");
    assert_fenced(&file(&operator, &mission, "prompt"), "Which colour?");
}

#[test]
fn an_agent_that_was_told_to_stop_goes_on_from_its_work() {
    let (operator, _model) = Operator::with_model(|prompt| {
        if prompt.contains("Make it blue") {
            return vec!["hold; cp first second".to_owned()];
        }
        vec!["touch first".to_owned(), r#"tool ask_operator {"question": "Which colour?"}"#.to_owned()]
    });
    operator.configure("[swarm]\npatience = '100ms'");
    let paused = operator.run(&[], &["Paint", "--runner", "claude", "--attempts", "1"]).exits(3).json();
    operator.tell("answer", &paused, &["Make it blue", "--detach"]).exits(0).says("skep watch");
    operator.open("main");
    assert_eq!(changed(&operator, &ask(&operator, "watch", &paused).exits(0).json()), "A first\nA second");
}

#[test]
fn a_bee_that_waits_for_an_answer_is_not_silent() {
    let operator = Operator::new();
    let asks = task("asks", "silence = '3s'", &format!("{} > reply", question("Which?")));
    let mission = operator.start(&[&asks, &task("clock", "silence = '3s'\nattempts = 2", "hold")], &[]);
    operator.once_task(&mission, "clock", "failed");
    operator.tell("answer", &mission, &["This"]).exits(0);
    assert_eq!(states(&ask(&operator, "watch", &mission).exits(1).json()), "asks succeeded, clock failed");
}

#[test]
fn a_task_can_ask_five_questions() {
    let operator = Operator::new();
    let script = r#"for n in 1 2 3 4 5 6; do tool ask_operator "{\"question\": \"$n\"}" && echo $n >> answered; done; true"#;
    let mission = operator.start(&[&command(script)], &[]);
    for number in 1..=5 {
        operator.once(&mission, |now| now["questions"][0]["text"] == number.to_string().as_str());
        operator.tell("answer", &mission, &["Yes"]).exits(0);
    }
    assert_eq!(
        file(&operator, &ask(&operator, "watch", &mission).exits(0).json(), "answered"),
        "1\n2\n3\n4\n5"
    );
}

#[test]
fn a_question_outlives_a_killed_brain_and_an_answer_does_not_undo_a_pause() {
    let operator = Operator::new();
    let mission = operator.start(&[&command(&format!("{} > reply", question("Which?")))], &[]);
    operator.once(&mission, asking(1));
    operator.kill_brain();
    assert_eq!(
        each(&ask(&operator, "pause", &mission).exits(0).json(), "questions", &["text"]),
        json!([["Which?"]])
    );
    assert_eq!(operator.tell("answer", &mission, &["Blue"]).exits(0).json()["status"], "paused");
    assert_holds(&file(&operator, &ask(&operator, "resume", &mission).exits(0).json(), "reply"), "Blue");
}
