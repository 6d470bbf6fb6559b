//! Work that doesn't merge goes back to its task.

use serde_json::json;

use super::fixture::*;

#[test]
fn a_command_that_conflicts_starts_over_from_the_new_head_while_other_merges_wait() {
    let operator = Operator::new();
    let first = task("first", "", "hold; echo first-line >> README.md");
    // A copy of the prompt's conflict markers would be refused.
    let script = r#"hold second-$SKEP_ATTEMPT; echo second-line >> README.md; tr -s "<|>" > prompt"#;
    let second = task("second", "", script);
    let third = task("third", "", "hold; touch third");
    let mission = operator.start(&[&first, &second, &third], &["--attempts", "1"]);
    operator.until_held(&["first", "second-1", "third"]);
    operator.open("first");
    operator.once_task(&mission, "first", "succeeded");
    operator.open("second-1");
    operator.until_held(&["second-2", "third"]);
    operator.open("third");
    let has_finished =
        |it: &serde_json::Value| it["kind"] == "attempt.finished" && it["data"]["task"] == "third";
    skep_tests::until("the third has done its work", || operator.events().into_iter().find(has_finished));
    operator.open("second-2");

    let mission = ask(&operator, "watch", &mission).exits(0).json();
    assert_eq!(file(&operator, &mission, "README.md"), "hello\nfirst-line\nsecond-line");
    assert_eq!(operator.commits(&mission), ["first", "second", "third"]);
    assert_eq!(each(&mission, "tasks", &["attempts", "conflicts"]), json!([[1, 0], [2, 1], [1, 0]]));
    assert_fenced(&file(&operator, &mission, "prompt"), "first-line");
    assert_holds(&operator.report(&mission), "1 conflict");
}

#[test]
fn changes_to_different_parts_of_a_file_merge_with_no_second_attempt() {
    let operator = Operator::new();
    operator.commit("seq 9 > numbers");
    let [a, b] =
        [("a", 1), ("b", 9)].map(|(id, line)| task(id, "", &format!("hold; sed -i {line}s/./{id}/ numbers")));
    let mission = operator.start(&[&a, &b], &[]);
    operator.until_held(&["a", "b"]);
    operator.open("all");
    let mission = ask(&operator, "watch", &mission).exits(0).json();
    assert_eq!(file(&operator, &mission, "numbers").replace('\n', ""), "a2345678b");
    assert_eq!(each(&mission, "tasks", &["attempts", "conflicts"]), json!([[1, 0], [1, 0]]));
}

#[test]
fn a_deletion_or_a_folder_in_a_files_place_is_a_conflict() {
    for (first, second, changes) in [
        ("rm README.md", "echo more >> README.md", "M README.md"),
        ("touch new", "rm -f new; mkdir new; touch new/inner", "A new/inner"),
    ] {
        let operator = Operator::new();
        let mission =
            operator.start(&[&task("a", "", first), &task("b", "", &format!("hold; {second}"))], &[]);
        operator.once_task(&mission, "a", "succeeded");
        operator.open("b");
        let mission = ask(&operator, "watch", &mission).exits(0).json();
        assert_eq!(
            (changed(&operator, &mission).as_str(), &task_of(&mission, "b")["conflicts"]),
            (changes, &json!(1))
        );
    }
}

#[test]
fn an_agent_finds_conflict_markers_and_is_refused_until_they_are_gone() {
    let script = "case $SKEP_ATTEMPT in
        1) hold; echo agent-line >> README.md; touch kept;;
        2) grep -c '^[<|=>]\\{7\\}' README.md > markers;;
        3) sed -i '/^[<|=>]\\{7\\}/d' README.md;;
    esac";
    let (operator, _model) = Operator::with_model(move |_| vec![script.to_owned()]);
    let agent = "[[task]]\nid = 'agent'\nprompt = 'Add a line'\nrunner = 'claude'\nattempts = 2";
    let mission = operator.start(&[&task("first", "", "echo first-line >> README.md"), agent], &[]);
    operator.once_task(&mission, "first", "succeeded");
    operator.open("agent");
    let mission = ask(&operator, "watch", &mission).exits(0).json();
    assert_eq!(file(&operator, &mission, "README.md"), "hello\nfirst-line\nagent-line");
    assert_eq!(changed(&operator, &mission), "M README.md\nA kept\nA markers");
    assert_eq!(file(&operator, &mission, "markers"), "4");
    let agent = task_of(&mission, "agent");
    assert_eq!(pick(agent, &["attempts", "conflicts"]), json!([3, 1]));
    assert_holds(&agent["failures"].to_string(), "markers");
    assert_eq!(operator.commits(&mission), ["first", "agent"]);
}

#[test]
fn a_resolver_that_fails_frees_the_head_and_a_retry_resolves_against_the_newer_one() {
    let operator = Operator::new();
    let first = task("first", "", "echo first >> README.md");
    let second = task("second", "", "hold; test $SKEP_ATTEMPT != 2; echo second >> README.md");
    let third = task("third", "", "hold; touch third");
    let mission = operator.start(&[&first, &second, &third], &[]);
    operator.once_task(&mission, "first", "succeeded");
    operator.open("second");
    operator.once_task(&mission, "second", "failed");
    operator.open("third");
    let failed = ask(&operator, "watch", &mission).exits(1).json();
    assert_eq!(states(&failed), "first succeeded, second failed, third succeeded");
    let mission = ask(&operator, "retry", &mission).exits(0).json();
    assert_eq!(operator.commits(&mission), ["first", "third", "second"]);
    assert_eq!(file(&operator, &mission, "README.md"), "hello\nfirst\nsecond");
}
