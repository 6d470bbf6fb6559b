//! The flags with which a person decides on a mission, or gives it more.

use clap::Args;
use skep_proto::v1::Widening;

#[derive(Args)]
pub struct Decided {
    /// Only if this commit is the one that awaits review [default: the last that you were shown]
    #[arg(long, value_name = "SHA", conflicts_with = "call")]
    pub commit: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "More authority")]
pub struct Wider {
    /// Let the jails reach a host, a *.domain or a group from config.toml
    #[arg(long, value_name = "HOST[:PORT]|GROUP")]
    allow: Vec<String>,
    /// Like --allow, during setup alone
    #[arg(long, value_name = "HOST[:PORT]|GROUP")]
    allow_setup: Vec<String>,
    /// Permit a change to CI definitions, .gitmodules or .skep.toml at these paths
    #[arg(long, value_name = "GLOB")]
    unprotect: Vec<String>,
    /// Permit made-up keys and tokens at these paths
    #[arg(long, value_name = "GLOB")]
    allow_secret: Vec<String>,
    /// A new limit on tokens, which counts those that are spent already
    #[arg(long, value_name = "N")]
    max_tokens: Option<u64>,
    /// A new limit in US dollars, which counts those that are spent already
    #[arg(long, value_name = "N")]
    max_usd: Option<f64>,
}

impl From<Wider> for Widening {
    fn from(Wider { allow, allow_setup, unprotect, allow_secret, max_tokens, max_usd }: Wider) -> Self {
        Self { allow, allow_setup, unprotect, allow_secret, max_tokens, max_usd }
    }
}
