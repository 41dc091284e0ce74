//! Reads a table of Doris or StarRocks.

use super::partitions::PartitionList;
use super::sight::{self, Sight};
use super::{Warehouse, changes, reply};
use crate::check::bounds::Bounds;
use crate::model::error::Result;
use crate::model::record::Sink;
use crate::model::schema::{Model, Table, Type};
use crate::receipts::evidence::{Access, Look};
use crate::server::journal::Journal;
use crate::server::reader::{ReadError, Select, TableReader};
use crate::server::select::{self, Words};
use crate::server::wire::{Pool, insert, quote, scan};

const WORDS: Words = Words {
    literal,
    ..quote::WORDS
};

fn literal(ty: &Type, cell: &str) -> String {
    match ty {
        Type::Float { .. } => format!("CAST('{cell}' AS DOUBLE)"),
        _ => scan::literal(ty, cell),
    }
}

fn statement(table: &Table, select: Select<'_>) -> String {
    match select {
        Select::Rows {
            columns, bounds, ..
        } => select::statement(&insert::column_names(table, columns), table, bounds, &WORDS),
        Select::Count(bounds) => select::statement("COUNT(*)", table, bounds, &WORDS),
        Select::Greatest(column) => {
            let greatest = format!("MAX({})", quote::name(&table.columns[column].name));
            select::statement(&greatest, table, &Bounds::default(), &WORDS)
        }
    }
}

fn look_of(table: &Table, sight: Sight) -> Look {
    let is_summed = table.model == Model::Aggregate && sight.access != Access::Filtered;
    Look {
        access: if is_summed {
            Access::Summed
        } else {
            sight.access
        },
        is_empty: sight.holds_rows.map(|holds_rows| !holds_rows),
        partitions: sight.partitions.map(|list| list.ids()),
    }
}

/// A table in the same state in which it once held rows has lost none. If it looks empty, they are
/// hidden, by whatever means.
fn hides_its_rows(pool: &Pool, journal: &Journal, sight: &Sight) -> Result<bool> {
    let versions = sight.partitions.as_ref().map(PartitionList::versions);
    let held_at = journal.history().held_at;
    if sight.holds_rows != Some(false) || held_at.is_none() || versions != held_at {
        return Ok(false);
    }

    // The rows may have been deleted between the two questions.
    let list = PartitionList::read(pool, journal.table())?;
    Ok(list.map(|list| list.versions()) == held_at)
}

/// The table at a glance, corrected by what its journal knows.
pub(super) fn look_knowing(pool: &Pool, table: &Table, journal: &Journal) -> Result<Look> {
    let mut sight = sight::look(pool, &table.name)?;
    if hides_its_rows(pool, journal, &sight)? {
        sight.access = Access::Filtered;
        sight.holds_rows = Some(true);
    } else if sight.holds_rows == Some(true) {
        // A table whose first rows came between the two questions has no such state yet.
        let written = sight
            .partitions
            .as_ref()
            .filter(|list| !list.written().is_empty());
        journal.note_held_state(written.map(PartitionList::versions));
    }

    // An overwrite that is slow to publish leaves the table looking empty, with its rows to come.
    if sight.holds_rows == Some(false) && changes::has_open_overwrite(journal) {
        sight.holds_rows = None;
    }
    Ok(look_of(table, sight))
}

impl TableReader for Warehouse {
    fn look(&self, table: &Table) -> Result<Look> {
        Ok(look_of(table, sight::look(&self.pool, &table.name)?))
    }

    fn read(
        &self,
        table: &Table,
        select: Select<'_>,
        sink: &mut Sink<'_>,
    ) -> Result<(), ReadError> {
        let sql = statement(table, select);
        let error = match self
            .pool
            .retrying(|session| scan::scan(session, &sql, sink))
        {
            Ok(scanned) => return Ok(scanned.into_result()?),
            Err(error) => error,
        };

        let verb = match select {
            Select::Rows { .. } => "read the rows of",
            Select::Count(_) => "count the rows of",
            Select::Greatest(_) => "find the newest row of",
        };
        let is_blocked = reply::is_blocked(&error);
        let error = error.during(&format!("{verb} {}", table.name));
        Err(if is_blocked {
            ReadError::Blocked(error)
        } else {
            ReadError::Failed(error)
        })
    }
}
