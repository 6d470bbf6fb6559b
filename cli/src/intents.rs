//! `skep intent`: lists, makes and gives up claims.

use skep_core::Result;
use skep_core::home::Home;
use skep_proto::v1::{self, IntentList, IntentRequest, SyncRequest};
use tonic::{Response, Status};

use crate::arguments::Intent;
use crate::connect::{self, Remote};
use crate::grid::{Cell, grid};
use crate::order;
use crate::output::{Output, warn};
use crate::report::local_time;

pub async fn dispatch(home: &Home, command: Intent, output: Output) -> Result<u8> {
    let environment = Some(order::environment(home, &[])?);
    let mut fleet = connect::fleet(home).await?;
    let (intents, if_none) = match command {
        Intent::Ls => (heard(fleet.list_intents(SyncRequest { environment }).await)?, "No live claims.\n"),
        Intent::Claim { subject, ttl } => {
            let intents = heard(fleet.claim(IntentRequest { subject, ttl_ms: ttl, environment }).await)?;
            for v1::Intent { brain, subject, expires, .. } in intents.iter().filter(|intent| !intent.own) {
                warn(&format!("the peer {brain} also claims {subject}, until {}", local_time(expires)));
            }
            (intents, "The claim has already expired.\n")
        }
        Intent::Release { subject } => {
            let request = IntentRequest { subject, ttl_ms: None, environment };
            (heard(fleet.release(request).await)?, "Released. No claim on it is left.\n")
        }
    };
    output.result(&intents, || if intents.is_empty() { if_none.to_owned() } else { listing(&intents) })
}

/// The reply's intents, once its problems are told.
fn heard(reply: Result<Response<IntentList>, Status>) -> Result<Vec<v1::Intent>> {
    let IntentList { intents, problems } = reply.remote()?.into_inner();
    problems.iter().for_each(|problem| warn(problem));
    Ok(intents)
}

fn listing(intents: &[v1::Intent]) -> String {
    let row = |intent: &v1::Intent| {
        let brain = format!("{}{}", intent.brain, if intent.own { " (this brain)" } else { "" });
        let mission = intent.mission.as_deref().unwrap_or("-");
        [&brain, mission, &local_time(&intent.expires), &intent.subject].map(Cell::text).into()
    };
    grid(&["BRAIN", "MISSION", "EXPIRES", "SUBJECT"], intents.iter().map(row))
}
