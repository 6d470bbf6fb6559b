//! The hints on gates are followed, as in `crate::manual::hints`.

use skep_tests::chats::{Chat, Telegram};
use skep_tests::stub::Stub;
use skep_tests::{World, until};

use super::{Serve, gate_once, listed};
use crate::manual::hints::{Hint, Printed};

/// Follows a hint to start `skep serve`, or to start it again.
fn serve(world: &World, hint: &Hint) -> Serve {
    assert_eq!(hint.command(), "skep serve");
    world.kill_brain();
    Serve::start(world)
}

#[test]
fn a_gate_is_brought_to_work_one_hint_after_another() {
    let mut world = World::new();
    let chat = Telegram::start();
    let stub = Stub::start(|_| Ok(()));
    let forge = format!("http://{}", stub.address);
    let none = world.skep(&["gate", "ls"]).hint("to config.toml, and run `skep serve`");
    let mission = "command = ['sh', '-c', 'touch new']\nenv = ['STAGE']\nreview = true";
    std::fs::write(world.path("mission.toml"), mission).unwrap();
    let table = |name: &str, owner: &str| {
        format!(
            "[[gates]]\nname = '{name}'\n{}repo = '../repo'\nmission = '../mission.toml'\nowners = [{owner}]",
            chat.keys()
        )
    };
    let troubled = |world: &World, name: &str, words: &str| {
        gate_once(world, name, |gate| gate["problem"].to_string().contains(words))
    };

    let _first = serve(&world, &none);
    world.configure(&table("chat", ""));
    let _second = serve(&world, &troubled(&world, "chat", "new").hint("it is new: start `skep serve` again"));
    let unset = troubled(&world, "chat", "is not set").hint("export {}, then start `skep serve` again");
    chat.variables().into_iter().for_each(|(name, value)| world.set(name, value));
    world.set("STAGE", "made-up-stage");
    world.kill_brain();
    let stopped = listed(&world, &["gate", "ls"])[0].hint("gates run only under `skep serve`");
    assert_eq!(stopped.command(), unset.command());

    world.configure(&table("chat", "'ann'"));
    let _third = serve(&world, &unset);
    let by_name = troubled(&world, "chat", "number").hint("`skep gate ls` shows it once they write");
    world.configure(&format!(
        "{}\n[[gates]]\nkind = 'forge'\nrepo = '{forge}/acme/app'\nowners = ['ann']\n[forges.work]\nkind = 'gitea'\nurl = '{forge}'",
        table("chat", "")
    ));
    let _fourth = serve(&world, &unset);
    let on_forge = troubled(&world, "forge", "number").hint("change hands; `skep gate ls` shows it");
    assert_eq!(on_forge.command(), by_name.command());
    gate_once(&world, "chat", |gate| gate["health"] == "ok");
    chat.call(701, "Hello");
    gate_once(&world, "chat", |gate| gate["refused"] == 1);
    by_name.run(&world).exits(0).says("701");

    world.configure(&table("renamed", "701"));
    chat.call(701, "Hello again");
    let gone = until("the gate misses its table", || {
        Some(super::log(&world)).filter(|log| log.contains("table is gone"))
    });
    let _fifth = serve(&world, &gone.hint("start `skep serve` again"));
    gate_once(&world, "renamed", |gate| gate["health"] == "ok");
    chat.call(701, "Work");
    let held = until("the thread hears of the review", || {
        chat.posts().iter().map(|post| post.text().to_owned()).find(|text| text.contains("skep approve"))
    });
    held.hint("skep {} {} --commit {}").run(&world).exits(0);
    assert!(world.sh("git log --branches='skep/*' --name-only").contains("new"));
}
