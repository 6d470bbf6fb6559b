//! What a pod is given, and what its jail can reach.

use std::io::Write;
use std::net::TcpListener;

use serde_json::json;
use skep_tests::cluster::variable;
use skep_tests::stub::{Request, respond};

use super::*;

#[test]
#[ignore = "needs a cluster: scripts/test kubernetes"]
fn a_bee_cannot_reach_a_listener_that_its_pod_can_unless_the_brain_allows_it() {
    let listener = TcpListener::bind((variable("NODE_ADDRESS"), 0)).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let _ = Request::read(&mut socket).and_then(|_| respond(&mut socket, "200 OK", b"reached"));
            let _ = socket.flush();
        }
    });
    let world = world_with(&format!("[egress]\nprivate = ['{address}']"));
    let url = format!("http://{address}/");
    let mission = start(&world, &["a"]);
    let direct = ["curl", "-fsS", "-m", "5", "--noproxy", "*", &url];
    let proxied = ["curl", "-fsS", &url];
    let pod = until_held(&world, 1, &[]).remove(0);
    assert_eq!(kubectl(&world, &[&["exec", &pod, "--"], &direct[..]].concat()).exits(0).stdout, "reached");
    ask(&world, "cancel", &mission).exits(0);

    let jail = |flags: &[&str], words: &[&str]| world.skep(&[&["jail"], flags, &["--"], words].concat());
    jail(&["--allow", &address], &direct).exits(7);
    jail(&[], &proxied).exits(22);
    assert_eq!(jail(&["--allow", &address], &proxied).exits(0).stdout, "reached");
}

#[test]
#[ignore = "needs a cluster: scripts/test kubernetes"]
fn a_pod_has_limits_and_no_secret_token_or_host_path() {
    let mut world = world_with("[limits]\nmemory = '256MiB'\ncpus = 1.5\nworkspace = '1GiB'");
    world.set("ANTHROPIC_API_KEY", "made-up-key");
    let mission = start(&world, &["a"]);
    until_held(&world, 1, &[]);
    let spec = pods(&world).remove(0)["spec"].take();
    let container = &spec["containers"][0];
    assert_eq!(
        json!([
            spec["automountServiceAccountToken"],
            spec["volumes"],
            container["env"],
            container["resources"]["limits"]
        ]),
        json!([false, [{ "name": "work", "emptyDir": { "sizeLimit": "2147483648" } }], null, { "cpu": "1500m", "memory": "268435456" }]),
    );
    ask(&world, "cancel", &mission).exits(0);

    let probe = "ls -d /work /sys /dev/kmsg /run 2>/dev/null; env | grep made-up; grep -E '^(CapEff|Seccomp):' /proc/self/status";
    let seen = world.skep(&["jail", "--", "bash", "-c", probe]).exits(0).stdout;
    assert_eq!(seen, "CapEff:\t0000000000000000\nSeccomp:\t2\n");
}

#[test]
#[ignore = "needs a cluster: scripts/test kubernetes"]
fn a_pods_user_is_nobody_on_its_node_unless_the_pod_is_privileged() {
    for (settings, is_the_nodes) in [("", false), ("privileged = true\nruntime_class = 'old'", true)] {
        let world = world_with(settings);
        let mission = start(&world, &["a"]);
        let pod = until_held(&world, 1, &[]).remove(0);
        let map = kubectl(&world, &["exec", &pod, "--", "cat", "/proc/self/uid_map"]).exits(0).stdout;
        assert_eq!(map.split_whitespace().nth(1) == Some("0"), is_the_nodes, "{map}");
        open(&world, &pod);
        assert_eq!(until_ended(&world, &mission)["checked"], true);
    }
}
