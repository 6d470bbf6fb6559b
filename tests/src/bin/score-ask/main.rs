//! Scores `skep ask` on the questions in `tests/questions`. `scripts/score-ask` runs it.

#![expect(clippy::expect_used, reason = "a run that goes wrong must not give a score")]

mod access;
mod fleet;
mod question;

use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use access::{Access, Llama};
use clap::Parser;
use question::Question;
use serde::Deserialize;
use serde_json::{Value, json};
use skep_tests::World;

const SHOWN_ROWS: usize = 6;

/// Scores `skep ask` on 25 model-labelled questions about a made-up fleet.
///
/// It uses the providers and keys that your own `skep` would, and leaves your state and your fleet alone.
#[derive(Parser)]
#[command(name = "score-ask")]
#[group(multiple = false)]
struct Arguments {
    /// Score this model, instead of oracle.model
    #[arg(long, value_name = "PROVIDER/NAME")]
    model: Option<String>,
    /// Score SmolLM2-1.7B-Instruct, on llama.cpp
    #[arg(long)]
    local: bool,
    /// Ask no model: run the reference queries, and exit with 1 unless all give their rows
    #[arg(long)]
    reference: bool,
}

/// What `skep sql` or `skep ask` prints.
#[derive(Deserialize)]
struct Reply {
    rows: Vec<Vec<Value>>,
    sql: Option<String>,
    attempts: Option<u32>,
}

fn main() -> ExitCode {
    score(&Arguments::parse()).unwrap_or_else(|problem| {
        eprintln!("{}", problem.trim_end());
        ExitCode::from(2)
    })
}

fn score(arguments: &Arguments) -> Result<ExitCode, String> {
    let llama = arguments.local.then(Llama::start);
    let access = match &llama {
        Some(llama) => llama.access(),
        None if arguments.reference => Access::default(),
        None => Access::of_user().map_err(|error| error.to_string())?,
    };
    let has_model = access.config.get("oracle").is_some_and(|oracle| oracle.get("model").is_some());
    if !has_model && arguments.model.is_none() && !arguments.reference {
        return Err("there is no model to score: pass --model PROVIDER/NAME or --local".to_owned());
    }
    let store = tempfile::tempdir().expect("a folder");
    fleet::publish(store.path());

    let questions = question::all();
    let mut right = 0;
    let mut wrong = 0;
    let mut failed = 0;
    for (number, question) in (1..).zip(&questions) {
        let world = reader(store.path(), &access);
        let began = Instant::now();
        let ran = match &arguments.model {
            Some(model) => world.skep(&["ask", "--json", "--model", model, &question.text]),
            None if arguments.reference => world.skep(&["sql", "--json", &question.sql]),
            None => world.skep(&["ask", "--json", &question.text]),
        };
        let reply: Option<Reply> = match ran.code {
            0 => Some(serde_json::from_value(ran.json()).expect("a table")),
            1 => None,
            _ => return Err(ran.stderr),
        };
        let (verdict, tally, details) = match reply {
            Some(reply) if question.is_answered_by(&reply.rows) => ("right", &mut right, query(&reply)),
            Some(reply) => ("wrong", &mut wrong, query(&reply) + &difference(question, &reply)),
            None => ("failed", &mut failed, ran.stderr),
        };
        *tally += 1;
        println!("{number:2} {verdict:6} {:3} s  {}", began.elapsed().as_secs(), question.text);
        details.lines().for_each(|line| println!("{:17}{line}", ""));
    }
    if failed == questions.len() {
        return Err("every question failed, so there is no score: see the errors above".to_owned());
    }
    println!("{right} of {} right; {wrong} gave other rows, and {failed} failed", questions.len());
    Ok(ExitCode::from(u8::from(arguments.reference && right < questions.len())))
}

/// A new brain that has read the store. Each question gets one, because asking adds rows.
fn reader(store: &Path, access: &Access) -> World {
    let mut world = World::new();
    let store = store.display().to_string();
    let mut config = toml::toml! {
        name = "asker"

        [fleet]
        store = store
        retention = "36500d"
    };
    config.extend(access.config.clone());
    world.configure(&config.to_string());
    world.variables.extend(access.variables.clone());
    assert_eq!(world.skep(&["fleet", "sync", "--json"]).exits(0).json()["problems"], json!([]));
    world
}

/// As JSON text, in which a model's control characters are harmless.
fn query(reply: &Reply) -> String {
    let one_line = |sql: &String| json!(sql.split_whitespace().collect::<Vec<_>>().join(" "));
    let written = reply.sql.as_ref().map(one_line).zip(reply.attempts);
    written.map(|(sql, attempts)| format!("query {attempts}: {sql}\n")).unwrap_or_default()
}

fn difference(question: &Question, reply: &Reply) -> String {
    let (shown, rest) = reply.rows.split_at(reply.rows.len().min(SHOWN_ROWS));
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
    format!("expected {}\ngot {}{more}", json!(question.rows), json!(shown))
}
