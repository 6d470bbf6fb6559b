//! What works in a jail, and what is said when none can start.

use std::fs;
use std::time::Duration;

use skep_tests::World;

use super::fixture::{Latch, ask, in_namespaces, jail, shell, text};

const TRY_BOTH: &str =
    "skep doctor; echo doctor=$?; skep run -- touch new; echo run=$?; git branch --list 'skep/*'";

fn with_bwrap(world: &World, script: &str) {
    world.sh(&format!(
        "mkdir -m 755 ../own; cat > ../own/bwrap <<'END'\n#!/bin/sh\n{script}\nEND\nchmod 755 ../own/bwrap"
    ));
    world.configure("[jail]\nbwrap = '../own/bwrap'");
}

#[test]
fn a_machine_without_user_namespaces_or_a_fresh_proc_is_told_the_fix() {
    for (restriction, fix) in [
        ("echo 1 > /proc/sys/user/max_user_namespaces", "user.max_user_namespaces"),
        ("mount --bind /dev/null /proc/uptime", "systempaths=unconfined"),
    ] {
        let ran = in_namespaces(&World::of_ordinary_user(), restriction, TRY_BOTH);
        assert_eq!(ran.stdout.matches(fix).count(), 2, "{ran:#?}");
        assert!(ran.says("doctor=1").stdout.ends_with("run=1\n"));
    }
    in_namespaces(&World::of_ordinary_user(), "true", TRY_BOTH).says("doctor=0").says("run=0");
}

#[test]
fn apparmors_refusal_is_told_the_fix() {
    let world = World::new();
    with_bwrap(&world, "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1");
    world.skep(&["doctor"]).exits(1).says("apparmor_parser");
    world.run(&[], "touch new").exits(1).says("apparmor_parser");
    jail(&world, "true").exits(1).says("apparmor_parser");
}

#[test]
fn a_bwrap_that_others_can_write_is_refused() {
    let world = World::new();
    with_bwrap(&world, "exec /usr/bin/bwrap \"$@\"");
    jail(&world, "true").exits(0);
    for path in ["../own/bwrap", "../own"] {
        world.sh(&format!("chmod o+w {path}"));
        jail(&world, "true").exits(1).says("chmod go-w");
        world.sh(&format!("chmod o-w {path}"));
    }
}

#[test]
fn a_bwrap_that_cannot_be_run_is_named_as_the_cause() {
    let mut world = World::new();
    // On an overlay it is the mounter that finds out.
    world.variables.insert("SKEP_WORKSPACE".into(), "copy".into());
    with_bwrap(&world, "exec /usr/bin/bwrap \"$@\"");
    world.sh("chmod a-x ../own/bwrap");
    let cause = "the jail can't start: bwrap: could not be started: Permission denied";
    jail(&world, "true").exits(1).says(cause);
    world.skep(&["sql", "SELECT 1"]).exits(1).says(cause);
}

#[test]
fn the_oracles_address_space_is_capped_before_bwrap_starts() {
    let world = World::new();
    with_bwrap(&world, "echo \"bwrap: $(ulimit -v | tr -s 0-9 N) kB\" >&2; exit 1");
    world.skep(&["sql", "SELECT 1"]).exits(1).says("bwrap: N kB");
    jail(&world, "true").exits(1).says("bwrap: unlimited kB");
}

#[test]
fn a_skep_bee_that_others_could_replace_is_no_starter_and_one_that_cannot_run_is_named() {
    let world = World::new();
    world.sh(&format!("mkdir -m 755 ../own; cp {0} {0}-bee ../own", world.skep_program().display()));
    let own = world.path("own");
    let starts = || {
        world.sh("strace -f -qq -e trace=execve -o ../trace ../own/skep jail -- true; grep -c '\"start\"' ../trace || true")
    };
    assert_ne!(starts(), "0");
    world.sh("chmod o+w ../own");
    assert_eq!(starts(), "0");

    world.sh("chmod o-w ../own; chmod a-x ../own/skep-bee");
    shell(&world, "../own/skep jail -- true")
        .exits(1)
        .says(&format!("run {}/skep-bee: Permission denied", own.display()));
}

#[test]
fn programs_that_lie_under_run_start_a_jail_as_root() {
    let world = World::of_root();
    let script = format!(
        "mount -t tmpfs own /run; cp {0} {0}-bee /run; /run/skep jail -- id -u",
        world.skep_program().display()
    );
    assert_eq!(world.sh(&format!("unshare --mount sh -ec '{script}'")), "1000");
}

#[test]
fn path_never_mounts_the_home_or_runs_a_program_of_the_repository() {
    let mut world = World::new();
    world.commit(
        r#"mkdir -p bin ~/bin; echo private > ~/notes
        for name in bwrap git skep-bee cargo node python3 claude; do
            printf '#!/bin/sh\ntouch %s/ran\n' ~ | tee $name bin/$name > ~/bin/$name; chmod +x $name bin/$name ~/bin/$name
        done; mkdir -p include lib/node_modules ~/include ~/lib/node_modules"#,
    );
    let home = world.home.display().to_string();
    let repo = world.repo.display().to_string();
    world.set("PATH", format!(".:bin::{repo}/bin:{home}/bin:{home}:/usr/bin:/bin"));
    world.run(&["--check", &format!("test ! -e {home} -a ! -e {repo}")], "git log > new").exits(0);
    world.skep(&["doctor"]).exits(0);
    assert!(!world.home.join("ran").exists());
}

