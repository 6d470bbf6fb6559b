//! All that a gate says.

use skep_core::mission::review::decision_command;
use skep_engine::mission::view::Glance;
use skep_gates::Message;
use skep_proto::v1::{self, Question};

use super::decide::has_ended;

fn message(headline: String, body: impl IntoIterator<Item = String>) -> Message {
    Message { headline, body: body.into_iter().collect::<Vec<_>>().join("\n\n"), link: None }
}

fn state(view: &v1::Mission) -> &'static str {
    match view.status.as_str() {
        status if !has_ended(status) && !view.questions.is_empty() => "waits for an answer",
        "queued" => "is queued",
        "running" if !view.calls.is_empty() => "waits for the operator to approve a tool call",
        "running" => "is running",
        "paused" => "is paused",
        "awaiting_review" => "waits for the operator's approval",
        "succeeded" => "succeeded",
        "no_changes" => "ended with no changes",
        "cancelled" => "was cancelled",
        _ => "failed",
    }
}

/// Of a guarded mission it tells nothing that a bee could have chosen: a stranger would read it.
pub fn progress(Glance { view, guarded, .. }: &Glance) -> Message {
    let id = &view.id;
    let status = view.status.as_str();
    let mut body = Vec::new();
    let open = |text: &Option<String>| text.clone().filter(|_| !guarded);
    match status {
        "running" => {
            let done =
                view.tasks.iter().filter(|task| has_ended(&task.status) || task.status == "skipped").count();
            body.extend(
                (view.tasks.len() > 1).then(|| format!("{done} of {} tasks have ended.", view.tasks.len())),
            );
            body.extend(open(&view.phase).map(|phase| format!("Now: {phase}")));
        }
        "awaiting_review" => {
            let command = decision_command("approve", view);
            body.push(format!("Nothing is published until the operator has read it and run: {command}"));
        }
        "succeeded" => {
            let checks = match view.checks.len() {
                _ if !view.checked => "No check was run on it.".to_owned(),
                0 | 1 => "Its check passed.".to_owned(),
                all => format!("All {all} checks passed."),
            };
            let branch = view.branch.as_ref().filter(|_| view.pr_url.is_none());
            body.push(
                branch.map(|it| format!("The result is on the branch {it}. ")).unwrap_or_default() + &checks,
            );
        }
        "cancelled" => {}
        _ => body.extend(
            open(&view.reason).map(|why| why.split("\nhint: ").next().unwrap_or_default().to_owned()),
        ),
    }
    if ["succeeded", "no_changes"].contains(&status) {
        body.extend(
            open(&view.summary).map(|summary| format!("The agent's summary (unverified):\n{summary}")),
        );
    }
    Message { link: view.pr_url.clone(), ..message(format!("Mission {id} {}.", state(view)), body) }
}

pub fn question(mission: &str, question: &Question) -> Message {
    message(
        format!("Mission {mission} asks a question. Your next reply here is the answer."),
        [question.text.clone()],
    )
}

pub fn held(Glance { view, .. }: &Glance) -> Message {
    message(format!("Noted. Mission {} {}, and this comes next.", view.id, state(view)), [])
}

pub fn refusal(why: &str) -> Message {
    message("Nothing was done.".to_owned(), [format!("The reason: {why}")])
}

/// For the context of a new mission in the thread of an earlier one.
pub fn recap(earlier: &v1::Mission) -> String {
    let cut = |text: &str| skep_core::wording::cut(text, 8 * 1024).into_owned();
    let outcome = earlier.reason.iter().chain(&earlier.summary).map(|text| format!("\n{}", cut(text)));
    let state = state(earlier);
    let asked = cut(&earlier.directive);
    format!("\n\nAn earlier mission here was asked:\n{asked}\n\nIt {state}.{}", outcome.collect::<String>())
}
