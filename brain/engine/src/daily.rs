//! Daily budgets. A day is UTC's, and what is spent is stored with the event that spent it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use rusqlite::{OptionalExtension, params};
use skep_core::authority::{Allowance, Spent};
use skep_core::daily::{Account, RENEWAL};
use skep_core::error::{Cause, Context};
use skep_core::usage::Usage;
use skep_core::{Error, Result, lock};

use crate::ledger::{Entry, Ledger, READ};
use crate::model::Budget;

fn today() -> String {
    jiff::Timestamp::now().strftime("%F").to_string()
}

/// The missions begun today, and what all of the account's missions and questions have used.
pub fn spent_today(account: &Account, entry: &Entry<'_>) -> Result<(u32, Spent)> {
    let sql = "SELECT missions, tokens, micro_usd FROM spending WHERE account = ? AND day = ?";
    let row = entry.db().query_row(sql, [&account.name, &today()], |row| {
        let amount = |column| row.get::<_, f64>(column).map(|amount| amount as u64);
        Ok((row.get(0)?, Spent { tokens: amount(1)?, micro_usd: amount(2)?, upload_bytes: 0 }))
    });
    Ok(row.optional().context(READ)?.unwrap_or_default())
}

fn left_after(account: &Account, spent: Spent) -> Allowance {
    Allowance { tokens: account.daily.tokens, micro_usd: account.daily.micro_usd, upload_bytes: None }
        .after(spent)
}

fn add(account: &Account, entry: &Entry<'_>, missions: u32, used: Usage) -> Result<()> {
    let sql = "INSERT INTO spending VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE \
                   SET missions = missions + ?3, tokens = tokens + ?4, micro_usd = micro_usd + ?5";
    let tokens = used.tokens() as f64;
    let values = params![account.name, today(), missions, tokens, used.micro_usd.unwrap_or(0) as f64];
    entry.execute(sql, values).map(drop)
}

/// Fails if any of the accounts has no room for another mission.
pub fn require_room(entry: &Entry<'_>, accounts: &[Account]) -> Result<()> {
    for account in accounts {
        let (missions, spent) = spent_today(account, entry)?;
        let left = left_after(account, spent);
        let limits = [
            (account.daily.missions.is_some_and(|most| missions >= most), "missions"),
            (left.tokens == Some(0), "tokens"),
            (left.micro_usd == Some(0), "dollars"),
        ];
        if let Some((_, what)) = limits.iter().find(|(is_reached, _)| *is_reached) {
            let spent = format!("the daily budget of {} has no {what} left", account.name);
            return Err(Error::failed(spent).hint(RENEWAL).because(Cause::DailyBudgetSpent));
        }
    }
    Ok(())
}

/// Counts one more mission for each account, if all have room.
pub(crate) fn begin(entry: &Entry<'_>, accounts: &[Account]) -> Result<()> {
    require_room(entry, accounts)?;
    accounts.iter().try_for_each(|account| add(account, entry, 1, Usage::default()))
}

pub fn charge(entry: &Entry<'_>, accounts: &[Account], used: Usage) -> Result<()> {
    accounts.iter().try_for_each(|account| add(account, entry, 0, used))
}

/// The budgets that an account's missions share while they run at once, and their day.
#[derive(Clone, Default)]
pub struct DailyBudgets(Arc<Mutex<(String, HashMap<Account, Budget>)>>);

impl DailyBudgets {
    /// Work that goes on past midnight keeps drawing on the budget that it began with.
    pub async fn of(&self, ledger: &Ledger, accounts: &[Account]) -> Result<Vec<Budget>> {
        let mut budgets = Vec::new();
        for account in accounts.iter().filter(|it| it.daily.tokens.or(it.daily.micro_usd).is_some()) {
            let day = today();
            let of = account.clone();
            let (_, spent) = ledger.transact(move |entry| spent_today(&of, entry)).await?;
            let mut known = lock(&self.0);
            if known.0 != day {
                *known = (day, HashMap::new());
            }
            let shared =
                known.1.entry(account.clone()).or_insert_with(|| Budget::of_day(left_after(account, spent)));
            shared.lower_to(left_after(account, spent));
            budgets.push(shared.clone());
        }
        Ok(budgets)
    }
}
