//! The command line of the oracle, the fleet, peers and intents.

use clap::{Args, Subcommand, value_parser};
use skep_core::document::milliseconds;

#[derive(Args)]
#[command(after_help = "To see a table's columns: skep sql \"DESCRIBE missions\"")]
pub struct Sql {
    /// The query in DuckDB's dialect, or - to read it from standard input
    #[arg(allow_hyphen_values = true, value_parser = query)]
    pub query: String,
    /// Print CSV, in which no text can become a spreadsheet's formula
    #[arg(long)]
    pub csv: bool,
    #[command(flatten)]
    pub cap: Cap,
}

#[derive(Args)]
pub struct Ask {
    /// The question, or - to read it from standard input
    pub question: String,
    /// The model that writes the SQL and the answer [default: oracle.model in config.toml]
    #[arg(long, value_name = "PROVIDER/NAME")]
    pub model: Option<String>,
    #[command(flatten)]
    pub cap: Cap,
}

#[derive(Args)]
pub struct Cap {
    /// The most rows to print
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    pub max_rows: u32,
}

#[derive(Subcommand)]
pub enum Fleet {
    /// Publish this brain's rows and intents, and read its peers'
    Sync {
        /// Only print the rows and intents that would leave, as JSON Lines
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Subcommand)]
pub enum Peer {
    /// Print this brain's public key
    Id {
        /// In OpenSSH's form, for git's allowed_signers or a forge
        #[arg(long)]
        ssh: bool,
    },
    /// List the peers' keys, with those that were refused or revoked
    Ls,
    /// Pin a brain's name to its key
    Trust {
        name: String,
        /// As `skep peer id` prints it on that brain
        key: String,
    },
    /// Drop a brain's rows and intents. From then on, a new name needs `skep peer trust`
    Revoke {
        name: String,
        /// Only this one of the name's keys [default: the pinned one, or else those that were refused]
        key: Option<String>,
    },
}

#[derive(Subcommand)]
pub enum Intent {
    /// List the live claims, this brain's and its peers'
    Ls,
    /// Claim a subject, or renew the claim. A peer's claim gives a warning, and blocks nothing
    Claim {
        subject: String,
        /// How long the claim lasts, at most 24h
        #[arg(long, value_name = "1h", value_parser = milliseconds)]
        ttl: Option<u64>,
    },
    /// Give up this brain's claim
    Release { subject: String },
}

/// A query may open with a `--` comment, but a lone word after dashes is a misspelt flag.
fn query(text: &str) -> Result<String, &'static str> {
    let is_flag = text.len() > 1 && text.starts_with('-') && !text.contains(char::is_whitespace);
    if is_flag { Err("there is no such flag") } else { Ok(text.to_owned()) }
}
