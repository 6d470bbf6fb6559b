//! What follows a trigger in its thread.

use super::*;
use crate::swarm::fixture::{assert_fenced, assert_holds, file, states};

#[test]
fn replies_to_a_running_mission_wait_their_turn_across_a_kill_and_a_cancel_drops_them() {
    let mut rig = Rig::started("");
    let [kept, dropped] =
        ["kept", "dropped"].map(|latch| rig.chat.call(OWNER, &format!("Begin\n$ hold {latch}")));
    for (thread, number) in [(&kept, 1), (&kept, 2), (&dropped, 3)] {
        rig.reply(OWNER, thread, &format!("Then\n$ echo {number} >> order"));
    }
    rig.told(&dropped, "this comes next");
    rig.gate(|gate| gate["waiting"] == 3);
    rig.serve = None;
    rig.start();
    rig.reply(OWNER, &dropped, "/cancel");
    let cancelled = rig.mission(&dropped, "was cancelled");
    assert_eq!(rig.refusal(1), "the mission was cancelled while this reply waited for it");

    rig.open("kept");
    rig.gate(|gate| gate["waiting"] == 0);
    let mission = rig.once(&rig.mission(&kept, "Mission"), |it| it["status"] == "succeeded");
    assert_eq!(states(&mission), "main succeeded, continue:1 succeeded, continue:2 succeeded");
    assert_eq!(file(&rig, &mission, "order"), "1\n2");
    assert_eq!(states(&rig.tell("show", &cancelled, &[]).json()), "main cancelled");
    until("no message is left running", || {
        rig.said(&kept).iter().all(|it| !it.ends_with("is running.") && !it.contains("Now:")).then_some(())
    });
}

#[test]
fn a_reply_to_a_failure_starts_anew_and_the_failures_message_follows_a_retry() {
    let rig = Rig::started("");
    let latch = rig.path("kit/latches/mended");
    let thread = rig.chat.call(OWNER, &format!("Mend the fence\n$ test -e {}", latch.display()));
    let failed = rig.mission(&thread, "failed");
    rig.reply(HELPER, &thread, "Try the gate instead");
    let second = rig.mission(&thread, "succeeded");
    assert_ne!(second["id"], failed["id"]);
    assert_fenced(&file(&rig, &second, "prompt"), "Mend the fence");

    rig.open("mended");
    rig.tell("retry", &failed, &[]).exits(0);
    rig.told(&thread, &format!("Mission {} succeeded", text(&failed, "id")));
    assert_eq!(rig.said(&thread).len(), 2);
}

#[test]
fn of_two_questions_the_thread_gets_one_at_a_time() {
    let mut rig = Rig::new("");
    let ask = |id: &str, first: &str| {
        crate::swarm::fixture::task(
            id,
            "",
            &format!("{first}; tool ask_operator '{{\"question\": \"For {id}?\"}}' > {id}"),
        )
    };
    rig.write(&[&ask("a", "hold"), &ask("b", "true")]);
    rig.settle("", PEOPLE);
    rig.start();
    let thread = rig.chat.call(OWNER, "Ask");
    let mission = rig.mission(&thread, "For b?");
    rig.open("a");
    rig.once(&mission, |it| it["questions"].as_array().unwrap().len() == 2);
    rig.reply(OWNER, &thread, "Bee");
    rig.told(&thread, "For a?");
    rig.reply(OWNER, &thread, "Ay");
    let mission = rig.mission(&thread, "succeeded");
    assert_eq!(
        ["a", "b"].map(|it| file(&rig, &mission, it)),
        ["Ay", "Bee"].map(|it| format!("The operator's answer: {it}"))
    );
}

#[test]
fn what_cannot_be_done_is_answered_with_its_cause_and_the_rest_go_on() {
    let rig = Rig::started("");
    rig.told(&rig.chat.call(OWNER, ""), "does not say what to do");
    rig.told(&rig.chat.call(OWNER, "status"), "there is no mission in this thread");
    rig.told(&rig.chat.call(OWNER, &"long ".repeat(7000)), "over the limit of 32 KiB");
    rig.write(&["cheks = []"]);
    assert_holds(&rig.told(&rig.chat.call(OWNER, "Work"), "mission.toml, line 2"), "cheks");
    rig.write(&[&command(OBEDIENT)]);
    rig.told(&rig.chat.call(OWNER, "Work"), "succeeded");
    assert_eq!(rig.gate(|_| true)["refused"], 4);
}

#[test]
fn kills_at_any_moment_leave_each_trigger_exactly_one_mission() {
    let mut rig = Rig::started("");
    let mut expected = Vec::new();
    for (round, pause) in [0, 15, 40, 80, 150, 300].into_iter().enumerate() {
        expected.extend((0..3).map(|number| format!("Job {round}.{number}")));
        expected[3 * round..].iter().for_each(|words| drop(rig.chat.call(OWNER, words)));
        std::thread::sleep(std::time::Duration::from_millis(pause));
        rig.serve = None;
        rig.start();
        until("all are confirmed", || rig.chat.is_drained().then_some(()));
        rig.gate(|gate| gate["waiting"] == 0);
    }
    let mut directives: Vec<String> =
        missions(&rig).iter().map(|it| text(it, "directive").to_owned()).collect();
    directives.sort();
    assert_eq!(directives, expected);
    rig.skep(&["audit", "verify"]).exits(0);
}

#[test]
fn a_reply_to_an_earlier_question_is_not_taken_for_the_answer_to_a_later_one() {
    let rig = Rig::started("");
    let ask = |name: &str| format!("$ tool ask_operator '{{\"question\": \"For {name}?\"}}' > {name}");
    let thread = rig.chat.call(OWNER, &format!("Ask\n{}\n{}", ask("a"), ask("b")));
    let mission = rig.mission(&thread, "For a?");
    let first = rig.chat.posts().into_iter().find(|post| post.text().contains("For a?")).unwrap();
    rig.tell("answer", &mission, &["Ay"]).exits(0);
    rig.told(&thread, "For b?");
    rig.chat.reply(OWNER, &first.id, "Too late");
    rig.told(&thread, "not to the question that is open now");

    rig.reply(OWNER, &thread, "Bee");
    let mission = rig.mission(&thread, "succeeded");
    assert_eq!(
        ["a", "b"].map(|it| file(&rig, &mission, it)),
        ["Ay", "Bee"].map(|it| format!("The operator's answer: {it}"))
    );
}
