//! What the record says of a bee's use of the operator's MCP servers.

use serde_json::json;

use crate::chain::Record;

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
                ("tool.connecting", json!({ "server": server, "host": host, "port": port }))
            }
            Self::Withheld { tool, sha256 } => {
                ("tool.withheld", json!({ "tool": tool, "declaration_sha256": sha256 }))
            }
            Self::Call { tool, arguments_sha256, stage } => {
                let (kind, mut data) = match stage {
                    CallStage::Refused(why) => ("tool.refused", json!({ "why": why })),
                    CallStage::Held => ("tool.held", json!({})),
                    CallStage::Decided { call, approved: true } => ("tool.approved", json!({ "call": call })),
                    CallStage::Decided { call, .. } => ("tool.rejected", json!({ "call": call })),
                    CallStage::Sending => ("tool.calling", json!({})),
                    CallStage::Answered { ok, result_sha256 } => {
                        ("tool.called", json!({ "ok": ok, "result_sha256": result_sha256 }))
                    }
                };
                data["tool"] = json!(tool);
                data["arguments_sha256"] = json!(arguments_sha256);
                (kind, data)
            }
        };
        Record::new("", kind, data)
    }
}
