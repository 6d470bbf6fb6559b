//! Deals with one trigger. Whatever it does to a mission is stored together with its own end.

use std::sync::Arc;
use std::time::Duration;

use skep_core::authority::Tier;
use skep_core::error::Kind;
use skep_core::mission::gate_terms::Summoned;
use skep_core::mission::review::Addressee;
use skep_core::terminal::inert;
use skep_core::{Error, Result, blocking};
use skep_engine::daily;
use skep_engine::invocation::{Summons, Surroundings};
use skep_engine::ledger::Entry;
use skep_engine::mission::view::Glance;
use skep_gates::{Fault, Message, Trigger};
use skep_proto::v1::{ContinueRequest, Order, Question, RunRequest};

use super::answering::{NOT_THIS_QUESTION, follows_question};
use super::claim::Claim;
use super::decide::{Asker, NO_MISSION, Step, Wish, decide};
use super::desk::{Desk, backoff};
use super::dispatch::admitted;
use super::errand::{self, Brief};
use super::queue::{self, Ending, Queued};
use super::{outbox, words};
use crate::auth::repos::Repos;
use crate::config::Config;
use crate::config::gate::GateConfig;
use crate::config::trust::Trust;

const MAX_TRIES: u32 = 5;

struct Case<'a> {
    desk: &'a Desk,
    queued: &'a Queued,
    trigger: Trigger,
    config: Arc<Config>,
    table: GateConfig,
    trust: Trust,
    principal: String,
}

/// What a trigger finds in its thread.
#[derive(Default)]
struct Scene {
    mission: Option<Glance>,
    is_on_pull: bool,
    /// Whether the thread's last trigger was left to a peer.
    is_peers: bool,
    question: Option<Question>,
}

impl Desk {
    /// After an error the trigger still waits.
    pub(super) async fn deal_with(&self, queued: &Queued, trigger: Trigger) -> Result<()> {
        let (config, table) = self.station.settings(&self.gates)?;
        let principal = table.principal(&trigger.sender);
        // The sender may have been taken off a list while the trigger waited.
        match table.trust(&trigger) {
            Ok(trust) => {
                Case { desk: self, queued, trigger, config: Arc::new(config), table, trust, principal }
                    .act()
                    .await
            }
            Err(why) => {
                self.conclude(queued, &principal, &trigger.id, Ending::Refused(self.line(&why)), None).await
            }
        }
    }
}

