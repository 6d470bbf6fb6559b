//! Under any attributes, ignore files and configuration, a commit is what the user's own `git add -A`
//! gives, or the change is refused by name.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use skep_tests::{Ran, World};

use crate::mission::fixture::text;

const PATHS: &[&str] =
    &["a.txt", "b.bin", "c", "d/a.txt", "d/b.bin", "d/c", "d/e/a.txt", "d/e/c", "'s p.bin'"];
/// `printf` puts a number of its own in each, so that no write leaves a file as it was.
const CONTENTS: &[&str] = &[
    r"%s\n",
    r"%s\r\nb\r\n",
    r"%s\r\nmixed\n",
    r"%s\0\r\n",
    r"%s\rlone\r\n",
    r"%s $Id$ $Id: old $\r\n",
    r"%s \xe9\r\n",
];
const PATTERNS: &[&str] =
    &["*.txt", "*.bin", "c", "/c", "d/**", "e/*", "[a-c]*", "\"s p.bin\"", "d/", "**/e/c"];
const ATTRIBUTES: &[&str] = &[
    "text",
    "-text",
    "!text",
    "text=auto",
    "text=auto eol=crlf",
    "eol=crlf",
    "eol=lf",
    "crlf=input",
    "binary",
    "ident",
    "dos",
    "filter=lfs -text",
    "filter=lfs",
    "filter=shout",
    "-filter",
    "working-tree-encoding=ISO-8859-1",
    "working-tree-encoding=UTF-16",
];
const IGNORED: &[&str] =
    &["*.txt", "!a.txt", "c", "!c", "/c", "d/", "!d/", "e/", "d/*", "!d/e", "*.bin", "!b.*"];
const ATTRIBUTE_FILES: &[&str] = &[
    ".gitattributes",
    "d/.gitattributes",
    ".git/info/attributes",
    "~/.config/git/attributes",
    "~/attributes",
];
const IGNORE_FILES: &[&str] =
    &[".gitignore", "d/.gitignore", ".git/info/exclude", "~/.config/git/ignore", "~/ignore"];
const SETTINGS: &[&str] = &[
    "core.autocrlf true",
    "core.autocrlf input",
    "core.autocrlf false",
    "core.eol crlf",
    "core.excludesFile '~/ignore'",
    "core.attributesFile '~/attributes'",
];
const SCOPES: &[&str] = &["--global", "--local", "-f ~/included"];

/// It starts a new repository and configuration. The first files are from before there were any attributes.
const START: &str = r"find . ~ -mindepth 1 -delete; git init -q -b main; mkdir -p d/e ~/.config/git
    git config --global user.name Operator; git config --global user.email operator@example.com
    git config --global filter.lfs.process 'git-lfs filter-process'
    git config --global filter.shout.clean 'tr a-z A-Z'
    git config --global includeIf.onbranch:main.path included
    printf 'old\r\n' | tee a.txt > d/c; printf '$Id$\nold\n' | tee b.bin > d/a.txt; git add -A
    echo '[attr]dos text eol=crlf ident' > .gitattributes";

fn attribute_line(files: &'static [&'static str]) -> impl Strategy<Value = String> {
    (select(PATTERNS), select(ATTRIBUTES), select(files))
        .prop_map(|(pattern, attribute, file)| format!("echo '{pattern} {attribute}' >> {file}"))
}

fn ignore_line(files: &'static [&'static str]) -> impl Strategy<Value = String> {
    (select(IGNORED), select(files)).prop_map(|(pattern, file)| format!("echo '{pattern}' >> {file}"))
}

fn setup_step() -> impl Strategy<Value = String> {
    let setting =
        (select(SCOPES), select(SETTINGS)).prop_map(|(scope, it)| format!("git config {scope} {it}"));
    prop_oneof![4 => attribute_line(ATTRIBUTE_FILES), 2 => ignore_line(IGNORE_FILES), 2 => setting]
}

fn work_step() -> impl Strategy<Value = String> {
    let write =
        (0..8, select(PATHS), select(CONTENTS), any::<u32>()).prop_map(
            |(kind, path, content, n)| match kind {
                0 => format!("rm -f {path}"),
                1 => format!("printf '{content}' {n} | iconv -f LATIN1 -t UTF-16 > {path}"),
                2 | 3 => format!("printf '{content}' {n} >> {path}"),
                _ => format!("printf '{content}' {n} > {path}"),
            },
        );
    prop_oneof![10 => write, 1 => attribute_line(&ATTRIBUTE_FILES[..2]), 1 => ignore_line(&IGNORE_FILES[..2])]
}

