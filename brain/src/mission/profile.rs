//! What the fleet may know of a mission's state.

use std::collections::BTreeSet;

use skep_fleet::Row;
use skep_fleet::lane::{MissionRow, TaskRow};
use skep_fleet::value::{Directive, Id, MicroUsd, Name, Word};

use super::state::{FileChange, Task};
use crate::egress::policy::Rule;
use crate::redact::Redactor;
use crate::{Result, scan};

pub struct Profile {
    /// Every name that its repository went by, to match ceilings against.
    pub repo_names: BTreeSet<String>,
    pub repo: Option<Name>,
    pub principal: Option<Name>,
    pub model: Option<Name>,
    /// The operator's egress rules.
    pub rules: Vec<Rule>,
    /// For the lanes `missions` and `tasks`.
    pub rows: Vec<Row>,
}

impl Profile {
    pub fn read(id: &str, state: &str, started_by: &str, with_directive: bool) -> Result<Self> {
        let mission = super::parse(id, state)?;
        let (plan, grant) = (&mission.plan, mission.plan.authority.grant());
        let (id, repo) = (Id::new(id), plan.repo_name().and_then(Name::from_operator));
        let principal = Name::from_operator(started_by);
        let model = mission.model().and_then(|model| Name::from_operator(model));
        let in_tasks = |count: fn(&Task) -> u32| Some(mission.tasks.iter().map(count).map(u64::from).sum());
        let in_changes = |count: fn(&FileChange) -> u64| Some(mission.changes.iter().map(count).sum());
        let refused = mission.tally.hosts.values().filter(|used| used.connections == 0);
        // The secrets that the brain knew were taken out at admission. This finds others by their form.
        let directive = with_directive.then(|| scan::mask(&Redactor::default(), &plan.directive));
        let whole = MissionRow {
            mission: id.clone(),
            repo: repo.clone(),
            principal: principal.clone(),
            runner: Word::new(&plan.runner),
            model: model.clone(),
            status: Word::new(mission.status.name()),
            checked: Some(mission.result().is_some_and(|(checked, _)| checked)),
            created: Some(mission.created),
            ended: mission.ended,
            duration_ms: mission
                .ended
                .and_then(|it| it.duration_since(mission.created).as_millis().try_into().ok()),
            attempts: in_tasks(|task| task.attempts),
            checks_run: in_tasks(|task| task.checks_run),
            checks_failed: in_tasks(|task| task.checks_failed),
            input_tokens: Some(mission.tally.usage.input_tokens),
            output_tokens: Some(mission.tally.usage.output_tokens),
            usd: mission.tally.usage.micro_usd.map(MicroUsd),
            files_changed: in_changes(|_| 1),
            lines_added: in_changes(|change| change.added),
            lines_removed: in_changes(|change| change.removed),
            hosts_refused: Some(refused.count() as u64),
            base: Id::new(&plan.base),
            commit: mission.delivered.as_ref().and_then(|sealed| Id::new(&sealed.commit)),
            pull_request: mission.pull.as_ref().map(|pull| pull.number),
            directive: directive.as_deref().and_then(Directive::from_operator),
        };
        let tasks = mission.tasks.iter().map(|task| TaskRow {
            mission: id.clone(),
            task: Name::from_operator(&task.plan.id),
            repo: repo.clone(),
            runner: Word::new(if task.plan.command.is_empty() { &plan.runner } else { "command" }),
            model: model.clone(),
            status: Word::new(task.status.name()),
            attempts: Some(task.attempts.into()),
            failures: Some(task.failures.len() as u64),
            checks_run: Some(task.checks_run.into()),
            checks_failed: Some(task.checks_failed.into()),
        });
        let rows = tasks.map(Row::from).chain([whole.into()]).collect();
        let rules = grant.hosts.iter().chain(&grant.setup_hosts).filter_map(|rule| Rule::parse(rule));
        Ok(Self {
            repo_names: plan.repo_names.iter().cloned().collect(),
            repo,
            principal,
            model,
            rules: rules.collect(),
            rows,
        })
    }
}
