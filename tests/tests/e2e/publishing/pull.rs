//! A mission's way to its pull request.

use serde_json::json;
use skep_tests::forges::{Gitea, Proxy};

use super::{Office, text};

#[test]
fn a_private_repository_gets_one_pull_request_with_the_commit_that_passed() {
    let office = Office::new();
    let reviewer = Gitea::shared().user("reviewer");
    let repo = &office.repo;
    repo.add_collaborator(&reviewer, "write");
    repo.api(&office.owner, "POST", "/labels", json!({ "name": "agent", "color": "#000000" }));
    repo.commit(&office.owner, "main", ".gitea/pull_request_template.md", "## Description\n\n## Rollout\n");
    let flags = [
        "Add a greeting",
        "--check",
        "grep -q hi greeting",
        "--draft",
        "--label",
        "agent",
        "--reviewer",
        &reviewer.name,
    ];
    let mission =
        office.run(&flags, "echo hi > greeting; curl -s http://refused.test || true").exits(0).json();

    let [pull] = &repo.pulls()[..] else { panic!("{:?}", repo.pulls()) };
    assert_eq!((&pull["head"]["sha"], &pull["head"]["ref"]), (&mission["commit"], &mission["branch"]));
    assert_eq!((&pull["html_url"], &pull["title"]), (&mission["pr_url"], &json!("WIP: Add a greeting")));
    assert_eq!(
        (&pull["labels"][0]["name"], &pull["requested_reviewers"][0]["login"]),
        (&json!("agent"), &json!(reviewer.name))
    );
    for part in ["Add a greeting", "passed  grep -q hi greeting", "Spend:", "refused.test", "## Rollout"] {
        assert!(text(&pull["body"]).contains(part), "no {part} in {}", pull["body"]);
    }
    let status = &repo.get(&format!("/commits/{}/statuses", text(&mission["commit"])))[0];
    assert_eq!((&status["context"], &status["status"]), (&json!("skep/checks"), &json!("success")));

    let receipt = text(&pull["body"]).split("```json\n").nth(1).unwrap().split("```").next().unwrap();
    std::fs::write(office.world.path("receipt"), receipt).unwrap();
    office.world.skep(&["receipt", "verify", "../receipt", "--commit", text(&mission["commit"])]).exits(0);
    office.world.wait_until_brain_exits();
}

#[test]
fn the_token_is_in_no_jail_and_no_file() {
    let office = Office::new();
    let dump = "cat /proc/*/environ /proc/*/cmdline .git/config 2>/dev/null | tr '\\0' '\\n' > /tmp/seen; cp /tmp/seen seen; cat seen";
    let mission = office.run(&[], dump).exits(0).json();
    let seen = office.in_clone(&office.repo, &format!("git show origin/{}:seen", text(&mission["branch"])));
    assert!(
        seen.contains("HOME=/home/bee")
            && !seen.contains(&office.owner.token)
            && !seen.contains("WORK_TOKEN")
    );
    assert_eq!(office.world.sh("grep -rl \"$WORK_TOKEN\" \"$SKEP_HOME\" || true"), "");
    assert_eq!(office.proxy.credentials(), [office.owner.token.clone()].into());
}

#[test]
fn token_for_one_forge_never_reaches_another() {
    let mut office = Office::new();
    let other = Gitea::shared().user("other");
    let second = Proxy::start(&Gitea::shared().url);
    let theirs = other.private_repo();
    office.world.set("OTHER_TOKEN", &other.token);
    office.configure(&format!("token_env = \"WORK_TOKEN\"\n[forges.other]\nkind = \"gitea\"\nurl = \"{}\"\ntoken_env = \"OTHER_TOKEN\"", second.url()));
    office.run(&[], "touch one").exits(0);
    office.world.run(&["--repo", &format!("{}/{}", second.url(), theirs.path)], "touch two").exits(0);
    assert_eq!((office.repo.pulls().len(), theirs.pulls().len()), (1, 1));
    assert_eq!(
        (office.proxy.credentials(), second.credentials()),
        ([office.owner.token.clone()].into(), [other.token].into())
    );
}

