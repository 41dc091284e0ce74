//! What is known of a table's loads, without waiting for one that is running.

use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::model::error::{Error, Result};
use crate::model::schema::TableName;
use crate::receipts::history::{Attempt, History, Load, State};
use crate::receipts::label::LoadId;
use crate::server::Server;
use crate::server::locked::ReceiptStore;

/// One load of a table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoadStatus {
    /// The table, with its database.
    pub table: String,
    /// Its label, or its input's name.
    pub name: String,
    /// Greater for each later load of the name: 0, or a time in milliseconds since 1970.
    pub generation: u64,
    /// When it last ran. A load that only the server's labels tell of has no time.
    pub ran_at: Option<SystemTime>,
    /// Rows that are known to be committed, or that were found in the table.
    pub rows: u64,
    /// Batches that are known to be committed.
    pub batches: u64,
    /// Whether every row of its input has a receipt.
    pub finished: bool,
    /// The labels of batches that were sent and have no known outcome.
    pub in_doubt: Vec<String>,
    /// Batches that the server committed with fewer rows than were sent.
    pub short_batches: u64,
}

fn summarize(table: &TableName, history: &History, id: &LoadId, load: &Load) -> LoadStatus {
    let is_of_this_load =
        |attempt: &&Attempt| attempt.receipts.iter().any(|label| label.load == *id);
    let attempts = history.attempts.values().filter(is_of_this_load);
    let ran_at = SystemTime::UNIX_EPOCH + Duration::from_secs(load.at.unsigned_abs());

    let mut status = LoadStatus {
        table: table.to_string(),
        name: load.name.to_string(),
        generation: id.stamp,
        ran_at: (load.at > 0).then_some(ran_at),
        rows: 0,
        batches: 0,
        finished: false,
        in_doubt: attempts.map(|attempt| attempt.label.clone()).collect(),
        short_batches: 0,
    };

    for receipt in &load.receipts {
        match receipt.state {
            State::Loaded { batches } => {
                status.rows += receipt.rows;
                status.batches += u64::from(batches);
            }
            State::Foreign => {
                status.rows += receipt.rows;
                status.batches += 1;
            }
            State::Short { .. } => status.short_batches += 1,
        }
    }

    status.finished =
        load.whole().is_some() && status.in_doubt.is_empty() && status.short_batches == 0;
    status
}

/// The loads that have left a trace in the table, or may have.
fn loads(receipts: &dyn ReceiptStore, table: &TableName) -> Result<Vec<LoadStatus>> {
    let history = receipts.peek(table, History::default())?;

    let mut loads = Vec::new();
    for (id, load) in &history.loads {
        let status = summarize(table, &history, id, load);
        if status.rows > 0 || status.short_batches > 0 || !status.in_doubt.is_empty() {
            loads.push(status);
        }
    }

    loads.sort_by(|a, b| (&a.name, a.generation).cmp(&(&b.name, b.generation)));
    Ok(loads)
}

pub(crate) fn of_table(
    server: &dyn Server,
    table: &TableName,
    state_dir: Option<&Path>,
) -> Result<Vec<LoadStatus>> {
    let described = server.describe(&server.qualify(table)?)?;
    let name = match described.name() {
        Some(name) => name.clone(),
        // This gives the complaint that fits a missing table.
        None => described.loadable()?.name,
    };
    loads(&*server.receipts(state_dir), &name)
}

pub(crate) fn of_database(
    server: &dyn Server,
    state_dir: Option<&Path>,
) -> Result<Vec<LoadStatus>> {
    let Some(database) = &server.features().database else {
        return Err(Error::usage(
            "status needs --table, or a database in the URL or with -D",
        ));
    };

    let receipts = server.receipts(state_dir);
    let mut all = Vec::new();
    for table in server.tables(database)? {
        all.extend(loads(&*receipts, &TableName::qualified(database, table))?);
    }
    Ok(all)
}
