//! Toolchains under the operator's home work in a jail, and the credentials beside them stay out.

use std::path::{Path, PathBuf};
use std::process::Command;

use skep_tests::{Ran, World};

use super::fixture::{changed, file};

/// What a program of the tests' own environment prints.
fn own(program: &str, arguments: &[&str]) -> PathBuf {
    let ran = Ran::from(Command::new(program).args(arguments).output().unwrap());
    assert_eq!(ran.code, 0, "a tool is missing: {program} {arguments:?} gave {ran:#?}");
    ran.stdout.trim().into()
}

/// Installs an imitation under the home: `program` prints the file `data`, and `marks` exist.
#[track_caller]
fn assert_works(entry: &str, program: &str, data: &str, marks: &str, credentials: &str) {
    let mut world = World::new();
    let home = world.home.display().to_string();
    let name = program.rsplit('/').next().unwrap();
    world.sh(&format!(
        "cd; umask 022; for path in {program} {data} {marks} {credentials}; do mkdir -p $(dirname $path); echo imitation > $path; done
        printf '#!/bin/sh\\ncat {home}/{data}' > {program}; chmod +x {program}
        mkdir -p {entry}; test -e {entry}/{name} || ln -s ~/{program} {entry}"
    ));
    world.put_first_on_path(&world.home.join(entry));
    let check = format!(
        "{name} | grep -x imitation && cd {home} && ! touch {data} && for path in {credentials}; do ! cat $path || exit 1; done"
    );
    let mission = world.run(&["--check", &check], &format!("{name} > said")).exits(0).json();
    assert_eq!(file(&world, &mission, "said"), "imitation");
}

#[test]
fn nvm_works_without_npmrc() {
    let root = ".nvm/versions/node/v22.0.0";
    let [bin, node, data, token] =
        ["bin", "bin/node", "lib/node_modules/npm/x", "etc/npmrc"].map(|it| format!("{root}/{it}"));
    assert_works(&bin, &node, &data, "", &format!(".npmrc .nvm/.npmrc {token}"));
}

#[test]
fn pyenv_works_without_pip_settings() {
    assert_works(
        ".pyenv/shims",
        ".pyenv/shims/python3",
        ".pyenv/versions/3.13/x",
        "",
        ".pypirc .pyenv/pip.conf",
    );
}

#[test]
fn uv_works_without_its_credentials() {
    let credentials = ".local/share/uv/credentials/credentials.toml .config/uv/uv.toml .local/bin/other";
    assert_works(".local/bin", ".local/bin/uv", ".local/share/uv/python/cpython/x", "", credentials);
}

#[test]
fn a_python_that_is_linked_from_a_general_folder_works() {
    let [python, data, mark] =
        ["bin/python3", "lib/x", "include/x"].map(|it| format!(".local/share/uv/python/cpython/{it}"));
    assert_works(".local/bin", &python, &data, &mark, ".local/bin/other");
}

#[test]
fn conda_works_without_condarc() {
    let credentials = ".condarc conda/.condarc conda/conda-meta/history conda/etc/conda/activate.d/keys.sh";
    assert_works("conda/bin", "conda/bin/python", "conda/lib/x", "", credentials);
}

#[test]
fn go_works_without_netrc() {
    assert_works("sdk/go/bin", "sdk/go/bin/go", "sdk/go/src/x", "sdk/go/pkg/tool/x", ".netrc .config/go/env");
}

#[test]
fn a_jdk_works_without_maven_settings() {
    assert_works(
        ".jdks/21/bin",
        ".jdks/21/bin/java",
        ".jdks/21/lib/x",
        ".jdks/21/release",
        ".m2/settings.xml .jdks/token",
    );
}

#[test]
fn the_real_rustup_runs_cargo_test_without_its_credentials() {
    let mut world = World::new();
    let rustup = own("sh", &["-c", "command -v rustup"]);
    world.sh(&format!(
        "umask 022; mkdir -p ~/.cargo/bin; cd ~/.cargo; echo made-up > credentials.toml; cp {} bin
        for name in cargo rustc rustdoc; do ln -s rustup bin/$name; done",
        rustup.display()
    ));
    world.set("RUSTUP_HOME", own("rustup", &["show", "home"]).display().to_string());
    world.put_first_on_path(&world.home.join(".cargo/bin"));
    world.commit(
        r#"printf '[package]\nname = "sample"\nedition = "2021"\n' > Cargo.toml; printf 'target\nCargo.lock\n' > .gitignore
        mkdir src; echo '#[test] fn adds() { assert_eq!(1 + 1, 3); }' > src/lib.rs"#,
    );
    let hidden = format!("! cat {}/.cargo/credentials.toml", world.home.display());
    let flags = ["--check", "cargo test --offline --lib", "--check", &hidden, "--allow-test-changes"];
    let mission = world.run(&flags, "cargo --version; sed -i s/3/2/ src/lib.rs").exits(0).json();
    assert_eq!(changed(&world, &mission), "M src/lib.rs");
}

#[test]
fn the_real_python_and_node_work_from_wherever_they_are_installed() {
    let mut world = World::new();
    for name in ["python3", "node"] {
        world.put_first_on_path(
            own("sh", &["-c", &format!("command -v {name}")]).parent().unwrap_or(Path::new("/")),
        );
    }
    let versions = "python3 -c 'import ssl, sys; print(sys.version)'; node --version";
    let mission = world.run(&["--check", versions], &format!("({versions}) > versions")).exits(0).json();
    assert_eq!(file(&world, &mission, "versions"), world.sh(versions));
}