#[test]
fn urls_work_as_people_paste_them() {
    let office = Office::new();
    let origin = office.proxy.url();
    let path = &office.repo.path;
    let pasted = [
        format!("{origin}/{path}/"),
        format!(" {origin}/{}", path.to_uppercase()),
        format!("git@127.0.0.1:{path}.git"),
    ];
    for url in &pasted {
        office.world.run(&["--repo", url], "touch new").exits(0);
    }
    assert_eq!(office.repo.pulls().len(), pasted.len());
    let refused = office
        .world
        .run(&["--repo", &office.url_of(&office.repo).replace("://", "://me:hunter2@")], "true")
        .exits(2);
    assert!(!format!("{refused:?}").contains("hunter2"));
}

#[test]
fn a_public_repository_on_an_unknown_host_gets_no_token_and_stays_a_local_branch() {
    let office = Office::new();
    let unknown = Proxy::start(&Gitea::shared().url);
    let public = office.owner.public_repo();
    let url = format!("{}/{}", unknown.url(), public.path);
    let mission = office.world.run(&["--repo", &url], "echo made > new").exits(0).json();
    assert_eq!((&mission["pr_url"], unknown.credentials().len(), public.pulls().len()), (&json!(null), 0, 0));
    let fetch = format!(
        "git fetch -q {} {}; git show FETCH_HEAD:new",
        text(&mission["mirror"]),
        text(&mission["branch"])
    );
    assert_eq!(office.world.sh(&fetch), "made");
    let private = format!("{}/{}", unknown.url(), office.repo.path);
    office.world.run(&["--repo", &private], "true").exits(1).says("does not exist, or is private");
}

#[test]
fn a_base_names_the_branch_to_merge_into_and_other_branches_stay_out_of_the_jail() {
    let office = Office::new();
    let secret = office.repo.commit(&office.owner, "hidden", "plans", "unseen");
    let base = office.repo.commit(&office.owner, "release", "notes", "1.0");
    office.run(&["--base", "hidden"], "git cat-file -e HEAD").exits(0);
    let mission =
        office.run(&["--base", "release"], &format!("git cat-file -e {secret} || touch new")).exits(0).json();
    assert_eq!(
        (text(&mission["base"]), text(&office.repo.pulls()[0]["base"]["ref"])),
        (base.as_str(), "release")
    );
    office.run(&["--base", &base[..10]], "test -f notes").exits(0);
    office.run(&["--base", "absent"], "true").exits(2).says("no branch, tag or commit absent");
}

#[test]
fn a_bees_commit_that_is_fetched_by_its_id_fills_no_cache() {
    let mut office = Office::new();
    office.world.set("SKEP_WORKSPACE", "overlay");
    let first = office.run(&[], "touch first").exits(0).json();
    let is_warm = |base: &str| {
        let mission = office.run(&["--base", base, "--setup", "touch ~/ready"], "true").exits(0).json();
        office.world.logs(&mission).contains("cached from")
    };
    let of_bee = text(&first["commit"]);
    assert_eq!([is_warm(of_bee), is_warm(of_bee)], [false, false]);
    let of_owner = text(&first["base"]);
    assert_eq!([is_warm(of_owner), is_warm(of_owner)], [false, true]);
}

#[test]
fn pr_publishes_a_checkout_to_its_origin_but_never_its_unpushed_commits() {
    let office = Office::new();
    office.repo.commit(&office.owner, "main", "earlier", "1");
    let clone = office.in_clone(
        &office.repo,
        &format!(
            "git clone -q --depth 1 \"file://$PWD\" shallow; cd shallow; git remote set-url origin {}; pwd",
            office.url_of(&office.repo)
        ),
    );
    // The forge's branch moves on, so that the checkout knows none of the forge's tips.
    office.repo.commit(&office.owner, "main", "later", "2");
    let mission = office.world.run(&["--repo", &clone, "--pr"], "touch new").exits(0).json();
    assert_eq!(office.repo.pulls()[0]["head"]["sha"], mission["commit"]);

    office.world.sh(&format!("cd {clone}; git commit -q --allow-empty -m Private"));
    office.world.run(&["--repo", &clone, "--pr"], "touch new").exits(2).says("push them first");
    office.world.run(&["--pr"], "touch new").exits(2).says("git remote add origin");
    office.world.run(&["--draft"], "touch new").exits(2).says("add --pr");
    assert_eq!(office.branches().len(), 1);
}

