//! The form that starts a mission.

use std::collections::HashMap;
use std::str::FromStr;

use axum::extract::Form;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use skep_core::mission::file::milliseconds;
use skep_proto::v1::{Order, RunRequest, WhoAmIRequest};

use crate::layout::Page;
use crate::problem::{Answer, Problem};
use crate::visit::Visit;
use crate::words::typed;

/// The fields that are folded away until one has a value.
const FURTHER: &str =
    "runner model command base setup allow_setup allow protect tools attempts timeout max_usd max_tokens";

/// The fields as they were typed.
struct Draft(HashMap<String, String>);

impl Draft {
    fn raw(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    fn text(&self, name: &str) -> Option<String> {
        typed(self.raw(name))
    }

    fn lines(&self, name: &str) -> Vec<String> {
        self.raw(name).lines().filter_map(typed).collect()
    }

    fn words(&self, name: &str) -> Vec<String> {
        self.raw(name).split(|c: char| c == ',' || c.is_whitespace()).filter_map(typed).collect()
    }

    fn number<T: FromStr>(&self, name: &str, problem: &str) -> Answer<Option<T>> {
        self.text(name).map(|text| text.parse().map_err(|_| Problem::usage(problem))).transpose()
    }

    fn order(&self, shell: &str) -> Answer<Order> {
        let timeout = self.text("timeout").map(|text| milliseconds(&text)).transpose();
        let in_shell = |line| vec![shell.to_owned(), "-c".to_owned(), line];
        Ok(Order {
            directive: self.text("directive"),
            repo: self.text("repo"),
            base: self.text("base"),
            runner: self.text("runner"),
            model: self.text("model"),
            command: self.text("command").map(in_shell).unwrap_or_default(),
            setup: self.lines("setup"),
            checks: self.lines("checks"),
            protect: self.lines("protect"),
            allow: self.words("allow"),
            allow_setup: self.words("allow_setup"),
            tools: self.words("tools"),
            attempts: self.number("attempts", "attempts must be a whole number")?,
            timeout_ms: timeout.map_err(|cause| Problem::usage(format!("the time-out is wrong: {cause}")))?,
            max_tokens: self.number("max_tokens", "the most tokens must be a whole number")?,
            max_usd: self.number("max_usd", "the most dollars must be a number, such as 2.50")?,
            plan: self.0.contains_key("plan"),
            review: self.0.contains_key("review"),
            pr: self.0.contains_key("pr"),
            ..Order::default()
        })
    }

    fn line(&self, name: &str, label: &str, example: &str) -> Markup {
        html! {
            label.field {
                span { (label) }
                input name=(name) value=(self.raw(name)) placeholder=(example) spellcheck="false" autocapitalize="off";
            }
        }
    }

    fn area(&self, name: &str, label: &str, help: &str) -> Markup {
        html! {
            label.field {
                span { (label) }
                textarea.code name=(name) rows="2" spellcheck="false" autocapitalize="off" { (self.raw(name)) }
                small { (help) }
            }
        }
    }

    fn switch(&self, name: &str, label: &str, help: &str) -> Markup {
        html! {
            label.switch {
                input type="checkbox" name=(name) checked[self.0.contains_key(name)];
                span { b { (label) } small { (help) } }
            }
        }
    }

    fn further(&self, visit: &Visit) -> Markup {
        let agents = visit.dashboard.backend.agents();
        html! {
            div.fields {
                label.field {
                    span { "Runner" }
                    select name="runner" {
                        option value="" { "The first that is installed" }
                        @for runner in agents { option selected[self.raw("runner") == runner] { (runner) } }
                    }
                }
                (self.line("model", "Model", "PROVIDER/NAME"))
                (self.line("base", "Base", "A branch, tag or commit"))
                (self.line("tools", "Tools", "SERVER/NAME"))
                (self.line("allow", "Hosts that bees may reach", "HOST[:PORT] or a group"))
                (self.line("allow_setup", "Hosts for setup alone", "HOST[:PORT] or a group"))
                (self.area("setup", "Setup", "Shell lines that run first, one a line."))
                (self.area("protect", "Protected paths", "Globs that a bee may not change, one a line."))
                (self.line("attempts", "Attempts", ""))
                (self.line("timeout", "Time-out", "Such as 30m"))
                (self.line("max_usd", "Most dollars", ""))
                (self.line("max_tokens", "Most tokens", ""))
            }
            (self.area("command", "Command", "A shell script to run instead of an agent."))
        }
    }

    async fn show(&self, visit: &Visit, problem: Option<&Problem>) -> Response {
        // Whatever fails here, what was typed must come back.
        let whom = visit.team().who_am_i(WhoAmIRequest {}).await;
        let repos = whom.as_ref().map_or(&visit.session.whom.repos, |whom| &whom.get_ref().repos);
        let is_local = visit.session.proof.is_local();
        let repo = match (self.0.get("repo"), &repos[..]) {
            (Some(typed), _) => typed,
            (None, [only]) if !is_local => only,
            (None, _) => "",
        };
        let body = html! {
            section.narrow {
                h1 { "New mission" }
                @if let Some(problem) = problem { (problem.notice()) }
                form.card.padded method="post" action="/launch" {
                    (visit.csrf())
                    label.field {
                        span { "Directive" }
                        textarea name="directive" rows="4" autofocus placeholder="What should be done?" {
                            (self.raw("directive"))
                        }
                    }
                    label.field {
                        span { "Repository" }
                        input name="repo" list="repos" value=(repo) required[!is_local] spellcheck="false"
                            autocapitalize="off";
                        datalist #repos { @for repo in repos { option value=(repo) {} } }
                        small {
                            "A URL, or one that this brain is configured for."
                            @if is_local { " If empty, the one that " code { "skep ui" } " was run in." }
                        }
                    }
                    (self.area("checks", "Checks", "Shell lines that must pass on the result, one a line."))
                    div.switches {
                        (self.switch("review", "Review", "Hold the result for approval"))
                        (self.switch("plan", "Plan", "Split it into parallel tasks"))
                        (self.switch("pr", "Pull request", "Push it, and open one"))
                    }
                    details open[FURTHER.split(' ').any(|name| self.text(name).is_some())] {
                        summary { "Agent, hosts and limits" }
                        (self.further(visit))
                    }
                    div.actions {
                        button.primary { "Launch" }
                        span.muted.keys { "or " kbd { "Ctrl" } " " kbd { "Enter" } }
                    }
                }
            }
        };
        Page::new("New mission", "/", body).show(visit).await
    }
}

pub async fn page(visit: Visit) -> Response {
    Draft(HashMap::from([("review".to_owned(), String::new())])).show(&visit, None).await
}

pub async fn start(visit: Visit, Form(fields): Form<HashMap<String, String>>) -> Response {
    let draft = Draft(fields);
    let started = async {
        let request = RunRequest {
            order: Some(draft.order(visit.dashboard.backend.shell())?),
            ..RunRequest::default()
        };
        Answer::Ok(visit.brain().run(request).await?.into_inner())
    };
    match started.await {
        Ok(mission) => Redirect::to(&format!("/missions/{}", mission.id)).into_response(),
        Err(problem) => problem.with(draft.show(&visit, Some(&problem)).await),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_ends_blank_lines_and_spaces_make_no_difference() {
        let fields = [
            ("directive", " Fix it\r\nwell \r\n"),
            ("checks", "make\r\n\r\n make test \r\n"),
            ("allow", "a.example, b.example:8443 "),
            ("repo", "  "),
            ("timeout", " 2m"),
            ("review", "on"),
        ];
        let order = Draft(fields.map(|(name, value)| (name.to_owned(), value.to_owned())).into()).order("sh");
        let wanted = Order {
            directive: Some("Fix it\nwell".into()),
            checks: vec!["make".into(), "make test".into()],
            allow: vec!["a.example".into(), "b.example:8443".into()],
            timeout_ms: Some(120_000),
            review: true,
            ..Order::default()
        };
        assert_eq!(order.unwrap(), wanted);
    }
}
