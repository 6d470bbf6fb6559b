//! The flags and commands for a mission of many tasks.

use clap::Args;
use skep_core::mission::file::milliseconds;

use super::GoOn;

#[derive(Args)]
#[command(next_help_heading = "Swarm")]
pub struct Swarm {
    /// Have a planner write the tasks. With --review, you approve its plan first
    #[arg(long)]
    pub plan: bool,
    /// How many tasks run at once [default: swarm.parallel, or the size of a race]
    #[arg(long, value_name = "N")]
    pub parallel: Option<u32>,
    /// Give the task to N bees at once. The first whose checks pass wins
    #[arg(long, value_name = "N")]
    pub race: Option<u32>,
    /// A runner for the race. The bees take these in turn
    #[arg(long, value_name = "RUNNER[=MODEL]")]
    pub racer: Vec<String>,
    /// The least severity of a finding that blocks the mission [default: high]
    #[arg(long, value_name = "SEVERITY", value_parser = ["info", "low", "medium", "high", "critical"])]
    pub threshold: Option<String>,
    /// How many repairs to try before asking you [default: 5]
    #[arg(long, value_name = "N")]
    pub max_repairs: Option<u32>,
    /// Stop a runner that prints nothing and calls nothing for this long [default: swarm.silence]
    #[arg(long, value_name = "20m", value_parser = milliseconds)]
    pub silence: Option<u64>,
}

#[derive(Args)]
pub struct Answer {
    #[command(flatten)]
    pub again: GoOn,
    /// The answer, or - to read that from standard input
    pub text: String,
    /// The task that asked, if several did
    #[arg(long, allow_hyphen_values = true)]
    pub task: Option<String>,
    /// Only if this question is still open [default: one that you were last shown]
    #[arg(long, value_name = "ID")]
    pub question: Option<String>,
}

#[derive(Args)]
pub struct Findings {
    /// A mission's id, or the start of it [default: every mission's open findings]
    pub id: Option<String>,
    /// Close the finding with this number, on your word
    #[arg(long, value_name = "N", requires = "id")]
    pub close: Option<u32>,
    /// Why it needs no more work, for the ledger
    #[arg(long, value_name = "TEXT", requires = "close")]
    pub reason: Option<String>,
    /// Return at once, even if the mission then goes on
    #[arg(long, requires = "close")]
    pub detach: bool,
}