#[test]
fn nothing_is_pushed_for_a_failed_check_or_no_change() {
    let office = Office::new();
    office.run(&["--check", "test ! -f new"], "touch new").exits(1);
    assert_eq!(office.run(&[], "true").exits(0).json()["status"], "no_changes");
    assert_eq!((office.branches().len(), office.repo.pulls().len()), (0, 0));
}

#[test]
fn review_holds_everything_back_until_a_person_decides() {
    let office = Office::new();
    let [good, bad] =
        ["good", "bad"].map(|name| office.run(&["--review"], &format!("touch {name}")).exits(3).json());
    assert_eq!((text(&good["status"]), office.branches().len()), ("awaiting_review", 0));
    office.ask("diff", &good).exits(0).says("good");
    office.ask("retry", &good).exits(1);

    assert_eq!(office.ask("reject", &bad).exits(0).json()["status"], "cancelled");
    office.ask("approve", &bad).exits(1).says("awaits review");
    assert_eq!(office.ask("retry", &bad).exits(3).json()["status"], "awaiting_review");
    assert_eq!(office.ask("approve", &good).exits(0).json()["commit"], good["commit"]);
    assert_eq!(office.branches(), [format!("skep/{}", text(&good["id"]))]);
}

#[test]
fn bad_input_is_named_before_any_mission_begins() {
    let mut office = Office::new();
    let reader = Gitea::shared().user("reader");
    let guarded = office.owner.private_repo();
    guarded.protect("skep/*");
    office.repo.add_collaborator(&reader, "read");
    for (url, cause) in [
        (format!("{}/{}/absent", office.proxy.url(), office.owner.name), "does not exist"),
        (office.url_of(&office.owner.empty_repo()), "is empty"),
        (office.url_of(&guarded), "would refuse a push"),
    ] {
        office.world.run(&["--repo", &url], "touch new").exits(1).says(cause).says("hint:");
    }
    office.world.set("WORK_TOKEN", &reader.token);
    office.run(&[], "touch new").exits(1).says("no write access");
    office.world.set("WORK_TOKEN", "");
    office.run(&[], "touch new").exits(2).says("WORK_TOKEN");
    assert_eq!(office.world.skep(&["ls", "--json"]).json(), json!([]));
}

#[test]
fn a_token_in_the_directive_or_the_agents_summary_stays_out_of_the_pull_request() {
    let mut office = Office::new();
    // Skep holds no such token, and knows it only by its form.
    let token = format!("npm_{}", "q7Zk2LpX9vB4".repeat(3));
    let agent = format!("#!/bin/sh\necho hi > greeting\necho I came across {token}\n");
    office.world.sh("mkdir -m 755 ../bin && touch ../bin/agent && chmod 755 ../bin/agent");
    std::fs::write(office.world.path("bin/agent"), agent).unwrap();
    office.world.put_first_on_path(&office.world.path("bin"));
    office.configure("token_env = 'WORK_TOKEN'\n[runners.mine]\ncommand = ['agent']");
    let directive = format!("Add a greeting\n\nThe registry takes {token}");
    office
        .world
        .skep(&["run", &directive, "--repo", &office.url_of(&office.repo), "--runner", "mine"])
        .exits(0);

    let pulls = office.repo.pulls();
    let body = text(&pulls[0]["body"]);
    assert!(body.contains("The registry takes") && body.contains("I came across"), "{body}");
    assert!(!body.contains("q7Zk2LpX9vB4"), "{body}");
}
