//! Runs a mission's `setup` and checks, whose output goes to its log and its ledger.

use std::path::Path;

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use skep_core::Result;
use skep_core::authority::Authority;
use skep_core::mission::event::{Event, Fact};
use skep_core::mission::state::Plan;
use skep_core::principal::Principal;
use skep_core::purpose::Purpose;
use skep_core::terminal::inert_line;
use skep_core::untrusted::Untrusted;
use skep_proto::v1::{Output, ServiceNeed};
use tokio::sync::mpsc;

use crate::jail;
use crate::mission::jails::prepared::{Line, LineRunner, PreparedWorkspace, judge};
use crate::mission::jails::services::JailServices;
use crate::mission::jails::{JailContext, Step};
use crate::mission::job::Job;
use crate::mission::store::capture::Capture;

/// Every check runs, since one may need what another has built.
pub(crate) async fn check_base(job: &Job) -> Result<Event> {
    let plan = &job.mission.plan;
    Ok(Event::BaseChecked { results: judge(job, &plan.base, &plan.checks).await? })
}

/// The mission's services, logged under `phase`. `pause` is held while they start.
pub(crate) fn services_for<'a>(
    job: &'a Job,
    phase: &str,
    need: ServiceNeed,
    pause: impl Send + 'a,
) -> Result<JailServices<'a>> {
    let services = &job.mission.plan.services[..];
    if services.is_empty() {
        return Ok(JailServices::default());
    }
    let mut pause = Some(pause);
    let progress = move |line: Option<&str>| match line {
        Some(line) => job.progress().show_action(&format!("starting the service {line}")),
        None => {
            pause.take();
            job.progress().show_action("the services have started");
        }
    };
    let log = Some(job.progress().capture("services", phase)?);
    Ok(JailServices { services, need, log, progress: Some(Box::new(progress)), ..JailServices::default() })
}

#[async_trait]
impl LineRunner for Job {
    fn plan(&self) -> &Plan {
        &self.mission.plan
    }

    fn jail_context(&self) -> &JailContext {
        &self.jail_context
    }

    fn folder(&self) -> &Path {
        &self.folder
    }

    async fn current_authority(&self) -> Result<Authority> {
        self.authority().await
    }

    async fn stopped(&self) {
        self.stop.cancelled().await;
    }

    fn show_wait(&self, what: &str) {
        self.progress().show_phase(what);
    }

    async fn tell(&self, text: &str) -> Result<()> {
        self.progress().capture("log", text)?.finish().map(drop)
    }

    async fn record(&self, fact: Fact) -> Result<()> {
        self.recorder(Principal::Brain, || ()).record(fact).await
    }

    /// No attempt can mend a tool that the line itself names and the jail lacks.
    async fn lacks(&self, tool: &str) -> Result<()> {
        Err(jail::missing_tool(tool))
    }

    async fn run_line(&self, prepared: &PreparedWorkspace<'_>, line: Line<'_>) -> Result<(i32, Untrusted)> {
        let on_base = if self.task.is_none() { " on the base commit" } else { "" };
        run_line(self, prepared, line, Manner { aside: on_base, is_shown: true }, |_| ()).await
    }
}

/// How a line's run appears to people.
#[derive(Clone, Copy)]
pub(super) struct Manner {
    /// What follows "setup" or "check" in its heading.
    pub aside: &'static str,
    /// Whether watchers see it. It goes to the log in any case.
    pub is_shown: bool,
}

/// Runs one line in a jail. `hear` gets its output, inert and redacted.
pub(super) async fn run_line(
    job: &Job,
    prepared: &PreparedWorkspace<'_>,
    line: Line<'_>,
    Manner { aside, is_shown }: Manner,
    mut hear: impl FnMut(&[u8]) + Send,
) -> Result<(i32, Untrusted)> {
    let purpose = line.purpose;
    let cached = prepared.scratch.seed().map(|seed| format!(", cached from {seed:.12}")).unwrap_or_default();
    let phase = format!("{purpose}{aside}{cached}: {}", inert_line(line.text, 200));
    let mut capture =
        if is_shown { job.progress().begin_phase(&phase)? } else { job.progress().capture("log", &phase)? };
    let jail_services = match purpose {
        Purpose::Check => {
            let services = services_for(job, &phase, ServiceNeed::Throughout, ())?;
            JailServices { progress: services.progress.filter(|_| is_shown), ..services }
        }
        _ => JailServices::default(),
    };
    let (output, mut printed) = mpsc::channel::<Output>(4);
    let step = Step {
        purpose,
        authority: line.authority,
        launch: line.launch,
        scratch: &prepared.scratch,
        objects: Some(&job.objects),
        read_only: &prepared.read_only,
        input: stream::empty().boxed(),
        output,
        changes: None,
        gateway: None,
        tools: None,
        recorder: job
            .recorder(Principal::Bee { mission: job.mission.id.clone(), job: purpose.to_string() }, || ()),
    };
    let listen = async {
        while let Some(Output { data, stderr, .. }) = printed.recv().await {
            let text = capture.push(&data, stderr);
            hear(&text);
            if is_shown {
                job.progress().show_output(&text);
            }
        }
    };
    let (ended, ()) = tokio::join!(job.jail_context.run_with(jail_services, None, step, &job.stop), listen);
    if let Some(fault) = ended.as_ref().ok().and_then(|(_, faults)| faults.fatal.as_ref()) {
        capture.push(format!("\nskep: {fault}\n").as_bytes(), true);
    }
    let output = Capture::finish(capture);
    let (ended, _) = ended?;
    let output = output?;
    ended.trouble.map_or(Ok((ended.code, output)), Err)
}
