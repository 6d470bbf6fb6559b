//! Prometheus metrics. Every label's value is a word from Skep's own source.
//!
//! The counters start at zero with the brain, and a scrape adds the ledger's events since the last one.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use prometheus::core::Collector;
use prometheus::{CounterVec, GaugeVec, HistogramOpts, HistogramVec, Opts, Registry, TextEncoder};
use skep_core::chain::{Event, EventKind};
use skep_core::error::Context;
use skep_core::home::Home;
use skep_core::{Result, blocking, lock};
use skep_engine::ledger::{READ, Snapshot};
use skep_engine::mission::run::Places;

use super::fields::{ENDED, OUTCOMES, PURPOSES, STATUSES};
use super::history;

const PREPARE: &str = "prepare the metrics";
const REQUEST_SECONDS: &[f64] = &[0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0];
const MISSION_SECONDS: &[f64] = &[1.0, 10.0, 60.0, 300.0, 900.0, 1800.0, 3600.0, 14_400.0, 86_400.0];
const UNLABELLED: &[&str] = &[];

#[derive(Clone)]
pub struct Telemetry(Arc<Metrics>);

struct Metrics {
    registry: Registry,
    /// The last event that the counters hold. A scrape keeps the lock until it has encoded them.
    counted: Mutex<u64>,
    /// The last event that each sink has, and whether its last write worked.
    sinks: Mutex<Vec<(u64, bool)>>,
    requests: CounterVec,
    request_seconds: HistogramVec,
    missions: GaugeVec,
    created: CounterVec,
    ended: CounterVec,
    mission_seconds: HistogramVec,
    bees: GaugeVec,
    attempts: CounterVec,
    checks: CounterVec,
    jails: CounterVec,
    model_requests: CounterVec,
    tokens: CounterVec,
    dollars: CounterVec,
    connections: CounterVec,
    bytes: CounterVec,
    events: GaugeVec,
    ledger_bytes: GaugeVec,
    sink_lag: GaugeVec,
    sink_up: GaugeVec,
}

struct Maker(Registry);

impl Maker {
    fn add<C: Collector + Clone + 'static>(&self, made: prometheus::Result<C>) -> Result<C> {
        made.and_then(|made| self.0.register(Box::new(made.clone())).map(|()| made)).context(PREPARE)
    }

    /// Each series is there from the start, so that a rate sees its first step.
    fn counter(&self, name: &str, help: &str, label: Option<(&str, &[&str])>) -> Result<CounterVec> {
        let (label, values) = label.unzip();
        let counter = self.add(CounterVec::new(Opts::new(name, help), label.as_slice()))?;
        match values {
            Some(values) => values.iter().for_each(|value| drop(counter.with_label_values(&[value]))),
            None => drop(counter.with_label_values(UNLABELLED)),
        }
        Ok(counter)
    }

    fn gauge(&self, name: &str, help: &str, labels: &[&str]) -> Result<GaugeVec> {
        self.add(GaugeVec::new(Opts::new(name, help), labels))
    }

    fn histogram(&self, name: &str, help: &str, label: &str, buckets: &[f64]) -> Result<HistogramVec> {
        self.add(HistogramVec::new(HistogramOpts::new(name, help).buckets(buckets.to_vec()), &[label]))
    }
}

impl Telemetry {
    pub(crate) fn new() -> Result<Self> {
        let new = Maker(Registry::new());
        let version = [env!("CARGO_PKG_VERSION")];
        new.gauge("skep_build_info", "The brain's version.", &["version"])?
            .with_label_values(&version)
            .set(1.0);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        new.gauge("skep_start_time_seconds", "When the brain started.", &[])?
            .with_label_values(UNLABELLED)
            .set(now);
        let requests = Opts::new("skep_requests_total", "Calls of the API, the dashboard's included.");
        let by = |label, values: &'static [&'static str]| Some((label, values));
        Ok(Self(Arc::new(Metrics {
            counted: Mutex::default(),
            sinks: Mutex::default(),
            requests: new.add(CounterVec::new(requests, &["route", "code"]))?,
            request_seconds: new.histogram(
                "skep_request_duration_seconds",
                "Time until a request's answer began.",
                "route",
                REQUEST_SECONDS,
            )?,
            missions: new.gauge("skep_missions", "Missions in the ledger.", &["status"])?,
            created: new.counter("skep_missions_created_total", "Missions created.", None)?,
            ended: new.counter("skep_missions_ended_total", "Missions that ended.", by("status", ENDED))?,
            mission_seconds: new.histogram(
                "skep_mission_duration_seconds",
                "Time from a mission's creation to its end.",
                "status",
                MISSION_SECONDS,
            )?,
            bees: new.gauge(
                "skep_bees",
                "Attempts and checks that have a place, or wait for one.",
                &["state"],
            )?,
            attempts: new.counter("skep_attempts_total", "Attempts that ended.", by("outcome", OUTCOMES))?,
            checks: new.counter(
                "skep_commits_checked_total",
                "Commits that were checked.",
                by("result", &["passed", "failed"]),
            )?,
            jails: new.counter("skep_jails_total", "Jails started.", by("purpose", PURPOSES))?,
            model_requests: new.counter(
                "skep_model_requests_total",
                "Requests to models.",
                by("result", &["ok", "failed", "refused"]),
            )?,
            tokens: new.counter(
                "skep_model_tokens_total",
                "Tokens used.",
                by("direction", &["input", "output"]),
            )?,
            dollars: new.counter(
                "skep_model_spend_dollars_total",
                "US dollars spent on models whose price is known.",
                None,
            )?,
            connections: new.counter(
                "skep_egress_connections_total",
                "Connections that jails asked for.",
                by("verdict", &["allowed", "refused"]),
            )?,
            bytes: new.counter(
                "skep_egress_bytes_total",
                "Bytes of connections that have closed.",
                by("direction", &["sent", "received"]),
            )?,
            events: new.gauge("skep_ledger_events", "Events in the ledger.", &[])?,
            ledger_bytes: new.gauge("skep_ledger_size_bytes", "The size of the ledger's database.", &[])?,
            sink_lag: new.gauge(
                "skep_sink_lag_events",
                "Ledger events that a sink has yet to read.",
                &["sink"],
            )?,
            sink_up: new.gauge(
                "skep_sink_up",
                "Whether a sink is open, and its last write worked.",
                &["sink"],
            )?,
            registry: new.0,
        })))
    }

    /// `route` names an RPC.
    pub(crate) fn count_request(&self, route: &'static str, code: tonic::Code, took: Duration) {
        self.0.requests.with_label_values(&[route, &format!("{code:?}")]).inc();
        self.0.request_seconds.with_label_values(&[route]).observe(took.as_secs_f64());
    }

    pub(super) fn count_from(&self, event: u64) {
        *lock(&self.0.counted) = event;
    }

    /// Gives its number.
    pub(super) fn add_sink(&self, written: u64) -> usize {
        let mut sinks = lock(&self.0.sinks);
        sinks.push((written, false));
        sinks.len() - 1
    }

    pub(super) fn set_sink(&self, number: usize, written: u64, is_up: bool) {
        lock(&self.0.sinks)[number] = (written, is_up);
    }
}

