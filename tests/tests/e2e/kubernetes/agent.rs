//! A real coding agent, which only the pod's image has.

use serde_json::json;
use skep_tests::cluster::variable;
use skep_tests::scripted::{DONE, ScriptedModel};

use super::*;
use crate::agents::{KEY, events};
use crate::mission::fixture::{assert_holds, changed, file};

/// Lists every key in the jail's processes and files, real or placeholder. The pattern doesn't match itself.
const LIST_KEYS: &str = "{ cat /proc/*/environ /proc/*/cmdline; find ~ /tmp -type f -exec cat {} +; } 2>/dev/null \
    | tr '\\0' '\\n' | grep -aoE 'skep-placeh[o]lder|made-up-k[e]y' | sort -u > keys";

#[test]
#[ignore = "needs a cluster: scripts/test kubernetes"]
fn claude_code_makes_a_checked_and_metered_change_in_a_pod_that_never_has_the_key() {
    let mut world = world_with("");
    let model = ScriptedModel::start(KEY, |_| vec![LIST_KEYS.to_owned()]);
    world.variables.extend(model.variables());
    let flags = ["--runner", "claude", "--check", "test -s keys", "--attempts", "1", "--timeout", "5m"];
    let mission = world.skep(&[&["run", "--json", "List the keys"], &flags[..]].concat()).exits(0).json();
    assert_eq!(
        json!([mission["status"], mission["checked"], mission["summary"], mission["hosts"]]),
        json!(["succeeded", true, DONE, []])
    );
    assert_eq!(changed(&world, &mission), "A keys");
    assert_eq!(file(&world, &mission, "keys"), "skep-placeholder");

    let jails = events(&world, "jail.starting");
    let runner = jails.iter().find(|jail| jail["purpose"] == "runner").unwrap();
    assert_holds(text(runner, "bwrap"), &variable("IMAGE"));

    // The model counts only the requests that bring it the real key.
    let (input, output) = model.usage();
    assert!(input > 0 && output > 0);
    assert_eq!(
        json!([mission["usage"]["input_tokens"], mission["usage"]["output_tokens"]]),
        json!([input, output])
    );
    until_no_pod(&world);
}
