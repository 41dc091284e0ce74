//! What is known of a table's loads, without waiting for one that is running.

use std::path::Path;

use crate::error::Result;
use crate::load::book::{journal_of, listing_of};
use crate::receipt::history::{Load, State};
use crate::receipt::listing::news;
use crate::schema::TableName;
use crate::server::Server;

/// One load of a table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoadStatus {
    /// Its label, or its input's name.
    pub name: String,
    /// 0 for a name's first load; for a later one, when it began, in milliseconds since 1970.
    pub generation: u64,
    /// Rows that are known to be committed.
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

fn summarize(load: &Load) -> LoadStatus {
    let name = load.name.clone().unwrap_or_else(|| load.id.stem.clone());
    let (generation, finished) = (load.id.generation.stamp, load.is_finished());
    let mut status = LoadStatus {
        name,
        generation,
        rows: 0,
        batches: 0,
        finished,
        in_doubt: Vec::new(),
        short_batches: 0,
    };
    for receipt in load.receipts() {
        match &receipt.state {
            State::Loaded { batches } => {
                (status.rows, status.batches) =
                    (status.rows + receipt.label.rows, status.batches + batches)
            }
            State::Short { .. } => status.short_batches += 1,
            State::InDoubt { sent_as } => status.in_doubt.push(sent_as.clone()),
        }
    }
    status.in_doubt.dedup();
    status
}

pub(crate) fn status(
    server: &Server,
    table: &TableName,
    state_dir: Option<&Path>,
) -> Result<Vec<LoadStatus>> {
    let table = server.show_create(table)?.map_or_else(
        || server.describe(table).map(|(table, _)| table.name),
        |(name, _)| Ok(name),
    )?;
    let history = if server.dialect().has_labels() {
        let mut history = journal_of(server, &table, state_dir)?.read()?;
        news(&history, &listing_of(server, &table), 0, 0)
            .into_iter()
            .for_each(|entry| history.apply(entry));
        history
    } else {
        server.read_ledger(&table, false)?.unwrap_or_default()
    };
    let mut loads: Vec<LoadStatus> = history
        .loads
        .values()
        .filter(|load| load.receipts().next().is_some())
        .map(summarize)
        .collect();
    loads.sort_by(|a, b| (&a.name, a.generation).cmp(&(&b.name, b.generation)));
    Ok(loads)
}