fn cases(count: u32) -> TestRunner {
    let seeded =
        Config { cases: count, rng_seed: RngSeed::Fixed(1), max_shrink_iters: 0, ..Config::default() };
    TestRunner::new(Config { failure_persistence: None, ..seeded })
}

/// Makes the repository, with the files as a jail has them. They are old, so git reads only those that change.
fn prepare(world: &World, setup: &[String]) {
    world.sh(&format!(
        "{START}\n{}
        for file in .gitattributes .gitignore d/.gitattributes d/.gitignore; do
            test ! -e $file || git update-index --add --cacheinfo 100644,$(git hash-object -w --no-filters $file),$file
        done
        git update-ref HEAD $(git commit-tree -m Start $(git write-tree))
        rm a.txt b.bin d/c d/a.txt; git -c core.autocrlf=false -c core.eol=lf checkout-index -afu
        touch -d '5 seconds' .git/index",
        setup.join("\n"),
    ));
}

/// Gives the listing of the tree that `git add -A` makes, unless git fails.
fn gits_tree(world: &World) -> Option<String> {
    let add = "git add -A && git ls-tree -r $(git write-tree)";
    let ran = Ran::from(world.command("bash").args(["-c", add]).output().unwrap());
    (ran.code == 0).then(|| ran.stdout.trim_end().to_owned())
}

/// A refusal must name a file that has, or at first had, an attribute which Skep can't apply to it.
fn is_fair_refusal(world: &World, ran: &Ran, git_failed: bool) -> bool {
    PATHS.iter().any(|quoted| {
        let names = |why: &str| ran.stdout.replace('"', " ").contains(&format!(" {} {why}", quoted.trim_matches('\'')));
        let attributes = || world.sh(&format!("git check-attr -a {quoted}; export GIT_INDEX_FILE=~/index; git read-tree HEAD; git check-attr -a --cached {quoted}"));
        let is_lifted = ran.stdout.contains(&format!("shout off {}", quoted.trim_matches('\'')));
        ((names("needs the git filter") || is_lifted) && attributes().contains("filter: shout"))
            || (git_failed && names("is not text in its"))
            || (names("has the working-tree-encoding") && attributes().contains("filter: lfs"))
    })
}

#[test]
fn a_commit_is_what_the_users_git_add_gives_or_is_refused_by_name() {
    let world = World::new();
    let equal = std::cell::Cell::new(0);
    let count = std::env::var("SKEP_CASES").map_or(24, |count| count.parse().unwrap());
    let outcome = cases(count).run(&(vec(setup_step(), 2..12), vec(work_step(), 3..14)), |(setup, work)| {
        prepare(&world, &setup);
        let script = format!("mkdir -p d/e; touch made\n{}", work.join("\n"));
        let ran = world.run(&["--attempts", "1"], &script);
        world.sh(&script);
        match (ran.code, gits_tree(&world)) {
            (0, Some(expected)) => {
                let commit = ran.json()["commit"].as_str().unwrap_or("HEAD").to_owned();
                prop_assert_eq!(world.sh(&format!("git ls-tree -r {commit}")), expected);
                equal.set(equal.get() + 1);
            }
            (_, gits) => prop_assert!(is_fair_refusal(&world, &ran, gits.is_none()), "{ran:#?}"),
        }
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(equal.get() > count / 2, "only {} were compared", equal.get());
}

#[test]
fn uncommitted_work_is_what_the_users_git_add_gives_or_is_refused_by_name() {
    let world = World::new();
    let equal = std::cell::Cell::new(0);
    let count = std::env::var("SKEP_CASES").map_or(12, |count| count.parse().unwrap());
    let outcome = cases(count).run(&(vec(setup_step(), 2..12), vec(work_step(), 3..14)), |(setup, work)| {
        prepare(&world, &setup);
        world.sh(&format!("mkdir -p d/e; touch made\n{}", work.join("\n")));
        let ran = world.run(&["--dirty"], "true");
        match (ran.code, gits_tree(&world)) {
            (0, Some(expected)) => {
                prop_assert_eq!(world.sh(&format!("git ls-tree -r {}", text(&ran.json(), "base"))), expected);
                equal.set(equal.get() + 1);
            }
            (_, gits) => prop_assert!(is_fair_refusal(&world, &ran, gits.is_none()), "{ran:#?}"),
        }
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(equal.get() > count / 2, "only {} were compared", equal.get());
}
