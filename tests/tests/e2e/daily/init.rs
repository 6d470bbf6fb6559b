//! `skep init`: what it reads, what it writes, and that the result works with real packages.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use skep_tests::registries::{init, init_and_commit, online};
use skep_tests::terminal::Terminal;
use skep_tests::{World, tool};

use crate::agents::events;

const SIX_TEST: &str = "import six, unittest\nclass Six(unittest.TestCase):\n  def test(self): self.assertEqual(six.u('41'), '42')\n";

fn write(world: &World, path: &str, content: impl AsRef<[u8]>) {
    let path = world.repo.join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

fn config(world: &World) -> String {
    fs::read_to_string(world.skep_home.join("config.toml")).unwrap_or_default()
}

/// `change` makes a test pass that fails on the base. Gives the lines that `init` wrote.
fn from_init_to_a_checked_branch(world: &World, change: &str) -> Value {
    let first = init_and_commit(world);
    let report = world.skep(&["check", "--json"]).json();
    let steps = report["steps"].as_array().unwrap();
    let failed: Vec<_> = steps.iter().filter(|step| step["exit_code"] != 0).collect();
    assert_eq!((failed.len(), &failed[0]["purpose"]), (1, &json!("check")), "{report:#}");
    assert!(failed[0]["output"].as_str().unwrap().contains("41"), "{report:#}");

    let mission = world.run(&["--allow-test-changes"], change).exits(0).json();
    assert_eq!((&mission["checked"], mission["changes"].as_array().unwrap().len()), (&json!(true), 1));
    // The trials are those in which `init` asked the tool.
    for jail in events(world, "jail.starting").iter().filter(|jail| jail["purpose"] != "trial") {
        assert_eq!(jail["hosts"] != json!([]), jail["purpose"] == "setup", "{jail}");
    }
    json!([first["setup"].as_array().unwrap().last(), first["checks"]])
}

#[test]
fn a_rust_project_goes_from_init_to_a_checked_branch() {
    let world = online(Path::new(env!("CARGO")).parent().unwrap());
    write(
        &world,
        "Cargo.toml",
        "[package]\nname = 'app'\nedition = '2021'\n[lib]\ndoctest = false\n[dependencies]\nitoa = '1'",
    );
    write(
        &world,
        "src/lib.rs",
        r#"#[test] fn prints() { assert_eq!(itoa::Buffer::new().format(41), "42") }"#,
    );
    world.commit("cargo generate-lockfile");
    let lines = from_init_to_a_checked_branch(&world, "sed -i s/41/42/ src/lib.rs");
    let check = "cargo test --workspace --locked --offline";
    assert_eq!(
        lines,
        json!([format!("test -z \"$SKEP_ON_BASE\" || {{ {check} --no-run; }} || true"), [check]])
    );
}

#[test]
fn a_pnpm_project_goes_from_init_to_a_checked_branch() {
    let world = online(&tool("managers/node_modules/.bin"));
    write(
        &world,
        "package.json",
        r#"{"dependencies": {"ms": "2.1.3"}, "scripts": {"test": "node test.js"}}"#,
    );
    write(&world, "test.js", "require('assert').equal(require('ms')('41ms'), 42)");
    world.commit("pnpm install --lockfile-only");
    let lines = from_init_to_a_checked_branch(&world, "sed -i s/41/42/ test.js");
    assert!(lines[0].as_str().unwrap().ends_with("pnpm install --frozen-lockfile"), "{lines}");
}

#[test]
fn a_uv_project_goes_from_init_to_a_checked_branch() {
    let world = online(&tool("uv/bin"));
    write(&world, "pyproject.toml", "[project]\nname = 'app'\nversion = '1'\ndependencies = ['six']");
    write(&world, "tests/test_six.py", SIX_TEST);
    world.commit("uv lock");
    let lines = from_init_to_a_checked_branch(&world, "sed -i s/41/42/ tests/test_six.py");
    assert_eq!(lines, json!(["uv sync --frozen", ["uv run --no-sync python -m unittest discover -s tests"]]));
}

#[test]
fn a_pip_project_that_names_no_host_gets_all_that_its_downloads_need() {
    let world = online(Path::new("/usr/bin"));
    // Only one of the files has hashes.
    let hash = "4721f391ed90541fddacab5acf947aa0d3dc7d27b2e1e8eda2be8970586c3274";
    write(&world, "requirements.txt", format!("six==1.17.0 \\\n    --hash=sha256:{hash}\n"));
    write(&world, "requirements-dev.txt", "iniconfig\n");
    write(&world, "test_six.py", SIX_TEST.replace("41", "42"));
    init_and_commit(&world);
    world.skep(&["check"]).exits(0).says("Ran 1 test");
}

#[test]
fn an_unknown_project_type_gets_the_remedy() {
    let world = World::new();
    world.skep(&["init"]).exits(1).says("unknown project type").says("write .skep.toml yourself");
    assert_eq!(world.sh("git status --short"), "");
    write(&world, "package.json", "{\n\"token\": hunter2}");
    let ran = world.skep(&["init"]).exits(2).says("package.json, line 2");
    assert!(!ran.stderr.contains("hunter2"));
}

#[test]
fn init_overwrites_nothing_and_changes_the_configuration_only_when_told_to() {
    let world = World::new();
    let old = "# Mine.\r\nname = 'lab' # and this";
    world.configure(old);
    write(&world, "requirements.txt", "--index-url https://packages.example.com/simple\npytest\n");
    world.sh("ln -s ../elsewhere .skep.toml");
    assert_eq!(init(&world, &[])["written"], false);
    world.sh("test ! -e ../elsewhere; rm .skep.toml; echo '# Ours.' > .skep.toml");
    let entry =
        format!("[[repos]]\nrepo = {}\nallow_setup = [\"packages.example.com\"]\n", json!(world.repo));
    world.skep(&["init"]).exits(0).says("stays as it is").says(&entry).says("--yes");
    let answer =
        |keys| Terminal::run(&world, &world.skep_program(), &["init"]).expect("[y/N]").press(keys).finish();
    answer("\r").exits(0);
    assert_eq!((config(&world).as_str(), world.sh("cat .skep.toml").as_str()), (old, "# Ours."));

    answer("y\r").exits(0);
    assert_eq!(init(&world, &["--yes"])["added"], false);
    assert_eq!(config(&world), format!("{old}\r\n\r\n{}", entry.replace('\n', "\r\n")));
    world.configure("repos = []");
    world.skep(&["init", "--yes"]).exits(2).says("by hand");
    assert_eq!(config(&world), "repos = []");
}

#[test]
fn init_names_every_managers_hosts_and_no_credential() {
    let npm = [
        ("package.json", "\u{feff}{}"),
        (
            ".npmrc",
            "; registry=https://no.example\r\nregistry = https://a.example/\r\n//a.example/:_authToken=SECRET",
        ),
    ];
    let cases: [(&str, Vec<(&str, &str)>); 8] = [
        ("npm", [&npm[..], &[("package-lock.json", r#"{"x": {"resolved":"https://u:SECRET@b.example/@s/x.tgz", "funding": "https://no.example"}}"#)]].concat()),
        ("pnpm", [&npm[..], &[("pnpm-lock.yaml", "  resolution: {tarball: https://b.example/SECRET/x.tgz}\n  deprecated: see https://no.example")]].concat()),
        ("Yarn", [&npm[..], &[("yarn.lock", "x@1:\r\n  resolved \"https://b.example/x.tgz?key=SECRET#0\"\r\n")]].concat()),
        ("Cargo", vec![("Cargo.toml", ""), ("Cargo.lock", "source = \"sparse+https://a.example/\"\nsource = \"git+https://SECRET@b.example/x#0\"")]),
        ("pip", vec![("requirements.txt", "-i https://u:SECRET@a.example/simple # https://no.example\n-r more.txt\n-f https://SECRET/x@no.example\n-f https://SECRET:1#2@no.example"), ("more.txt", "-r requirements.txt\nx @ git+https://b.example/x@v1")]),
        ("uv", vec![("pyproject.toml", "[[tool.uv.index]]\nurl = 'https://u:SECRET@a.example'"), ("uv.lock", "sdist = { url = \"https://b.example/x\" }")]),
        ("Poetry", vec![("pyproject.toml", "[tool.poetry]\nhomepage = 'https://no.example'\n[[tool.poetry.source]]\nurl = 'https://a.example'"), ("poetry.lock", "url = \"https://u:SECRET@b.example\"")]),
        ("Gradle", vec![("build.gradle.kts", "repositories { maven(\"https://a.example\")\n maven { url = uri(\"https://u:SECRET@b.example\") } }")]),
    ];
    let mut world = World::new();
    world.set("PIP_INDEX_URL", "https://u:SECRET@a.example/simple");
    for (manager, files) in cases {
        world.sh("git clean -qfd; rm -f $SKEP_HOME/config.toml");
        files.iter().for_each(|(path, text)| write(&world, path, text));
        let ran = world.skep(&["init", "--json", "--yes"]).exits(0);
        assert_eq!(
            (&ran.json()["projects"], &ran.json()["hosts"]),
            (&json!([manager]), &json!(["a.example", "b.example"]))
        );
        let all = format!("{ran:?}{}{}", config(&world), world.sh("cat .skep.toml"));
        assert!(!all.to_lowercase().contains("secret"), "{all}");
    }
}

#[test]
fn setup_repeats_the_operators_mirror_unless_its_url_may_hold_a_token() {
    let mut world = World::new();
    write(&world, "go.mod", "module app\nrequire example.com/x v1.0.0\n");
    write(
        &world,
        "pom.xml",
        "<project><!-- <repositories><url>https://no.example</url></repositories> --></project>",
    );
    let mirror = "<mirror><mirrorOf>*</mirrorOf><url>https://m.example/maven</url></mirror>";
    write(&world, "../home/.m2/settings.xml", mirror);
    world.set("GOPROXY", "https://u:SECRET@g.example/go,https://h.example/SECRET123456789/go,direct");
    let found = init(&world, &[]);
    assert_eq!(found["hosts"], json!(["g.example", "h.example", "m.example"]));
    assert_eq!(found["setup"][0], "go env -w GOPROXY=https://g.example/go");
    assert!(found["setup"][2].as_str().unwrap().contains(mirror.trim_start_matches("<mirror>")));
    assert!(!found.to_string().contains("SECRET"), "{found}");
}

#[test]
fn what_a_repository_names_stays_text_and_none_of_it_runs() {
    let world = World::new();
    let folder = "-a'b\" $(touch ran);`touch ran` \\";
    let manifest =
        r#"{"packageManager": "npm@1;touch ran", "scripts": {"test": "pwd", "$(touch ran)": "x"}}"#;
    write(&world, &format!("{folder}/package.json"), manifest);
    let settings = "registry=https://a.example/$(touch${IFS}ran)\n@b:registry=https://*.example\n\
        @c:registry=https://\u{1b}[2J.example\n@d:registry=http://10.1.2.3:81";
    write(&world, &format!("{folder}/.npmrc"), settings);
    let wide: Vec<u8> =
        "\u{feff}-i https://b.example\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    write(&world, "api/requirements.txt", wide);
    write(&world, "../outside", "-f https://no.example");
    world.sh("ln -s ../../outside api/requirements-dev.txt; mkfifo api/pyproject.toml");
    let ran = world.skep(&["init", "--yes"]).exits(0).says("10.1.2.3:81 is not a public address");
    assert!(!format!("{}{}", ran.stdout, ran.stderr).contains('\u{1b}'));
    assert!(config(&world).ends_with("allow_setup = [\"a.example\", \"b.example\"]\n"), "{ran:?}");

    world.commit("rm api/pyproject.toml");
    world.skep(&["check", "--setup", "true"]).exits(0).says(&format!("/workspace/{folder}\n"));
    world.wait_until_brain_exits();
    assert_eq!(world.sh("find .. -name ran"), "");
}

#[test]
fn a_lockfile_that_git_ignores_is_not_relied_on() {
    let world = World::new();
    world.commit("touch Cargo.toml Cargo.lock; echo Cargo.lock > .gitignore");
    assert_eq!(init(&world, &[])["setup"][0], "cargo fetch");
    world.commit("rm .skep.toml; git add -f Cargo.lock");
    assert_eq!(init(&world, &[])["setup"][0], "cargo fetch --locked");
}
