//! What the fleet may know of a mission's state.

use std::collections::{BTreeMap, BTreeSet};

use skep_core::egress::policy::Rule;
use skep_core::mission::task::Task;
use skep_core::principal::Principal;
use skep_core::redact::Redactor;
use skep_core::{Result, scan};
use skep_engine::ledger::Stored;
use skep_fleet::Row;
use skep_fleet::lane::{FindingRow, MissionRow, TaskRow};
use skep_fleet::value::{Directive, Id, MicroUsd, Name, Word};

pub struct Profile {
    /// Every name that its repository went by, to match ceilings against.
    pub repo_names: BTreeSet<String>,
    pub repo: Option<Name>,
    pub principal: Option<Name>,
    pub person: Option<Name>,
    pub model: Option<Name>,
    /// By each task's label.
    pub task_models: BTreeMap<String, Option<Name>>,
    pub task_runners: BTreeMap<String, Option<Word>>,
    /// The operator's egress rules.
    pub rules: Vec<Rule>,
    /// For the lanes `missions`, `tasks` and `findings`.
    pub rows: Vec<Row>,
}

impl Profile {
    pub fn read(id: &str, stored: &Stored, started_by: &Principal, with_directive: bool) -> Result<Self> {
        let mission = skep_engine::mission::store::rows::parse(id, stored)?;
        let plan = &mission.plan;
        let grant = mission.plan.authority.grant();
        let id = Id::new(id);
        let repo = plan.repo_name().and_then(Name::from_operator);
        let principal = Name::from_operator(&started_by.without_email());
        let person = Name::from_operator(&started_by.person());
        let model = plan.model.as_deref().and_then(Name::from_operator);
        let in_tasks =
            |count: fn(&Task) -> u32| Some(mission.tasks.iter().map(|task| count(task)).map(u64::from).sum());
        let changed = mission.change_totals();
        let refused = mission.tally.hosts.values().filter(|used| used.connections == 0);
        let is_operators = plan.gate_terms.is_none();
        // The secrets that the brain knew were taken out at admission. This finds others by their form.
        let directive =
            (with_directive && is_operators).then(|| scan::mask(&Redactor::default(), &plan.directive));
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
            files_changed: Some(changed.files),
            lines_added: Some(changed.added),
            lines_removed: Some(changed.removed),
            hosts_refused: Some(refused.count() as u64),
            base: Id::new(&plan.base),
            commit: mission.delivered.as_ref().and_then(|signed| Id::new(&signed.commit)),
            pull_request: mission.pull.as_ref().map(|pull| pull.number),
            directive: directive.as_deref().and_then(Directive::from_operator),
            person: person.clone(),
        };
        let model_of = |task: &Task| task.plan.worker.model.as_deref().and_then(Name::from_operator);
        let findings = mission.findings.iter().zip(1..).map(|(finding, number)| FindingRow {
            mission: id.clone(),
            finding: Some(number),
            task: Name::from_operator(&mission.tasks[finding.first].plan.label),
            repo: repo.clone(),
            model: model_of(&mission.tasks[finding.first]),
            time: Some(finding.time),
            severity: Word::new(finding.report.severity.name()),
            status: Word::new(if finding.closed.is_some() { "closed" } else { "open" }),
        });
        let task_models =
            mission.tasks.iter().map(|task| (task.plan.label.clone(), model_of(task))).collect();
        let tasks = mission.tasks.iter().map(|task| TaskRow {
            mission: id.clone(),
            task: Name::from_operator(&task.plan.label),
            repo: repo.clone(),
            runner: Word::new(&task.plan.worker.runner),
            model: model_of(task),
            role: Name::from_operator(&task.plan.worker.role),
            conflicts: Some(task.conflicts.into()),
            status: Word::new(task.status.name()),
            attempts: Some(task.attempts.into()),
            failures: Some(task.failures.len() as u64),
            checks_run: Some(task.checks_run.into()),
            checks_failed: Some(task.checks_failed.into()),
        });
        let rows = tasks.map(Row::from).chain(findings.map(Row::from)).chain([whole.into()]).collect();
        let rules = grant.all_hosts().into_iter();
        Ok(Self {
            repo_names: plan.repo_names.iter().cloned().collect(),
            repo,
            principal,
            person,
            model,
            task_models,
            task_runners: mission
                .tasks
                .iter()
                .map(|it| (it.plan.label.clone(), Word::new(&it.plan.worker.runner)))
                .collect(),
            rules: rules.collect(),
            rows,
        })
    }
}
