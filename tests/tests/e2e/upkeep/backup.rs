//! `skep backup`, and restoring what it wrote.

use std::fs;

use serde_json::json;
use skep_tests::World;
use skep_tests::forges::Gitea;

use super::{Serve, events, mode, read};
use crate::mission::fixture::{Latch, finish, in_namespaces, spawn};
use crate::swarm::fixture::{ask, assert_holds, file, pick, text};

/// The brain and its state are lost, and `backup` is copied to a new `SKEP_HOME`.
fn restore(world: &mut World, backup: &str) {
    world.kill_brain();
    world.sh(&format!("mv \"$SKEP_HOME\" ../lost-{backup}; cp -a ../{backup} ../restored-{backup}"));
    world.skep_home = world.path(&format!("restored-{backup}"));
    world.set("SKEP_HOME", world.skep_home.display().to_string());
}

#[test]
fn a_backup_taken_while_a_mission_runs_restores_verifies_and_resumes() {
    for mut world in [World::new(), World::of_ordinary_user()] {
        world.configure("name = 'lab'\n[roles.writer]\nprompt = 'prompts/writer.md'\n[providers.local]\napi = 'openai'\nkey_file = 'key'");
        world.sh("cd \"$SKEP_HOME\"; mkdir prompts; echo Write. > prompts/writer.md; echo made-up-key > key");
        let latch = Latch::new(&world);
        let done = world.run(&[], "echo said; echo first > new").exits(0).json();
        let waiting = world.run(&["--review"], "echo second > new").exits(3).json();
        let running = latch.hold(&world, &["--check", &latch.line()], "date +%N > new");
        let key = world.skep(&["peer", "id", "--json"]).json();
        let patch = ask(&world, "diff", &running).stdout;
        let report = world.skep(&["backup", "../backup", "--json"]).exits(0).json();
        assert_eq!(pick(&report, &["missions", "left_out"]), json!([3, [world.skep_home.join("key")]]));
        assert_eq!(events(&world, "backup.started")[0]["hash"], report["head"]);
        assert_eq!(
            world.sh("cd ../backup; stat -c '%a %n' . * | xargs"),
            "700 . 600 backup.json 600 config.toml 600 identity.key 600 ledger.db 600 ledger.head 700 missions 700 prompts 700 remotes"
        );
        assert_holds(&read(&world.path("backup/backup.json")), "\"v\":1");
        assert_eq!(world.sh("find ../backup -name '*.pack' -printf '%n\\n' | xargs"), "3 3 3");

        restore(&mut world, "backup");
        latch.open();
        world.skep(&["audit", "verify", "--head", text(&report, "head")]).exits(0);
        assert_eq!(world.skep(&["peer", "id", "--json"]).json(), key);
        let resumed = ask(&world, "watch", &running).exits(0).json();
        assert_eq!((&resumed["checked"], ask(&world, "diff", &running).stdout), (&json!(true), patch));
        assert_eq!(file(&world, &ask(&world, "approve", &waiting).exits(0).json(), "new"), "second");
        assert_holds(&world.logs(&done), "said");
        world.skep(&["audit", "verify"]).exits(0);
    }
}

#[test]
fn each_backup_of_a_busy_brain_has_every_commit_that_its_ledger_names() {
    let world = World::new();
    let flags = ["run", "--check", "false", "--attempts", "4", "--", "bash", "-c", "date +%N > new"];
    let mut runs: Vec<_> = (0..3).map(|_| spawn(&world, &flags)).collect();
    let mut backups = Vec::new();
    while backups.len() < 12 && runs.iter_mut().any(|run| run.try_wait().unwrap().is_none()) {
        let folder = world.path(&format!("backup-{}", backups.len()));
        world.skep(&["backup", folder.to_str().unwrap()]).exits(0);
        backups.push(folder);
    }
    runs.into_iter().for_each(|run| drop(finish(run).exits(1)));
    assert!(!backups.is_empty());
    for folder in backups {
        let ledger = rusqlite::Connection::open(folder.join("ledger.db")).unwrap();
        let sql = "SELECT mission, coalesce(data ->> 'commit', data ->> 'base') AS named FROM events WHERE named NOT NULL";
        let mut named = ledger.prepare(sql).unwrap();
        let named = named.query_map([], |row| <(String, String)>::try_from(row)).unwrap().map(Result::unwrap);
        let read = |(id, commit)| {
            format!("git -C {}/missions/{id}/git archive {commit} > /dev/null\n", folder.display())
        };
        world.sh(&named.map(read).collect::<String>());
    }
}

