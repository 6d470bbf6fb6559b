//! The steps of a session with each of the four real agents.

use skep_tests::scripted::DONE;

use super::*;
use crate::trace::{COMMANDS, assert_commands};

fn in_a_session(agent: &str) {
    let (world, model) = scripted(|asked| {
        // Codex asks for a title in a conversation of its own, with its tools on offer.
        let count = if asked.contains("task title") { 0 } else { 2 + usize::from(asked.contains("Go on")) };
        COMMANDS[..count].iter().map(|command| (*command).to_owned()).collect()
    });
    let mut terminal = open(&world, &[agent, "Begin the work"]);
    terminal.expect(DONE);
    // What a person does between two turns is no step's doing.
    world.skep(&["shell", "--", "touch", "by-hand"]).exits(0);
    say(&mut terminal, "Go on");
    until_heard(&mut terminal, &model, &[COMMANDS[2]]);
    choose(terminal.settle(), "e").finish().exits(0);
    assert_commands(&world);
}

macro_rules! claims {
    ($($agent:ident),*) => {$(
        mod $agent {
            #[test]
            fn the_trace_holds_exactly_the_commands_that_the_model_gave() {
                super::in_a_session(stringify!($agent));
            }
        }
    )*};
}

claims!(claude, codex, gemini, opencode);
