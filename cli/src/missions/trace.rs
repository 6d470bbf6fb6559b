//! `skep trace`: what a mission's agents did, step by step, and the search for steps across missions.

use std::collections::HashSet;
use std::io::IsTerminal;

use console::style;
use serde_json::{Value, json};
use skep_core::home::Home;
use skep_core::terminal::{inert_line, revealed};
use skep_core::{Error, Result};
use skep_proto::v1::{Mission, Step, TraceRequest};

use crate::arguments::{LAST, Trace};
use crate::connect::{Remote, connect, look_up};
use crate::output::{self, DONE, Output, Shown, note};
use crate::report::{count, local_time, spend};
use crate::{newest, quote};

const DEFAULT_FOUND: u32 = 100;
const MAX_LINE_CHARS: usize = 160;
const MAX_SUBJECT_LINES: usize = 6;
const MAX_RESULT_LINES: usize = 3;
const MAX_NAMES: usize = 8;
const INDENT: &str = "     ";

pub async fn run(home: &Home, asked: Trace, output: Output) -> Result<u8> {
    let Trace { id, grep, step, task, follow, limit } = asked;
    let mut brain = connect(home).await?;
    let is_search = id.is_none() && grep.is_some() && task.is_none();
    let mission = match is_search {
        true => None,
        false => {
            let id = newest::resolve(&mut brain, id.unwrap_or_else(|| LAST.to_owned())).await?;
            Some(look_up(&mut brain, &id).await?)
        }
    };
    let is_watched = std::io::stdout().is_terminal() && step.is_none() && grep.is_none() && limit.is_none();
    let request = TraceRequest {
        id: mission.as_ref().map(|mission| mission.id.clone()),
        follow: !is_search && !output.json && (follow || is_watched),
        after: step.map(|step| step.saturating_sub(1)),
        limit: step.map(|_| 1).or(limit).or(is_search.then_some(DEFAULT_FOUND)),
        grep,
        task,
    };
    let mut stream = brain.trace(request.clone()).await.remote()?.into_inner();
    if let Some(mission) =
        mission.as_ref().filter(|_| !output.json && step.is_none() && request.grep.is_none())
    {
        let mut story = Story::begin(mission)?;
        while let Some(step) = stream.message().await.remote()? {
            story.add(&step)?;
        }
        return story.finish(&look_up(&mut brain, &mission.id).await?);
    }
    let mut steps = Vec::new();
    while let Some(step) = stream.message().await.remote()? {
        steps.push(step);
    }
    if let Some(number) = step.filter(|number| steps.first().is_none_or(|step| step.step != *number)) {
        let id = request.id();
        return Err(Error::usage(format!("mission {id} has no step {number}"))
            .hint(format!("`skep trace {id}` lists its steps")));
    }
    if is_search && limit.is_none() && steps.len() == DEFAULT_FOUND as usize {
        note(&format!("these are the newest {DEFAULT_FOUND}; for more, add --limit N"));
    }
    output.result(&Vec::from_iter(steps.iter().map(as_json)), || match (step, &steps[..]) {
        (Some(_), [only]) => whole(only),
        (_, []) => "No step has that in a command or a path.\n".to_owned(),
        _ => steps.iter().map(|step| found(step, request.grep())).collect(),
    })
}

/// The input is given as the object that it is.
fn as_json(step: &Step) -> Value {
    let mut value = json!(step);
    if let Some(input) = step.input.as_deref().and_then(|input| serde_json::from_str(input).ok()) {
        value["input"] = input;
    }
    value
}

/// One line with no hidden character, since a command can do what it does not seem to.
fn line(text: &str) -> String {
    inert_line(revealed(text), MAX_LINE_CHARS)
}

fn found(step: &Step, text: &str) -> String {
    let text = text.to_lowercase();
    let mut lines = step.subject.lines().chain(step.changed.iter().map(String::as_str));
    let hit = lines.find(|line| line.to_lowercase().contains(&text)).unwrap_or(&step.subject);
    let what = if step.subject.contains(hit) { line(&step.tool) } else { "changed".to_owned() };
    format!("{}  step {:<4} {}  {what}  {}\n", step.mission, step.step, local_time(&step.time), line(hit))
}

fn duration(step: &Step) -> String {
    step.duration_ms.map(|ms| format!(" after {:.1}s", ms as f64 / 1000.0)).unwrap_or_default()
}

fn whole(step: &Step) -> String {
    let Step { mission, step: number, task, attempt, model, input_tokens, output_tokens, outcome, .. } = step;
    let mut lines = vec![
        format!("step {number} of mission {mission}: {}, {outcome}{}", line(&step.tool), duration(step)),
        format!("task {task}, attempt {attempt}, {}", local_time(&step.time)),
        format!("{model}: {input_tokens} tokens in, {output_tokens} out"),
    ];
    lines.extend(step.parent.map(|parent| format!("by the subagent that step {parent} started")));
    let input = as_json(step)["input"].take();
    let fields = input
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, value)| (format!("input, {}", line(name)), value));
    let inputs = fields.chain(input.is_string().then(|| ("input".to_owned(), &input)));
    let inputs =
        inputs.map(|(lead, value)| (lead, value.as_str().map_or_else(|| value.to_string(), str::to_owned)));
    let said = step.said.clone().map(|said| ("the model said".to_owned(), said));
    let result =
        step.result.clone().map(|result| ("the result, as the agent reported it".to_owned(), result));
    for (lead, text) in said.into_iter().chain(inputs).chain(result) {
        lines.push(format!("{lead}:\n{}", quote::exact(&text).trim_end()));
    }
    lines.extend(step.hosts.iter().map(|host| format!("host: {}", line(host))));
    lines.extend(step.changed.iter().map(|path| format!("changed: {}", line(path))));
    if step.changed_count > 0 && !step.is_shape {
        lines.push(format!("next: skep diff {mission} --step {number}"));
    }
    lines.join("\n") + "\n"
}

