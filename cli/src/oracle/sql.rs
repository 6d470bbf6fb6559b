//! `skep sql`: runs one query, and prints its rows.

use skep_core::home::Home;
use skep_core::{Error, Result};
use skep_proto::v1::SqlRequest;

use super::csv::csv;
use super::input;
use super::table::Table;
use crate::arguments::Sql;
use crate::connect::{self, Remote};
use crate::order;
use crate::output::{self, DONE, Filter, Output};

pub async fn sql(home: &Home, Sql { query, csv: is_csv, cap }: Sql, output: Output) -> Result<u8> {
    if is_csv && output.json {
        return Err(Error::usage("--csv and --json are two formats").hint("give one of them"));
    }
    let request = SqlRequest {
        sql: input::read("the query", query)?,
        max_rows: Some(cap.max_rows),
        environment: Some(order::environment(home, &[])?),
    };
    let reply = connect::fleet(home).await?.sql(request).await.remote()?;
    let table = Table::new(reply.into_inner(), cap.max_rows)?;
    if is_csv {
        output::write(&Filter::to(&std::io::stdout()).pass(csv(&table).as_bytes()))?;
    } else {
        output.result(&table, || table.text("NULL"))?;
    }
    table.tell_notes();
    Ok(DONE)
}
