//! Submodules that have to be fetched, from addresses that a repository chose.

use skep_tests::forges::{Gitea, Proxy, Repo};

use super::{Office, text};

/// Gives the office's repository the submodule `lib`, at `address`, pinned to the head of `module`.
fn add_submodule(office: &Office, address: &str, module: &Repo) {
    let commit = office.in_clone(module, "git rev-parse HEAD");
    office.in_clone(&office.repo, &pin(address, &commit));
}

fn pin(address: &str, commit: &str) -> String {
    format!(
        "git config -f .gitmodules submodule.lib.path lib; git config -f .gitmodules submodule.lib.url {address}
         git add .gitmodules; git update-index --add --cacheinfo 160000,{commit},lib; git commit -qm Pin; git push -q"
    )
}

const USE_IT: &str = "cp lib/README.md copied";

#[test]
fn a_public_submodule_is_fetched_with_no_token_and_stays_out_of_the_diff() {
    let office = Office::new();
    let public = office.owner.public_repo();
    add_submodule(&office, &format!("../../{}.git", public.path), &public);
    let mission = office.run(&["--check", "cmp lib/README.md copied"], USE_IT).exits(0).json();
    let changed = format!("git diff --name-only main origin/{}", text(&mission["branch"]));
    assert_eq!(office.in_clone(&office.repo, &changed), "copied");

    let exchanges = office.proxy.exchanges();
    let for_it: Vec<_> = exchanges.iter().filter(|it| it.request.path().contains(&public.path)).collect();
    assert!(!for_it.is_empty() && for_it.iter().all(|it| it.request.credential().is_none()));
}

#[test]
fn another_private_repository_is_refused_unless_the_operator_lists_it() {
    let office = Office::new();
    let private = office.owner.private_repo();
    let address = office.url_of(&private);
    add_submodule(&office, &address, &private);
    office.run(&[], USE_IT).exits(1).says("the submodule lib is refused").says("--submodule");
    office.run(&["--submodule", address.trim_end_matches(".git")], USE_IT).exits(0);
    // The brain has a copy by now, and that changes nothing.
    office.run(&[], USE_IT).exits(1).says("the submodule lib is refused");
    office.run(&["--no-submodules"], "test ! -e lib/README.md").exits(0).says("lib is empty");

    let own = office.url_of(&office.repo).to_uppercase();
    office.configure(&format!(
        "token_env = \"WORK_TOKEN\"\n[[repos]]\nrepo = \"{own}\"\nsubmodules = [\"{address}\"]"
    ));
    office.run(&[], USE_IT).exits(0);
}

#[test]
fn a_private_address_is_refused_unless_listed_and_gets_no_token() {
    let office = Office::new();
    let elsewhere = Proxy::start(&Gitea::shared().url);
    let public = office.owner.public_repo();
    add_submodule(&office, &format!("{}/{}.git", elsewhere.url(), public.path), &public);
    office.run(&[], USE_IT).exits(1).says("not a public address");
    assert_eq!(elsewhere.exchanges().len(), 0);

    let address = elsewhere.url().trim_start_matches("http://");
    office.configure(&format!("token_env = \"WORK_TOKEN\"\n[egress]\nprivate = [\"{address}\"]"));
    office.run(&[], USE_IT).exits(0);
    assert!(!elsewhere.exchanges().is_empty() && elsewhere.credentials().is_empty());
}

#[test]
fn a_host_path_is_refused_unless_listed() {
    let office = Office::new();
    let path = office.world.repo.display().to_string();
    let commit = office.world.sh("git rev-parse HEAD");
    for address in [path.clone(), format!("file://{path}")] {
        office.in_clone(&office.repo, &pin(&address, &commit));
        office.run(&[], USE_IT).exits(1).says("names the host path");
        office.run(&["--submodule", &path], USE_IT).exits(0);
    }
}
