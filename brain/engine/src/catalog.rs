//! `skep tool`: what the servers offer, beside what is pinned.

use std::collections::BTreeMap;
use std::sync::Arc;

use skep_core::chain::EventKind;
use skep_core::{Error, Result, surely};
use skep_proto::v1::{ToolList, UpstreamTool};

use crate::instance::Instance;
use crate::invocation::Invocation;
use crate::ledger::Entry;
use crate::mcp::{Declared, ServerConfig, pins};
use crate::mission::run::McpConnector;
use crate::settings::Settings;

fn present(
    entry: &Entry<'_>,
    (name, server): (&str, &ServerConfig),
    tool: &str,
    declared: Declared,
) -> Result<UpstreamTool> {
    let needs_approval = server.needs_approval(tool);
    let tool = format!("{name}/{tool}");
    let Declared { description, text: declaration, sha256, .. } = declared;
    let (status, pinned) = match pins::find(entry, &tool)? {
        None => ("new", None),
        Some(pin) if pin.sha256 == sha256 => ("pinned", None),
        Some(pin) => ("changed", Some(pin.declaration)),
    };
    Ok(UpstreamTool {
        tool,
        status: status.to_owned(),
        needs_approval,
        description,
        declaration,
        sha256,
        pinned,
    })
}

/// Lists and pins the tools of the operator's MCP servers.
#[derive(Clone)]
pub struct ToolCatalog {
    instance: Arc<Instance>,
}

impl ToolCatalog {
    pub fn new(instance: Arc<Instance>) -> Self {
        Self { instance }
    }

    async fn declared(
        &self,
        config: &Arc<Settings>,
        server: &str,
        invocation: &Invocation,
    ) -> Result<BTreeMap<String, Declared>> {
        let mcp_connector =
            McpConnector::outside_missions(&self.instance, config.clone(), invocation.clone());
        let server = server.to_owned();
        surely(async move {
            let declared = async { mcp_connector.open(&server).await?.declared().await }.await;
            mcp_connector.close().await;
            declared
        })
        .await
    }

    pub async fn tools(&self, only: Option<String>, invocation: Invocation) -> Result<ToolList> {
        let config = invocation.settings()?;
        let mut list = ToolList::default();
        only.as_deref().map(|name| config.mcp.named(name)).transpose()?;
        for (name, server) in
            config.mcp.0.clone().into_iter().filter(|(name, _)| only.as_ref().is_none_or(|it| it == name))
        {
            match self.declared(&config, &name, &invocation).await {
                Ok(all) => {
                    let each = move |entry: &mut Entry<'_>| {
                        all.into_iter()
                            .map(|(tool, it)| present(entry, (&name, &server), &tool, it))
                            .collect::<Result<Vec<_>>>()
                    };
                    list.tools.extend(self.instance.ledger.transact(each).await?);
                }
                Err(error) if only.is_some() => return Err(error),
                Err(error) => list.problems.push(error.to_string()),
            }
        }
        Ok(list)
    }

    /// `sha256` is the digest of the declaration that the person saw.
    pub async fn accept_tool(
        &self,
        tool: &str,
        sha256: &str,
        invocation: Invocation,
    ) -> Result<UpstreamTool> {
        let config = invocation.settings()?;
        let (name, tool) = config.mcp.split(tool).map(|(name, tool)| (name.to_owned(), tool.to_owned()))?;
        let declared =
            self.declared(&config, &name, &invocation).await?.remove(&tool).filter(|it| it.sha256 == sha256);
        let declared = declared.ok_or_else(|| {
            Error::failed(format!("{name}/{tool} has changed since you read it")).hint("read it again")
        })?;
        let server = config.mcp.named(&name)?.clone();
        self.instance
            .ledger
            .transact(move |entry| {
                pins::put(
                    entry,
                    &invocation.principal,
                    EventKind::ToolAccepted,
                    &format!("{name}/{tool}"),
                    declared.clone(),
                )?;
                present(entry, (&name, &server), &tool, declared)
            })
            .await
    }
}
