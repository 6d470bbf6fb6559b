//! Works the outbox off. A progress message is derived from its mission, so none is lost or repeated.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use skep_core::chain::digest;
use skep_core::mission::status::ShownStatus;
use skep_core::terminal::{inert, inert_line};
use skep_core::wording::cut;
use skep_core::{Error, Result, scan};
use skep_engine::mission::view::GateView;
use skep_gates::{Fault, GateResult, Message};
use skep_proto::v1::Question;

use super::dispatch::TICK;
use super::open_gate::{OpenGate, backoff};
use super::outbox::{self, Post};
use super::words;

/// While a message's headline stays the same, it is edited no more often.
const EDIT_PACE: Duration = Duration::from_secs(10);
const LOOK_PACE: Duration = Duration::from_secs(1);
const CALL_PATIENCE: Duration = Duration::from_mins(3);
const GIVING_UP: Duration = Duration::from_hours(24);
/// No service shows more.
const MAX_BODY_BYTES: usize = 64 * 1024;

/// What is known of a post while it is due.
#[derive(Default)]
struct Tries {
    /// When it was last sent, and its headline then.
    sent: Option<(Instant, String)>,
    faults: u32,
    /// Since when it fails, and when it is tried next.
    failing: Option<(Instant, Instant)>,
}

impl OpenGate {
    pub(super) async fn deliver(&self) {
        let mut tries = HashMap::<i64, Tries>::new();
        let mut growth = self.gates.instance.ledger.growth();
        loop {
            let due = self
                .transact(|entry, gate| outbox::due(entry, gate))
                .await
                .inspect_err(|it| self.complain(it));
            let is_idle = due.as_ref().is_ok_and(Vec::is_empty);
            let due = due.unwrap_or_default();
            tries.retain(|number, _| due.iter().any(|post| post.number == *number));
            self.monitor.health().unsent = tries.values().filter(|it| it.failing.is_some()).count();
            for post in due {
                let tries = tries.entry(post.number).or_default();
                if tries.failing.is_none_or(|(_, next)| next <= Instant::now())
                    && let Err(fault) = self.bring_up_to_date(&post, tries).await
                {
                    self.weather(&post, tries, fault).await;
                }
            }
            tokio::select! {
                () = self.monitor.posted.notified() => {}
                _ = async { tokio::time::sleep(TICK).await; growth.changed().await }, if is_idle => {}
                () = tokio::time::sleep(LOOK_PACE), if !is_idle => {}
            }
        }
    }

    async fn bring_up_to_date(&self, post: &Post, tries: &mut Tries) -> GateResult<()> {
        let (message, is_last) = match (&post.mission, &post.message) {
            (Some(id), _) => {
                let mission = self.gates.views.for_gate(id).await?;
                self.put_question(&post.thread, &mission).await?;
                (Some(words::progress(&mission)), !mission.view.is_active())
            }
            (None, stored) => (stored.as_ref().and_then(|it| serde_json::from_str(it).ok()), true),
        };
        if let Some(message) = message.map(|it| self.dress(it)) {
            let shown = digest(message.plain());
            let is_early = |(when, headline): &(Instant, String)| {
                *headline == message.headline && when.elapsed() < EDIT_PACE
            };
            if post.shown.as_ref() != Some(&shown) && (is_last || !tries.sent.as_ref().is_some_and(is_early))
            {
                let slow = |_| Err(Error::failed("the service did not answer").into());
                tokio::time::timeout(CALL_PATIENCE, self.send(post, &message, shown))
                    .await
                    .unwrap_or_else(slow)?;
                tries.sent = Some((Instant::now(), message.headline));
                self.monitor.health().mute = None;
            }
        }
        tries.faults = 0;
        tries.failing = None;
        if is_last {
            self.settle(post).await?;
        }
        Ok(())
    }

