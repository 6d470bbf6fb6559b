//! Hints on starting, reading and steering a mission.

use std::net::TcpListener;

use rustix::process::{Pid, Signal, kill_process};
use skep_tests::stub::Stub;
use skep_tests::{World, until};

use super::*;
use crate::mission::fixture::{Latch, finish, spawn};
use crate::swarm::fixture::{Operator, command, role, task};

#[test]
fn a_reports_next_steps_lead_from_review_to_a_merged_branch() {
    let world = World::new();
    let held = shell(&world, "skep run --review -- touch unwanted").exits(3);
    held.stdout.lines().last().unwrap().hint("skep {} {} --commit {}").run(&world).says("cancelled");

    let held = shell(&world, "skep run --review -- sh -c 'echo hi > new'").exits(3);
    let id = newest(&world);
    let early = world.skep(&["continue", &id, "More"]).hint("`skep approve {}` or reject it first");
    assert_holds(&held.stdout, early.command());
    let unpublished = world.skep(&["fetch", &id]).exits(1);
    let hint = unpublished.hint("`skep show {}` says what it needs, and `skep diff {}` has its work so far");
    hint.run(&world).exits(0).says("awaiting_review");
    hint.nth(1).run(&world).exits(0).says("+hi");
    let no_receipt = world.skep(&["receipt", "show", &id]);
    let stale = world.skep(&["approve", &id, "--commit", "0123456789ab"]).exits(1);
    stale.hint("read it with `skep {} {}`, then decide again").run(&world).exits(0).says("+hi");
    held.hint("skep diff {}").run(&world).exits(0).says("+hi");

    let done = early.run(&world).exits(0);
    let merge = done.stdout.lines().last().unwrap().trim();
    shell(&world, merge).exits(0);
    assert_eq!(world.sh("cat new"), "hi");
    let check = done.hint("give one with --check");
    assert_eq!(world.run(&[check.flag(0), "true"], "touch more").exits(0).json()["checked"], true);
    no_receipt.hint("`skep audit list {}` has the events").run(&world).exits(0).says("mission.created");
}

#[test]
fn a_failed_mission_is_read_and_retried_as_its_messages_say() {
    let world = World::new();
    let latch = Latch::new(&world);
    let check = format!("seq 40; test -e {}/open", latch.folder);
    let work = "for n in {10..40}; do echo $n > f$n; done";
    let failed = shell(&world, &format!("skep run --mount ../latch --check '{check}' -- bash -c '{work}'"));
    let failed = failed.exits(1);
    let id = newest(&world);
    failed.hint("skep logs {}").run(&world).exits(0).says("check: seq 40");
    failed.hint("its earlier lines are in `skep logs {}`").run(&world).says("\n1\n2\n");
    failed.hint("the other files are in `skep diff {}`").run(&world).says("b/f40");
    world.skep(&["show", "ffff0000"]).hint("`skep ls` lists the missions").run(&world).says(&id);
    world.skep(&["logs", &id, "--task", "other"]).says("its tasks are: main");

    let retry = failed.hint("skep retry {}");
    let others = [
        world.skep(&["resume", &id]).hint("`skep retry {}` is for a failed one"),
        world.skep(&["continue", &id, "More"]).hint("`skep retry {}` goes on from where it stopped"),
    ];
    assert!(others.iter().all(|other| other.command() == retry.command()));
    latch.open();
    retry.run(&world).exits(0);
    assert_eq!(made(&world, "f40"), "40");
}

