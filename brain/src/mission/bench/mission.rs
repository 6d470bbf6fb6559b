//! The benches of a mission, whose lines go to its log and its ledger.

use std::path::Path;

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use skep_core::Result;
use skep_core::authority::Authority;
use skep_core::terminal::inert_line;
use skep_core::untrusted::Untrusted;
use skep_proto::v1::{Output, ServiceNeed};
use tokio::sync::mpsc;

use super::{Bench, Host, Line, Purpose, User, judge};
use crate::jail;
use crate::mission::capture::Capture;
use crate::mission::drive::Drive;
use crate::mission::driver::BRAIN;
use crate::mission::event::{Event, Fact, Outcome};
use crate::mission::outfit::{Outfit, Step};
use crate::mission::services::Company;
use crate::mission::state::{CheckResult, Plan};

impl Drive {
    /// See [`Bench::prepare`].
    pub(in crate::mission) async fn bench(
        &self,
        commit: &str,
        user: User,
    ) -> Result<(Bench<'_>, Option<CheckResult>)> {
        Bench::prepare(self, commit, user).await
    }

    pub(in crate::mission) async fn check(&self, task: usize, commit: String) -> Result<Outcome> {
        Ok(Outcome::Checked { results: judge(self, &commit, self.mission.checks_of(task)).await?, commit })
    }

    /// Every check runs, since one may need what another has built.
    pub(in crate::mission) async fn check_base(&self) -> Result<Event> {
        let plan = &self.mission.plan;
        Ok(Event::BaseChecked { results: judge(self, &plan.base, &plan.checks).await? })
    }
}

#[async_trait]
impl Host for Drive {
    fn plan(&self) -> &Plan {
        &self.mission.plan
    }

    fn outfit(&self) -> &Outfit {
        &self.outfit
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
        self.show_phase(what);
    }

    async fn tell(&self, text: &str) -> Result<()> {
        self.capture("log", text)?.finish().map(drop)
    }

    async fn record(&self, fact: Fact) -> Result<()> {
        self.witness(BRAIN.to_owned(), || ()).record(fact).await
    }

    /// No attempt can mend a tool that the line itself names and the jail lacks.
    async fn lacks(&self, tool: &str) -> Result<()> {
        Err(jail::missing_tool(tool))
    }

    async fn run_line(&self, bench: &Bench<'_>, line: Line<'_>) -> Result<(i32, Untrusted)> {
        let purpose = line.purpose.name();
        let on_base = if self.task.is_none() { " on the base commit" } else { "" };
        let cached = bench.scratch.seed().map(|seed| format!(", cached from {seed:.12}")).unwrap_or_default();
        let phase = format!("{purpose}{on_base}{cached}: {}", inert_line(line.text, 200));
        let mut capture = self.begin_phase(&phase)?;
        let company = match line.purpose {
            Purpose::Setup => Company::default(),
            Purpose::Check => self.company(&phase, ServiceNeed::Throughout, ())?,
        };
        let (output, mut printed) = mpsc::channel::<Output>(4);
        let step = Step {
            purpose,
            authority: line.authority,
            launch: line.launch,
            scratch: &bench.scratch,
            objects: Some(&self.objects),
            read_only: &bench.read_only,
            input: stream::empty().boxed(),
            output,
            changes: None,
            gateway: None,
            tools: None,
            witness: self.witness(format!("bee:{}/{purpose}", self.mission.id), || ()),
        };
        let listen = async {
            while let Some(Output { data, stderr }) = printed.recv().await {
                self.show_output(&capture.push(&data, stderr));
            }
        };
        let (ended, ()) = tokio::join!(self.outfit.run_with(company, None, step, &self.stop), listen);
        if let Some(fault) = ended.as_ref().ok().and_then(|(_, faults)| faults.fatal.as_ref()) {
            capture.push(format!("\nskep: {fault}\n").as_bytes(), true);
        }
        let output = Capture::finish(capture);
        let (ended, _) = ended?;
        let output = output?;
        ended.trouble.map_or(Ok((ended.code, output)), Err)
    }
}