#[test]
fn a_restored_mission_of_an_unknown_host_publishes_to_the_restored_mirror() {
    let mut world = World::new();
    let url = Gitea::shared().user("owner").public_repo().url();
    let done = world.run(&["--repo", &url], "echo first > new").exits(0).json();
    let waiting = world.run(&["--repo", &url, "--review"], "echo second > new").exits(3).json();
    world.skep(&["backup", "../backup"]).exits(0).says("Copied 2 missions");
    restore(&mut world, "backup");
    for (verb, mission, content) in [("show", done, "first"), ("approve", waiting, "second")] {
        let mission = ask(&world, verb, &mission).exits(0).json();
        let mirror = text(&mission, "mirror");
        let branch = text(&mission, "branch");
        assert_eq!(world.sh(&format!("git -C {mirror} show {branch}:new")), content);
    }
}

#[test]
fn a_backup_goes_only_into_an_empty_folder_outside_the_state() {
    let world = World::new();
    world.run(&[], "touch new").exits(0);
    world.sh("cd ..; mkdir -m 755 full 'an empty é'; echo mine > full/file; ln -s \"$SKEP_HOME\" link");
    for (folder, words) in [
        ("../full", "it is not empty"),
        ("../full/file", "Not a directory"),
        ("../absent/deeper", "No such file"),
        ("../link/inner", "inside the state folder"),
    ] {
        world.skep(&["backup", folder]).exits(2).says(words);
    }
    assert_eq!((mode(&world.path("full")), read(&world.path("full/file"))), (0o755, "mine\n".to_owned()));
    assert!(!world.skep_home.join("inner").exists());
    world.skep(&["backup", "../an empty é/"]).exits(0);
    assert_eq!(mode(&world.path("an empty é")), 0o700);
}

#[test]
fn a_backup_that_fails_leaves_nothing_and_one_that_was_cut_short_is_not_taken_for_whole() {
    let mut world = World::of_ordinary_user();
    world.run(&[], "head -c 2M /dev/urandom > new").exits(0);
    world.wait_until_brain_exits();
    let small = "mkdir ../small; mount -t tmpfs -o size=1m none ../small";
    let ran = in_namespaces(&world, small, "skep backup ../small/backup; echo status $?; ls -A ../small");
    assert_eq!(ran.says("free some space").stdout, "status 1\n");

    world.skep(&["backup", "../cut"]).exits(0);
    fs::remove_file(world.path("cut/ledger.db")).unwrap();
    restore(&mut world, "cut");
    world.run(&[], "true").exits(1).says("the ledger is damaged");
}

#[test]
fn a_backup_into_a_folder_that_only_the_brain_sees_is_not_called_done() {
    let world = World::of_ordinary_user();
    world.sh("mkdir ../private");
    let serve = Serve::start(&world);
    in_namespaces(&world, "mount -t tmpfs none ../private", "skep backup ../private/backup")
        .exits(1)
        .says("that only the brain sees");
    serve.stop();
}

#[test]
fn a_backup_names_the_certificate_that_it_leaves_out() {
    let world = World::new();
    world.configure("[server]\ncert_file = 'cert.pem'\nkey_file = 'key.pem'");
    let report = world.skep(&["backup", "../backup", "--json"]).exits(0).json();
    assert_eq!(report["left_out"], json!(["key.pem", "cert.pem"].map(|name| world.skep_home.join(name))));
}

#[test]
fn a_ledger_that_was_edited_is_not_backed_up() {
    let world = World::new();
    world.run(&[], "touch new").exits(0);
    world.wait_until_brain_exits();
    let ledger = rusqlite::Connection::open(world.skep_home.join("ledger.db")).unwrap();
    ledger.execute("UPDATE events SET principal = 'other' WHERE seq = 2", []).unwrap();
    drop(ledger);
    world.skep(&["backup", "../backup"]).exits(1).says("event 2 was edited");
    assert!(!world.path("backup").exists());
}
