//! `skep tool`, and a person's word on a call that waits.

use skep_core::home::Home;
use skep_core::terminal::inert_line;
use skep_core::{Error, Result};
use skep_proto::v1::{AcceptToolRequest, DecideCallRequest, ListToolsRequest, Mission, UpstreamTool};

use crate::arguments::Tool;
use crate::connect::{self, Remote};
use crate::grid::{Cell, grid};
use crate::output::{DONE, FAILED, Output, warn};
use crate::{order, quote};

pub async fn dispatch(home: &Home, command: Tool, output: Output) -> Result<u8> {
    let environment = Some(order::environment(home, &[])?);
    let mut brain = connect::tools(home).await?;
    match command {
        Tool::Ls { server } => {
            let list =
                brain.list_tools(ListToolsRequest { server, environment }).await.remote()?.into_inner();
            list.problems.iter().for_each(|problem| warn(problem));
            output.result(&list.tools, || listing(&list.tools))?;
            Ok(if list.problems.is_empty() { DONE } else { FAILED })
        }
        Tool::Accept { tool } => {
            let server = tool.trim().split('/').next().map(str::to_owned);
            let list = brain.list_tools(ListToolsRequest { server, environment: environment.clone() }).await;
            let seen = list.remote()?.into_inner().tools.into_iter().find(|it| it.tool == tool.trim());
            let seen = seen.ok_or_else(|| {
                Error::usage(format!("there is no tool {}", inert_line(&tool, 200)))
                    .hint("`skep tool ls` lists them")
            })?;
            let before = seen.pinned.as_ref().map(|pinned| format!("pinned:\n{}\n", quote::exact(pinned)));
            let shown = format!("{}now:\n{}", before.unwrap_or_default(), quote::exact(&seen.declaration));
            output.confirm(&shown, "Give this to agents?")?;
            let accepted = brain
                .accept_tool(AcceptToolRequest { tool, sha256: seen.sha256, environment })
                .await
                .remote()?
                .into_inner();
            output.result(&accepted, || format!("accepted {}\n", accepted.tool))
        }
    }
}

pub async fn decide(home: &Home, id: String, call: u32, approve: bool) -> Result<Mission> {
    Ok(connect::tools(home)
        .await?
        .decide_call(DecideCallRequest { id, call, approve })
        .await
        .remote()?
        .into_inner())
}

fn listing(tools: &[UpstreamTool]) -> String {
    if tools.is_empty() {
        return "No tools. An [mcp.NAME] table in config.toml names a server.\n".to_owned();
    }
    let row = |it: &UpstreamTool| {
        let approval = if it.needs_approval { "each call" } else { "-" };
        [&it.tool, &it.status, approval, &inert_line(&it.description, 70)].map(Cell::text).into()
    };
    grid(&["TOOL", "STATUS", "APPROVAL", "DESCRIPTION"], tools.iter().map(row))
}