impl Case<'_> {
    async fn act(&self) -> Result<()> {
        let scene = self.scene().await?;
        let gates = &self.desk.gates;
        let asker = Asker {
            wish: Wish::of(&self.trigger),
            tier: self.trust.tier,
            is_requester: scene.mission.as_ref().is_some_and(|it| it.view.requester == self.principal),
            addressed: self.trigger.addressed,
            is_on_pull: scene.is_on_pull,
            was_held: self.queued.was_held,
            may_be_answer: scene.question.is_some(),
        };
        match (decide(asker, scene.mission.as_ref()), &scene.mission) {
            (Step::Refuse(NO_MISSION), _) if scene.is_peers => self.end(Ending::Done, None).await,
            (Step::Refuse(why), _) => self.refuse(why, why).await,
            (Step::Report, Some(mission)) => self.end(Ending::Done, Some(words::progress(mission))).await,
            (Step::Cancel, Some(Glance { view, .. })) => {
                // If it has ended meanwhile, the reply says how.
                let cancelled = gates.missions.clone().cancel(self.principal.clone(), view.id.clone()).await;
                let now = gates.views.glance(&view.id).await?;
                cancelled.map(drop).or_else(|error| now.view.ended.as_ref().map(drop).ok_or(error))?;
                self.end(Ending::Done, Some(words::progress(&now))).await
            }
            (Step::Hold, Some(mission)) => self.hold(mission).await,
            (Step::Answer, Some(mission)) if !self.follows_question(mission, &scene).await? => {
                self.refuse(NOT_THIS_QUESTION, NOT_THIS_QUESTION).await
            }
            (step @ (Step::Start | Step::Continue | Step::Answer), _) => self.try_to(step, &scene).await,
            _ => self.end(Ending::Done, None).await,
        }
    }

    async fn scene(&self) -> Result<Scene> {
        let desk = self.desk;
        let thread = self.queued.thread.clone();
        let (mut id, peer) = desk.transact(move |entry, gate| queue::owner_of(entry, gate, &thread)).await?;
        let mut scene = Scene { is_peers: peer.is_some(), ..Scene::default() };
        if let Some(pull) = self.trigger.pull {
            let gates = desk.gates.clone();
            let config = Arc::clone(&self.config);
            let table = self.table.clone();
            let keys = blocking(move || {
                let repo = table.order(&gates.instance, &config)?.repo.unwrap_or_default();
                Repos::new(&gates.instance.home, &config)?.keys_of_written(&repo)
            });
            let keys = keys.await?;
            let opener = desk.transact(move |entry, _| queue::mission_of_pull(entry, &keys, pull)).await?;
            scene.is_on_pull = opener.is_some();
            id = opener.or(id);
        }
        let Some(id) = id else { return Ok(scene) };
        let mission = desk.gates.views.glance(&id).await?;
        let is_plain_reply = self.trigger.adopted.is_none() && !self.trigger.text.raw().is_empty();
        if is_plain_reply && !self.queued.was_held {
            scene.question =
                desk.question(&self.queued.thread, &mission).await?.map(|(question, _)| question);
        }
        Ok(Scene { mission: Some(mission), ..scene })
    }

    async fn follows_question(&self, mission: &Glance, scene: &Scene) -> Result<bool> {
        let Some(question) = &scene.question else { return Ok(false) };
        let key = self.desk.question_key(&self.queued.thread, &mission.view.id, question);
        let number = self.queued.number;
        let trigger = self.trigger.clone();
        self.desk.transact(move |entry, gate| follows_question(entry, gate, number, &trigger, &key)).await
    }

    async fn hold(&self, mission: &Glance) -> Result<()> {
        let Queued { number, thread, .. } = self.queued.clone();
        let id = mission.view.id.clone();
        let trigger = self.trigger.id.clone();
        let reply = words::held(mission);
        let hold = self.desk.transact(move |entry, gate| {
            queue::hold(entry, number, &id)?;
            outbox::say(entry, gate, &thread, &outbox::key(gate, &["held", &trigger]), &reply)
        });
        hold.await?;
        if let Ok(brief) = self.brief().await {
            self.claim(&brief).take(&mission.view.id).await;
        }
        Ok(())
    }

    /// A failure that may pass leaves the trigger waiting, to be decided anew.
    async fn try_to(&self, step: Step, scene: &Scene) -> Result<()> {
        let number = self.queued.number;
        let tries = self.queued.tries + 1;
        if tries > MAX_TRIES {
            let why = format!("set aside: the brain stopped at it {MAX_TRIES} times");
            return self.refuse(&why, &why).await;
        }
        let brief = match self.brief().await {
            Ok(brief) => brief,
            Err(error) => return self.fail(&error).await,
        };
        let claim = self.claim(&brief);
        if step == Step::Start
            && let Some(peer) = claim.contest(scene.is_peers).await
        {
            return self.end(Ending::LeftTo(peer), None).await;
        }
        let done = admitted(async {
            self.desk.transact(move |entry, _| queue::count_try(entry, number)).await?;
            self.carry_out(step, scene, &brief, &claim).await
        });
        match done.await {
            Ok(mission) => {
                self.desk.station.posted.notify_one();
                claim.take(&mission).await;
            }
            Err(fault) if tries < MAX_TRIES && !matches!(fault, Fault::Permanent(_)) => {
                self.desk.complain(fault.error());
                tokio::time::sleep(backoff(&fault, 2 * tries).max(Duration::from_secs(1))).await;
            }
            Err(fault) => {
                self.fail(fault.error()).await?;
                claim.give_up().await;
            }
        }
        Ok(())
    }

    /// Gives the mission that it set to work.
    async fn carry_out(
        &self,
        step: Step,
        scene: &Scene,
        brief: &Brief,
        claim: &Claim<'_>,
    ) -> Result<String, Fault> {
        let gates = &self.desk.gates;
        let trigger = &self.trigger;
        let trust = self.trust;
        let weigh = |error: Error| {
            if error.kind == Kind::Failed { Fault::Transient(error) } else { Fault::Permanent(error) }
        };
        let number = self.queued.number;
        let mark_served =
            move |entry: &Entry<'_>, mission: &str, shows| queue::mark_served(entry, number, mission, shows);
        let mut summons = Summons { mark_served: Arc::new(mark_served), ceiling: None, terms: None };
        let mut around = Surroundings { principal: self.principal.clone(), ..brief.around.clone() };
        let earlier = scene.mission.as_ref().map(|it| &it.view);
        if let (Step::Answer, Some(mission), Some(question)) = (step, earlier, &scene.question) {
            let around = Surroundings { summons: Some(summons), ..around };
            let to = Addressee { task: None, question: Some(question.id.clone()) };
            let answered =
                gates.missions.clone().answer(mission.id.clone(), to, trigger.text.raw(), around).await;
            return Ok(answered.map_err(weigh)?.id);
        }

        let own_words = errand::directive(trigger, trust, None);
        let standing = brief.order.directive.as_deref();
        if self.table.has_senders() && own_words.is_empty() && (standing.is_none() || step == Step::Continue)
        {
            return Err(Fault::Permanent(Error::usage("the message does not say what to do")));
        }
        around.accounts = self.table.accounts(&trigger.sender, trust.tier);
        let accounts = around.accounts.clone();
        let room = self.desk.transact(move |entry, _| Ok(daily::require_room(entry, &accounts))).await?;
        room.map_err(|error| {
            Fault::Permanent(Error::usage(format!("{}; {}", error.message, skep_core::daily::RENEWAL)))
        })?;
        summons.ceiling =
            self.table.ceiling_of(trust.tier, &self.config, &brief.rehearsal.grant).map_err(weigh)?;
        let thread = if self.table.has_senders() { Some(self.thread().await?) } else { None };
        let around = |recap: &str| {
            let terms = thread.as_ref().map(|thread| Summoned {
                context: errand::context(trigger, trust, &format!("{thread}{recap}")),
                guarded: trust.is_guarded(),
            });
            Surroundings {
                summons: Some(Summons { terms, ..summons.clone() }),
                abandoned: Default::default(),
                ..around.clone()
            }
        };

        if let (Step::Continue, Some(mission)) = (step, earlier) {
            let request =
                ContinueRequest { id: mission.id.clone(), directive: Some(own_words), ..Default::default() };
            let Err(error) = gates.missions.continue_mission(around(""), request).await else {
                return Ok(mission.id.clone());
            };
            if gates.views.glance(&mission.id).await?.view.status != mission.status {
                return Err(Fault::Transient(error));
            }
            if self.queued.tries == 0 {
                return Err(Fault::Transient(error));
            }
            // Its pull request may have been merged. Whoever still calls on Skep in its thread wants a new one.
            if scene.is_on_pull || !trigger.addressed {
                return Err(Fault::Permanent(error));
            }
        }
        let dollars =
            summons.ceiling.as_ref().and_then(|it| it.allowance.micro_usd).map(|it| it as f64 / 1e6);
        let order = Order {
            directive: Some(errand::directive(trigger, trust, standing)).filter(|it| !it.is_empty()),
            subject: brief.order.subject.clone().or(Some(claim.of_work())),
            max_usd: dollars.or(brief.order.max_usd),
            ..brief.order.clone()
        };
        let around = around(&earlier.map(words::recap).unwrap_or_default());
        let request = RunRequest { order: Some(order), ..Default::default() };
        Ok(gates.missions.clone().start(around, request).await.map_err(weigh)?.id)
    }

    /// A thread that can't be read is done without, in the end.
    async fn thread(&self) -> Result<String, Fault> {
        match self.desk.gate.context(&self.trigger).await {
            Ok(thread) => Ok(self.desk.redactor.text(&inert(thread.raw()))),
            Err(fault) if matches!(fault, Fault::Permanent(_)) || self.queued.tries + 1 >= MAX_TRIES => {
                self.desk.complain(fault.error());
                Ok(String::new())
            }
            Err(fault) => Err(fault),
        }
    }

    async fn brief(&self) -> Result<Brief> {
        let gates = self.desk.gates.clone();
        let config = Arc::clone(&self.config);
        let table = self.table.clone();
        blocking(move || Brief::read(&gates.instance, &config, &table)).await
    }

    fn claim<'a>(&'a self, brief: &Brief) -> Claim<'a> {
        Claim::new(self.desk, &self.config, &self.table, &self.trigger, &brief.rehearsal.repo_names)
    }

    /// A stranger is not told how the brain is set up.
    async fn fail(&self, error: &Error) -> Result<()> {
        let told =
            if self.trust.tier > Tier::Untrusted { &error.message } else { "the operator can see why" };
        self.refuse(&error.message, told).await
    }

    async fn refuse(&self, why: &str, told: &str) -> Result<()> {
        let is_heard = self.trigger.addressed || self.trust.tier > Tier::Untrusted;
        let reply = is_heard.then(|| words::refusal(&self.desk.line(told)));
        self.end(Ending::Refused(self.desk.line(why)), reply).await
    }

    async fn end(&self, ending: Ending, reply: Option<Message>) -> Result<()> {
        let reply = reply.filter(|_| self.table.has_senders());
        self.desk.conclude(self.queued, &self.principal, &self.trigger.id, ending, reply).await
    }
}
