//! A question or a query, and its answer as a table and as charts.

use axum::extract::Form;
use axum::response::Response;
use jiff::civil::DateTime;
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::Value;
use skep_core::oracle::USAGE_BY_PERSON;
use skep_core::terminal::inert;
use skep_core::wording::{dollars, is_dollars};
use skep_proto::v1::{AskReply, AskRequest, SqlRequest, Table};

use crate::draw::chart;
use crate::layout::{Page, card, scroller};
use crate::problem::PageResult;
use crate::visit::Visit;
use crate::words::{compact, count, spend, typed};

const MAX_ROWS: u32 = 500;
const MAX_BARS: usize = 20;
const MAX_CHARTS: usize = 4;
const REPORTS: [(&str, &str); 4] = [
    (
        "Missions by status",
        "SELECT status, count(*) AS missions\nFROM missions GROUP BY ALL ORDER BY missions DESC",
    ),
    (
        "Spend by day, for the last 90 days with any",
        "SELECT time::DATE AS day, sum(usd) AS usd, sum(input_tokens + output_tokens) AS tokens\n\
         FROM usage GROUP BY ALL ORDER BY day DESC LIMIT 90",
    ),
    ("Spend by person", USAGE_BY_PERSON),
    (
        "Failed checks by model",
        "SELECT model, sum(checks_failed) AS failed, sum(checks_run) AS run\n\
         FROM missions GROUP BY ALL ORDER BY failed DESC",
    ),
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Asked {
    query: String,
    /// "sql", or else it is a question.
    language: String,
}

pub async fn page(visit: Visit) -> Response {
    show(&visit, &Asked::default(), html! {}).await
}

pub async fn consult(visit: Visit, Form(asked): Form<Asked>) -> Response {
    match reply(&visit, &asked).await {
        Ok(reply) => show(&visit, &asked, answer(&reply)).await,
        Err(problem) => problem.with(show(&visit, &asked, problem.notice()).await),
    }
}

async fn reply(visit: &Visit, asked: &Asked) -> PageResult<AskReply> {
    let text = typed(&asked.query).unwrap_or_default();
    let max_rows = Some(MAX_ROWS);
    if asked.language == "sql" {
        let table = visit.fleet().sql(SqlRequest { sql: text, max_rows, environment: None }).await?;
        return Ok(AskReply { table: Some(table.into_inner()), ..AskReply::default() });
    }
    Ok(visit
        .fleet()
        .ask(AskRequest { question: text, max_rows, ..AskRequest::default() })
        .await?
        .into_inner())
}

async fn show(visit: &Visit, asked: &Asked, outcome: Markup) -> Response {
    let is_sql = asked.language == "sql";
    let body = html! {
        header.heading {
            div.what {
                h1 { "Oracle" }
                p.muted { "Ask about the fleet's missions, tasks, findings, actions and usage." }
            }
        }
        form.card.padded #consult method="post" action="/oracle" {
            (visit.csrf())
            textarea.code[is_sql] name="query" rows="3" required aria-label="A question or a query"
                placeholder="Which model fails its checks most often?" { (asked.query) }
            div.actions {
                button.primary[!is_sql] name="language" value="words" { "Ask" }
                button.primary[is_sql] name="language" value="sql" { "Run as SQL" }
                span.muted { "A question, and the rows that answer it, go to the model's provider." }
            }
        }
        form.chips method="post" action="/oracle" aria-label="Usual reports" {
            (visit.csrf())
            input type="hidden" name="language" value="sql";
            @for (name, sql) in REPORTS { button name="query" value=(sql) { (name) } }
        }
        (outcome)
    };
    Page::new("Oracle", "/oracle", body).show(visit).await
}

fn text(cell: &Value) -> String {
    inert(cell.as_str().map_or_else(|| cell.to_string(), str::to_owned))
}

/// An amount of dollars keeps its exact figure as its title.
fn shown(column: &str, cell: &Value) -> Markup {
    match cell.as_f64() {
        Some(usd) if is_dollars(column) => html! { span title=(text(cell)) { (dollars(usd)) } },
        _ => html! { (text(cell)) },
    }
}

