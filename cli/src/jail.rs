//! `skep jail`: carries one command's input and output. The terminal itself never enters the jail.

use std::io::{self, Read};

use skep_core::home::Home;
use skep_core::terminal::inert;
use skep_core::{Error, Result};
use skep_proto::CHUNK_BYTES;
use skep_proto::v1::{JailInput, JailReopen, Order, jail_input, jail_output};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use crate::arguments::Trial;
use crate::connect::{Remote, connect, look_up};
use crate::forward::Listeners;
use crate::output::{self, Filter, Output, tell};
use crate::{check, order};

/// With `--json`, the most of each stream that is kept.
const MAX_JSON_BYTES: usize = 16 * 1024 * 1024;

pub async fn run(home: &Home, trial: Trial, output: Output) -> Result<u8> {
    let jail_name = Listeners::open(home, &trial.forward.ports).await?.serve_jail();
    let mut order = Order { command: trial.command, jail_name, ..Order::default() };
    let (mut brain, start) = match trial.from {
        None => {
            order::standpoint::apply(&mut order, &trial.access.options.given);
            let mut start = order::of_trial(home, order, trial.access)?;
            crate::checkout::prepare(home, &mut start, false).await?;
            (connect(home).await?, jail_input::Part::Start(Box::new(start)))
        }
        Some(id) => {
            let mut brain = connect(home).await?;
            let id = crate::newest::resolve(&mut brain, id).await?;
            let known = look_up(&mut brain, &id).await?;
            // With an empty `repo`, none is taken from this folder.
            order.env = order::passed::again(&known)?;
            order.repo = Some(String::new());
            let run = Some(order::of_trial(home, order, trial.access)?);
            let reopen = JailReopen {
                id: known.id,
                task: trial.task,
                step: trial.step,
                no_setup: trial.no_setup,
                run,
            };
            (brain, jail_input::Part::Reopen(Box::new(reopen)))
        }
    };
    let (sender, input) = mpsc::channel(4);
    std::thread::spawn(move || feed(start, &sender));
    let mut parts = brain.jail(ReceiverStream::new(input)).await.remote()?.into_inner();

    let mut filters = [Filter::to(&io::stdout()), Filter::to(&io::stderr())];
    let mut kept = [Vec::new(), Vec::new()];
    let mut cut = false;
    let mut in_setup = false;
    while let Some(message) = parts.message().await.remote()? {
        match message.part {
            Some(jail_output::Part::Step(step)) => {
                check::announce(&step);
                in_setup = step.exit_code.is_none();
                filters[1] = Filter::to(&io::stderr());
            }
            Some(jail_output::Part::Output(piece)) if in_setup => {
                output::write_stderr(&filters[1].pass(&piece.data))?;
            }
            Some(jail_output::Part::Output(piece)) if output.json => {
                let kept = &mut kept[usize::from(piece.stderr)];
                if kept.len() < MAX_JSON_BYTES { kept.extend_from_slice(&piece.data) } else { cut = true }
            }
            Some(jail_output::Part::Output(piece)) if piece.stderr => {
                output::write_stderr(&filters[1].pass(&piece.data))?;
            }
            Some(jail_output::Part::Output(piece)) => output::write(&filters[0].pass(&piece.data))?,
            Some(jail_output::Part::Note(note)) => tell(&format!("skep: {}", inert(note))),
            Some(jail_output::Part::ExitCode(code)) => {
                let [stdout, stderr] = kept.each_ref().map(|bytes| String::from_utf8_lossy(bytes));
                let result =
                    serde_json::json!({ "exit_code": code, "stdout": stdout, "stderr": stderr, "cut": cut });
                output.result(&result, String::new)?;
                return Ok(u8::try_from(code).unwrap_or(output::FAILED));
            }
            Some(
                jail_output::Part::Refused(_)
                | jail_output::Part::Need(_)
                | jail_output::Part::PrivateHost(_),
            )
            | None => {}
        }
    }
    Err(Error::failed("the brain did not say how the command ended"))
}

fn feed(start: jail_input::Part, sender: &mpsc::Sender<JailInput>) {
    let mut next = start;
    let mut buffer = vec![0; CHUNK_BYTES];
    while sender.blocking_send(JailInput { part: Some(next) }).is_ok() {
        match io::stdin().read(&mut buffer) {
            Ok(count @ 1..) => next = jail_input::Part::Stdin(buffer[..count].to_vec().into()),
            _ => return,
        }
    }
}
