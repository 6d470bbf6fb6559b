//! How many bees run at once, in one mission and in the whole brain.

use std::io::Read;

use skep_tests::stub::Stub;
use skep_tests::until;

use super::fixture::*;
use crate::agents::{ASK, MODEL};
use crate::mission::fixture::spawn;

fn held_tasks(ids: &[&str]) -> String {
    ids.iter().map(|id| task(id, "", "hold; touch $SKEP_TASK") + "\n").collect()
}

#[test]
fn a_mission_runs_four_tasks_at_once_in_the_files_order() {
    let operator = Operator::new();
    let mission = operator.start(&[&held_tasks(&["f", "e", "d", "c", "b", "a"])], &[]);
    operator.until_held(&["f", "e", "d", "c"]);
    operator.open("e");
    operator.until_held(&["f", "d", "c", "b"]);
    operator.open("all");
    assert_eq!(operator.commits(&ask(&operator, "watch", &mission).exits(0).json()).len(), 6);
    assert_eq!(operator.most_at_once(), 4);
}

#[test]
fn the_flag_overrides_the_file_which_overrides_the_configuration() {
    let ids = ["a", "b", "c", "d", "e", "f"];
    for (key, flags, most) in
        [("", &[][..], 1), ("parallel = 2", &[], 2), ("parallel = 2", &["--parallel", "5"], 5)]
    {
        let operator = Operator::new();
        operator.configure("[swarm]\nparallel = 1");
        let mission = operator.start(&[key, &held_tasks(&ids)], flags);
        operator.until_held(&ids[..most]);
        operator.open("all");
        ask(&operator, "watch", &mission).exits(0);
        assert_eq!(operator.most_at_once(), most as i32);
    }
}

#[test]
fn a_free_place_goes_to_the_waiting_mission_that_has_the_fewest() {
    let operator = Operator::new();
    operator.configure("[swarm]\nbees = 2");
    let early = operator.start(&[&held_tasks(&["a1", "a2", "a3", "a4"])], &["--check", "true"]);
    let first = until("both places are taken", || Some(operator.held()).filter(|held| held.len() == 2));
    let late = operator.start(&[&held_tasks(&["b1", "b2"])], &["--check", "true"]);
    operator.once(&late, |now| {
        list(now, "tasks").iter().all(|task| task["phase"].to_string().contains("waiting"))
    });
    let missions = || operator.held().iter().map(|name| &name[..1]).collect::<String>();
    for id in &first {
        operator.open(id);
        until("the place is taken", || {
            (!operator.held().contains(id) && missions().len() == 2).then_some(())
        });
        assert_eq!(missions(), "ab");
    }
    operator.open("all");
    for mission in [early, late] {
        ask(&operator, "watch", &mission).exits(0);
    }
    assert_eq!(operator.most_at_once(), 2);
}

#[test]
fn waiting_for_a_place_counts_towards_the_time_out() {
    let operator = Operator::new();
    operator.configure("[swarm]\nbees = 1");
    operator.start(&[&command("hold")], &[]);
    operator.until_held(&["main"]);
    operator.run(&[&command("touch new")], &["--timeout", "1s"]).exits(1).says("timed out");
    assert_eq!(operator.most_at_once(), 1);
}

#[test]
fn while_a_model_call_and_a_forge_call_hang_another_mission_goes_on() {
    let [provider, forge] =
        [(); 2].map(|()| Stub::start(|mut socket| socket.read_to_end(&mut Vec::new()).map(drop)));
    let mut operator = Operator::new();
    operator.world.set("OPENAI_API_KEY", "made-up-key");
    operator.world.set("OPENAI_BASE_URL", format!("http://{}/v1", provider.address));
    operator.world.set("FORGE_TOKEN", "made-up-token");
    let url = format!("http://{}", forge.address);
    operator.configure(&format!("[forges.work]\nkind = 'gitea'\nurl = '{url}'\ntoken_env = 'FORGE_TOKEN'"));

    let asking = operator.start(&[&command(ASK)], &MODEL);
    let mut fetching = spawn(&operator, &["run", "--repo", &format!("{url}/acme/app.git"), "--", "true"]);
    until("both calls are made", || (provider.connections() > 0 && forge.connections() > 0).then_some(()));
    let other = operator.run(&[&task("a", "", "touch a"), &task("b", "", "touch b")], &["--check", "true"]);
    assert_eq!(changed(&operator, &other.exits(0).json()), "A a\nA b");
    assert_eq!(ask(&operator, "show", &asking).json()["status"], "running");
    assert!(fetching.try_wait().unwrap().is_none());
    fetching.kill().unwrap();
    fetching.wait().unwrap();
}
