//! The one test that leaves loopback: it installs a real package from the registry that npm is set to.

use std::net::ToSocketAddrs;
use std::process::Command;

use serde_json::json;
use skep_tests::{Ran, World};

use crate::agents::{events, file, scripted};

/// How this machine reaches the network.
const NETWORK: [&str; 8] = [
    "https_proxy",
    "HTTPS_PROXY",
    "http_proxy",
    "HTTP_PROXY",
    "no_proxy",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
];

fn npm_setting(name: &str) -> Option<String> {
    let ran = Ran::from(Command::new("npm").args(["config", "get", name]).output().expect("npm")).exits(0);
    Some(ran.stdout.trim().to_owned()).filter(|value| !["", "null", "undefined"].contains(&value.as_str()))
}

/// Gives Skep npm's own way to its registry, which may be a mirror at a private address.
fn configure_like_npm(world: &mut World, registry: &http::Uri) {
    world
        .variables
        .extend(NETWORK.iter().filter_map(|name| Some(((*name).into(), std::env::var(name).ok()?))));
    npm_setting("https-proxy")
        .or_else(|| npm_setting("proxy"))
        .inspect(|proxy| world.set("https_proxy", proxy));
    let addresses = (registry.host().unwrap(), 0).to_socket_addrs().expect("the registry's address");
    let private: Vec<_> = addresses.map(|address| address.ip()).collect();
    let authorities = Vec::from_iter(npm_setting("cafile"));
    world.configure(&format!("[egress]\nprivate = {}\nca_files = {}", json!(private), json!(authorities)));
}

#[test]
fn setup_installs_a_real_package_and_the_agent_runs_with_no_host_open() {
    let (mut world, _model) = scripted(|_| vec![r#"node -p 'require("ms")("2 days")' > days"#.to_owned()]);
    let registry = npm_setting("registry").unwrap();
    configure_like_npm(&mut world, &registry.parse().unwrap());
    world
        .commit(r#"echo '{"dependencies": {"ms": "2.1.3"}}' > package.json; echo node_modules > .gitignore"#);

    let setup =
        format!("npm install --registry {registry} --no-package-lock --no-audit --no-update-notifier");
    let check = r#"test "$(cat days)" = "$(node -p 'require("ms")("48h")')""#;
    let flags = ["--setup", &setup, "--allow-setup", &registry, "--check", check, "--attempts", "1"];
    let mission = world.skep(&[&["run", "--json", "Work out two days"], &flags[..]].concat()).exits(0).json();
    assert_eq!(file(&world, &mission, "days"), "172800000");
    assert_eq!(mission["changes"], json!([{ "path": "days", "added": 1, "removed": 0 }]));
    assert!(mission["hosts"][0]["received_bytes"].as_u64().unwrap() > 1000, "{mission}");

    let open = |jail: &serde_json::Value| json!([jail["purpose"], jail["hosts"].as_array().unwrap().len()]);
    let jails: Vec<_> = events(&world, "jail.starting").iter().map(open).collect();
    assert_eq!(json!(jails), json!([["setup", 1], ["runner", 0], ["setup", 1], ["check", 0]]));
}