#[test]
fn a_running_mission_is_watched_paused_and_resumed_as_its_messages_say() {
    let world = World::new();
    let latch = Latch::new(&world);
    let work = format!("{}; echo done > new", latch.line());
    let detached = world.run(&["--detach", "--mount", &latch.folder], &work).exits(0);
    let id = newest(&world);
    latch.wait_for_arrival();
    let watch = detached.hint("follow it with: skep watch {}");
    let others = [
        world.skep(&["show", &id]).hint("skep watch {}"),
        world.skep(&["continue", &id, "More"]).hint("wait for it with `skep watch {}`"),
    ];
    assert!(others.iter().all(|other| other.command() == watch.command()));

    let paused = world.skep(&["pause", &id]);
    let resume = paused.hint("paused by the operator; `skep resume {}` goes on");
    let others = [
        paused.hint("skep resume {}"),
        world.skep(&["retry", &id]).hint("`skep resume {}` is for a paused one"),
        world.skep(&["continue", &id, "More"]).hint("`skep resume {}` goes on with it"),
    ];
    assert!(others.iter().all(|other| other.command() == resume.command()));
    latch.open();
    resume.run(&world).exits(0);
    watch.run(&world).exits(0).says("succeeded");
    assert_eq!(made(&world, "new"), "done");
}

#[test]
fn a_mission_whose_brain_or_client_is_cut_off_is_found_as_the_message_says() {
    let world = World::new();
    let latch = Latch::new(&world);
    let work = format!("{}; echo done > new", latch.line());
    let start = || spawn(&world, &["run", "--mount", &latch.folder, "--", "bash", "-c", &work]);
    let interrupt_twice = |mut client: std::process::Child| {
        until("the client gives up", || {
            let _ = kill_process(Pid::from_child(&client), Signal::INT);
            client.try_wait().unwrap()
        });
        finish(client)
    };

    let silent = Stub::start(|mut socket| std::io::copy(&mut socket, &mut std::io::sink()).map(drop));
    let late =
        spawn(&world, &["run", "--repo", &format!("http://{}/acme/app.git", silent.address), "--", "true"]);
    until("the brain asks for the repository", || (silent.connections() > 0).then_some(()));
    let unsure = interrupt_twice(late);

    let client = start();
    latch.wait_for_arrival();
    let id = newest(&world);
    // A brain that is stopped can't answer the first Ctrl-C.
    kill_process(world.brain().unwrap(), Signal::STOP).unwrap();
    let interrupted = interrupt_twice(client);
    world.kill_brain();
    interrupted.hint("`skep show {}` tells how the mission ended").run(&world).exits(0).says(&id);
    unsure.hint("`skep ls` shows whether the mission began").run(&world).exits(0).says(&id);
    world.skep(&["cancel", &id]);

    until("the jail is gone", || (!latch.is_awaited()).then_some(()));
    let client = start();
    latch.wait_for_arrival();
    world.kill_brain();
    latch.open();
    finish(client).hint("`skep ls` starts a new brain, which takes it up").run(&world).exits(0);
    world.wait_until_brain_exits();
    assert_eq!(made(&world, "new"), "done");
}

#[test]
fn more_time_is_allowed_as_the_reason_says() {
    let world = World::new();
    let latch = Latch::new(&world);
    let work = format!("{}; sleep 0.5; touch new", latch.line());
    let run = |flags: &[&str]| world.run(&[&["--mount", &latch.folder], flags].concat(), &work);
    let late = run(&["--timeout", "300ms"]).exits(1);
    let silent = run(&["--silence", "300ms"]).exits(1);
    latch.open();

    run(&[silent.hint("a new mission's --silence allows more").flag(0), "1m"]).exits(0);
    late.hint("`skep retry {} --timeout TIME` allows more").fill("TIME", "1h").run(&world).exits(0);
}

