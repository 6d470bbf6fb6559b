//! What a check is given from the caches, and what it never is.

use serde_json::json;
use skep_tests::World;

use super::projects::{CARGO, NPM, PIP, Planted};
use super::{both_kinds, notes};
use crate::mission::fixture::{ask, assert_holds, text};

/// A file that Cargo would have downloaded, and so one that is cached.
const DOWNLOAD: &str = "~/.cargo/registry/cache/ours/dep-1.0.0.crate";

#[test]
fn a_check_starts_from_the_commit_and_an_empty_home_whatever_setup_left_before() {
    for world in both_kinds() {
        world.commit("echo built > .gitignore");
        let setup = "mkdir -p built; echo run | tee -a built/runs >> ~/runs";
        let flags = ["--setup", setup, "--check", "test $(cat built/runs ~/runs | wc -l) = 2"];
        world.skep(&[&["check"], &flags[..]].concat()).exits(0);
        for _ in 0..2 {
            world.run(&flags, "touch new").exits(0);
        }
    }
}

#[test]
fn skep_check_downloads_once_for_later_checks_which_still_ask_for_the_versions() {
    for project in [&NPM, &PIP] {
        let Planted { world, registry, .. } = Planted::new(World::new(), project, false);
        let downloads =
            |asked: &[String]| asked.iter().filter(|path| path.ends_with(project.download)).count();
        world.skep(&["check"]).exits(0);
        assert_eq!(downloads(&registry.take_requests()), 1);
        world.run(&[], "touch new").exits(0);
        let asked = registry.take_requests();
        assert!(downloads(&asked) == 0 && asked.iter().any(|path| path.contains("dep")), "{asked:?}");
    }
}

#[test]
fn cargo_builds_a_dependency_once_and_the_projects_own_crates_for_every_check() {
    for world in both_kinds() {
        let Planted { world, registry, .. } = Planted::new(world, &CARGO, true);
        world.skep(&["check"]).exits(0).says("Compiling dep");
        registry.take_requests();
        let log = world.logs(&world.run(&[], "touch new").exits(0).json());
        assert!(log.contains("Compiling own") && log.contains("Compiling app"), "{log}");
        assert!(!log.contains("Compiling dep"), "{log}");
        assert!(!registry.take_requests().iter().any(|path| path.ends_with(CARGO.download)));
    }
}

#[test]
fn only_the_operators_base_and_lines_fill_the_cache_of_dependencies() {
    for world in both_kinds() {
        let plant = format!("mkdir -p $(dirname {DOWNLOAD}); touch {DOWNLOAD}");
        world.commit("echo true > setup.sh");
        let flags = ["--setup", "bash setup.sh", "--check", "true"];
        let is_cached = || {
            world.skep(&["check", "--setup", "bash setup.sh", "--check", &format!("ls {DOWNLOAD}")]).code == 0
        };

        // The runner, the setup of its commit, and a mission on its branch all write the file.
        let mission = world.run(&flags, &format!("{plant}; echo '{plant}' > setup.sh")).exits(0).json();
        let branch = text(&mission, "branch");
        world.skep(&[&["check", "--base", branch], &flags[..]].concat()).exits(0);
        world.sh(&format!("git merge -q --ff-only {branch}"));
        world.commit("echo true > setup.sh");
        assert!(!is_cached());

        world.skep(&["check", "--setup", "bash setup.sh", "--check", &plant]).exits(0);
        assert!(is_cached());
        world.sh("git switch -qc earlier HEAD~2");
        assert!(!is_cached());
    }
}

fn list_under_cache(world: &World, paths: &str) {
    world.configure(&format!("[[repos]]\nrepo = '{}'\ncache = {paths}", world.repo.display()));
}

