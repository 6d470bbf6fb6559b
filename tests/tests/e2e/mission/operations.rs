//! Any sequence of file operations comes back as the tree that `git add -A` gives.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use skep_tests::World;

use super::fixture::text;

const BASE: &str = r"mkdir -p d/e build
    for name in a b.log c.txt d/a d/b.log d/e/a build/kept; do echo base > $name; done
    printf 'base\r\n' > run.bat; ln -s a link
    printf '*.log\nbuild/\n' > .gitignore; echo '*.bat text eol=crlf' > .gitattributes
    git add -f .";

/// As the shell spells them.
const PATHS: &[&str] = &[
    "a",
    "b.log",
    "c.txt",
    "run.bat",
    "link",
    "d",
    "d/a",
    "d/b.log",
    "d/c.txt",
    "d/e",
    "d/e/a",
    "d/e/n.log",
    "build",
    "build/kept",
    "build/new",
    "n/build/a",
    "'s p/ a '",
    "./-x",
    r"$'l\nf'",
    r"$'d/\xff\xfe'",
    "'é*[1]'",
    r"'b\s'",
    "d.x",
];
const CONTENTS: &[&str] = &["", r"one\n", r"two\r\n", r"mixed\r\nends\n", r"\0\r\n", r"lone\rreturn\r\n"];
const PATTERNS: &[&str] = &[
    "a",
    "/a",
    "!a",
    "*",
    "!*/",
    "!*.log",
    "*.txt",
    "d",
    "d/",
    "d/*",
    "!d/e",
    "e/",
    "**/e/a",
    "d/**",
    "!build/",
    "!build/new",
    "link/",
    r"\303\251*",
    r"c.txt\r",
    "a  ",
    "[a-c].*",
    ".gitignore",
];
const ATTRIBUTES: &[&str] = &["", "*.txt text", "* text=auto", "d/** text eol=lf"];

fn operation() -> impl Strategy<Value = String> {
    let parts = (
        0..16,
        select(PATHS),
        select(PATHS),
        select(CONTENTS),
        select(PATTERNS),
        select(&[".", "d", "d/e"][..]),
    );
    parts.prop_map(|(kind, path, other, content, pattern, folder)| match kind {
        0 | 1 => format!("mkdir -p \"$(dirname {path})\"; printf '{content}' > {path}"),
        2 => format!("printf '{content}' >> {path}"),
        3 => format!(
            "test -s {path} && touch -r {path} ~/time && printf X 1<> {path} && touch -r ~/time {path}"
        ),
        4 => format!("rm -rf {path}"),
        5 => format!("mv -T {path} {other}"),
        6 => format!("test -f {path} && chmod u+x {path}"),
        7 => format!("test -f {path} && chmod u-x,g+x {path}"),
        8 => format!("rm -rf {path}; ln -s {other} {path}"),
        9 => format!("rm -rf {path}; mkdir -p {path}; printf '{content}' > {path}/a"),
        10 => format!("rm -rf {path}; printf '{content}' > {path}"),
        11 => format!("printf '{pattern}\\n' >> {folder}/.gitignore"),
        12 => format!("printf '{pattern}\\n' > {folder}/.gitignore"),
        13 => format!("git --literal-pathspecs add -f {path}"),
        14 => format!("git --literal-pathspecs rm -rqf --cached {path}"),
        _ => "git add -A; git commit -qm Mine".to_owned(),
    })
}

#[test]
fn any_file_operations_come_back_as_the_tree_that_git_add_gives() {
    let world = World::new();
    world.commit(BASE);
    let seeded =
        Config { cases: 20, rng_seed: RngSeed::Fixed(1), max_shrink_iters: 100, ..Config::default() };
    let scripts = (select(ATTRIBUTES), prop::collection::vec(operation(), 1..30));
    let outcome = TestRunner::new(Config { failure_persistence: None, ..seeded }).run(
        &scripts,
        |(attributes, steps)| {
            let script = format!("set +e\necho '{attributes}' >> .gitattributes\n{}\ntrue", steps.join("\n"));
            // Forgetting the index's file times makes git read each file, however quickly it was rewritten.
            let expected = world.sh(&format!(
                "rm -rf ../clone; git clone -q . ../clone; cd ../clone; ({script}) > /dev/null
            git ls-files -sz > ../entries; rm .git/index; git update-index -z --index-info < ../entries
            git add -A; git ls-tree -r $(git write-tree)"
            ));
            let mission = world.run(&[], &script).exits(0).json();
            prop_assert_eq!(world.sh(&format!("git ls-tree -r {}", text(&mission, "branch"))), expected);
            Ok(())
        },
    );
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}
