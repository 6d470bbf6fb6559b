//! The system calls that a jail is refused, each with its reason.
//!
//! This is a deny list, because a jail runs arbitrary builds. `ptrace` stays: debuggers need it, and
//! the jail's PID namespace leaves it nothing outside to attach to.

use std::collections::BTreeMap;

use libc::{c_int, c_long};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

/// For each call, the cases in which it is refused. No case at all means always.
type Rules = BTreeMap<c_long, Vec<SeccompRule>>;

/// Added in Linux 6.15, with one number on every architecture.
const SYS_OPEN_TREE_ATTR: c_long = 467;

const FORBIDDEN: &[c_long] = &[
    // Keyrings have no namespace, so the operator's keys would be in reach.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    // Runs programs in the kernel, behind a verifier that is often the way in.
    libc::SYS_bpf,
    // Observes other processes and the kernel.
    libc::SYS_perf_event_open,
    // Stalls the kernel in the middle of a copy, which makes a race reliable.
    libc::SYS_userfaultfd,
    // The jail's view of the files is fixed before it starts. This is the old mount API,
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_chroot,
    // and this is the new one.
    libc::SYS_fsopen,
    libc::SYS_fsconfig,
    libc::SYS_fsmount,
    libc::SYS_fspick,
    libc::SYS_move_mount,
    libc::SYS_mount_setattr,
    libc::SYS_open_tree,
    SYS_OPEN_TREE_ATTR,
    // Opens a file by its number, whatever is mounted.
    libc::SYS_open_by_handle_at,
    // Enters another namespace.
    libc::SYS_setns,
    // These change or replace the kernel.
    libc::SYS_init_module,
    libc::SYS_finit_module,
    libc::SYS_delete_module,
    libc::SYS_kexec_load,
    libc::SYS_kexec_file_load,
    libc::SYS_reboot,
    // These act on the whole machine: its swap, accounting, quotas and clock.
    libc::SYS_swapon,
    libc::SYS_swapoff,
    libc::SYS_acct,
    libc::SYS_quotactl,
    libc::SYS_settimeofday,
    libc::SYS_clock_settime,
    // The kernel's log tells of the host, and of kernel addresses.
    libc::SYS_syslog,
    // These reach I/O ports.
    #[cfg(target_arch = "x86_64")]
    libc::SYS_iopl,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_ioperm,
];

/// Calls that seem not to exist, so that libraries fall back as they do on an old kernel.
const ABSENT: &[c_long] = &[
    // Its flags lie in memory, which a filter can't read. libc then uses `clone`.
    libc::SYS_clone3,
    // A ring's operations never pass through seccomp.
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
];

/// A new user namespace grants capabilities, and with them much more of the kernel to attack. The
/// other kinds are of no use without one.
const NAMESPACES: [c_int; 7] = [
    libc::CLONE_NEWUSER,
    libc::CLONE_NEWNS,
    libc::CLONE_NEWNET,
    libc::CLONE_NEWPID,
    libc::CLONE_NEWIPC,
    libc::CLONE_NEWUTS,
    libc::CLONE_NEWCGROUP,
];

/// Compiled programs, each for one `--add-seccomp-fd`. Each also kills a process that makes another
/// architecture's calls, such as i386's, whose numbers these rules would not match.
pub fn filters() -> Result<Vec<Vec<u8>>, seccompiler::Error> {
    let programs = [
        compile(forbidden()?, libc::EPERM)?,
        compile(always(ABSENT), libc::ENOSYS)?,
        compile(sockets()?, libc::EAFNOSUPPORT)?,
        #[cfg(target_arch = "x86_64")]
        x32(),
    ];
    Ok(programs.iter().map(|program| program.iter().flat_map(encode).collect()).collect())
}

fn forbidden() -> Result<Rules, BackendError> {
    let has = |flag: c_int| rule(&[(0, SeccompCmpOp::MaskedEq(flag as u64), flag as u64)]);
    let clone = NAMESPACES.into_iter().map(has).collect::<Result<Vec<_>, _>>()?;
    // To `clone`, the time namespace's bit is part of a signal number.
    let unshare = [clone.clone(), vec![has(libc::CLONE_NEWTIME)?]].concat();
    // Each of these types into a terminal, for a shell outside the jail to run.
    let ioctl = [libc::TIOCSTI, libc::TIOCLINUX]
        .into_iter()
        .map(|request| rule(&[(1, SeccompCmpOp::Eq, request as _)]))
        .collect::<Result<_, _>>()?;
    let mut rules = always(FORBIDDEN);
    rules.extend([(libc::SYS_clone, clone), (libc::SYS_unshare, unshare), (libc::SYS_ioctl, ioctl)]);
    Ok(rules)
}

fn sockets() -> Result<Rules, BackendError> {
    // A rare family loads rarely audited code, and vsock ignores network namespaces.
    let needed = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
    let other_family = rule(&needed.map(|family| (0, SeccompCmpOp::Ne, family as u64)))?;
    // Listing interfaces takes routing netlink. The rest is netfilter, audit, IPsec and the like.
    let other_netlink = rule(&[
        (0, SeccompCmpOp::Eq, libc::AF_NETLINK as u64),
        (2, SeccompCmpOp::Ne, libc::NETLINK_ROUTE as u64),
    ])?;
    let cases = vec![other_family, other_netlink];
    Ok([(libc::SYS_socket, cases.clone()), (libc::SYS_socketpair, cases)].into())
}

/// x32's calls carry x86-64's architecture tag and a high bit in their number, so they would pass
/// every other rule. seccompiler can't express a range of numbers.
#[cfg(target_arch = "x86_64")]
fn x32() -> BpfProgram {
    const X32_BIT: u32 = 0x4000_0000;
    let step = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    vec![
        // The call's number is the first word of `seccomp_data`.
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, X32_BIT, 1),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ]
}

fn always(calls: &[c_long]) -> Rules {
    calls.iter().map(|call| (*call, Vec::new())).collect()
}

/// Matches when every `(argument, comparison, value)` does. Only the low 32 bits are compared: the
/// kernel ignores the rest, so setting them must not get a call past the filter.
fn rule(conditions: &[(u8, SeccompCmpOp, u64)]) -> Result<SeccompRule, BackendError> {
    let conditions = conditions.iter().map(|(argument, comparison, value)| {
        SeccompCondition::new(*argument, SeccompCmpArgLen::Dword, comparison.clone(), *value)
    });
    SeccompRule::new(conditions.collect::<Result<_, _>>()?)
}

fn compile(rules: Rules, errno: c_int) -> Result<BpfProgram, BackendError> {
    let architecture = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Errno(errno as u32), architecture)?
        .try_into()
}

/// One instruction, laid out as the kernel's `struct sock_filter`.
fn encode(step: &sock_filter) -> impl Iterator<Item = u8> {
    step.code.to_ne_bytes().into_iter().chain([step.jt, step.jf]).chain(step.k.to_ne_bytes())
}

#[cfg(test)]
mod tests;
