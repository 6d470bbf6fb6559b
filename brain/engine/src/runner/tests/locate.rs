//! Each way of installing an agent shows the jail that agent and no more.

use super::*;

#[track_caller]
fn assert_found(host: &Host, bin: &str, program: &str, mounts: &[&str]) {
    let expected =
        Installed { program: host.at(program), mounts: mounts.iter().map(|m| host.at(m)).collect() };
    assert_eq!(locate(named("codex").unwrap(), &[host.at("absent"), host.at(bin)]), Some(expected));
}

#[test]
fn a_global_npm_install_is_its_one_package() {
    let host = Host::new();
    let package = "lib/node_modules/@o/codex";
    host.package(package, &["@o/linux", "@o/darwin"]);
    host.package(&format!("{package}/node_modules/@o/linux"), &[]);
    host.package("lib/node_modules/other", &[]);
    host.program("lib/node_modules/@o/codex/bin/codex.js", "");
    host.link("bin/codex", "lib/node_modules/@o/codex/bin/codex.js");
    assert_found(&host, "bin", "lib/node_modules/@o/codex/bin/codex.js", &[package]);
}

#[test]
fn a_projects_install_brings_its_hoisted_dependencies_and_not_the_project() {
    let host = Host::new();
    host.package("app", &["codex", "other"]);
    for (name, needs) in
        [("codex", &["linux"][..]), ("linux", &["deep", "codex"]), ("deep", &[]), ("other", &[])]
    {
        host.package(&format!("app/node_modules/{name}"), needs);
    }
    host.program("app/node_modules/codex/codex.js", "");
    host.link("app/node_modules/.bin/codex", "app/node_modules/codex/codex.js");
    let mounts = ["app/node_modules/codex", "app/node_modules/deep", "app/node_modules/linux"];
    assert_found(&host, "app/node_modules/.bin", "app/node_modules/codex/codex.js", &mounts);
}

#[test]
fn a_pnpm_shim_leads_to_the_package_and_to_where_node_looks_for_its_dependencies() {
    let host = Host::new();
    host.package("pnpm/codex@1/node_modules/codex", &["linux"]);
    host.package("pnpm/linux@1/node_modules/linux", &[]);
    host.link("pnpm/codex@1/node_modules/linux", "pnpm/linux@1/node_modules/linux");
    host.program("pnpm/codex@1/node_modules/codex/codex.js", "");
    let mounts = ["pnpm/codex@1/node_modules/codex", "pnpm/codex@1/node_modules/linux"];
    for (open, close) in [("\"$basedir/", '"'), ("\"$basedir_abs\"/'", '\'')] {
        let run = format!("exec \"$basedir/node\"  {open}codex@1/node_modules/codex/codex.js{close} \"$@\"");
        host.program("pnpm/codex", &format!("#!/bin/sh\n  {run}\nfi\n"));
        assert_found(&host, "pnpm", "pnpm/codex@1/node_modules/codex/codex.js", &mounts);
    }
}

#[test]
fn a_native_install_is_one_file_unless_its_folder_is_marked_as_the_agents_own() {
    let host = Host::new();
    host.package("home", &[]);
    host.program("home/release/bin/codex", "");
    host.link("home/bin/codex", "home/release/bin/codex");
    assert_found(&host, "home/bin", "home/release/bin/codex", &["home/release/bin/codex"]);
    fs::write(host.at("home/release/codex-package.json"), "{}").unwrap();
    assert_found(&host, "home/bin", "home/release/bin/codex", &["home/release"]);
}

#[test]
fn a_manifest_cannot_name_a_folder_that_is_no_package() {
    let host = Host::new();
    host.package("home", &[]);
    host.package("node_modules/codex", &["../home", "linked", "", host.at("home").to_str().unwrap()]);
    host.link("node_modules/linked", "home");
    host.program("node_modules/codex/codex", "");
    assert_found(&host, "node_modules/codex", "node_modules/codex/codex", &["node_modules/codex"]);
}

#[test]
fn a_file_that_cannot_be_run_is_not_an_install() {
    let host = Host::new();
    fs::write(host.place("bin/codex"), "").unwrap();
    assert_eq!(locate(named("codex").unwrap(), &[host.at("bin")]), None);
}
