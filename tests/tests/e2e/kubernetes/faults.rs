//! Missions that fail, each with its true reason.

use skep_tests::cluster::configuration;

use super::*;
use crate::mission::fixture::assert_holds;

#[test]
#[ignore = "needs a cluster: scripts/test kubernetes"]
fn nothing_runs_where_the_cluster_cannot_give_a_jail() {
    let world = world_with("runtime_class = 'old'");
    world
        .run(&[], "touch new")
        .exits(1)
        .says("does not support user namespaces")
        .says("a bee's pod must be allowed");
    let restrict = |level| {
        let label = format!("pod-security.kubernetes.io/enforce={level}");
        kubectl(&world, &["label", "--overwrite", "namespace", "skep-bees", &label]).exits(0)
    };
    world.configure(&configuration(""));
    restrict("baseline");
    let refused = world.run(&[], "touch new");
    restrict("privileged");
    refused.exits(1).says("violates PodSecurity").says("a bee's pod must be allowed");
    assert_eq!(world.sh("git branch --list 'skep/*'"), "");
    until_no_pod(&world);
}

#[test]
#[ignore = "needs a cluster: scripts/test kubernetes"]
fn a_pod_that_fits_no_node_gives_the_schedulers_reason() {
    let world = world_with("node_selector = { pool = 'absent' }\nstart_timeout = '3s'");
    world.run(&[], "true").exits(1).says("Unschedulable").says("didn't match Pod's node affinity/selector");
    until_no_pod(&world);
}

#[test]
#[ignore = "needs a cluster: scripts/test kubernetes"]
fn a_bee_that_outgrows_its_pod_is_out_of_memory_and_gets_no_other() {
    let world = world_with("[limits]\nmemory = '96MiB'");
    world.run(&[], "tail /dev/zero || true").exits(1).says("ran out of memory, at its limit of 96.0 MiB");
    assert!(!world.skep(&["audit", "export"]).exits(0).stdout.contains("pod.lost"));
}

#[test]
#[ignore = "needs a cluster: scripts/test kubernetes"]
fn a_task_that_loses_three_pods_in_a_row_fails() {
    let world = world_with("");
    let mut lost = Vec::new();
    let mission = start(&world, &["a"]);
    for _ in 0..3 {
        lost.extend(until_held(&world, 1, &lost));
        kubectl(&world, &["delete", "pods", "--all", "--wait=false"]).exits(0);
    }
    let mission = until_ended(&world, &mission);
    assert_eq!(mission["status"], "failed");
    assert_holds(&mission.to_string(), "the bee's pod was deleted");
}

#[test]
#[ignore = "needs a cluster: scripts/test kubernetes"]
fn a_program_that_the_image_lacks_is_named() {
    let world = world_with("");
    world.skep(&["run", "--", "absent"]).exits(1).says("absent is not available").says("kubernetes.image");
}

#[test]
#[ignore = "needs a cluster: scripts/test kubernetes"]
fn what_a_checkpoint_had_of_a_lost_pod_can_be_taken() {
    let world = world_with("");
    let script = format!("head -c 12 /dev/urandom | base64 > draft; {HOLD}");
    let mission = world.run(&["--detach"], &script).exits(0).json();
    let first = until_held(&world, 1, &[]);
    let draft = kubectl(&world, &["exec", &first[0], "--", "cat", "/work/workspace/draft"]).exits(0).stdout;
    ask(&world, "diff", &mission).exits(0).says(draft.trim());
    kubectl(&world, &["delete", "pods", "--all", "--wait=false"]).exits(0);
    open(&world, &until_held(&world, 1, &first)[0]);
    assert_eq!(until_ended(&world, &mission)["status"], "succeeded");
    ask(&world, "take", &mission).exits(0);
    let taken = world.sh(&format!("git show skep/{}-unchecked-interrupted:draft", text(&mission, "id")));
    assert_eq!(taken, draft.trim());
}
