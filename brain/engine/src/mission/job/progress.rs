//! Tells people what an effect is doing: its watchers at once, and its log for later.

use std::path::Path;

use bytesize::ByteSize;
use skep_core::Result;
use skep_core::mission::state::Mission;
use skep_core::redact::Redactor;
use skep_core::terminal::inert_line;

use super::Job;
use crate::mission::store::capture;
use crate::mission::store::capture::Capture;
use crate::mission::store::live::LiveMissions;

/// The progress of one task, or of the mission's own effect.
pub struct Progress<'a> {
    live: &'a LiveMissions,
    mission: &'a Mission,
    task: Option<usize>,
    folder: &'a Path,
    redactor: &'a Redactor,
    output_limit: ByteSize,
}

impl<'a> Progress<'a> {
    pub(super) fn of(job: &'a Job) -> Self {
        Self {
            live: &job.store.live,
            mission: &job.mission,
            task: job.task,
            folder: &job.folder,
            redactor: &job.jail_context.redactor,
            output_limit: job.jail_context.jailer.limits.output,
        }
    }

    /// Names the task, where there are several.
    fn headed(&self, phase: &str) -> String {
        match self.task.filter(|_| self.mission.tasks.len() > 1) {
            Some(task) => format!("task {}, {phase}", self.mission.tasks[task].plan.id),
            None => phase.to_owned(),
        }
    }

    pub(crate) fn capture(&self, kind: &str, phase: &str) -> Result<Capture> {
        let file = capture::file(self.folder, kind, self.task);
        Capture::open(&file, &self.headed(phase), self.output_limit, self.redactor)
    }

    pub(crate) fn show_phase(&self, phase: &str) {
        let [own, whole] = [phase, &self.headed(phase)].map(|text| Some(self.redactor.text(text)));
        self.live.update(&self.mission.id, |live| {
            live.phase = whole;
            live.action = None;
            let doing = live.doing(self.task);
            doing.phase = own;
            doing.action = None;
        });
    }

    /// Shows the phase to watchers, and opens its part of the log.
    pub(crate) fn begin_phase(&self, phase: &str) -> Result<Capture> {
        self.show_phase(phase);
        self.capture("log", phase)
    }

    pub(crate) fn show_action(&self, action: &str) {
        let action = self.redactor.text(&inert_line(action, 2000));
        self.show_output(inert_line(action, 200).as_bytes());
    }

    /// Shows the last line of output that is already inert and redacted.
    pub(crate) fn show_output(&self, output: &[u8]) {
        let end = &output[output.len().saturating_sub(800)..];
        if let Some(line) =
            end.trim_ascii().rsplit(|byte| *byte == b'\n').next().filter(|line| !line.is_empty())
        {
            let action = Some(inert_line(line, 200));
            self.live.update(&self.mission.id, |live| {
                live.doing(self.task).action = action.clone();
                live.action = action;
            });
        }
    }
}
