//! Generates the gRPC code with protox, so that no `protoc` is needed.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=skep");
    let files = protox::compile(["skep/v1/brain.proto", "skep/v1/fleet.proto", "skep/v1/link.proto"], ["."])?;
    let mut builder = tonic_prost_build::configure().bytes(".").boxed(".skep.v1.JailInput.part.start");
    // These messages are also what `--json` prints.
    let missions = ["Mission", "Task", "Usage", "Check", "FileChange", "Host", "Finding", "AuditVerdict"];
    for name in missions.into_iter().chain(["Peer", "Intent", "SyncReport"]).chain([
        "MissionFinding",
        "Criterion",
        "Evidence",
        "Question",
    ]) {
        builder = builder.message_attribute(format!(".skep.v1.{name}"), "#[derive(serde::Serialize)]");
    }
    Ok(builder.compile_fds(files)?)
}
