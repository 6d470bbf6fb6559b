//! What a brain stops sharing leaves the store, and then its peers.

use super::{ALL, Member, NONE, SHARING, Store, column, holds};

/// Syncs both, and tells whether `text` is in the store, and on the reader's disk.
fn spread(store: &Store, writer: &Member, reader: &Member, text: &str) -> (bool, bool) {
    writer.synced();
    reader.synced();
    (holds(store.path(), text), holds(&reader.skep_home.join("fleet"), text))
}

#[test]
fn narrowing_withdraws_rows_from_the_store_and_from_peers() {
    let store = Store::new();
    let lab = store.join("lab", ALL);
    let desk = store.join("desk", "");
    let id = lab.work("A private matter")["id"].as_str().unwrap().to_owned();
    assert_eq!(spread(&store, &lab, &desk, "A private matter"), (true, true));

    lab.settle(&format!("{ALL}\ndirectives = false"));
    lab.skep(&["fleet", "sync", "--dry-run"]).exits(0).says("would remove segment");
    assert_eq!(spread(&store, &lab, &desk, "A private matter"), (false, false));
    assert_eq!(desk.missions(), ["lab: -"]);

    lab.settle("publish = ['tasks']");
    assert_eq!(spread(&store, &lab, &desk, "mission.created"), (false, false));
    assert_eq!((desk.missions().len(), column(&desk, "SELECT mission FROM tasks")), (0, vec![id.clone()]));

    lab.settle("");
    assert_eq!(spread(&store, &lab, &desk, &id), (false, false));
    assert_eq!(lab.missions(), ["lab: A private matter"]);
}

#[test]
fn a_ceiling_is_judged_row_by_row_and_only_narrows() {
    let store = Store::new();
    let lab = store.join("lab", ALL);
    let desk = store.join("desk", "");
    lab.sh("git init -q ../other && git -C ../other commit -qm Start --allow-empty");
    lab.work("In the closed one");
    lab.run(&["In the open one", "--repo", "../other"], "touch made").exits(0);
    assert_eq!(spread(&store, &lab, &desk, "In the closed one"), (true, true));

    let ceiling = format!("[[repos]]\nrepo = '{}'\npublish = ['tasks', 'usage']", lab.repo.display());
    lab.settle(&format!("publish = ['missions', 'tasks', 'actions']\n{ceiling}"));
    assert_eq!(spread(&store, &lab, &desk, "In the closed one"), (false, false));
    assert_eq!(desk.missions(), ["lab: In the open one"]);
    assert_eq!(column(&desk, "SELECT repo FROM tasks ORDER BY 1"), ["other", "repo"]);
    assert_eq!(column(&desk, "SELECT DISTINCT repo FROM actions WHERE mission IS NOT NULL"), ["other"]);
}

#[test]
fn a_ceiling_holds_however_the_repository_is_spelt() {
    let store = Store::new();
    let lab = store.join("lab", ALL);
    lab.sh("git remote add origin git@forge.example:Acme/App.git; ln -s repo ../link; mkdir sub; git worktree add -q ../tree");
    lab.work("From the checkout");
    lab.run(&["From a link", "--repo", "../link/"], "touch made").exits(0);
    lab.run(&["From a worktree", "--repo", "../tree"], "touch made").exits(0);
    let leaving = |spelling: &str| {
        lab.settle(&format!("publish = ['missions']\n[[repos]]\nrepo = '{spelling}'\npublish = []"));
        lab.skep(&["fleet", "sync", "--dry-run"]).exits(0).stdout.lines().count()
    };
    let repo = lab.repo.display();
    for spelling in [
        &format!("{repo}"),
        &format!("{repo}/"),
        &format!("{repo}/.git"),
        &format!("{repo}/sub/.."),
        &format!("file://{repo}"),
        "../repo",
        "../link",
        "../tree",
        "~/../repo",
        "git@forge.example:acme/app",
        "https://forge.example/acme/app",
        "https://FORGE.example/Acme/App.git/",
        "http://someone@forge.example/acme/app.git",
        "ssh://git@forge.example:2222/acme/app.git",
        "forge.example/acme/app",
    ] {
        assert_eq!(leaving(spelling), 0, "{spelling}");
    }
    assert_eq!(leaving("https://forge.example/acme/app2"), 3);

    assert_eq!(leaving("../link"), 0);
    lab.sh("rm ../link");
    assert_eq!(leaving("../link"), 0, "a link that is gone must not lift its ceiling");
    assert_eq!(leaving("../rep"), 3);
    lab.sync().exits(0).says("../rep in [[repos]] is not a repository");
}

#[test]
fn an_empty_ceiling_also_withholds_claims() {
    let store = Store::new();
    let lab = store.join("lab", SHARING);
    let desk = store.join("desk", SHARING);
    let latch = crate::mission::fixture::Latch::new(&lab);
    latch.hold(&lab, &["--subject", "a-private-subject"], &latch.line());
    skep_tests::until("the claim is seen", || (desk.claims() == ["lab: a-private-subject"]).then_some(()));

    lab.settle(&format!("{SHARING}\n[[repos]]\nrepo = '../repo'\npublish = []"));
    assert_eq!(spread(&store, &lab, &desk, "a-private-subject"), (false, false));
    assert_eq!(desk.claims(), NONE);
}

#[test]
fn a_ceiling_follows_other_remotes_aliases_clones_and_moves() {
    let store = Store::new();
    let lab = store.join("lab", ALL);
    lab.sh("for name in upstream rewritten aliased; do git init -q ../$name; git -C ../$name commit -qm Start --allow-empty; done
        git -C ../upstream remote add upstream https://forge.example/acme/app
        git -C ../rewritten remote add origin work:app; git -C ../rewritten config url.git@forge.example:acme/.insteadOf work:
        git -C ../aliased remote add origin git@forge-at-work:acme/app.git
        git clone -q ../upstream ../clone");
    for repo in ["../upstream", "../rewritten", "../aliased", "../clone", "."] {
        lab.run(&["--repo", repo], "touch made").exits(0);
    }
    let leaving = |spelling: &str| {
        lab.settle(&format!("publish = ['missions']\n[[repos]]\nrepo = '{spelling}'\npublish = []"));
        lab.skep(&["fleet", "sync", "--dry-run"]).exits(0).stdout.lines().count()
    };
    assert_eq!(leaving("git@forge.example:acme/app.git"), 1);
    lab.sh("mv ../aliased ../moved; git -C ../moved remote remove origin");
    assert_eq!(leaving("../moved"), 4);
}

#[test]
fn withdrawal_survives_litter_and_a_new_name() {
    let store = Store::new();
    let mut lab = store.join("lab", ALL);
    let desk = store.join("desk", "");
    lab.work("A private matter");
    assert_eq!(spread(&store, &lab, &desk, "A private matter"), (true, true));
    let segments = store.folder_of(&lab).join("segments");
    lab.sh(&format!("cd {}; cp *.skep 1.skep#1; mkdir -p 0.skep/in-the-way", segments.display()));

    lab.name = "annex".to_owned();
    lab.settle("");
    lab.sync().exits(1).says("until it can be deleted");
    desk.sync().exits(0).says("lab now calls itself annex");
    assert!(!holds(store.path(), "A private matter") && desk.missions().is_empty());
}
