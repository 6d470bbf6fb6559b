//! The questions that score `skep ask` stay true to the fleet's tables.

use std::process::Command;

use skep_tests::Ran;

#[test]
fn each_reference_query_gives_its_questions_rows() {
    let mut score = Command::new(env!("CARGO_BIN_EXE_score-ask"));
    Ran::from(score.env_clear().env("PATH", "/usr/bin:/bin").arg("--reference").output().unwrap())
        .exits(0)
        .says("25 of 25 right");
}
