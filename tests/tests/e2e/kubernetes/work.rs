//! Missions that succeed in pods, whatever happens to those or to the brain.

use serde_json::json;
use skep_tests::cluster::configuration;

use super::*;
use crate::mission::fixture::{assert_holds, changed, file};

#[test]
#[ignore = "needs a cluster: scripts/test kubernetes"]
fn a_mission_has_its_tree_history_and_setup_in_a_pod() {
    let world =
        world_with("node_selector = { pool = 'bees' }\nruntime_class = 'plain'\ntolerations = ['bees']");
    world.commit(
        "mkdir test; touch test/kept; echo 'echo ran' > tool; chmod +x tool; ln -s .//./tool link; echo built > .gitignore
        head -c 3000000 /dev/urandom > $(printf 'long%.0s' $(seq 40))",
    );
    let script =
        "test -e built; test -z \"$(git status --porcelain)\"; git log --format=%s > seen; ./link >> seen
        cp long* copy; git mv link moved";
    let check = "test -e built && cmp long* copy && ! touch test/kept";
    let flags = ["--setup", "touch built", "--protect", "test/**", "--check", check];
    let mission = world.run(&flags, script).exits(0).json();
    assert_eq!((&mission["checked"], &*file(&world, &mission, "seen")), (&json!(true), "Change\nStart\nran"));
    world.run(&["--attempts", "1", "--check", "exit 3"], "touch new").exits(1);
    world.skep(&["jail", "--", "bash", "-c", "exit 7"]).exits(7);
    assert_holds(&world.skep(&["doctor"]).exits(0).stdout, "started in a pod");
    until_no_pod(&world);
    world.skep(&["audit", "verify"]).exits(0);
}

#[test]
#[ignore = "needs a cluster: scripts/test kubernetes"]
fn a_parallel_mission_outlives_a_deleted_pod_and_an_evicted_one() {
    let world = world_with("");
    let mission = start(&world, &["a", "b", "c"]);
    let first = until_held(&world, 3, &[]);
    kubectl(&world, &["delete", "pod", &first[0], "--wait=false"]).exits(0);
    let eviction = json!({ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": first[1] } });
    fs::write(world.path("eviction"), eviction.to_string()).unwrap();
    let address = format!("/api/v1/namespaces/skep-bees/pods/{}/eviction", first[1]);
    kubectl(&world, &["create", "--raw", &address, "--filename", "../eviction"]).exits(0);
    until_held(&world, 2, &first).iter().chain([&first[2]]).for_each(|pod| open(&world, pod));

    let mission = until_ended(&world, &mission);
    assert_eq!((text(&mission, "status"), &*changed(&world, &mission)), ("succeeded", "A a\nA b\nA c"));
    assert_holds(&world.logs(&mission), "the bee's pod was deleted; starting another");
    assert_holds(&world.logs(&mission), "the bee's pod was evicted: EvictionByEvictionAPI");
    let export = world.skep(&["audit", "export"]).exits(0).stdout;
    assert_eq!(export.matches("pod.lost").count(), 2);
    until_no_pod(&world);
}

#[test]
#[ignore = "needs a cluster: scripts/test kubernetes"]
fn a_killed_brain_carries_on_and_removes_only_its_own_pods() {
    let world = world_with("");
    let other = World::new();
    other.configure(&configuration(""));
    let theirs = start(&other, &["a"]);
    let mut earlier = until_held(&other, 1, &[]);
    let mission = start(&world, &["a", "b"]);
    earlier.extend(until_held(&world, 2, &earlier));

    world.kill_brain();
    let ended = || pods(&world).iter().filter(|pod| pod["status"]["phase"] == "Succeeded").count();
    until("its pods end by themselves", || (ended() == 2).then_some(()));
    world.skep(&["ls"]).exits(0);
    until_held(&world, 2, &earlier).iter().for_each(|pod| open(&world, pod));
    assert_eq!(changed(&world, &until_ended(&world, &mission)), "A a\nA b");
    until("only the other's pod is left", || pods(&world).iter().map(name).eq([&*earlier[0]]).then_some(()));
    open(&other, &earlier[0]);
    assert_eq!(until_ended(&other, &theirs)["status"], "succeeded");
}

#[test]
#[ignore = "needs a cluster: scripts/test kubernetes"]
fn a_cancelled_mission_leaves_no_pod() {
    let world = world_with("");
    let mission = start(&world, &["a"]);
    until_held(&world, 1, &[]);
    assert_eq!(ask(&world, "cancel", &mission).exits(0).json()["status"], "cancelled");
    until_no_pod(&world);
}
