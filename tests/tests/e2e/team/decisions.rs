//! A decision is of the commit or the question that the person saw.

use serde_json::json;

use super::*;
use crate::mission::fixture::shell;
use crate::swarm::fixture::call;

/// The first command between backticks that a refusal names.
fn hinted(refused: &Ran) -> &str {
    refused.stderr.split('`').nth(1).unwrap()
}

/// The requester approves what waits, and has a second commit made. Gives the mission as it then awaits review.
fn reworked(requester: &World, first: &Value) -> Value {
    ask(requester, "approve", first).exits(0);
    let more = ["continue", text(first, "id"), "--json", "--", "sh", "-c", "date +%N >> new"];
    requester.skep(&more).exits(3).json()
}

#[test]
fn approve_and_reject_refuse_a_commit_newer_than_the_last_that_this_person_was_shown() {
    let site = Site::start();
    let first = site.held_mission();
    let id = text(&first, "id");
    let readers = ["show", "diff", "watch"].map(|verb| {
        ask(&laptop_of(&site, &format!("operator --name {verb}")), verb, &first);
        // The same person, on another machine.
        laptop_of(&site, &format!("operator --name {verb}"))
    });
    let second = reworked(&site, &first);
    for reader in &readers {
        reader.skep(&["ls"]).exits(0);
        // Being refused is not being shown.
        for verb in ["approve", "reject", "approve"] {
            ask(reader, verb, &first).exits(1).says(&format!("the commit {:.12}", text(&second, "commit")));
        }
    }
    let request = json!({ "id": id }).to_string();
    let mut api = grpcurl(&readers[0], &readers[0].variables["SKEP_TOKEN"]);
    api.args(["-plaintext", "-d", &request, site.url.trim_start_matches("http://"), "skep.v1.Brain/Approve"]);
    Ran::from(api.output().unwrap()).says("not what you were shown");
    assert_eq!(site.status(&first), "awaiting_review");

    shell(&readers[0], hinted(&ask(&readers[0], "approve", &first))).exits(0).says("+made");
    assert_eq!(ask(&readers[0], "approve", &first).exits(0).json()["commit"], second["commit"]);
}

#[test]
fn what_was_shown_outlasts_the_brain_and_a_repeated_approve_decides_nothing_new() {
    let world = World::new();
    let mission = world.run(&["--review", "--detach"], "touch new").exits(0).json();
    let id = text(&mission, "id");
    let wait_unseen = || {
        skep_tests::until("it awaits review", || {
            (world.skep(&["ls", "--json"]).json()[0]["status"] == "awaiting_review").then_some(())
        });
        world.wait_until_brain_exits();
    };
    wait_unseen();
    // Nothing was shown, so nothing is out of date.
    ask(&world, "approve", &mission).exits(0);
    world.skep(&["continue", id, "--detach", "--", "touch", "more"]).exits(0);
    wait_unseen();
    ask(&world, "approve", &mission).exits(1).says("not what you were shown");
}

#[test]
fn a_decision_that_names_its_commit_is_of_no_other() {
    let site = Site::start();
    let first = site.held_mission();
    let id = text(&first, "id");
    let hint = |verb: &str| {
        let report = site.skep(&["show", id]).exits(0).stdout;
        report
            .lines()
            .map(str::trim)
            .find(|line| line.starts_with(&format!("skep {verb}")))
            .unwrap()
            .to_owned()
    };
    let old_hints = ["approve", "reject"].map(hint);
    let visitor = site.visitor(&site.token("operator"));
    let old_page = visitor.get("/inbox");
    let second = reworked(&site, &first);

    for line in old_hints {
        shell(&site, &line).exits(1).says("has gone on to the commit");
    }
    let old_form = [("commit", &*old_page.field("commit")), ("review_id", &*old_page.field("review_id"))];
    for verb in ["approve", "reject"] {
        visitor.post(&format!("/missions/{id}/{verb}"), &old_form).is(409).says("has gone on to the commit");
        for typed in ["", "abc", "HEAD~10"] {
            site.skep(&[verb, id, "--commit", typed]).exits(2).says("first 7 digits");
        }
    }
    assert_eq!(site.status(&first), "awaiting_review");
    assert_holds(&hint("reject"), &text(&second, "commit")[..12]);
    shell(&site, &hint("reject")).exits(0).says("was not published");

    let third = site.skep(&["continue", id, "--json", "--", "touch", "third"]).exits(3).json();
    let short = text(&third, "commit")[..7].to_uppercase();
    site.skep(&["approve", id, "--commit", &short]).exits(0);
    let other = site.held_mission();
    let report = site.skep(&["show", text(&other, "id")]).exits(0).stdout;
    shell(&site, report.lines().find(|line| line.contains("skep approve")).unwrap())
        .exits(0)
        .says("succeeded");
}

