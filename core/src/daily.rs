//! Daily budgets, and whose they are. A day is UTC's.

use serde::{Deserialize, Serialize};
use skep_proto::v1::DailyUse;

pub const RENEWAL: &str = "it starts anew at midnight, UTC";

/// What may be spent in a day. `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct Daily {
    pub missions: Option<u32>,
    pub tokens: Option<u64>,
    pub micro_usd: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    missions: Option<u32>,
    tokens: Option<u64>,
    usd: Option<f64>,
}

impl TryFrom<DailyUse> for Daily {
    type Error = &'static str;

    fn try_from(DailyUse { missions, tokens, usd }: DailyUse) -> Result<Self, Self::Error> {
        if usd.is_some_and(|usd| !(0.0..=1e9).contains(&usd)) {
            return Err("a daily budget's usd must be from 0 to 1000000000");
        }
        Ok(Self { missions, tokens, micro_usd: usd.map(|usd| (usd * 1e6).round() as u64) })
    }
}

impl From<Daily> for DailyUse {
    fn from(Daily { missions, tokens, micro_usd }: Daily) -> Self {
        Self { missions, tokens, usd: micro_usd.map(|micro| micro as f64 / 1e6) }
    }
}

impl TryFrom<Written> for Daily {
    type Error = &'static str;

    fn try_from(Written { missions, tokens, usd }: Written) -> Result<Self, Self::Error> {
        DailyUse { missions, tokens, usd }.try_into()
    }
}

impl From<Daily> for Written {
    fn from(daily: Daily) -> Self {
        let DailyUse { missions, tokens, usd } = daily.into();
        Self { missions, tokens, usd }
    }
}

impl Daily {
    /// Each limit that this leaves open comes from `usual`.
    #[must_use]
    pub fn or(self, usual: Self) -> Self {
        Self {
            missions: self.missions.or(usual.missions),
            tokens: self.tokens.or(usual.tokens),
            micro_usd: self.micro_usd.or(usual.micro_usd),
        }
    }

    /// The more generous of each limit.
    #[must_use]
    pub fn widest(self, other: Self) -> Self {
        Self {
            missions: self.missions.zip(other.missions).map(|(a, b)| a.max(b)),
            tokens: self.tokens.zip(other.tokens).map(|(a, b)| a.max(b)),
            micro_usd: self.micro_usd.zip(other.micro_usd).map(|(a, b)| a.max(b)),
        }
    }
}

/// A person or a gate, and their budget.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Account {
    pub name: String,
    pub daily: Daily,
}
