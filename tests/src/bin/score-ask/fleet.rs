//! Writes the fleet of `tests/questions/fleet.toml` into a store, as its brains would have published it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use skep_fleet::bulletin::{Bulletin, Listed, Manifest};
use skep_fleet::lane::{ActionRow, FindingRow, MissionRow, TaskRow, UsageRow};
use skep_fleet::signed::{self, Domain};
use skep_fleet::store::{Item, Store};
use skep_fleet::value::{Directive, Id, MicroUsd, Name, Word};
use skep_fleet::{Identity, Row, segment};

const KILLED: u64 = 137;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fleet {
    prices: BTreeMap<String, [u64; 2]>,
    mission: Vec<Mission>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Mission {
    id: String,
    brain: String,
    repo: String,
    principal: String,
    directive: String,
    runner: String,
    model: Option<String>,
    status: String,
    created: Timestamp,
    /// Absent until it has ended.
    minutes: Option<u32>,
    #[serde(default)]
    changes: Changes,
    pull_request: Option<u64>,
    attempts: Vec<Attempt>,
    #[serde(default)]
    findings: Vec<Finding>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Changes {
    files: u64,
    added: u64,
    removed: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Attempt {
    task: String,
    /// In and out, of its one successful call to the model.
    tokens: Option<[u64; 2]>,
    /// Calls that got HTTP 429.
    #[serde(default)]
    throttled: u64,
    /// Connections that were refused, all to one host.
    #[serde(default)]
    refused: u64,
    /// A host, and the bytes sent and received.
    connection: Option<(String, u64, u64)>,
    end: End,
}

/// An attempt `Passed` or `Failed` its checks, or else never reached them.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum End {
    Passed,
    Failed,
    Killed,
    Interrupted,
    Unchanged,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Finding {
    task: String,
    severity: String,
    status: String,
}

#[tokio::main(flavor = "current_thread")]
pub async fn publish(folder: &Path) {
    let fleet: Fleet = toml::from_str(include_str!("../../../questions/fleet.toml")).expect("the fleet");
    let store = Store::folder(folder).expect("a store");
    let keys = tempfile::tempdir().expect("a folder");
    for brain in fleet.mission.iter().map(|mission| &mission.brain).collect::<BTreeSet<_>>() {
        let mut history = History::default();
        for mission in fleet.mission.iter().filter(|mission| mission.brain == *brain) {
            history.add(mission, mission.model.as_ref().and_then(|model| fleet.prices.get(model)).copied());
        }
        let identity = Identity::load_or_create(&keys.path().join(brain)).expect("an identity");
        let key = identity.public_key();
        let bytes = segment::write(&identity, &history.rows);
        let listed = Listed {
            digest: signed::digest(&bytes),
            bytes: bytes.len() as u64,
            rows: history.rows.len() as u64,
            last: history.events,
            until: history.clock,
        };
        store.put(&key, Item::Segment(&listed.digest), bytes).await.expect("a segment in the store");
        let content = Manifest { segments: vec![listed], ..Manifest::default() };
        let manifest = Bulletin { name: brain.clone(), number: 1, issued: Timestamp::now(), content };
        let signed = manifest.sign(&identity);
        store.put(&key, Item::Bulletin(Domain::Manifest), signed).await.expect("a manifest in the store");
    }
}

/// One brain's rows so far. Its events are a second apart.
#[derive(Default)]
struct History {
    rows: Vec<Row>,
    events: u64,
    clock: Timestamp,
}

impl History {
    fn add(&mut self, mission: &Mission, price: Option<[u64; 2]>) {
        let brain = mission.action();
        let after = |status| ActionRow { status: word(status), ..mission.action() };
        self.clock = mission.created;
        self.event(
            "mission.created",
            "ok",
            ActionRow { principal: name(&mission.principal), ..after("queued") },
        );
        self.event("mission.started", "ok", brain.clone());
        for (at, attempt) in mission.attempts.iter().enumerate() {
            let number = mission.attempts[..=at].iter().filter(|it| it.task == attempt.task).count() as u64;
            self.attempt(mission, attempt, number, price);
        }
        for (number, finding) in (1..).zip(&mission.findings) {
            self.rows.push(mission.finding(number, finding, self.clock).into());
        }
        self.clock = mission.ended().unwrap_or(self.clock);
        let last = match mission.status.as_str() {
            "succeeded" => Some(("mission.published", "ok")),
            "failed" => Some(("mission.failed", "failed")),
            "cancelled" => Some(("mission.cancelled", "ok")),
            _ => None,
        };
        if let Some((kind, result)) = last {
            self.event(kind, result, ActionRow { commit: mission.commit(), ..after(&mission.status) });
        }
        let tasks: BTreeSet<&str> = mission.attempts.iter().map(|attempt| attempt.task.as_str()).collect();
        self.rows.extend(tasks.into_iter().map(|task| Row::from(mission.task(task))));
        self.rows.push(mission.row(price).into());
    }

    fn attempt(&mut self, mission: &Mission, attempt: &Attempt, number: u64, price: Option<[u64; 2]>) {
        let jail =
            |bee: &str| ActionRow { principal: name(&mission.principal), bee: name(bee), ..mission.action() };
        let about = |row| ActionRow { task: name(&attempt.task), attempt: Some(number), ..row };
        let brain = about(mission.action());
        let bee = about(jail(&format!("{}/{number}", attempt.task)));
        self.event("jail.starting", "", bee.clone());
        (0..attempt.throttled).for_each(|_| self.call(&bee, 429, [0, 0], price));
        attempt.tokens.into_iter().for_each(|tokens| self.call(&bee, 200, tokens, price));
        let moved =
            |row, sent, received| ActionRow { sent_bytes: Some(sent), received_bytes: Some(received), ..row };
        (0..attempt.refused).for_each(|_| self.event("egress.refused", "refused", moved(bee.clone(), 0, 0)));
        if let Some((host, sent, received)) = &attempt.connection {
            let allowed = ActionRow { host: name(host), ..bee.clone() };
            self.event("egress.opened", "", allowed.clone());
            self.event("egress.closed", "ok", moved(allowed, *sent, *received));
        }
        if attempt.end == End::Interrupted {
            return self.event("attempt.interrupted", "cut", brain);
        }
        if attempt.end == End::Killed {
            self.event("jail.ended", "failed", ActionRow { exit_code: Some(KILLED), ..bee });
            return self.event("attempt.failed", "failed", brain);
        }
        self.event("jail.ended", "ok", ActionRow { exit_code: Some(0), ..bee });
        self.event("attempt.finished", "ok", brain);
        if attempt.end != End::Unchanged {
            let (result, exit_code) = if attempt.end == End::Passed { ("ok", 0) } else { ("failed", 1) };
            self.event("jail.starting", "", jail("check"));
            self.event("jail.ended", result, ActionRow { exit_code: Some(exit_code), ..jail("check") });
            self.event("commit.checked", result, mission.action());
        }
    }

    fn call(&mut self, bee: &ActionRow, http_status: u64, tokens: [u64; 2], price: Option<[u64; 2]>) {
        self.event("model.requested", "", bee.clone());
        let ActionRow { mission, repo, principal, task, model, .. } = bee.clone();
        let usage = UsageRow {
            seq: Some(self.events + 1),
            time: Some(self.clock),
            mission,
            repo,
            person: principal.clone(),
            principal,
            bee: bee.bee.clone(),
            task,
            model,
            input_tokens: Some(tokens[0]),
            output_tokens: Some(tokens[1]),
            usd: cost(tokens, price),
            estimated: Some(false),
            http_status: Some(http_status),
        };
        self.rows.push(usage.into());
        self.event("model.answered", if http_status == 200 { "ok" } else { "failed" }, bee.clone());
    }

    /// What only begins has an empty `result`.
    fn event(&mut self, kind: &str, result: &str, row: ActionRow) {
        self.events += 1;
        let seq = Some(self.events);
        let time = Some(self.clock);
        self.rows.push(ActionRow { seq, time, kind: word(kind), result: Word::new(result), ..row }.into());
        self.clock += SignedDuration::from_secs(1);
    }
}

impl Mission {
    fn ended(&self) -> Option<Timestamp> {
        self.minutes.map(|minutes| self.created + SignedDuration::from_mins(minutes.into()))
    }

    fn commit(&self) -> Option<Id> {
        Id::new(&signed::digest(self.id.as_bytes())[..40]).filter(|_| self.status == "succeeded")
    }

    /// What the brain does while this mission runs.
    fn action(&self) -> ActionRow {
        ActionRow {
            mission: Id::new(&self.id),
            repo: name(&self.repo),
            principal: name("brain"),
            model: self.model.as_deref().and_then(name),
            status: word("running"),
            ..ActionRow::default()
        }
    }

    fn row(&self, price: Option<[u64; 2]>) -> MissionRow {
        let ActionRow { mission, repo, model, .. } = self.action();
        let tokens = [0, 1].map(|way| self.attempts.iter().filter_map(|it| Some(it.tokens?[way])).sum());
        let ends: Vec<End> = self.attempts.iter().map(|attempt| attempt.end).collect();
        MissionRow {
            mission,
            repo,
            principal: name(&self.principal),
            person: name(&self.principal),
            runner: word(&self.runner),
            model,
            status: word(&self.status),
            checked: Some(ends.last() == Some(&End::Passed)),
            created: Some(self.created),
            ended: self.ended(),
            duration_ms: self.minutes.map(|minutes| u64::from(minutes) * 60_000),
            attempts: Some(ends.len() as u64),
            checks_run: count(&ends, &[End::Passed, End::Failed]),
            checks_failed: count(&ends, &[End::Failed]),
            input_tokens: Some(tokens[0]),
            output_tokens: Some(tokens[1]),
            usd: cost(tokens, price),
            files_changed: Some(self.changes.files),
            lines_added: Some(self.changes.added),
            lines_removed: Some(self.changes.removed),
            hosts_refused: Some(self.attempts.iter().any(|attempt| attempt.refused > 0).into()),
            base: Id::new(&signed::digest(self.repo.as_bytes())[..40]),
            commit: self.commit(),
            pull_request: self.pull_request,
            directive: Directive::from_operator(&self.directive),
        }
    }

    fn task(&self, id: &str) -> TaskRow {
        let ActionRow { mission, repo, model, .. } = self.action();
        let ends: Vec<End> = self.attempts.iter().filter(|it| it.task == id).map(|it| it.end).collect();
        TaskRow {
            mission,
            task: name(id),
            repo,
            runner: word(&self.runner),
            model,
            status: word(if ends.last() == Some(&End::Passed) { "succeeded" } else { &self.status }),
            attempts: Some(ends.len() as u64),
            failures: count(&ends, &[End::Failed, End::Killed]),
            checks_run: count(&ends, &[End::Passed, End::Failed]),
            checks_failed: count(&ends, &[End::Failed]),
            ..TaskRow::default()
        }
    }

    fn finding(&self, number: u64, finding: &Finding, time: Timestamp) -> FindingRow {
        let ActionRow { mission, repo, model, .. } = self.action();
        let task = name(&finding.task);
        let severity = word(&finding.severity);
        let status = word(&finding.status);
        FindingRow { mission, finding: Some(number), task, repo, model, time: Some(time), severity, status }
    }
}

fn count(ends: &[End], counted: &[End]) -> Option<u64> {
    Some(ends.iter().filter(|end| counted.contains(end)).count() as u64)
}

fn cost([input, output]: [u64; 2], price: Option<[u64; 2]>) -> Option<MicroUsd> {
    price.map(|[for_input, for_output]| MicroUsd(input * for_input + output * for_output))
}

fn name(text: &str) -> Option<Name> {
    Some(Name::from_operator(text).expect("a name"))
}

fn word(text: &str) -> Option<Word> {
    Some(Word::new(text).expect("a word"))
}