#[test]
fn an_approval_of_a_plan_does_not_settle_a_criterion_at_the_same_commit() {
    let site = Site::start();
    let plan = json!({ "tasks": [{ "id": "idle", "prompt": "$ true" }] });
    let criterion = "[[criterion]]\nid = 'liked'\ntext = 'It reads well'\nby = 'person'";
    let parts = [&command("obey"), &role("planner", &call("submit_plan", &plan)), criterion];
    let mission = site.operator.run(&parts, &["Write it", "--plan", "--review"]).exits(3).json();
    let reader = laptop_of(&site, "operator --name reader");
    ask(&reader, "show", &mission).exits(0);
    let visitor = site.visitor(&site.token("operator"));
    let page = visitor.get("/inbox").says("A plan awaits review");

    let next = ask(&site, "approve", &mission).exits(3).json();
    assert_eq!((&next["awaits"], &next["review_commit"]), (&json!("criteria"), &mission["review_commit"]));
    let form = [("commit", &*page.field("commit")), ("review_id", &*page.field("review_id"))];
    visitor.post(&format!("/missions/{}/approve", text(&mission, "id")), &form).is(409);
    let refused = ask(&reader, "approve", &mission).exits(1).says("another review");
    shell(&reader, hinted(&refused)).exits(0).says("It reads well");
    ask(&reader, "approve", &mission).exits(0);
}

#[test]
fn an_answer_goes_only_to_the_question_that_the_person_saw() {
    let site = Site::start();
    let asks = |words: &str| call("ask_operator", &json!({ "question": words }));
    let script = format!("{} > colour; {} > wipe", asks("Which colour?"), asks("Wipe it all?"));
    // A remote caller can't answer a mission that has a mount.
    let script = script.replace("tool ", "/skep/bee tool ");
    let mission = site.world().run(&["--detach"], &script).exits(0).json();
    let id = text(&mission, "id");
    let first = site.once(&mission, |now| now["questions"][0]["text"] == "Which colour?");
    let late = laptop_of(&site, "operator --name late");
    ask(&late, "show", &mission).exits(0);
    let visitor = site.visitor(&site.token("operator"));
    let old_question = visitor.get("/inbox").field("question");
    site.tell("answer", &mission, &["Blue"]).exits(0);
    site.once(&mission, |now| now["questions"][0]["text"] == "Wipe it all?");

    let refused = late.skep(&["answer", id, "Yes, red"]).exits(1).says("not open any more");
    late.skep(&["answer", id, "Yes, red", "--task", "main"]).exits(1).says("not open any more");
    site.tell("answer", &mission, &["Yes, red", "--question", text(&first["questions"][0], "id")]).exits(1);
    let path = format!("/missions/{id}/answer");
    visitor.post(&path, &[("question", &old_question), ("answer", "Yes, red")]).is(409).says("Yes, red");
    visitor.post(&path, &[("answer", "Yes, red")]).is(400);

    shell(&late, hinted(&refused)).exits(0).says("Wipe it all?");
    late.skep(&["answer", id, "No"]).exits(0);
    let done = ask(&site, "watch", &mission).exits(0).json();
    assert_eq!(
        ["colour", "wipe"].map(|it| file(&site, &done, it)),
        ["Blue", "No"].map(|it| format!("The operator's answer: {it}"))
    );
}

#[test]
fn of_two_questions_of_one_task_each_gets_the_answer_that_names_it() {
    let operator = Operator::new();
    let asks = |name: &str| format!("{} > {name}", call("ask_operator", &json!({ "question": name })));
    let mission = operator.start(&[&command(&format!("{} &\n{} &\nwait", asks("a"), asks("b")))], &[]);
    let both = operator.once(&mission, |now| now["questions"].as_array().unwrap().len() == 2);
    for question in both["questions"].as_array().unwrap().iter().rev() {
        let answer = format!("For {}", text(question, "text"));
        operator.tell("answer", &mission, &[&answer, "--question", text(question, "id")]).exits(0);
    }
    let done = ask(&operator, "watch", &mission).exits(0).json();
    ["a", "b"].iter().for_each(|name| assert_holds(&file(&operator, &done, name), &format!("For {name}")));
}
