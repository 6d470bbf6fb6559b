//! Where the runs settle nothing, Skep says that it could not tell, and holds nothing.

use std::sync::atomic::{AtomicUsize, Ordering};

use skep_tests::stub::{OUTSIDE, Request, Stub, respond};

use super::projects::CARGO;
use super::*;

#[test]
fn output_that_no_parser_knows_gives_no_count() {
    let mission = plain().run(&PLAIN_CHECK, "echo 'test $(sh add.sh 1 1) = 2' >> test.sh").exits(0).json();
    let words = "the old tests pass on this change; could not tell how many tests ran";
    assert!(said(&mission).starts_with(words), "{}", said(&mission));
}

#[test]
fn a_flaky_test_is_taken_neither_for_a_broken_one_nor_for_proof() {
    // The first request for each path fails.
    let counts = [AtomicUsize::new(0), AtomicUsize::new(0)];
    let site = Stub::start(move |mut socket| {
        let is_old = Request::read(&mut socket)?.head.contains("/old");
        let is_first = counts[usize::from(is_old)].fetch_add(1, Ordering::SeqCst) == 0;
        respond(&mut socket, if is_first { "500 Flaky" } else { "200 OK" }, b"")
    });
    let world = World::new();
    world.configure(&format!("[egress]\nprivate = ['{OUTSIDE}']"));
    let host = site.address.to_string();
    world.commit(&format!("echo 'curl -sf http://{host}/old' > test.sh"));
    let flags = [&PLAIN_CHECK[..], &["--allow", &host]].concat();
    let mission = world.run(&flags, "echo true > test.sh").exits(0).json();
    assert_eq!(mission["proof"]["old_tests"], "could_not_tell");
    assert_holds(&said(&mission), "they failed, and passed when run again");

    let change = format!("touch fixed; echo 'test -f fixed || curl -sf http://{host}/new' > test.sh");
    let mission = world.run(&[&flags[..], &["--prove"]].concat(), &change).exits(0).json();
    assert_eq!(mission["proof"]["new_tests"], "could_not_tell");
}

#[test]
fn a_base_that_hangs_does_not_keep_its_fix_from_being_published() {
    let world = World::new();
    world.commit("echo 'sleep 3600' > app.sh; echo 'sh app.sh; echo 1 passed in 0.1s' > test.sh");
    let mission = world.run(&PLAIN_CHECK, "echo true > app.sh").exits(0).json();
    assert_holds(&said(&mission), "1 test passes; could not tell whether fewer run than on the base");
}

#[test]
fn a_base_that_does_not_build_gives_nothing_to_compare_with() {
    let world = CARGO.plant();
    world.commit("sed -i 's/a + b/a + c/' src/lib.rs");
    let mend = "sed -i 's/a + c/a + b/' src/lib.rs; echo '#[test] fn more() {}' >> tests/add.rs";
    let mission = world.run(&["--prove"], mend).exits(0).json();
    assert_holds(&said(&mission), "2 old tests pass; could not tell whether fewer run than on the base");
    assert_eq!(mission["proof"]["new_tests"], "could_not_tell");
}