    /// Redacted first and cut second, so that a cut can't leave half of a secret.
    fn dress(&self, Message { headline, body, link }: Message) -> Message {
        let clean = |text: &str| scan::mask(&self.redactor, &inert(text));
        let body = cut(&clean(&body), MAX_BODY_BYTES).into_owned();
        let headline = inert_line(clean(&headline), 200);
        let link = link.map(|it| inert_line(clean(&it), 1000));
        Message { headline, body, link }.cut(|message| self.gate.fits(message))
    }

    async fn send(&self, post: &Post, message: &Message, shown: String) -> GateResult<()> {
        let Post { number, key, thread, .. } = post;
        let number = *number;
        let mut known = post.id.clone();
        if known.is_none() && post.tried {
            known = self.gate.find(thread, key).await?;
            if let Some(id) = known.clone() {
                self.transact(move |entry, _| outbox::mark_shown(entry, number, &id, None)).await?;
            }
        }
        let id = match known {
            Some(id) => self.gate.edit(thread, &id, key, message).await.map(|()| id)?,
            None => {
                self.transact(move |entry, _| outbox::mark_tried(entry, number)).await?;
                self.gate.post(thread, key, message).await?
            }
        };
        Ok(self.transact(move |entry, _| outbox::mark_shown(entry, number, &id, Some(&shown))).await?)
    }

    async fn settle(&self, post: &Post) -> Result<()> {
        let number = post.number;
        let due = post.due;
        self.transact(move |entry, _| outbox::settle(entry, number, due)).await
    }

    async fn weather(&self, post: &Post, tries: &mut Tries, fault: Fault) {
        let why = format!("a message could not be sent: {}", self.line(&fault.error().message));
        if self.monitor.health().mute.replace(why.clone()).as_ref() != Some(&why) {
            self.complain(&Error::failed(why));
        }
        tries.faults += 1;
        let since = tries.failing.map_or_else(Instant::now, |(since, _)| since);
        let wait = backoff(&fault, tries.faults);
        tries.failing = Some((since, Instant::now() + wait));
        // A token that has lapsed is no reason to drop a result. A message that was deleted is.
        let is_hopeless = matches!(fault, Fault::Permanent(_)) && self.gate.check().await.is_ok();
        if is_hopeless || since.elapsed() > GIVING_UP {
            let _ = self.settle(post).await.inspect_err(|error| self.complain(error));
        } else if matches!(fault, Fault::RetryAfter(..)) {
            tokio::time::sleep(wait).await;
        }
    }

    /// The one question of the mission's that the thread is asked, so that a reply can't be taken for the answer
    /// to another. With it comes its message's key, unless that is in the outbox.
    pub(super) async fn question(
        &self,
        thread: &str,
        mission: &GateView,
    ) -> Result<Option<(Question, Option<String>)>> {
        let GateView { view, guarded, .. } = mission;
        if *guarded || view.questions.is_empty() || view.is_over() {
            return Ok(None);
        }
        let key = |it: &Question| self.question_key(thread, &view.id, it);
        let open: Vec<_> = view.questions.iter().map(|it| (it.clone(), key(it))).collect();
        self.transact(move |entry, _| {
            for (question, key) in &open {
                if outbox::has(entry, key)? {
                    return Ok(Some((question.clone(), None)));
                }
            }
            Ok(open.into_iter().next().map(|(question, key)| (question, Some(key))))
        })
        .await
    }

    /// The key of the message that asks a question.
    pub(super) fn question_key(&self, thread: &str, mission: &str, question: &Question) -> String {
        outbox::key(&self.monitor.key, &["question", thread, mission, &question.task, &question.text])
    }

    /// An edit notifies nobody, so a question gets a message of its own.
    async fn put_question(&self, thread: &str, mission: &GateView) -> Result<()> {
        let Some((question, Some(key))) = self.question(thread, mission).await? else { return Ok(()) };
        let thread = thread.to_owned();
        let message = words::question(&mission.view.id, &question);
        self.transact(move |entry, gate| outbox::say(entry, gate, &thread, &key, &message)).await?;
        self.monitor.posted.notify_one();
        Ok(())
    }
}
