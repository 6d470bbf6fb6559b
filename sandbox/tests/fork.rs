//! A jail that is started as in a pod. Nearly all those of the end-to-end tests have a starter.

use std::fs::File;

use rustix::io::{FdFlags, fcntl_setfd};
use skep_sandbox::cgroup::Limits;
use skep_sandbox::{Bwrap, Jail, Spec, system};

#[tokio::test]
async fn without_a_starter_a_jail_has_its_limit_and_link_and_no_other_descriptor() {
    let leaked = File::open("/dev/null").unwrap();
    fcntl_setfd(&leaked, FdFlags::empty()).unwrap();
    let script = "exec >&0; id -u; ulimit -v; ls /proc/self/fd; echo complaint >&2; exit 7";
    let spec = Spec {
        mounts: system::mounts("/"),
        argv: [system::shell(), "-c", script].map(String::from).into(),
        limits: Limits { memory_bytes: 1 << 30, processes: 16, cpus: 1.0 },
        address_space: Some(1 << 30),
    };
    let (mut jail, link) = Jail::start(&Bwrap::find(None).unwrap(), spec).await.unwrap();
    let exit = jail.wait().await.unwrap();
    assert_eq!((exit.code, exit.complaint.as_str()), (7, "complaint"));
    // The fourth descriptor is the folder that `ls` is reading.
    assert_eq!(std::io::read_to_string(link).unwrap(), "1000\n1048576\n0\n1\n2\n3\n");
}
