//! A cron line in a time zone. Each tick that is due is one trigger.

use std::time::Duration;

use async_trait::async_trait;
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Deserialize;
use skep_core::terminal::inert_line;
use skep_core::{Error, Result};

use super::Table;
use crate::{Fault, Gate, GateResult, Inbox, Message, Sender, Setup, Trigger};

/// A sleep does not notice a clock that is set, or a machine that is suspended.
const LONGEST_REST: Duration = Duration::from_secs(30);
const WHILE_BUSY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScheduleTable {
    cron: String,
    #[serde(alias = "time_zone", alias = "tz")]
    timezone: Option<String>,
}

impl Table for ScheduleTable {
    fn kind(&self) -> &'static str {
        "schedule"
    }

    fn has_senders(&self) -> bool {
        false
    }

    fn open(&self, _: &Setup<'_>) -> Result<Box<dyn Gate>> {
        Ok(Box::new(Schedule::new(&self.cron, self.timezone.as_deref().unwrap_or("UTC"))?))
    }
}

struct Schedule {
    cron: Cron,
    zone: TimeZone,
    /// The line and the zone. A cursor that was made with others says nothing of what this one has missed.
    spelling: String,
}

impl Schedule {
    fn new(line: &str, zone: &str) -> Result<Self> {
        let fields: Vec<&str> = line.split_whitespace().collect();
        // What runs in every hour goes by real time. Of the rest, each time on the wall's clock runs once.
        let is_hourly =
            fields.iter().rev().nth(3) == Some(&"*") || line.trim().eq_ignore_ascii_case("@hourly");
        let rule = if is_hourly { FixedTimeRule::SingleValue } else { FixedTimeRule::All };
        let parser =
            CronParser::builder().year(Year::Disallowed).sloppy_ranges(true).fixed_time_rule(rule).build();
        let line = fields.join(" ");
        let name = zone.trim();
        let wrong = |why: String| {
            Error::usage(format!("cron = \"{}\" {why}", inert_line(&line, 100)))
                .hint("give minute, hour, day, month and weekday, as in \"30 3 * * MON-FRI\"")
        };
        let cron = parser.parse(&line).map_err(|cause| wrong(format!("is not a cron line: {cause}")))?;
        let zone = TimeZone::get(name).map_err(|_| {
            Error::usage(format!("timezone = \"{}\" is unknown", inert_line(name, 100)))
                .hint("give a name such as \"Europe/Oslo\"; the names come from the package tzdata")
        })?;
        let schedule = Self { cron, zone, spelling: format!("{line} {name}") };
        schedule.after(Timestamp::now()).map(|_| schedule).ok_or_else(|| wrong("never comes".to_owned()))
    }

    fn after(&self, time: Timestamp) -> Option<Timestamp> {
        let next = self.cron.find_next_occurrence(&whole(time).to_zoned_datetime(self.zone.clone()), false);
        next.ok().map(|next| next.timestamp())
    }

    /// Of the ticks from `first` until `now`, the last. It stands for them all.
    fn last(&self, first: Timestamp, now: Timestamp) -> Timestamp {
        let last = self.cron.find_previous_occurrence(&whole(now).to_zoned_datetime(self.zone.clone()), true);
        last.map_or(first, |last| last.timestamp().max(first))
    }

    fn cursor(&self, time: Timestamp) -> Option<String> {
        Some(format!("{time} {}", self.spelling))
    }
}