#[test]
fn localhost_the_own_user_and_certificates_work() {
    let script = "import getpass, grp, os, pwd, socket, ssl, multiprocessing, pty
server = socket.create_server(('localhost', 0))
socket.create_connection(('localhost', server.getsockname()[1]))
socket.gethostbyname(socket.gethostname())
multiprocessing.Lock(), pty.openpty(), grp.getgrgid(os.getgid())
assert ssl.create_default_context().cert_store_stats()['x509_ca'] > 0
print(getpass.getuser(), pwd.getpwuid(os.getuid()).pw_dir == os.environ['HOME'], os.getuid() != 0)";
    for world in [World::new(), World::of_ordinary_user()] {
        assert_eq!(world.skep(&["jail", "--", "python3", "-c", script]).exits(0).stdout, "bee True True\n");
    }
}

#[test]
fn a_certificate_bundle_that_is_a_link_out_of_etc_can_be_read() {
    let prepare = "mount -t tmpfs none /etc/ssl/certs; echo bundle > ../bundle
        ln -s \"$(realpath ../bundle)\" /etc/ssl/certs/ca-certificates.crt";
    let ran = in_namespaces(
        &World::of_ordinary_user(),
        prepare,
        "skep jail cat /etc/ssl/certs/ca-certificates.crt",
    );
    assert_eq!(ran.exits(0).stdout, "bundle\n");
}

#[test]
fn a_bee_reads_an_owner_only_file_of_a_mount_unless_the_brain_is_root() {
    let world = World::new();
    world.sh(
        "mkdir -m 755 ../shown; cd ../shown; echo a > open; echo b > shut; chmod 644 open; chmod 640 shut",
    );
    let read = |name: &str| {
        let path = world.path("shown").join(name);
        world.skep(&["jail", "--mount", "../shown", "--", "cat", path.to_str().unwrap()]).code
    };
    assert_eq!([read("open"), read("shut")], [0, i32::from(rustix::process::geteuid().is_root())]);
}

#[test]
fn a_bee_outlives_the_brains_idle_threads() {
    let world = World::new();
    let latch = Latch::new(&world);
    let mission = latch.hold(&world, &[], &format!("{}; touch new", latch.line()));
    // tokio retires a blocking thread after ten idle seconds.
    std::thread::sleep(Duration::from_secs(11));
    latch.open();
    assert_eq!(ask(&world, "watch", &mission).exits(0).json()["status"], "succeeded");
}

#[test]
fn a_missing_tool_is_named_with_the_flag_that_shows_it() {
    let mut world = World::new();
    world.sh("umask 022; mkdir -p ~/kit/bin; printf '#!/bin/sh\\ntouch new' > ~/kit/bin/rare; chmod +x ~/kit/bin/rare");
    world.put_first_on_path(&world.home.join("kit/bin"));
    for ran in [
        world.skep(&["run", "--", "rare"]),
        world.run(&[], "rare"),
        world.run(&["--check", "rare --all"], "touch new"),
        world.run(&["--setup", "rare"], "touch new"),
    ] {
        ran.exits(1).says("rare is not available inside the jail").says("--mount");
    }
    world.skep(&["jail", "rare"]).exits(127).says("--mount");
    world.run(&["--mount", "../home/kit", "--check", "rare"], "rare").exits(0);
}

#[test]
fn a_mount_that_holds_something_private_is_refused() {
    let world = World::new();
    world.sh("mkdir ../keys; echo made-up > ../keys/key; ln -s home ../alias");
    world
        .configure("[providers.local]\napi = 'openai'\nurl = 'http://127.0.0.1:9'\nkey_file = '../keys/key'");
    for path in ["../home", "../alias", "..", "../skep", "../keys", "/run", "/", "../absent"] {
        world.run(&["--mount", path], "true").exits(2).says("can't be mounted");
    }
}

#[test]
fn a_flood_of_output_keeps_its_head_and_tail_and_the_brains_memory_flat() {
    let world = World::new();
    let latch = Latch::new(&world);
    latch.hold(&world, &[], &latch.line());
    let status = format!("/proc/{}/status", world.brain().unwrap().as_raw_pid());
    let peak_kib = || -> u64 {
        let status = fs::read_to_string(&status).unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
    };
    let before = peak_kib();
    let mission =
        world.run(&[], "echo first; yes 'a line of output' | head -c 200M; echo last").exits(0).json();
    assert!(peak_kib() - before < 64 * 1024, "from {before} to {} KiB", peak_kib());
    let log = world.logs(&mission);
    assert!(
        log.contains("\nfirst\n")
            && log.contains(" cut …]")
            && log.ends_with("last\n")
            && log.len() < 50 << 20
    );
    assert_eq!(text(&mission, "status"), "no_changes");
}

#[test]
fn skep_jail_carries_input_output_and_status_and_keeps_nothing() {
    let world = World::new();
    let ran = shell(
        &world,
        "echo typed | skep jail -- sh -c 'cat README.md -; touch new; echo aside >&2; exit 42'",
    );
    assert_eq!((ran.code, &*ran.stdout, &*ran.stderr), (42, "hello\ntyped\n", "aside\n"));
    shell(&world, "head -c 5M /dev/urandom > ../data; skep jail cat < ../data | cmp - ../data").exits(0);
    shell(&world, "yes | skep jail -- head -n 1").exits(0);
    assert_eq!(shell(&world, "skep jail yes | head -n 1").stdout, "y\n");
    world.wait_until_brain_exits();
    assert_eq!(world.sh("git status --porcelain"), "");
}

#[test]
fn outside_a_repository_skep_jail_has_an_empty_workspace() {
    let mut world = World::new();
    world.repo = world.home.clone();
    assert_eq!(jail(&world, "pwd; ls -A").exits(0).stdout, "/workspace\n");
}