/// Prints steps as they come.
struct Story {
    is_graph: bool,
    /// The task and the attempt of the last step.
    turn: (String, u32),
    seen: HashSet<u64>,
    last: u64,
    has_shapes: bool,
    has_results: bool,
}

fn print(lines: &[String]) -> Result<()> {
    output::write(Shown::styled(lines.iter().flat_map(|line| [line, "\n"]).collect()).as_str().as_bytes())
}

fn names(lead: &str, noun: &str, names: &[String], all: u64) -> Option<String> {
    let shown = Vec::from_iter(names.iter().take(MAX_NAMES).map(|name| line(name)));
    let words = match all.saturating_sub(shown.len() as u64) {
        0 if shown.is_empty() => return None,
        0 => shown.join(", "),
        _ if shown.is_empty() => count(all, noun),
        more => format!("{} and {more} more", shown.join(", ")),
    };
    Some(format!("{INDENT}  {} {words}", style(lead).yellow()))
}

impl Story {
    fn begin(mission: &Mission) -> Result<Self> {
        let name = mission.name.as_ref().unwrap_or(&mission.directive);
        print(&[format!("mission {}: {}", line(&mission.id), line(name))])?;
        let is_graph = mission.tasks.len() > 1;
        Ok(Self {
            is_graph,
            turn: Default::default(),
            seen: HashSet::new(),
            last: 0,
            has_shapes: false,
            has_results: false,
        })
    }

    fn add(&mut self, step: &Step) -> Result<()> {
        let mut lines = Vec::new();
        if self.seen.insert(step.step) {
            self.describe_call(step, &mut lines);
        } else if self.last != step.step {
            lines.push(format!("{:>4} has ended", step.step));
        }
        self.last = step.step;
        self.has_shapes |= step.is_shape;
        let result =
            Vec::from_iter(step.result.iter().flat_map(|it| it.lines()).filter(|it| !it.trim().is_empty()));
        self.has_results |= !result.is_empty();
        let (earlier, last) = result.split_at(result.len().saturating_sub(MAX_RESULT_LINES));
        lines.extend(
            (!earlier.is_empty())
                .then(|| format!("{INDENT}  │ … {}", count(earlier.len() as u64, "earlier line"))),
        );
        lines.extend(
            last.iter().map(|text| format!("{INDENT}  │ {}", style(inert_line(text, MAX_LINE_CHARS)).dim())),
        );
        if !["returned", "running"].contains(&&step.outcome[..]) {
            lines.push(format!("{INDENT}  {}{}", style(line(&step.outcome)).red(), duration(step)));
        }
        lines.extend(names("hosts", "host", &step.hosts, step.host_count));
        lines.extend(names("changed", "file", &step.changed, step.changed_count));
        print(&lines)
    }

    fn describe_call(&mut self, step: &Step, lines: &mut Vec<String>) {
        let turn = (step.task.clone(), step.attempt);
        if std::mem::replace(&mut self.turn, turn.clone()) != turn && (self.is_graph || step.attempt > 1) {
            lines.push(format!("\ntask {}, attempt {}", line(&step.task), step.attempt));
        }
        lines.push(String::new());
        lines.extend(
            step.said.iter().map(|said| format!("{INDENT}“{}”", style(inert_line(said, 400)).italic())),
        );
        let agent = step.parent.map(|parent| format!("subagent of {parent}: ")).unwrap_or_default();
        let mut subject = step.subject.lines();
        let first = line(subject.next().unwrap_or_default());
        lines.push(format!("{:>4} {agent}{}  {first}", step.step, style(line(&step.tool)).bold()));
        lines.extend(
            subject.by_ref().take(MAX_SUBJECT_LINES).map(|more| format!("{INDENT}  > {}", line(more))),
        );
        let rest = subject.count() as u64;
        lines.extend((rest > 0).then(|| format!("{INDENT}  > … {}", count(rest, "more line"))));
    }

    fn finish(self, mission: &Mission) -> Result<u8> {
        let id = line(&mission.id);
        let mut lines = vec![String::new()];
        if self.seen.is_empty() {
            lines.push(format!("No model has called a tool. `skep logs {id}` has what was printed."));
        }
        if let Some(summary) = mission.summary.as_ref().filter(|_| !self.seen.is_empty()) {
            lines.push("The agent's last words:".to_owned());
            lines.extend(quote::whole(summary).into_iter().chain([String::new()]));
        }
        let spend = spend(mission.usage).map(|spend| format!(", {spend}")).unwrap_or_default();
        lines.push(format!("{}: {}{spend}", line(&mission.status), count(self.seen.len() as u64, "step")));
        if self.has_shapes && mission.removed.iter().any(|it| it != "workspace") {
            lines.push("The steps' inputs and results have been removed.".to_owned());
        } else if self.has_shapes {
            lines.push(
                "The steps' inputs and results are for whoever asked for the mission, and for admins."
                    .to_owned(),
            );
        } else if self.has_results {
            lines.push(format!(
                "Results, after │, are the agent's own word. One step in full: skep trace {id} --step N"
            ));
        }
        print(&lines).map(|()| DONE)
    }
}
