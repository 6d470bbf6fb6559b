//! `skep ask`: prints a model's answer, with the SQL and the rows that it rests on.

use serde::Serialize;
use skep_core::Result;
use skep_core::home::Home;
use skep_core::terminal::{inert, inert_line};
use skep_proto::v1::{AskReply, AskRequest, Usage};

use super::input;
use super::table::Table;
use crate::arguments::Ask;
use crate::connect::{self, Remote};
use crate::live::Live;
use crate::output::{DONE, Output, tell};
use crate::{order, report};

#[derive(Serialize)]
struct Answered {
    answer: Option<String>,
    sql: String,
    #[serde(flatten)]
    table: Table,
    model: String,
    attempts: u32,
    usage: Option<Usage>,
}

pub async fn ask(home: &Home, Ask { question, model, cap }: Ask, output: Output) -> Result<u8> {
    let request = AskRequest {
        question: input::read("the question", question)?,
        model,
        max_rows: Some(cap.max_rows),
        environment: Some(order::environment(home, &[])?),
    };
    let mut fleet = connect::fleet(home).await?;
    let live = Live::doing("asking");
    let AskReply { answer, sql, table, model, attempts, usage } =
        fleet.ask(request).await.remote()?.into_inner();
    drop(live);
    let table = Table::new(table.unwrap_or_default(), cap.max_rows)?;
    let answered = Answered { answer, sql, table, model, attempts, usage };
    output.result(&answered, || describe(&answered))?;
    answered.table.tell_notes();
    if let Some(spend) = report::spend(usage) {
        tell(&format!("{}: {spend}", inert_line(&answered.model, 200)));
    }
    Ok(DONE)
}

/// The model's lines are set off, so that they can't pass for rows. The SQL's can still be pasted.
fn describe(Answered { answer, sql, table, .. }: &Answered) -> String {
    let set_off = |lead: &str, text: &str| -> String {
        inert(text).trim().lines().map(|line| format!("{lead}{line}\n")).collect()
    };
    let answer = answer.as_ref().map(|answer| set_off("  │ ", answer) + "\n").unwrap_or_default();
    format!("{answer}SQL:\n{}\nRows:\n{}", set_off("    ", sql), table.text("NULL"))
}
