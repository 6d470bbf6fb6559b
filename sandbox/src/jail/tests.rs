//! A thread's seccomp filter stands in for an older kernel.

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use super::*;

fn start_true() -> Result<(), String> {
    let mut command = Command::new("true");
    prepare_child(&mut command, Vec::new(), None);
    command.status().map(drop).map_err(|cause| not_started(cause).to_string())
}

#[test]
fn a_kernel_that_cannot_mark_descriptors_is_told_the_version_it_needs() {
    assert_eq!(start_true(), Ok(()));
    for errno in [libc::EINVAL, libc::ENOSYS] {
        let on_an_old_kernel = move || {
            let (rules, refuse) = ([(libc::SYS_close_range, Vec::new())], SeccompAction::Errno(errno as u32));
            let arch = std::env::consts::ARCH.try_into().unwrap();
            let filter = SeccompFilter::new(rules.into(), SeccompAction::Allow, refuse, arch).unwrap();
            seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
            start_true()
        };
        assert!(std::thread::spawn(on_an_old_kernel).join().unwrap().unwrap_err().contains("Linux 5.11"));
    }
    assert!(not_started(io::Error::from_raw_os_error(libc::EINVAL)).to_string().contains("start bwrap"));
}