#[test]
fn a_refused_order_is_mended_as_the_hint_says() {
    let mut world = World::new();
    let race = world.run(&["--race", "2"], "touch new").exits(2);
    world.run(&["--race", "2", race.hint("add --check").flag(0), "true"], "touch new").exits(0);

    let both = world.run(&["--runner", "builtin"], "touch new").exits(2);
    assert_eq!(both.hint("leave out either --runner or the command after --").flag(0), "--runner");
    world.run(&[], "touch new").exits(0);

    for line in ["skep sql --json ''", "skep ls --json --nothing"] {
        let help = shell(&world, line).exits(2).hint("see --help");
        shell(&world, &format!("{} {}", line.split(" --").next().unwrap(), help.flag(0)))
            .exits(0)
            .says("Usage");
    }

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    let other =
        world.run(&["--forward", &port], "true").hint("as in --forward LOCAL:{}, where 0 is any free one");
    world.run(&[other.flag(0), &format!("0:{port}")], "true").exits(0).says("localhost:");

    let later = world.run(&["--forward", "0:80", "--detach"], "true").exits(2);
    let later = later.hint("leave out --forward here, then run: skep watch ID --forward PORT");
    world.run(&["--detach"], "true").exits(0);
    later.fill("ID", &newest(&world)).fill("PORT", "0:80").run(&world).exits(0).says("localhost:");

    world.sh("mkdir -m 755 ../shown; echo seen > ../shown/file");
    let shown = world.path("shown").display().to_string();
    let home = world.run(&["--env", "HOME"], "true").exits(2);
    let home = home.hint("use --mount instead of {} {}");
    world.set("FIRST", "a".repeat(100_000));
    world.set("SECOND", "b".repeat(100_000));
    let large = world.run(&["--env", "FIRST", "--env", "SECOND"], "true").exits(2);
    assert_eq!(large.hint("use --mount for files").flag(0), home.flag(0));
    world.run(&[home.flag(0), &shown], &format!("cp {shown}/file new")).exits(0);
    assert_eq!(made(&world, "new"), "seen");
}

#[test]
fn a_long_listing_goes_on_as_its_note_says() {
    let world = World::new();
    world.run(&["The oldest"], "true").exits(0);
    world.wait_until_brain_exits();
    let copies = "WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < 100)
        INSERT INTO missions SELECT printf('%012d', n), 0, '', '' FROM copies";
    rusqlite::Connection::open(world.skep_home.join("ledger.db")).unwrap().execute_batch(copies).unwrap();
    let screen = skep_tests::terminal::Terminal::run(&world, &world.skep_program(), &["ls"]).finish();
    assert!(!screen.stderr.contains("The oldest"));
    let hint = screen.hint("for more, add --limit N or --before {}");
    world.skep(&["ls", hint.flag(0), "101"]).says("The oldest");
    world.skep(&["ls", hint.flag(1), hint.words.rsplit(' ').next().unwrap()]).says("The oldest");
}

#[test]
fn questions_are_answered_as_the_reason_says() {
    let operator = Operator::new();
    operator.configure("swarm.patience = '100ms'");
    let ask =
        r#"grep -o Blue > $SKEP_TASK || { rm $SKEP_TASK; tool ask_operator '{"question": "Which?"}'; }"#;
    operator.write(&[&task("a", "", ask), &task("b", "", ask), &task("c", "", ask)]);
    let paused = shell(&operator, "skep run --file ../mission.toml").exits(3);
    let id = newest(&operator);
    let reason = paused.hint("see `skep show {}`, then use `skep answer {} --task {} \"YOUR ANSWER\"`");
    reason.run(&operator).says("Which?");
    let which = operator.skep(&["answer", &id, "Blue"]).exits(2).hint("name one with --task");
    operator.skep(&["answer", &id, which.flag(0), "c", "Blue"]);
    reason.nth(1).fill("YOUR ANSWER", "Blue").run(&operator);
    let last = until("one question is left", || {
        Some(operator.skep(&["watch", &id])).filter(|ran| ran.stdout.matches("asks:").count() == 1)
    });
    let unknown = operator.skep(&["answer", &id, "--question", "0123456789ab", "Blue"]);
    unknown.hint("`skep show {}` has those that are").run(&operator).says("Which?");
    let last =
        last.stdout.split("next:").nth(1).unwrap().hint("skep answer {} --question {} \"YOUR ANSWER\"");
    last.fill("YOUR ANSWER", "Blue").run(&operator).exits(0);
    operator.skep(&["watch", &id]).exits(0);
    assert_eq!(["a", "b", "c"].map(|task| made(&operator, task)), ["Blue"; 3]);
}

