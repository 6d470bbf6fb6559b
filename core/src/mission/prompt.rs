//! Writes a task's prompt. Only the operator's words, named files, vetted knowledge and a planner's or
//! parent's prompt instruct. The rest is fenced.

use super::finding::Finding;
use super::state::Mission;
use super::task::{Duty, Origin, Task};
use crate::untrusted::Untrusted;

/// How many earlier continuations a prompt recalls, and how much of each text.
const MAX_EARLIER: usize = 8;
const MAX_EARLIER_BYTES: usize = 16 * 1024;

/// `instructions` are the contents of the files that the task names, and `role` is its role's prompt.
pub fn write(
    mission: &Mission,
    task: &Task,
    instructions: Vec<String>,
    role: Option<String>,
    vetted: Option<String>,
) -> String {
    let mut parts = instructions;
    if task.continued_by.is_none() {
        // The latest continuation is part of the work that repairs, reviews and reworks serve.
        let latest = mission.continuations().rfind(|it| it.update.is_none()).filter(|it| !it.spared);
        parts.push(mission.plan.directive.clone());
        parts.extend(latest.and_then(|it| it.plan.prompt.clone()));
    }
    parts.extend(task.plan.prompt.clone());
    parts.extend(role.into_iter().chain(vetted));
    if !task.is_command() {
        parts.extend(surroundings(mission, task));
    }
    let thread = mission.plan.summoned.iter().map(|terms| &terms.context).filter(|it| !it.raw().is_empty());
    parts.extend(thread.map(|it| include_str!("prompt/thread.md").to_owned() + &it.fence("thread")));
    parts.extend(task.continued_by.is_some().then(|| earlier(mission, task)));
    parts.extend(errand(mission, task));
    parts.extend(
        task.review.iter().map(|it| include_str!("prompt/review.md").to_owned() + &it.fence("review")),
    );
    for (question, answer) in task.questions.iter().filter_map(|it| Some((&it.text, it.answer.as_ref()?))) {
        parts.push(format!(
            "You asked the operator this:\n{}The operator's answer: {answer}",
            question.fence("question")
        ));
    }
    if let Some(conflict) = task.conflict.as_ref().filter(|_| task.update.is_some()) {
        parts.push(include_str!("prompt/update.md").to_owned() + &conflict.shown.fence("conflict"));
    } else if let Some(conflict) = &task.conflict {
        let state = match task.built {
            Some(_) => "The checkout holds both. Resolve each conflict, and leave no conflict marker.",
            None => "The checkout holds that work, and none of yours.",
        };
        parts.push(
            include_str!("prompt/conflict.md").replace("{state}", state) + &conflict.shown.fence("conflict"),
        );
    }
    if let Some(feedback) = &task.feedback {
        parts.push(
            include_str!("prompt/again.md").replace("{head}", &task.from) + &feedback.fence("failed attempt"),
        );
    }
    if task.checkpoint.is_some() && !task.is_command() {
        parts.push(include_str!("prompt/resumed.md").to_owned());
    }
    let parts: Vec<&str> = parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty()).collect();
    parts.join("\n\n") + "\n"
}

/// What a continuation is told of the rounds before it.
fn earlier(mission: &Mission, task: &Task) -> String {
    let cut = |text: &str| crate::wording::cut(text, MAX_EARLIER_BYTES).into_owned();
    let rounds = mission.continuations().filter(|it| it.landed && !it.spared && it.plan.id != task.plan.id);
    let asked: Vec<&String> = rounds.filter_map(|it| it.plan.prompt.as_ref()).collect();
    let mut lines = vec![format!("First asked: {}", cut(&mission.purpose()))];
    let (left_out, latest) = asked.split_at(asked.len().saturating_sub(MAX_EARLIER));
    if !left_out.is_empty() {
        lines.push(format!("Requests left out here: {}", left_out.len()));
    }
    lines.extend(latest.iter().map(|it| format!("Then asked: {}", cut(it))));
    lines.extend(task.earlier_summary.iter().map(|it| format!("The last summary: {}", cut(it.raw()))));
    include_str!("prompt/continued.md").to_owned() + &Untrusted::new(lines.join("\n\n")).fence("earlier work")
}

/// What an agent needs to know of its jail and its mission.
fn surroundings(mission: &Mission, task: &Task) -> Vec<String> {
    let plan = &mission.plan;
    let setting = if task.plan.interactive {
        include_str!("prompt/session.md")
    } else {
        include_str!("prompt/agent.md")
    };
    let mut parts = vec![setting.to_owned()];
    let is_alone = mission.tasks.iter().all(|other| other.plan.id == task.plan.id || other.is_rival_of(task));
    match task.plan.crew.duty {
        Duty::Writes if is_alone || task.opens_round() => {
            parts.push(include_str!("prompt/writer.md").to_owned())
        }
        Duty::Writes => {
            parts.extend([include_str!("prompt/writer.md"), include_str!("prompt/part.md")].map(String::from))
        }
        Duty::Reviews => parts.push(format!("`git diff {}` shows the work so far.", plan.base)),
        Duty::Plans => {}
    }
    let criteria: String = plan.criteria.iter().map(|criterion| format!("\n- {}", criterion.text)).collect();
    parts.extend(
        (!criteria.is_empty()).then(|| format!("The finished work must meet these criteria:{criteria}")),
    );
    let services: Vec<String> = plan.services.iter().map(|service| service.command.clone()).collect();
    // A repository or a planner can supply any of these.
    let lists = [
        ("These services were started beside you, and start anew for each check:", "services", &services),
        ("Your own work must pass these commands:", "task checks", &task.plan.checks),
        ("The finished work is accepted if these commands pass on a fresh checkout:", "checks", &plan.checks),
        ("A change to a path that matches one of these is refused:", "protected paths", &plan.protect),
    ];
    for (lead, source, lines) in lists.into_iter().filter(|(.., lines)| !lines.is_empty()) {
        parts.push(format!("{lead}\n{}", Untrusted::new(lines.join("\n")).fence(source)));
    }
    parts
}

/// The job of a task that the brain ordered.
fn errand(mission: &Mission, task: &Task) -> Option<String> {
    let about = |finding: &Finding| {
        let criterion =
            finding.criterion.map(|it| format!("The criterion: {}", mission.plan.criteria[it].text));
        fenced(finding) + &criterion.unwrap_or_default()
    };
    match task.plan.origin {
        Origin::Repairs(it) => {
            Some(include_str!("prompt/repair.md").to_owned() + &about(&mission.findings[it]))
        }
        Origin::Verifies(it) => {
            Some(include_str!("prompt/verify.md").to_owned() + &about(&mission.findings[it]))
        }
        Origin::Accepts(it) => {
            Some(include_str!("prompt/accept.md").to_owned() + &mission.plan.criteria[it].text)
        }
        Origin::Operator | Origin::Planned | Origin::ChildOf(_) => None,
    }
}

fn fenced(Finding { report, rebuttal, .. }: &Finding) -> String {
    let line = report.line.map(|line| format!(", line {line}")).unwrap_or_default();
    let place = report.path.as_ref().map(|path| format!("In {}{line}\n", path.raw())).unwrap_or_default();
    let rebuttal =
        rebuttal.as_ref().map(|it| format!("\n\nAn earlier repair was found wanting:\n{}", it.raw()));
    let severity = report.severity.name();
    let title = report.title.raw();
    let evidence = report.evidence.raw();
    Untrusted::new(format!("{severity}: {title}\n{place}{evidence}{}", rebuttal.unwrap_or_default()))
        .fence("finding")
}
