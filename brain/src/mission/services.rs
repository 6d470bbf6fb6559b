//! Services: programs that run in the jail beside a runner, a check or a tried command.

mod account;

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de};
use skep_core::{Error, Result};
use skep_proto::v1::{self, ServiceNeed, ServiceNews, ServiceOrder};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use self::account::Account;
pub use self::account::Faults;
use super::capture::Capture;
use super::drive::Drive;
use super::outfit::{Outfit, Step};
use super::session::Window;
use super::{file, order};
use crate::jail::link::Visitors;
use crate::jail::{self, Ended};

const MAX_SERVICES: usize = 16;
const DEFAULT_TIMEOUT_MS: u64 = 60 * 1000;
const MAX_TIMEOUT_MS: u64 = 3600 * 1000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Service {
    pub command: String,
    pub ready: Option<String>,
    /// For getting ready.
    pub timeout_ms: u64,
}

/// A service as a TOML file has it: a shell line, or a table.
#[derive(Clone)]
pub struct Written(pub ServiceOrder);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    command: String,
    ready: Option<String>,
    #[serde(alias = "ready_timeout", alias = "ready-timeout")]
    timeout: Option<String>,
}

struct LineOrTable;

impl<'de> de::Visitor<'de> for LineOrTable {
    type Value = ServiceOrder;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a shell line, or a table with `command` and `ready`")
    }

    fn visit_str<E: de::Error>(self, line: &str) -> Result<ServiceOrder, E> {
        Ok(ServiceOrder { command: line.to_owned(), ..ServiceOrder::default() })
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<ServiceOrder, A::Error> {
        let Table { command, ready, timeout } =
            Table::deserialize(de::value::MapAccessDeserializer::new(map))?;
        let timeout_ms = timeout.as_deref().map(file::milliseconds).transpose().map_err(de::Error::custom)?;
        Ok(ServiceOrder { command, ready, timeout_ms })
    }
}

impl<'de> Deserialize<'de> for Written {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(LineOrTable).map(Self)
    }
}

fn validated(name: &str, each: &[ServiceOrder]) -> Result<Vec<Service>> {
    if each.len() > MAX_SERVICES {
        return Err(Error::usage(format!("{name} takes up to {MAX_SERVICES} entries")));
    }
    let lines = each.iter().flat_map(|it| [&it.command].into_iter().chain(&it.ready));
    order::validate_list(name, &lines.cloned().collect::<Vec<_>>())?;
    let service = |ServiceOrder { command, ready, timeout_ms }: ServiceOrder| match timeout_ms {
        Some(_) if ready.is_none() => Err(Error::usage(format!("{name} has a timeout, and no `ready`"))
            .hint("the timeout is for getting ready, so add the command that tells")),
        Some(ms) if !(1..=MAX_TIMEOUT_MS).contains(&ms) => {
            Err(Error::usage(format!("a timeout of {name} must be above zero and at most an hour")))
        }
        _ => Ok(Service { command, ready, timeout_ms: timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS) }),
    };
    each.iter().cloned().map(service).collect()
}

/// The order's services, if it says anything of them.
pub fn ordered(order: &v1::Order) -> Result<Option<Vec<Service>>> {
    if order.no_services {
        return Ok(Some(Vec::new()));
    }
    Ok(Some(validated("--service", &order.services)?).filter(|given| !given.is_empty()))
}

pub fn of_repository(written: &[Written]) -> Result<Vec<Service>> {
    validated("services in .skep.toml", &written.iter().map(|it| it.0.clone()).collect::<Vec<_>>())
}

/// What one jail has beside its program.
#[derive(Default)]
pub struct Company<'a> {
    pub services: &'a [Service],
    pub need: ServiceNeed,
    /// For all that the services print.
    pub log: Option<Capture>,
    /// Hears each service's line as it starts, and then `None`.
    pub progress: Option<Progress<'a>>,
    pub visitors: Option<Visitors>,
}

type Progress<'a> = Box<dyn FnMut(Option<&str>) + Send + 'a>;

/// The same, as a link offers it.
#[derive(Default)]
pub struct Beside {
    pub services: Option<v1::Services>,
    pub news: Option<mpsc::Sender<ServiceNews>>,
    pub visitors: Option<Visitors>,
}

impl Drive {
    /// The mission's services, logged under `phase`. `excuse` is held while they start.
    pub(super) fn company<'a>(
        &'a self,
        phase: &str,
        need: ServiceNeed,
        excuse: impl Send + 'a,
    ) -> Result<Company<'a>> {
        let services = &self.mission.plan.services[..];
        if services.is_empty() {
            return Ok(Company::default());
        }
        let mut excuse = Some(excuse);
        let progress = move |line: Option<&str>| match line {
            Some(line) => self.show_action(&format!("starting the service {line}")),
            None => {
                excuse.take();
                self.show_action("the services have started");
            }
        };
        let log = Some(self.capture("services", phase)?);
        Ok(Company { services, need, log, progress: Some(Box::new(progress)), visitors: None })
    }
}

impl Outfit {
    /// Runs the step with its services. If one fails it, the jail's status is 125.
    pub async fn run_with(
        &self,
        company: Company<'_>,
        window: Option<Window>,
        step: Step<'_>,
        stop: &CancellationToken,
    ) -> Result<(Ended, Faults)> {
        let Company { services, need, log, mut progress, visitors } = company;
        let order = |Service { command, ready, timeout_ms }: Service| ServiceOrder {
            command,
            ready,
            timeout_ms: Some(timeout_ms),
        };
        let each = services.iter().cloned().map(order).collect();
        let assigned = v1::Services { each, need: need.into(), shell: jail::shell().to_owned() };
        let (news, mut told) = mpsc::channel(4);
        let (assigned, news) = (!services.is_empty()).then_some((assigned, news)).unzip();
        let mut account = Account::new(services, &self.redactor, log);
        let listen = async {
            while let Some(news) = told.recv().await {
                if let (Some(starting), Some(progress)) = (account.hear(news), &mut progress) {
                    progress(starting);
                }
            }
        };
        let beside = Beside { services: assigned, news, visitors };
        let (ended, ()) = tokio::join!(self.run_in(window, beside, step, stop), listen);
        let ended = ended?;
        let faults = account.close()?;
        // Whatever stops a jail also kills its services.
        let faults = if ended.trouble.is_some() { Faults::default() } else { faults };
        Ok((ended, faults))
    }
}