#[test]
fn what_the_operator_lists_under_cache_reaches_the_check_and_the_report_and_receipt_say_so() {
    for world in both_kinds() {
        world.commit("mkdir -p app/built; touch app/built/{tracked,other} app/main; echo runs > .gitignore");
        let setup = "mkdir -p ~/kept; echo run | tee -a app/built/runs ~/kept/runs >> ~/runs";
        let check =
            "wc -l app/built/runs ~/kept/runs ~/runs | awk '{ printf $1 }'; test ! -e app/built/tracked";
        let flags = ["--setup", setup, "--check", &format!("{check}; test -f new")];
        let plain = world.run(&flags, "touch new; rm app/built/tracked").exits(0).json();
        assert_holds(&world.logs(&plain), "1113");
        assert_eq!(plain["cache"], json!([]));

        list_under_cache(&world, "['app/built/', '~/kept']");
        let mission = world.run(&flags, "touch new; rm app/built/tracked").exits(0).json();
        assert_holds(&world.logs(&mission), "2215");
        assert_eq!(mission["cache"], json!(["app/built/", "~/kept"]));
        let id = text(&mission, "id");
        world.skep(&["show", id]).says("not from a clean clone").says("app/built/, ~/kept");
        world.skep(&["receipt", "show", id]).exits(0).says("\"cache\"").says("~/kept");

        // The cache brings back no folder that the commit has removed.
        let flags = ["--setup", "test ! -d app || touch app/built/runs", "--check", "test ! -e app"];
        world.run(&flags, "rm -r app").exits(0);
    }
}

#[test]
fn a_cache_path_that_leaves_the_workspace_or_the_home_is_refused() {
    let world = World::new();
    for path in ["/etc", "../out", "", ".", "~", "~/", ".git/hooks", "*/node_modules"] {
        list_under_cache(&world, &json!([path]).to_string());
        world.run(&[], "touch new").exits(2).says("cache in [[repos]]");
    }
    list_under_cache(&world, "['node_modules', '~/.ccache']");
    world.run(&[], "touch new").exits(0);
}

#[test]
fn a_damaged_checkout_is_made_anew_and_no_check_passes_for_the_lack_of_a_test() {
    // A running brain watches a large checkout, and walks a small one each time.
    for files in [0, 1000] {
        let mut world = World::new();
        world.set("SKEP_WORKSPACE", "overlay");
        world.commit(&format!("mkdir tests many; echo 'exit 1' > tests/a; echo 'exit 0' > tests/b; cd many; touch $(seq 0 {files})"));
        let latch = crate::mission::fixture::Latch::new(&world);
        latch.hold(&world, &[], &latch.line());
        let flags = ["--check", "for test in tests/*; do sh $test; done"];
        for damage in ["rm a", "echo 'exit 0' > a", "mv ../tests ../gone; mkdir ../tests; touch ../tests/b"] {
            world.sh(&format!(
                "cd $(dirname $(ls $SKEP_HOME/layers/*/layer.json))/checkout/workspace/tests; {damage}"
            ));
            world.run(&flags, "grep 'exit 1' tests/a; touch new").exits(1).says("; done` failed");
        }
        world.run(&[&flags[..], &["--allow-test-changes"]].concat(), "rm tests/a").exits(0);
    }
}

#[test]
fn a_damaged_seed_or_download_is_not_used() {
    for world in both_kinds() {
        let setup = format!(
            "mkdir -p $(dirname {DOWNLOAD}); test -e {DOWNLOAD} || echo whole > {DOWNLOAD}; echo whole > ~/tool"
        );
        let whole = format!("grep whole {DOWNLOAD}; grep whole ~/tool");
        let run =
            || world.run(&["--setup", &setup, "--check", &whole], &format!("{whole}; touch new")).exits(0);
        run();
        let damaged = world.sh("find $SKEP_HOME/layers -name tool -o -name '*.crate' | tee ../found; xargs truncate -s 0 < ../found");
        assert_holds(&damaged, ".crate");
        run();
    }
}

#[test]
fn the_report_names_a_tracked_file_that_setup_alters() {
    for world in both_kinds() {
        world.commit("mkdir -p a/b; echo 1 | tee same a/b/gone mode lock > dos.bat; echo '*.bat eol=crlf' > .gitattributes");
        let harmless = "echo 1 > same; touch dos.bat untracked";
        let mission = world.run(&["--setup", harmless, "--check", "true"], "touch new").exits(0).json();
        assert_eq!(notes(&mission), "");

        let setup = format!("{harmless}; echo 2 > lock; chmod +x mode; rm -r a; mkdir a");
        let mission = world.run(&["--setup", &setup, "--check", "grep 2 lock"], "touch new").exits(0).json();
        let said = "the checks see changes that are not committed: a/b/gone, lock, mode";
        assert!(notes(&ask(&world, "show", &mission).json()).ends_with(said), "{mission:#}");
        world.skep(&["check", "--setup", &setup, "--check", "true"]).exits(0).says(said);
    }
}
