//! The cluster that `scripts/cluster` has started around this program.

use serde_json::Value;

use crate::{Ran, World};

pub fn variable(name: &str) -> String {
    let name = format!("SKEP_TEST_{name}");
    std::env::var(&name).unwrap_or_else(|_| panic!("{name} is not set: run this under scripts/cluster"))
}

/// A `config.toml` that sends bees there. `more` may replace its `[kubernetes]` keys, and add tables.
pub fn configuration(more: &str) -> String {
    let usual = [
        ("image", format!("'{}'", variable("IMAGE"))),
        ("kubeconfig", format!("'{}'", variable("KUBECONFIG"))),
        ("request_cpus", "0.01".to_owned()),
        ("request_memory", "'16MiB'".to_owned()),
    ];
    let kept = usual.iter().filter(|(key, _)| !more.lines().any(|line| line.starts_with(key)));
    let kept: String = kept.map(|(key, value)| format!("{key} = {value}\n")).collect();
    format!("[jail]\nlauncher = 'kubernetes'\n[kubernetes]\n{kept}{more}")
}

/// As the cluster's administrator, in the bees' namespace.
pub fn kubectl(world: &World, arguments: &[&str]) -> Ran {
    let mut kubectl = world.command(variable("KUBECTL"));
    kubectl.args(["--kubeconfig", &variable("ADMIN_KUBECONFIG"), "--namespace", "skep-bees"]);
    kubectl.args(arguments).output().expect("kubectl starts").into()
}

/// Every pod there that is not being deleted.
pub fn pods(world: &World) -> Vec<Value> {
    let list = kubectl(world, &["get", "pods", "--output", "json"]).exits(0).json();
    let all = list["items"].as_array().expect("a list of pods").iter();
    all.filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()).cloned().collect()
}
