//! What holds a remote caller who continues a mission.

use super::*;

fn go_on(world: &World, mission: &Value) -> Ran {
    world.skep(&["continue", "--json", text(mission, "id"), "--", "bash", "-c", "echo more >> new"])
}

#[test]
fn a_remote_caller_continues_only_what_they_could_have_started_and_pays_for_it() {
    let mut operator = Operator::new();
    operator.world.set("PRIVATE", "the brain's own");
    let repos = format!("[[repos]]\nrepo = '{}'\nallow = ['given.test']", operator.repo.display());
    let site =
        Site::of(operator, &format!("daily = {{ missions = 1 }}\nceiling.hosts = ['a.test']\n{repos}"));
    let remote = laptop_of(&site, "operator --repo app");
    let local = site.world();
    let started = |flags: &[&str]| local.run(flags, "touch new").exits(0).json();
    go_on(&remote, &started(&["--allow", "b.test"])).exits(1).says("server.ceiling.hosts");
    go_on(&remote, &started(&["--mount", "/usr/share"])).exits(1).says("mounts or variables");
    go_on(&remote, &started(&["--env", "PRIVATE"])).exits(1).says("mounts or variables");
    local.sh("git clone -q . ../other");
    go_on(&remote, &started(&["--repo", "../other"])).exits(2).says("no mission");

    let within = started(&["--allow", "a.test"]);
    go_on(&remote, &within).exits(0);
    go_on(&remote, &within).exits(1).says("has no missions left");
    go_on(local, &within).exits(0);
}

#[test]
fn whoever_continued_a_mission_cannot_be_its_second_approver() {
    let site = Site::of(Operator::new(), "review = true\nsecond_approver = true");
    let [one, two] = ["one", "two"].map(|name| laptop_of(&site, &format!("operator --name {name}")));
    let mission = site.world().run(&[], "touch new").exits(0).json();
    go_on(&one, &mission).exits(3);
    ask(&one, "approve", &mission).exits(1).says("someone else must approve it");
    ask(&two, "approve", &mission).exits(0);
}
