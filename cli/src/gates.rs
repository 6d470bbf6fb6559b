//! `skep gate ls`.

use skep_core::Result;
use skep_core::home::Home;
use skep_core::terminal::inert_line;
use skep_proto::v1::gates_client::GatesClient;
use skep_proto::v1::{self, ListGatesRequest};

use crate::arguments::Gate;
use crate::connect::{Remote, reach};
use crate::grid::{Cell, grid};
use crate::output::Output;
use crate::report::local_time;

pub async fn dispatch(home: &Home, Gate::Ls: Gate, output: Output) -> Result<u8> {
    let reply = GatesClient::new(reach(home).await?).list_gates(ListGatesRequest {}).await;
    let gates = reply.remote()?.into_inner().gates;
    output.result(&gates, || listing(&gates))
}

fn listing(gates: &[v1::Gate]) -> String {
    if gates.is_empty() {
        return "No gates. Add a [[gates]] table to config.toml, and run `skep serve`.\n".to_owned();
    }
    let row = |gate: &v1::Gate| {
        let poll = gate.last_poll.as_deref().map_or_else(|| "-".to_owned(), local_time);
        let words = [&gate.name, &gate.kind, &gate.health, &poll].map(|it| Cell::text(it));
        let counts = [gate.missions, gate.waiting, gate.unsent, gate.refused];
        words.into_iter().chain(counts.map(|it| Cell::number(&it.to_string()))).collect()
    };
    let headings = ["NAME", "KIND", "HEALTH", "LAST POLL", "MISSIONS", "WAITING", "UNSENT", "REFUSED"];
    let mut parts = vec![grid(&headings, gates.iter().map(row))];
    let problem =
        |gate: &v1::Gate| Some(format!("{}: {}\n", gate.name, inert_line(gate.problem.as_ref()?, 2000)));
    parts.push(gates.iter().filter_map(problem).collect());
    for gate in gates.iter().filter(|gate| !gate.refusals.is_empty()) {
        let row = |it: &v1::GateRefusal| {
            let name = it.name.as_deref().unwrap_or("-");
            [&local_time(&it.time), &it.sender, name, &it.trigger, &it.reason].map(Cell::text).into()
        };
        let refusals = grid(&["TIME", "SENDER", "NAME", "TRIGGER", "WHY"], gate.refusals.iter().map(row));
        parts.push(format!("The latest refusals of {}:\n{refusals}", gate.name));
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}
