//! Why a jail is started.

use strum::{Display, IntoStaticStr};

/// What a jail runs. This decides what it may reach, and the ledger records it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, IntoStaticStr)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Purpose {
    /// A line of `setup`.
    Setup,
    /// An agent, or the command in its place.
    Runner,
    /// A line of the checks.
    Check,
    /// One of the operator's MCP servers.
    Tool,
    /// The command of `skep jail`.
    Trial,
}

impl Purpose {
    pub const fn name(self) -> &'static str {
        self.into_str()
    }

    /// Whether the program sees the user's own git settings. What `setup` leaves is cached for other people's
    /// missions, and a check sees only a commit.
    pub fn sees_git_settings(self) -> bool {
        matches!(self, Self::Runner | Self::Trial)
    }
}
