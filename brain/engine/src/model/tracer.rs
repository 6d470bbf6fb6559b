//! Tells whoever keeps an attempt's steps what passes the gateway. It does no slow work on a request's path.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use http::HeaderMap;
use skep_core::lock;
use skep_core::redact::Redactor;
use skep_core::step::both_ends;
use skep_proto::json::Json;
use tokio::sync::{mpsc, oneshot};

use super::calls::ToolCall;
use super::history::{self, ToolResult};
use super::meter::{Format, Meter};

/// So many calls wait for their results. With more, the oldest is given up.
pub const MAX_OPEN_CALLS: usize = 1024;
/// A reply's first call waits at most this long, from the request on, until the files are in a checkpoint.
/// A model takes longer than a checkpoint, so an agent does not wait at all.
pub const SETTLING_TIME: Duration = Duration::from_secs(1);
const MAX_CONVERSATIONS: usize = 10_000;
const MAX_OPENING_BYTES: usize = 64 * 1024;

/// A request is about to leave, so the agent has done what the last reply told it to.
pub struct Asked {
    pub conversation: u64,
    /// What the user said first, if the conversation is new.
    pub opening: Option<String>,
    pub results: Vec<ToolResult>,
    pub time: Instant,
}

/// A reply has asked for tools.
pub struct Called {
    pub conversation: u64,
    pub calls: Vec<ToolCall>,
    pub said: String,
    pub model: String,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// When the first of them began to reach the bee.
    pub time: Instant,
    /// It knows any key that a command has printed since the attempt began.
    pub redactor: Redactor,
}

pub enum Happening {
    /// The sender is dropped once the files are in a checkpoint.
    Asked(Asked, oneshot::Sender<()>),
    Called(Called),
    /// The jail has reached this host, or tried to.
    Host(String, Instant),
    /// The jail has gone.
    Ended,
}

#[derive(Default)]
struct Known {
    /// Each call's id and, where that does not tell it from others, its conversation.
    awaited: VecDeque<(String, Option<u64>)>,
    conversations: HashSet<u64>,
}

#[derive(Clone)]
pub struct Tracer {
    happenings: mpsc::UnboundedSender<Happening>,
    known: Arc<Mutex<Known>>,
}

impl Tracer {
    /// The gateway's pace and its limits on a body bound what can wait in the queue.
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Happening>) {
        let (happenings, receiver) = mpsc::unbounded_channel();
        (Self { happenings, known: Arc::default() }, receiver)
    }

    pub fn tell(&self, happening: Happening) {
        let _ = self.happenings.send(happening);
    }

    pub fn awaits_result(&self) -> bool {
        !lock(&self.known).awaited.is_empty()
    }

    pub(super) fn read(&self, format: Format, request: &Json, headers: &HeaderMap) -> Asked {
        let conversation = history::conversation(request, headers);
        let known = lock(&self.known);
        let is_new = !known.conversations.contains(&conversation);
        let own = known.awaited.iter().filter(|(_, its)| its.is_none_or(|its| its == conversation));
        let awaited = own.map(|(id, _)| id.clone()).collect();
        drop(known);
        let opening = || both_ends(&Vec::from_iter(history::opening(request)).join("\n"), MAX_OPENING_BYTES);
        let results = history::results(format, request, awaited);
        Asked { conversation, opening: is_new.then(opening), results, time: Instant::now() }
    }

    /// For a request that is on the record.
    pub(super) fn begin(&self, format: Format, asked: Asked, model: String) -> Exchange {
        let conversation = asked.conversation;
        let mut known = lock(&self.known);
        if known.conversations.len() < MAX_CONVERSATIONS {
            known.conversations.insert(conversation);
        }
        for result in &asked.results {
            let is_its = |(id, its): &(String, Option<u64>)| {
                *id == result.id && its.is_none_or(|its| its == conversation)
            };
            let place = known.awaited.iter().rposition(is_its);
            place.and_then(|place| known.awaited.remove(place));
        }
        let (settling, settled) = oneshot::channel();
        self.tell(Happening::Asked(asked, settling));
        Exchange {
            tracer: self.clone(),
            conversation,
            has_ids: format != Format::Gemini,
            model,
            settled: Some((settled, Instant::now() + SETTLING_TIME)),
            first_call: None,
            redactor: Redactor::default(),
        }
    }
}

/// One request, until its reply has ended.
pub struct Exchange {
    tracer: Tracer,
    conversation: u64,
    has_ids: bool,
    model: String,
    settled: Option<(oneshot::Receiver<()>, Instant)>,
    first_call: Option<Instant>,
    pub redactor: Redactor,
}

impl Exchange {
    /// Call before a piece of the reply goes to the bee. What the agent does next must not count for its last step.
    pub(super) async fn before_passing(&mut self, meter: &mut Meter) {
        if meter.calls.has_begun
            && let Some((settled, deadline)) = self.settled.take()
        {
            let _ = tokio::time::timeout_at(deadline.into(), settled).await;
            self.first_call = Some(Instant::now());
        }
        if meter.reading().ended {
            self.report(meter);
        }
    }

    /// Passes on the calls that have not been passed on yet.
    pub(super) fn report(&mut self, meter: &mut Meter) {
        let (calls, said) = meter.calls.take();
        if calls.is_empty() {
            return;
        }
        let mut known = lock(&self.tracer.known);
        let conversation = self.conversation;
        known
            .awaited
            .extend(calls.iter().map(|call| (call.id.clone(), (!self.has_ids).then_some(conversation))));
        let excess = known.awaited.len().saturating_sub(MAX_OPEN_CALLS);
        known.awaited.drain(..excess);
        let tokens = meter.reading().tokens;
        self.tracer.tell(Happening::Called(Called {
            conversation,
            calls,
            said,
            model: self.model.clone(),
            input_tokens: tokens.input,
            output_tokens: tokens.output,
            time: self.first_call.unwrap_or_else(Instant::now),
            redactor: self.redactor.clone(),
        }));
    }
}