#[test]
fn blocking_findings_are_closed_or_repaired_as_the_reason_says() {
    let operator = Operator::new();
    let review = "if test $SKEP_TASK = review; then finding high Broken; else verdict true; fi";
    let review = task("review", "role = 'reviewer'\nneeds = ['build']", review);
    operator.write(&[&role("builder", "touch repaired"), &task("build", "", "touch code"), &review]);
    let blocked = || shell(&operator, "skep run --file ../mission.toml --max-repairs 0").exits(3);

    let paused = blocked();
    let unknown = operator.skep(&["findings", &newest(&operator), "--close", "9"]);
    unknown.hint("`skep findings {}` lists them").run(&operator).says("Broken");
    let next = paused.stdout.split("next:").nth(1).unwrap();
    next.hint("skep findings {}").run(&operator).says("Broken");
    next.hint("skep findings {} --close {} --reason \"WHY\"");
    shell(&operator, next.lines().nth(1).unwrap()).exits(0);
    operator.skep(&["watch", &newest(&operator)]).exits(0);

    for choice in [0, 1] {
        let reason =
            blocked().hint("`skep findings {} --close N`, or allow more repairs with `skep resume {}`");
        let chosen = if choice == 0 { reason.fill(" N", " 1") } else { reason.nth(1) };
        chosen.run(&operator).exits(0);
        let done = operator.skep(&["watch", &newest(&operator)]).exits(0);
        assert_eq!(done.stdout.contains("repaired"), choice == 1, "{done:#?}");
    }
}

#[test]
fn a_refused_change_and_a_refused_publishing_are_retried_as_their_reasons_say() {
    let world = World::new();
    let key = r"printf 'ghp_%s\n' Zx81QmT4vLp09RbN7cKd3Wy6HsJ2fGa5Ue0o > key";
    let refused = world
        .run(&[], &format!("mkdir -p .github/workflows; touch .github/workflows/ci.yml; {key}"))
        .exits(1);
    let unprotect = refused.hint("is protected by default (--unprotect lifts that)");
    let fixture = refused.hint("(--allow-secret admits a fixture)");
    world.skep(&["retry", &newest(&world), unprotect.flag(0), ".github/**", fixture.flag(0), "key"]).exits(0);

    world.run(&["--review"], "echo kept > new").exits(3);
    let id = newest(&world);
    world.sh(&format!("git branch skep/{id}"));
    let kept = world.skep(&["approve", &id]).exits(1);
    world.sh(&format!("git branch -qD skep/{id}"));
    kept.hint("`skep retry ID` publishes it without running").fill("ID", &id).run(&world).exits(0);
    assert_eq!(world.skep(&["show", &id, "--json"]).json()["tasks"][0]["attempts"], 1);
}

#[test]
fn a_plan_is_approved_as_the_report_says() {
    let operator = Operator::new();
    let plan = r#"tool submit_plan '{"tasks": [{"id": "a", "prompt": "Build"}]}'"#;
    operator.write(&[&command("true"), &role("planner", plan), &role("builder", "touch built")]);
    let held = shell(&operator, "skep run Work --file ../mission.toml --plan --review").exits(3);
    let approve = held.stdout.lines().find(|line| line.contains("skep approve")).unwrap();
    approve.hint("skep {} {}").run(&operator).exits(3).says("built");
}

#[test]
fn a_variable_is_passed_the_other_way_as_the_hint_says() {
    let world = World::new();
    let token = concat!("KEY=ghp_", "Zx81QmT4vLp09RbN7cKd3Wy6HsJ2fGa5Ue0o");
    let secret = world
        .run(&["--var", token], "true")
        .exits(2)
        .hint("pass it with --env {}, whose value is never stored");
    world.run(&[secret.flag(0), token], "test -n \"$KEY\"").exits(0);

    let build = "BUILD=r7Kq2x9Vb4";
    let work = "echo $BUILD > new";
    let plain = world.run(&["--env", build], work).exits(1).hint("(pass it with --var if it is no secret)");
    world.run(&[plain.flag(0), build], work).exits(0);
}
