//! The `[limits]` of the configuration: what one jail may use, and what one change may hold.

use std::sync::LazyLock;

use bytesize::ByteSize;
use serde::Deserialize;
use skep_proto::v1::TroubleKind;

use crate::Error;

/// Finding out reads several files, and the configuration is loaded for every command.
static CORES: LazyLock<f64> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1.0, |cores| cores.get() as f64));

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub memory: ByteSize,
    /// Threads count too.
    pub processes: u64,
    pub cpus: f64,
    /// The workspace and the home together.
    pub workspace: ByteSize,
    /// In the workspace, the home and the temporary folders together.
    pub files: u64,
    /// For each of `/tmp`, `/var/tmp` and `/dev/shm`.
    pub temporary: ByteSize,
    /// How much of one command's output is kept.
    pub output: ByteSize,
    pub changed_files: u64,
    pub changed_file: ByteSize,
    pub changed_total: ByteSize,
    /// What a whole mission may send to allowed hosts.
    pub upload: ByteSize,
}

impl Default for Limits {
    fn default() -> Self {
        #[cfg(target_os = "linux")]
        let installed = {
            let system = rustix::system::sysinfo();
            system.totalram * u64::from(system.mem_unit)
        };
        #[cfg(not(target_os = "linux"))]
        let installed = u64::MAX;
        Self {
            memory: ByteSize::gib(32).min(ByteSize::mib((installed / 4 * 3) >> 20)),
            processes: 8192,
            cpus: *CORES,
            workspace: ByteSize::gib(50),
            files: 2_000_000,
            temporary: ByteSize::gib(4),
            output: ByteSize::mib(4),
            changed_files: 20_000,
            changed_file: ByteSize::mib(100),
            changed_total: ByteSize::gib(1),
            upload: ByteSize::mib(256),
        }
    }
}

impl Limits {
    pub fn validate(&self) -> Result<(), String> {
        let ranges = [
            ("memory", self.memory >= ByteSize::mib(16), "at least \"16MiB\""),
            ("processes", (16..=4_000_000).contains(&self.processes), "from 16 to 4000000"),
            ("cpus", (0.01..=4096.0).contains(&self.cpus), "from 0.01 to 4096"),
            ("workspace", self.workspace >= ByteSize::mb(1), "at least \"1MB\""),
            ("files", self.files > 0, "at least 1"),
            ("temporary", self.temporary >= ByteSize::kb(64), "at least \"64KB\""),
            (
                "output",
                (ByteSize::kb(1)..=ByteSize::gib(1)).contains(&self.output),
                "from \"1KB\" to \"1GiB\"",
            ),
            ("changed_file", self.changed_file <= ByteSize::gib(2), "at most \"2GiB\""),
        ];
        match ranges.iter().find(|(_, holds, _)| !holds) {
            Some((name, _, range)) => Err(format!("limits.{name} must be {range}")),
            None => Ok(()),
        }
    }

    /// The error for a limit that was passed, if `kind` is one.
    pub fn passed(&self, kind: TroubleKind) -> Option<Error> {
        let (name, value) = match kind {
            TroubleKind::Memory => ("memory", self.memory.to_string()),
            TroubleKind::Processes => ("processes", self.processes.to_string()),
            TroubleKind::Disk => ("workspace", self.workspace.to_string()),
            TroubleKind::Files => ("files", self.files.to_string()),
            TroubleKind::Temporary => ("temporary", self.temporary.to_string()),
            TroubleKind::ProgramMissing | TroubleKind::Unspecified => return None,
        };
        let error = Error::failed(format!("the bee was stopped at its {name} limit of {value}"));
        Some(error.hint(format!("if the work needs more, raise limits.{name} in config.toml")))
    }
}
