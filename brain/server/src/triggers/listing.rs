//! What `skep gate ls` shows.

use skep_core::Result;
use skep_engine::ledger::Entry;
use skep_proto::v1;

use super::monitor::Health;
use super::{Gates, queue};
use crate::config::Config;

fn count(entry: &Entry<'_>, key: &str, gate: v1::Gate) -> Result<v1::Gate> {
    let count = |sql| Ok(u64::from(entry.value::<u32>(sql, [key])?.unwrap_or_default()));
    let sql = "SELECT time, id, sender, name, coalesce(reason, 'removed by retention') FROM triggers
               WHERE gate = ? AND state = 'refused' ORDER BY number DESC LIMIT 20";
    let refusals = entry.rows(sql, [key], |row| {
        let (time, trigger, sender, name, reason) = row.try_into()?;
        Ok(v1::GateRefusal { time, trigger, sender, name, reason })
    })?;
    let missions: Result<u64> =
        count("SELECT count(DISTINCT mission) FROM triggers WHERE gate = ? AND state = 'served'");
    let refused = count("SELECT count(*) FROM triggers WHERE gate = ? AND state = 'refused'")?;
    Ok(v1::Gate {
        waiting: queue::waiting(entry, key)?.into(),
        missions: missions?,
        refused,
        refusals,
        ..gate
    })
}

impl Gates {
    pub async fn list_gates(&self, config: &Config) -> Result<Vec<v1::Gate>> {
        let mut gates = Vec::new();
        for table in config.gates.clone() {
            let key = table.key();
            let monitor = self.all().iter().find(|monitor| monitor.key == key);
            let Health { last_poll, fault, mute, unsent } =
                monitor.map(|it| it.health().clone()).unwrap_or_default();
            let (health, problem) = match fault {
                _ if !self.instance.persistent => {
                    ("stopped", Some("gates run only under `skep serve`".to_owned()))
                }
                _ if monitor.is_none() => ("stopped", Some("it is new: start `skep serve` again".to_owned())),
                Some((why, true)) => ("broken", Some(why)),
                Some((why, false)) => ("failing", Some(why)),
                None if unsent > 0 => ("failing", mute),
                None => (if last_poll.is_some() { "ok" } else { "starting" }, mute),
            };
            let gate = v1::Gate {
                name: table.name().to_owned(),
                kind: table.kind.table().kind().to_owned(),
                // An address that holds a password is refused, and must not be shown either.
                repo: table.repo.filter(|repo| !repo.contains("://") || !repo.contains('@')),
                health: health.to_owned(),
                problem,
                last_poll: last_poll.map(|time| format!("{time:.3}")),
                unsent: unsent as u64,
                ..v1::Gate::default()
            };
            gates.push(self.instance.ledger.transact(move |entry| count(entry, &key, gate)).await?);
        }
        Ok(gates)
    }
}
