//! What the record says of a bee's use of the operator's MCP servers.

use serde_json::json;

use crate::chain::{EventKind, Record};
use crate::principal::Principal;

/// Each `tool` is `SERVER/NAME`, as the operator wrote it.
pub enum ToolFact {
    Connecting { server: String, host: String, port: u16 },
    Withheld { tool: String, sha256: String },
    Call { tool: String, arguments_sha256: String, stage: CallStage },
}

pub enum CallStage {
    Refused(&'static str),
    Held,
    Decided { call: u32, approved: bool },
    Sending,
    Answered { ok: bool, result_sha256: String },
}

impl ToolFact {
    pub fn record(&self) -> Record {
        let (kind, data) = match self {
            Self::Connecting { server, host, port } => {
                (EventKind::ToolConnecting, json!({ "server": server, "host": host, "port": port }))
            }
            Self::Withheld { tool, sha256 } => {
                (EventKind::ToolWithheld, json!({ "tool": tool, "declaration_sha256": sha256 }))
            }
            Self::Call { tool, arguments_sha256, stage } => {
                let (kind, mut data) = match stage {
                    CallStage::Refused(why) => (EventKind::ToolRefused, json!({ "why": why })),
                    CallStage::Held => (EventKind::ToolHeld, json!({})),
                    CallStage::Decided { call, approved: true } => {
                        (EventKind::ToolApproved, json!({ "call": call }))
                    }
                    CallStage::Decided { call, .. } => (EventKind::ToolRejected, json!({ "call": call })),
                    CallStage::Sending => (EventKind::ToolCalling, json!({})),
                    CallStage::Answered { ok, result_sha256 } => {
                        (EventKind::ToolCalled, json!({ "ok": ok, "result_sha256": result_sha256 }))
                    }
                };
                data["tool"] = json!(tool);
                data["arguments_sha256"] = json!(arguments_sha256);
                (kind, data)
            }
        };
        Record::new(&Principal::default(), kind, data)
    }
}
