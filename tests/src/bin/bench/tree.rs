//! A large repository, as a clone leaves it: packed, checked out, and with nested folders.

use std::io::{self, BufWriter, Write};
use std::process::Stdio;

use skep_tests::World;

use crate::seeded::Seeded;

/// On average.
const FILES_IN_A_FOLDER: u64 = 12;
/// Each folder's parent is a random earlier one, which makes a few wide folders and many deep ones.
const MAX_DEPTH: usize = 8;
const MAX_LINES: u64 = 80;

/// Adds a commit of `files` seeded source files, and returns the path of one.
pub fn plant(world: &World, files: u64) -> String {
    world.sh("git config gc.auto 0; git config maintenance.auto false");
    let mut git = world.command("git");
    let mut git = git.args(["fast-import", "--quiet"]).stdin(Stdio::piped()).spawn().expect("git starts");
    let last = import(BufWriter::new(git.stdin.take().expect("a pipe")), files).expect("git reads the files");
    assert!(git.wait().expect("git ends").success());
    // git reads a file anew for as long as it is no older than the index.
    world.sh("git reset -q --hard; git repack -adq; sleep 1; git update-index -q --really-refresh --force-write-index");
    assert_eq!(world.sh("git ls-files | wc -l"), (files + 1).to_string());
    last
}

/// Moves `main` on by a commit that changes one file.
pub fn move_base(world: &World, file: &str) {
    world.sh(&format!("echo '// More.' >> {file}; git commit -qm Move {file}"));
}

fn import(mut git: impl Write, files: u64) -> io::Result<String> {
    writeln!(git, "commit refs/heads/main\ncommitter Operator <operator@example.com> 1700000000 +0000")?;
    writeln!(git, "data 5\nPlant\nfrom refs/heads/main^0")?;
    let mut random = Seeded(files);
    let mut path = String::new();
    let folders = folders(&mut random, files.div_ceil(FILES_IN_A_FOLDER));
    for number in 0..files {
        path = format!("{}file{number}.rs", folders[random.below(folders.len() as u64) as usize]);
        let text: String = (0..=random.below(MAX_LINES))
            .map(|line| format!("pub const LIMIT_{line}: u64 = {};\n", random.below(1_000_000)))
            .collect();
        writeln!(git, "M 100644 inline {path}\ndata {}\n{text}", text.len())?;
    }
    git.flush().map(|()| path)
}

/// Each ends in a slash, but for the top one.
fn folders(random: &mut Seeded, count: u64) -> Vec<String> {
    let mut folders = vec![String::new()];
    while (folders.len() as u64) < count {
        let parent = &folders[random.below(folders.len() as u64) as usize];
        if parent.matches('/').count() < MAX_DEPTH {
            folders.push(format!("{parent}part{}/", folders.len()));
        }
    }
    folders
}