impl Metrics {
    fn count(&self, ledger: &Snapshot, event: &Event) -> Result<()> {
        if let Some(status) = history::stop(ledger, event)?.filter(|status| ENDED.contains(status)) {
            let seconds = history::milliseconds(ledger, event)?.unwrap_or_default() as f64 / 1e3;
            self.ended.with_label_values(&[status]).inc();
            self.mission_seconds.with_label_values(&[status]).observe(seconds);
        }
        let data = &event.data;
        let one = |counter: &CounterVec, value: &str| counter.with_label_values(&[value]).inc();
        let amount =
            |pointer: &str| data.pointer(pointer).and_then(|it| it.as_u64()).unwrap_or_default() as f64;
        let Some(kind) = event.known_kind() else { return Ok(()) };
        match kind {
            EventKind::MissionCreated => self.created.with_label_values(UNLABELLED).inc(),
            EventKind::CommitChecked => {
                one(&self.checks, if data["passed"] == true { "passed" } else { "failed" })
            }
            EventKind::JailStarting => {
                PURPOSES.iter().filter(|it| data["purpose"] == **it).for_each(|it| one(&self.jails, it))
            }
            EventKind::ModelRefused => one(&self.model_requests, "refused"),
            EventKind::ModelAnswered => {
                let is_ok = (200.0..300.0).contains(&amount("/http_status"));
                one(&self.model_requests, if is_ok { "ok" } else { "failed" });
                self.tokens.with_label_values(&["input"]).inc_by(amount("/usage/input_tokens"));
                self.tokens.with_label_values(&["output"]).inc_by(amount("/usage/output_tokens"));
                self.dollars.with_label_values(UNLABELLED).inc_by(amount("/usage/micro_usd") / 1e6);
            }
            EventKind::EgressOpened => one(&self.connections, "allowed"),
            EventKind::EgressRefused => one(&self.connections, "refused"),
            EventKind::EgressClosed => {
                self.bytes.with_label_values(&["sent"]).inc_by(amount("/sent_bytes"));
                self.bytes.with_label_values(&["received"]).inc_by(amount("/received_bytes"));
            }
            kind if kind.subject() == "attempt" => one(&self.attempts, kind.verb()),
            _ => {}
        }
        Ok(())
    }

    fn measure(&self, ledger: &Snapshot, last: u64) -> rusqlite::Result<()> {
        let mut with_status = ledger.db().prepare("SELECT count(*) FROM missions WHERE status = ?")?;
        for status in STATUSES {
            self.missions
                .with_label_values(&[status])
                .set(with_status.query_row([status], |row| row.get(0))?);
        }
        let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        self.ledger_bytes
            .with_label_values(UNLABELLED)
            .set(ledger.db().query_row(size, [], |row| row.get(0))?);
        self.events.with_label_values(UNLABELLED).set(last as f64);
        for ((written, is_up), number) in lock(&self.sinks).iter().zip(1..) {
            let sink = [u8::to_string(&number)];
            self.sink_lag.with_label_values(&sink).set(last.saturating_sub(*written) as f64);
            self.sink_up.with_label_values(&sink).set(u8::from(*is_up).into());
        }
        Ok(())
    }
}

impl Telemetry {
    /// In Prometheus's text format, version 0.0.4.
    pub async fn metrics(&self, home: &Home, places: &Places) -> Result<String> {
        let metrics = Arc::clone(&self.0);
        let home = home.clone();
        let (working, waiting) = places.census();
        blocking(move || {
            let mut counted = lock(&metrics.counted);
            let ledger = Snapshot::take(&home)?;
            let last = ledger.last_but(&[])?;
            ledger.events(&(*counted + 1..=last), |event| {
                metrics.count(&ledger, &event).map(|()| *counted = event.seq)
            })?;
            metrics.measure(&ledger, last).context(READ)?;
            metrics.bees.with_label_values(&["working"]).set(working as f64);
            metrics.bees.with_label_values(&["waiting"]).set(waiting as f64);
            TextEncoder::new().encode_to_string(&metrics.registry.gather()).context("write the metrics")
        })
        .await
    }
}
