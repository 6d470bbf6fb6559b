//! Services: programs that run in the jail beside a runner, a check or a tried command.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de};
use skep_proto::v1::{self, ServiceOrder};

use super::order;
use crate::{Error, Result};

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
        let timeout_ms =
            timeout.as_deref().map(crate::document::milliseconds).transpose().map_err(de::Error::custom)?;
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
