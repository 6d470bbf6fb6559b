//! Daily budgets. A day is UTC's, and what is spent is stored with the event that spent it.

use std::collections::HashMap;
use std::sync::Mutex;

use rusqlite::{OptionalExtension, params};
use serde::{Deserialize, Serialize};
use skep_core::authority::{Allowance, Spent};
use skep_core::error::Context;
use skep_core::{Error, Result, lock};
use skep_proto::v1::DailyUse;

use crate::Brain;
use crate::ledger::{Entry, READ};
use crate::model::{Budget, Usage};

pub(crate) const RENEWAL: &str = "it starts anew at midnight, UTC";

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

fn today() -> String {
    jiff::Timestamp::now().strftime("%F").to_string()
}

impl Account {
    /// The missions begun today, and what all of the account's missions and questions have used.
    pub(crate) fn spent(&self, entry: &Entry<'_>) -> Result<(u32, Spent)> {
        let sql = "SELECT missions, tokens, micro_usd FROM spending WHERE account = ? AND day = ?";
        let row = entry.db().query_row(sql, [&self.name, &today()], |row| {
            let amount = |column| row.get::<_, f64>(column).map(|amount| amount as u64);
            Ok((row.get(0)?, Spent { tokens: amount(1)?, micro_usd: amount(2)?, upload_bytes: 0 }))
        });
        Ok(row.optional().context(READ)?.unwrap_or_default())
    }

    fn left(&self, spent: Spent) -> Allowance {
        Allowance { tokens: self.daily.tokens, micro_usd: self.daily.micro_usd, upload_bytes: None }
            .after(spent)
    }

    fn add(&self, entry: &Entry<'_>, missions: u32, used: Usage) -> Result<()> {
        let sql = "INSERT INTO spending VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE \
                   SET missions = missions + ?3, tokens = tokens + ?4, micro_usd = micro_usd + ?5";
        let tokens = used.tokens() as f64;
        let values = params![self.name, today(), missions, tokens, used.micro_usd.unwrap_or(0) as f64];
        entry.execute(sql, values).map(drop)
    }
}

/// Fails if any of the accounts has no room for another mission.
pub(crate) fn require_room(entry: &Entry<'_>, accounts: &[Account]) -> Result<()> {
    for account in accounts {
        let (missions, spent) = account.spent(entry)?;
        let left = account.left(spent);
        let limits = [
            (account.daily.missions.is_some_and(|most| missions >= most), "missions"),
            (left.tokens == Some(0), "tokens"),
            (left.micro_usd == Some(0), "dollars"),
        ];
        if let Some((_, what)) = limits.iter().find(|(is_reached, _)| *is_reached) {
            let spent = format!("the daily budget of {} has no {what} left", account.name);
            return Err(Error::failed(spent).hint(RENEWAL));
        }
    }
    Ok(())
}

/// Counts one more mission for each account, if all have room.
pub(crate) fn begin(entry: &Entry<'_>, accounts: &[Account]) -> Result<()> {
    require_room(entry, accounts)?;
    accounts.iter().try_for_each(|account| account.add(entry, 1, Usage::default()))
}

pub(crate) fn charge(entry: &Entry<'_>, accounts: &[Account], used: Usage) -> Result<()> {
    accounts.iter().try_for_each(|account| account.add(entry, 0, used))
}

/// The budgets that an account's missions share while they run at once, and their day.
#[derive(Default)]
pub(crate) struct Purses(Mutex<(String, HashMap<Account, Budget>)>);

impl Brain {
    /// Work that goes on past midnight keeps drawing on the budget that it began with.
    pub(crate) async fn daily_budgets(&self, accounts: &[Account]) -> Result<Vec<Budget>> {
        let mut budgets = Vec::new();
        for account in accounts.iter().filter(|it| it.daily.tokens.or(it.daily.micro_usd).is_some()) {
            let day = today();
            let of = account.clone();
            let (_, spent) = self.ledger.transact(move |entry| of.spent(entry)).await?;
            let mut purses = lock(&self.purses.0);
            if purses.0 != day {
                *purses = (day, HashMap::new());
            }
            let shared =
                purses.1.entry(account.clone()).or_insert_with(|| Budget::of_day(account.left(spent)));
            shared.lower_to(account.left(spent));
            budgets.push(shared.clone());
        }
        Ok(budgets)
    }
}
