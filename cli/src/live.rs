//! Shows a running mission on standard error: lines that stay, and on a terminal one that moves.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use skep_brain::terminal::inert_line;
use skep_proto::v1::Mission;

use crate::output::{note, tell};
use crate::report;

pub struct Live {
    bar: ProgressBar,
    /// The notes that the person has seen.
    told: Vec<String>,
}

impl Live {
    pub fn new() -> Self {
        Self::doing("preparing")
    }

    pub fn doing(what: &'static str) -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {prefix}{wide_msg:.dim}");
        let bar =
            ProgressBar::new_spinner().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        bar.set_prefix(what);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        Self { bar, told: Vec::new() }
    }

    pub fn say(&self, line: &str) {
        self.bar.suspend(|| tell(&inert_line(line, 400)));
    }

    /// Tells the notes that are new.
    pub fn tell_notes(&mut self, mission: &Mission) {
        let new = self.untold(mission);
        self.bar.suspend(|| new.iter().for_each(|text| note(text)));
        self.told.extend(new);
    }

    pub fn untold(&self, mission: &Mission) -> Vec<String> {
        mission.notes.iter().filter(|text| !self.told.contains(text)).cloned().collect()
    }

    pub fn show(&mut self, before: Mission, now: &Mission) {
        let is_running = ["queued", "running"].contains(&now.status.as_str());
        // Once the mission has ended, its report says the rest.
        if before.id.is_empty() && !is_running {
            return;
        }
        if let (true, Ok(created)) = (before.id.is_empty(), now.created.parse::<jiff::Timestamp>()) {
            self.bar.set_elapsed(jiff::Timestamp::now().duration_since(created).unsigned_abs());
        }
        if is_running {
            self.tell_notes(now);
        }
        for host in &now.hosts {
            let known =
                before.hosts.iter().any(|old| (&old.host, &old.refusal) == (&host.host, &host.refusal));
            host.refusal
                .iter()
                .filter(|_| !known)
                .for_each(|refusal| self.say(&format!("refused: {refusal}")));
        }
        for (number, task) in now.tasks.iter().enumerate().filter(|_| is_running) {
            let told = before.tasks.get(number).map_or(0, |old| old.failures.len());
            task.failures.iter().skip(told).for_each(|failure| self.say(&format!("not accepted: {failure}")));
        }
        if let Some(phase) = now.phase.as_ref().filter(|_| now.phase != before.phase) {
            self.say(phase);
        }
        let spend = report::spend(now.usage).map(|spend| format!(" · {spend}")).unwrap_or_default();
        self.bar
            .set_prefix(format!("{}{spend}", inert_line(now.phase.as_deref().unwrap_or("preparing"), 32)));
        self.bar.set_message(
            now.action.as_ref().map(|action| format!(" · {}", inert_line(action, 200))).unwrap_or_default(),
        );
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
