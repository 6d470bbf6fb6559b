//! Loads the filters into one thread and asks the kernel what they do.

#![allow(unsafe_code)]

use libc::{EAFNOSUPPORT, ENOSYS, EPERM};

use super::*;

const NO_FILE: c_long = -1;
const HIGH_BITS: c_long = 1 << 32;

/// Runs `work` on a thread of its own, beneath the programs `outer` and then Skep's.
fn filtered<T: Send>(outer: &[BpfProgram], skep: bool, work: impl FnOnce() -> T + Send) -> T {
    let decode = |step: &[u8]| sock_filter {
        code: u16::from_ne_bytes([step[0], step[1]]),
        jt: step[2],
        jf: step[3],
        k: u32::from_ne_bytes(step[4..].try_into().unwrap()),
    };
    let ours = filters().unwrap().into_iter().filter(|_| skep);
    let ours: Vec<BpfProgram> = ours.map(|bytes| bytes.chunks(8).map(decode).collect()).collect();
    std::thread::scope(|scope| {
        let thread = scope.spawn(|| {
            outer.iter().chain(&ours).for_each(|program| seccompiler::apply_filter(program).unwrap());
            work()
        });
        thread.join().unwrap()
    })
}

/// The error that Skep's filters give a call, if any. An earlier filter answers it with a marker,
/// which a later one overrides, so the call itself never runs.
fn refusal(skep: bool, call: c_long, [a, b, c]: [c_long; 3]) -> Option<c_int> {
    const MARKER: c_int = libc::EDOM;
    let errno = filtered(&[compile(always(&[call]), MARKER).unwrap()], skep, || {
        // SAFETY: the marker's filter stops this call before the kernel reads its arguments.
        assert_eq!(unsafe { libc::syscall(call, a, b, c) }, -1);
        std::io::Error::last_os_error().raw_os_error().unwrap()
    });
    (errno != MARKER).then_some(errno)
}

#[test]
fn each_dangerous_call_is_refused_and_only_under_the_filters() {
    let socket = |family: c_int, protocol: c_int| [family.into(), libc::SOCK_DGRAM.into(), protocol.into()];
    let mut cases = vec![
        (libc::SYS_ioctl, [NO_FILE, libc::TIOCSTI as _, 0], EPERM),
        (libc::SYS_ioctl, [NO_FILE, libc::TIOCSTI as c_long | HIGH_BITS, 0], EPERM),
        (libc::SYS_ioctl, [NO_FILE, libc::TIOCLINUX as _, 0], EPERM),
        (libc::SYS_unshare, [libc::CLONE_NEWTIME.into(), 0, 0], EPERM),
        (libc::SYS_socket, socket(libc::AF_VSOCK, 0), EAFNOSUPPORT),
        (libc::SYS_socket, socket(libc::AF_PACKET, 0), EAFNOSUPPORT),
        (libc::SYS_socket, socket(libc::AF_NETLINK, libc::NETLINK_NETFILTER), EAFNOSUPPORT),
        (libc::SYS_socketpair, socket(libc::AF_TIPC, 0), EAFNOSUPPORT),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_getpid | 0x4000_0000, [0; 3], EPERM),
    ];
    cases.extend(FORBIDDEN.iter().map(|call| (*call, [0; 3], EPERM)));
    cases.extend(ABSENT.iter().map(|call| (*call, [0; 3], ENOSYS)));
    for flags in NAMESPACES.map(|flag| [(flag | libc::CLONE_FILES).into(), 0, 0]) {
        cases.extend([(libc::SYS_clone, flags, EPERM), (libc::SYS_unshare, flags, EPERM)]);
    }
    for (call, arguments, errno) in cases {
        let found = [true, false].map(|skep| refusal(skep, call, arguments));
        assert_eq!(found, [Some(errno), None], "call {call} with {arguments:?}");
    }
}

#[test]
fn what_builds_and_debuggers_need_is_let_through() {
    let families = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
    let sockets = families.map(|family| (libc::SYS_socket, [family.into(), libc::SOCK_DGRAM.into(), 0]));
    let others = [
        (libc::SYS_ioctl, [NO_FILE, libc::TIOCGWINSZ as _, 0]),
        (libc::SYS_clone, [libc::SIGCHLD.into(), 0, 0]),
        (libc::SYS_unshare, [libc::CLONE_FS.into(), 0, 0]),
        (libc::SYS_ptrace, [0; 3]),
        (libc::SYS_personality, [0; 3]),
    ];
    for (call, arguments) in sockets.into_iter().chain(others) {
        assert_eq!(refusal(true, call, arguments), None, "call {call} with {arguments:?}");
    }
}

#[test]
fn threads_and_programs_start_without_clone3() {
    let run = || std::process::Command::new("sh").args(["-c", "echo a | cat"]).output().unwrap().stdout;
    assert_eq!(filtered(&[], true, || std::thread::spawn(run).join().unwrap()), b"a\n");
}
