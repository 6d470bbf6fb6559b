//! Hints on a repository that Skep can't use as it is.

use skep_tests::World;

use super::*;

const WORK: &str = "touch new";

#[test]
fn a_repository_or_a_base_is_named_as_the_hint_says() {
    let world = World::new();
    let repo = world.repo.display();
    let misspelt = world.run(&["--repo", "../rep"], WORK).exits(2).hint("correct --repo");
    world.run(&[misspelt.flag(0), "../repo"], WORK).exits(0);
    world
        .run(&["--base", "mian"], WORK)
        .hint("`git branch --all` lists the branches")
        .run(&world)
        .says("main");

    let outside = |line: &str| shell(&world, &format!("mkdir -p ../plain; cd ../plain; {line}"));
    let none = outside("skep run -- touch new").hint("name one with --repo, or make one with `git init`");
    outside(&format!("skep run {} {repo} -- touch new", none.flag(0))).exits(0);

    outside(none.command()).exits(0);
    let empty =
        outside("touch first; skep run -- touch new").hint("first: git add -A && git commit -m Start");
    outside(&format!("{} && skep run -- touch new", empty.command())).exits(0);

    world.sh("git branch | grep skep/ | xargs git branch -qD; git branch skep");
    world.run(&[], WORK).exits(2).hint("rename it: git branch -m skep skep-old").run(&world).exits(0);
    world.run(&[], WORK).exits(0);
    let lost = shell(&world, &format!("cd ..; skep fetch {}", newest(&world)));
    lost.hint("run `skep fetch {}` in your checkout").run(&world).exits(0);
}

#[test]
fn a_repository_of_another_format_or_with_damage_is_mended_as_the_hint_says() {
    let world = World::new();
    world.sh("git init -q --object-format=sha256 ../long; cd ../long; touch a; git add a; git commit -qm A");
    let convert =
        world.run(&["--repo", "../long"], WORK).hint("`git fast-export` and `git fast-import` convert one");
    let [export, import] = [convert.command(), convert.nth(1).command()].map(str::to_owned);
    world
        .sh(&format!("git init -q ../short; (cd ../long; {export} --all) | (cd ../short; {import} --quiet)"));
    world.run(&["--repo", "../short"], WORK).exits(0);

    world.sh("git clone -q . ../odd; cd ../odd; git config core.repositoryFormatVersion 1; git config extensions.compatObjectFormat sha256");
    let odd = world.run(&["--repo", "../odd"], WORK).exits(2).hint("a plain `git clone` makes one");
    odd.run_with(&world, "-q . ../plain").exits(0);
    world.run(&["--repo", "../plain"], WORK).exits(0);

    world.sh("cp ~/.gitconfig ../settings; echo '[unclosed' >> ~/.gitconfig");
    let unreadable = world.run(&[], WORK).exits(2);
    unreadable.hint("`git config --list` names the line").run(&world).says("bad config line");
    world.sh("cp ../settings ~/.gitconfig");

    world.sh(
        "git config uploadpack.allowFilter true; git clone -qn --filter=blob:none \"file://$PWD\" ../partial",
    );
    let partial = world.run(&["--repo", "../partial"], WORK).exits(1);
    let fetch = partial.hint("lacks with: git archive {} >/dev/null");
    world.sh(&format!("cd ../partial; {}", fetch.command()));
    world.run(&["--repo", "../partial"], WORK).exits(0);

    world.sh("rm -f .git/objects/$(git rev-parse HEAD | sed 's|..|&/|')");
    let fsck = world.run(&[], WORK).exits(1).hint("run `git fsck`");
    assert_eq!(partial.hint("; otherwise run `git fsck`").command(), fsck.command());
    fsck.run(&world).says("refs/heads/main");
}

#[test]
fn uncommitted_work_is_made_usable_as_the_hint_says() {
    let world = World::new();
    let dirty = || world.run(&["--dirty"], "cp README.md new");
    let host = skep_tests::stub::Stub::start(|_| Ok(()));
    let url =
        world.run(&["--dirty", "--repo", &format!("http://{}/acme/app.git", host.address)], WORK).exits(2);
    world.run(&["--dirty", url.hint("give --repo its path").flag(0), "."], WORK).exits(0);
    assert_eq!(world.run(&["--dirty", "--pr"], WORK).hint("first, or leave --pr out").flag(0), "--pr");

    world.sh("echo edited > README.md; cp .git/index ../index; echo junk > .git/index");
    dirty().hint("see what `git status` says").run(&world).says("index");
    world.sh("cp ../index .git/index; git config filter.upper.clean 'tr a-z A-Z'; echo 'loud filter=upper' > .gitattributes; echo quiet > loud");
    dirty().exits(2).hint("`git add` it first").run_with(&world, "loud").exits(0);
    dirty().exits(0);

    world.sh("git commit -qam Ours; git switch -qc side HEAD~; echo other > README.md; git commit -qam Theirs; ! git merge main");
    let conflict = dirty().exits(2).hint("resolve them and `git add` the files");
    world.sh("echo resolved > README.md");
    conflict.run_with(&world, "README.md").exits(0);
    dirty().exits(0);
    assert_eq!(made(&world, "new"), "resolved");
}