fn whole(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

fn no_thread<T>() -> GateResult<T> {
    Err(Fault::Permanent(Error::failed("a schedule has no thread to write in")))
}

#[async_trait]
impl Gate for Schedule {
    async fn check(&self) -> GateResult<()> {
        Ok(())
    }

    async fn listen(&self, inbox: &dyn Inbox) -> GateResult<()> {
        let stored = inbox.cursor().await?;
        let now = Timestamp::now();
        let parts = stored.as_ref().and_then(|it| it.split_once(' ')).filter(|(_, of)| *of == self.spelling);
        // After the clock is set back, a tick that has run comes again, and is passed over by its id.
        let Some(since) = parts.and_then(|(time, _)| time.parse().ok()).filter(|since| *since <= now) else {
            return Ok(inbox.accept(Vec::new(), self.cursor(now)).await?);
        };
        let next = self
            .after(since)
            .ok_or_else(|| Fault::Permanent(Error::usage("the cron line has no more ticks")))?;
        if next > now || inbox.is_busy().await? {
            inbox.accept(Vec::new(), None).await?;
            inbox.rest(next.duration_since(now).try_into().unwrap_or(WHILE_BUSY).min(LONGEST_REST)).await;
            return Ok(());
        }
        let id = self.last(next, now).to_string();
        let sender = Sender { id: "schedule".to_owned(), ..Sender::default() };
        let tick = Trigger { thread: id.clone(), id, sender, addressed: true, ..Trigger::default() };
        Ok(inbox.accept(vec![tick], self.cursor(now)).await?)
    }

    fn fits(&self, _: &Message) -> bool {
        true
    }

    async fn post(&self, _: &str, _: &str, _: &Message) -> GateResult<String> {
        no_thread()
    }

    async fn edit(&self, _: &str, _: &str, _: &str, _: &Message) -> GateResult<()> {
        no_thread()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ticks of one night in Oslo, as the gate steps through them, by the wall's clock.
    fn night(line: &str, day: &str) -> Vec<String> {
        let schedule = Schedule::new(line, "europe/oslo").unwrap();
        let at = |time: &str| {
            format!("{day}T{time}[Europe/Oslo]").parse::<jiff::ZonedDateTime>().unwrap().timestamp()
        };
        let step = |since: &Timestamp| {
            let next = schedule.after(*since + Duration::from_millis(3))?;
            assert_eq!(schedule.last(next, next + Duration::from_millis(3)), next);
            Some(next)
        };
        let ticks = std::iter::successors(Some(at("00:45")), step).skip(1).take_while(|it| *it < at("04:15"));
        ticks
            .map(|it| it.to_zoned_datetime(schedule.zone.clone()).strftime("%H:%M%:::z").to_string())
            .collect()
    }

    #[test]
    fn a_change_of_clocks_neither_doubles_nor_drops_a_run() {
        let [spring, autumn] = ["2026-03-29", "2026-10-25"];
        assert_eq!(night("30 2 * * *", spring), ["03:00+02"]);
        assert_eq!(night("30 2 * * *", autumn), ["02:30+02"]);
        assert_eq!(night("0 */2 * * *", spring), ["03:00+02", "04:00+02"]);
        assert_eq!(night("30 1,2 * * *", autumn), ["01:30+02", "02:30+02"]);
        for hourly in ["0 * * * *", "@hourly", "0 0 * * * *"] {
            assert_eq!(night(hourly, spring), ["01:00+01", "03:00+02", "04:00+02"]);
            assert_eq!(night(hourly, autumn), ["01:00+02", "02:00+02", "02:00+01", "03:00+01", "04:00+01"]);
        }
    }

    #[test]
    fn a_line_is_read_as_people_type_it_or_refused_with_its_cause() {
        for line in [" 30  3\t* * mon-fri ", "30 3 * * 1-5", "30 03 * * MON,TUE", "30/30 3 * * *"] {
            assert_eq!(night(line, "2026-06-01"), ["03:30+02"], "{line}");
        }
        let problem = |line, zone| Schedule::new(line, zone).err().unwrap().message;
        for line in ["", "61 * * * *", "* * * *", "@reboot", "every day"] {
            assert!(problem(line, "UTC").contains("is not a cron line"), "{line}");
        }
        assert_eq!(problem("0 0 30 2 *", "UTC"), "cron = \"0 0 30 2 *\" never comes");
        assert_eq!(problem("@daily", "Oslo"), "timezone = \"Oslo\" is unknown");
    }
}
