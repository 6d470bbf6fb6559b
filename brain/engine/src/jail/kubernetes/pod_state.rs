//! Reads from a pod's status whether it runs, and if it never will, why.

use k8s_openapi::api::core::v1::Pod;
use skep_core::Error;
use skep_core::error::Cause;
use skep_core::limits::Limits;
use skep_core::terminal::inert_line;

const LOST: &str = "the cluster was at fault and not the work, so it is worth another try";
pub const NEEDS: &str = "a bee's pod must be allowed Unconfined seccomp and AppArmor profiles, user namespaces, and \
    either hostUsers: false with procMount: Unmasked or, with kubernetes.privileged = true, a privileged container";
/// A pod ends without fault only when its exec has.
pub const CUT_OFF: &str = "was cut off from the brain";
pub const IMAGE: &str = "kubernetes.image must have bash, bubblewrap and this version's skep-bee";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PodState {
    /// With the cluster's reason, if it gives one.
    Waiting(Option<String>),
    Running,
    Ended(Error),
}

pub fn lost(how: &str) -> Error {
    Error::failed(format!("the bee's pod {}", inert_line(how, 600))).hint(LOST).because(Cause::WorkspaceLost)
}

pub fn unfit(why: String, hint: &str) -> Error {
    Error::failed(format!("the bee's pod can't start: {why}")).hint(hint)
}

/// The kernel counts a kill alike, whether the pod or its whole node ran short.
pub fn out_of_memory(limits: &Limits) -> Error {
    Error::failed(format!("the bee's pod ran out of memory, at its limit of {} or on a full node", limits.memory))
        .hint("raise limits.memory in config.toml, or kubernetes.request_memory so that its node keeps that much free")
}

fn words(reason: &Option<String>, message: &Option<String>) -> String {
    inert_line(Vec::from_iter([reason, message].into_iter().flatten().map(|it| it.trim())).join(": "), 500)
}

pub fn of(pod: &Pod, limits: &Limits) -> PodState {
    let status = pod.status.clone().unwrap_or_default();
    let state =
        status.container_statuses.iter().flatten().find_map(|it| it.state.clone()).unwrap_or_default();
    let condition = |kind: &str, holds: &str| {
        let found = status.conditions.iter().flatten().find(|it| it.type_ == kind && it.status == holds)?;
        Some(words(&found.reason, &found.message))
    };
    let ended = state.terminated.as_ref().map(|it| (it.reason.as_deref(), words(&it.reason, &it.message)));
    let whole = words(&status.reason, &status.message);
    PodState::Ended(if let Some(why) = condition("DisruptionTarget", "True") {
        lost(&format!("was evicted: {why}"))
    } else if status.reason.as_deref() == Some("Evicted") && whole.contains("exceed") {
        // It passed a limit of its own, and would do so again.
        Error::failed(format!("the bee's pod was stopped: {whole}"))
            .hint("raise limits.workspace in config.toml")
    } else if pod.metadata.deletion_timestamp.is_some() {
        lost("was deleted")
    } else if let Some((Some("OOMKilled"), _)) = ended {
        out_of_memory(limits)
    } else if let Some((Some("StartError" | "ContainerCannotRun"), why)) = ended {
        let hint = if why.contains("executable file not found") { IMAGE } else { NEEDS };
        unfit(why, hint)
    } else if let Some(end) = state.terminated.as_ref().filter(|end| (1..128).contains(&end.exit_code)) {
        unfit(format!("skep-bee exited with status {}", end.exit_code), IMAGE)
    } else if status.phase.as_deref() == Some("Failed") && !whole.is_empty() {
        lost(&format!("ended: {whole}"))
    } else if let Some(end) = &state.terminated {
        lost(&if end.exit_code == 0 {
            CUT_OFF.to_owned()
        } else {
            format!("was killed, with status {}", end.exit_code)
        })
    } else if matches!(status.phase.as_deref(), Some("Failed" | "Succeeded")) {
        lost("ended")
    } else if let Some(waiting) = state.waiting {
        let why = words(&waiting.reason, &waiting.message);
        match waiting.reason.as_deref() {
            Some("ErrImagePull" | "ImagePullBackOff") => lost(&format!("did not get its image: {why}")),
            Some("InvalidImageName" | "ErrImageNeverPull") => unfit(why, IMAGE),
            Some("CreateContainerConfigError" | "CreateContainerError") => unfit(why, NEEDS),
            _ => return PodState::Waiting(None),
        }
    } else if state.running.is_some() {
        return PodState::Running;
    } else {
        return PodState::Waiting(condition("PodScheduled", "False"));
    })
}
