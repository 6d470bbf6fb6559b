//! Attributes that change a file's bytes, with the real git-crypt.

use skep_tests::World;

use super::go_on;
use crate::mission::fixture::{ask, branches, changed, file, jail, text};

const REFUSED: &str = "needs the git filter git-crypt";

fn with_git_crypt() -> World {
    let world = World::new();
    world.commit(
        "git-crypt init; mkdir vault; echo 'the old plan' > vault/old
        printf '%s filter=git-crypt diff=git-crypt\\n' 'vault/**' '*.key' > .gitattributes",
    );
    world
}

#[track_caller]
fn assert_is_encrypted(world: &World, object: &str) {
    assert_eq!(world.sh(&format!("git cat-file blob {object} | head -c 9 | tail -c 8")), "GITCRYPT");
}

#[test]
fn a_file_that_git_crypt_covers_is_never_committed_in_the_clear() {
    let world = with_git_crypt();
    assert_is_encrypted(&world, "HEAD:vault/old");
    for (script, path) in [
        ("echo plan > vault/new", "vault/new"),
        ("echo plan > vault/old", "vault/old"),
        ("mkdir -p a/b; : > a/b/c.key", "a/b/c.key"),
    ] {
        world.run(&[], script).exits(1).says(&format!("{path} {REFUSED}"));
    }
    assert!(branches(&world).is_empty());

    let ran = world.run(&[], "echo plan > open; chmod +x vault/old; ln -s open vault/link").exits(0);
    let mission = ran.says("are in the jail as git stores them, and can't be changed: vault/old").json();
    assert_eq!(changed(&world, &mission), "A open\nA vault/link\nM vault/old");
    assert_eq!(changed(&world, &world.run(&[], "rm -r vault").exits(0).json()), "D vault/old");

    // A locked clone has no such filter configured, and its own git would store the file in the clear.
    world.sh("git clone -q . ../locked");
    world.run(&["--repo", "../locked"], "echo plan > vault/new").exits(1).says(REFUSED);
}

#[test]
fn the_users_own_git_encrypts_a_refused_file_that_is_applied_to_the_checkout() {
    let world = with_git_crypt();
    let mission = world.run(&[], "echo 'the new plan' > vault/new").exits(1).json();
    std::fs::write(world.path("patch"), text(&ask(&world, "diff", &mission).json(), "diff")).unwrap();
    world.commit("git -c filter.git-crypt.smudge=cat apply ../patch");
    assert_eq!(world.sh("cat vault/new"), "the new plan");
    assert_is_encrypted(&world, "HEAD:vault/new");
}

#[test]
fn lifting_a_filter_gets_no_file_out_in_the_clear() {
    let world = with_git_crypt();
    for lift in [
        "rm .gitattributes",
        "echo '* -filter' > vault/.gitattributes",
        "echo 'vault/** filter=lfs' >> .gitattributes",
        "mv .gitattributes moved; ln -s moved .gitattributes",
    ] {
        let ran = world.run(&[], &format!("{lift}; echo plan > vault/new")).exits(1);
        ran.says(&format!("vault/new {REFUSED}")).says("takes the git filter git-crypt off vault/old");
    }
    world.run(&[], "echo '* -filter' > .git/info/attributes; echo plan > a.key").exits(1).says(REFUSED);

    // No file has this pattern yet, so one step may lift it. The next still can't use that.
    let first = world.run(&[], "sed -i /key/d .gitattributes").exits(0).json();
    go_on(&world, "continue", &first, "echo plan > a.key").exits(1).says(REFUSED);
    go_on(&world, "continue", &first, "echo plan > a.txt").exits(0);
}

#[test]
fn a_filter_counts_at_every_level_and_through_a_macro() {
    let line = "echo '*.key filter=vault'";
    for setup in [
        format!("{line} > .git/info/attributes"),
        format!("mkdir -p ~/.config/git; {line} > ~/.config/git/attributes"),
        format!("git config --global core.attributesFile '~/mine'; {line} > ~/mine"),
        r"printf '\xef\xbb\xbf[attr]hush filter=vault\r\n' > .git/info/attributes
        mkdir sub; echo '*.key hush' > sub/.gitattributes; git add -A; git commit -qm More"
            .to_owned(),
        "git config core.ignoreCase true; echo '*.KEY filter=vault' > .git/info/attributes".to_owned(),
    ] {
        let world = World::new();
        world.sh(&setup);
        assert_eq!(world.sh("git check-attr filter sub/a.key"), "sub/a.key: filter: vault");
        let ran = world.run(&[], "mkdir -p sub; echo plan | tee sub/a.key > sub/a.txt").exits(1);
        assert!(!ran.says("sub/a.key needs the git filter vault").stdout.contains("a.txt needs"));
    }
}

#[test]
fn a_filter_that_only_the_checkout_has_gets_no_file_out_in_the_clear() {
    let line = "echo '*.key filter=git-crypt'";
    for setup in [
        format!("{line} > .gitattributes"),
        format!("mkdir sub; {line} > sub/.gitattributes; echo .gitattributes > .git/info/exclude"),
        format!("{line} > .gitattributes; git add -A; git commit -qm Encrypt"),
    ] {
        let world = World::new();
        world.sh(&format!("git branch plain; git-crypt init; {setup}"));
        let ran = world.run(&["--base", "plain"], "mkdir sub; echo plan > sub/a.key").exits(1);
        ran.says(&format!("sub/a.key {REFUSED} in your checkout"));
        assert!(branches(&world).is_empty());
        world.run(&["--base", "plain"], "mkdir sub; echo plan > sub/a.txt").exits(0);
    }
}

#[test]
fn an_update_puts_no_clear_file_where_the_base_now_has_a_filter() {
    let world = World::new();
    let first = world.run(&[], "echo plan > a.key").exits(0).json();
    world.commit("git-crypt init; echo '*.key filter=git-crypt' > .gitattributes");
    ask(&world, "update", &first).exits(1).says(&format!("a.key {REFUSED}"));
}

#[test]
fn a_working_tree_encoding_applies_in_the_jail_and_is_undone_in_the_commit() {
    let world = World::new();
    world.commit(
        "printf '%s\\n' '*.rc text eol=crlf working-tree-encoding=UTF-16LE' '*.jp working-tree-encoding=SHIFT-JIS' \
            '*.ps1 working-tree-encoding=UTF-16' '*.odd working-tree-encoding=UTF-7' > .gitattributes
        printf 'é\\r\\n' | iconv -f UTF-8 -t UTF-16LE > app.rc",
    );
    let seen = jail(&world, "git status --short; od -An -tx1 app.rc").exits(0).stdout;
    assert_eq!(seen.trim(), "e9 00 0d 00 0a 00");
    let script = r"printf 'b\0\r\0\n\0' >> app.rc; printf '\x93\xfa\n' > a.jp";
    let mission = world.run(&[], script).exits(0).json();
    assert_eq!(file(&world, &mission, "app.rc"), "é\nb");
    assert_eq!(file(&world, &mission, "a.jp"), "日");

    world.run(&[], "printf x >> app.rc").exits(1).says("app.rc is not text in its working-tree-encoding");
    world.run(&[], "echo 'plain UTF-8' > a.ps1").exits(1).says("a.ps1 is not text in its");
    world.run(&[], "echo x > a.odd").exits(1).says("a.odd has the working-tree-encoding UTF-7");
}