fn answer(reply: &AskReply) -> Markup {
    let Table { columns, rows, cut, notes } = &reply.table.clone().unwrap_or_default();
    let rows: Vec<Vec<Value>> = rows.iter().filter_map(|row| serde_json::from_str(row).ok()).collect();
    let numeric: Vec<usize> = (0..columns.len()).filter(|column| is_numeric(&rows, *column)).collect();
    let table = html! {
        table {
            thead { tr { @for (at, name) in columns.iter().enumerate() { th.number[numeric.contains(&at)] { (name) } } } }
            tbody {
                @for row in &rows {
                    tr { @for (at, (column, cell)) in columns.iter().zip(row).enumerate() {
                        td.number[numeric.contains(&at)].muted[cell.is_null()] { (shown(column, cell)) }
                    } }
                }
            }
        }
    };
    let reading = html! {
        div.padded {
            p.written.lead { (reply.answer.as_deref().unwrap_or("The model wrote this query, and no answer.")) }
            pre { (inert(&reply.sql)) }
        }
    };
    let cost = html! { (reply.model) @if let Some(spend) = spend(reply.usage) { " · " (spend) } };
    let size = html! { @if *cut { "The first " } (count(rows.len(), "row")) };
    html! {
        @if !reply.sql.is_empty() { (card("answer", "The model's answer", cost, reading)) }
        @for note in notes { p.notice.wait { (note) } }
        div.columns { (charts(columns, &rows, &numeric)) }
        (card("rows", "Rows", size, scroller("Rows", table)))
    }
}

fn is_numeric(rows: &[Vec<Value>], column: usize) -> bool {
    let mut cells = rows.iter().filter_map(|row| row.get(column)).filter(|cell| !cell.is_null()).peekable();
    cells.peek().is_some() && cells.all(Value::is_number)
}

fn seconds(name: &str) -> Option<f64> {
    let time: DateTime = name.trim_end_matches('Z').parse().ok()?;
    Some(time.duration_since(DateTime::default()).as_secs_f64())
}

/// One for each column of numbers: a line if the rows are named by distinct times, and otherwise bars.
fn charts(columns: &[String], rows: &[Vec<Value>], numeric: &[usize]) -> Markup {
    let mut naming: Vec<usize> =
        (0..columns.len()).filter(|column| !numeric.contains(column)).take(2).collect();
    if naming.is_empty() && columns.len() > 1 && rows.len() > 1 {
        naming.push(0);
    }
    let name = |row: &[Value]| {
        naming.iter().filter_map(|column| row.get(*column)).map(text).collect::<Vec<_>>().join(" · ")
    };
    let chart = |column: usize| {
        let values = rows.iter().filter_map(|row| Some((name(row), row.get(column)?.as_f64()?)));
        let values: Vec<(String, f64)> = values.collect();
        let timed = values.iter().map(|(name, value)| Some((seconds(name)?, *value, name)));
        let mut timed: Vec<_> = timed.collect::<Option<_>>().unwrap_or_default();
        timed.sort_by(|a, b| a.0.total_cmp(&b.0));
        let label = if is_dollars(&columns[column]) { dollars } else { compact };
        let (aside, drawn) = match &timed[..] {
            [first, _, .., last] if timed.is_sorted_by(|a, b| a.0 < b.0) => {
                let points: Vec<_> = timed.iter().map(|it| (it.0, it.1)).collect();
                (html! {}, chart::line(&columns[column], &points, [first.2, last.2], label))
            }
            _ => (
                html! { @if values.len() > MAX_BARS { "The first " (MAX_BARS) } },
                chart::bars(&values[..values.len().min(MAX_BARS)], label),
            ),
        };
        card(&format!("chart-{column}"), &columns[column], aside, drawn)
    };
    let charted: Vec<usize> = numeric.iter().copied().filter(|it| !naming.contains(it)).collect();
    html! {
        @for column in charted.iter().take(MAX_CHARTS) { (chart(*column)) }
        @if charted.len() > MAX_CHARTS { p.muted { "Only the first " (MAX_CHARTS) " columns of numbers are drawn." } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many lines and bars the rows are drawn with.
    fn drawn(rows: &[&str]) -> (usize, usize) {
        let rows = rows.iter().map(ToString::to_string).collect();
        let table = Table { columns: vec!["a".into(), "b".into()], rows, ..Table::default() };
        let page = answer(&AskReply { table: Some(table), ..AskReply::default() }).into_string();
        (page.matches("<polyline").count(), page.matches("<rect").count())
    }

    #[test]
    fn the_chart_suits_the_rows() {
        assert_eq!(
            drawn(&[r#"["2026-01-03", 1]"#, r#"["2026-01-01", 2]"#, r#"["2026-01-02T10:00:00Z", 3]"#]),
            (1, 0)
        );
        assert_eq!(drawn(&[r#"["x", 1]"#, r#"["y", null]"#, r#"[null, 2.5]"#]), (0, 2));
        assert_eq!(drawn(&["[1, 10]", "[2, 20]", "[3, 30]"]), (0, 3));
        assert_eq!([drawn(&[r#"["x", "y"]"#]), drawn(&[])], [(0, 0); 2]);
    }
}
