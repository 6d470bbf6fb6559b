//! The two programs on their own. Cargo builds them for the end-to-end tests because this file exists.

use std::process::Command;

#[test]
fn the_bee_refuses_to_run_outside_a_jail() {
    let ran = Command::new(env!("CARGO_BIN_EXE_skep-bee")).env_clear().output().unwrap();
    assert_eq!(ran.status.code(), Some(125));
    assert!(String::from_utf8_lossy(&ran.stderr).contains("run `skep` instead"));
}
