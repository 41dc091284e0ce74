//! Reads a table of ClickHouse, and finds out how far such a read can be trusted.

use super::{ClickHouse, quote};
use crate::check::bounds::Bounds;
use crate::model::error::Result;
use crate::model::record::Sink;
use crate::model::schema::{Column, Model, Table, TableName, Type};
use crate::receipts::evidence::{Access, Look};
use crate::server::reader::{ReadError, Select, TableReader};
use crate::server::select;
use crate::server::wire::scan;

/// How a plan shows a row policy: as a part of the reading, or as a step after it.
const POLICY_MARKS: [&str; 2] = ["Row level filter", "Row-level security filter"];

/// The expression that gives a column's value as exact text.
fn printed(column: &Column) -> String {
    let name = quote::name(&column.name);
    match &column.ty {
        Type::Text(_) => name,
        Type::DateTime { .. } => format!("concat(toString({name},'UTC'),'Z')"),
        ty if ty.is_nested() => format!("toJSONString({name})"),
        _ => format!("toString({name})"),
    }
}

fn printed_greatest(column: &Column) -> String {
    let greatest = format!("maxOrNull({})", quote::name(&column.name));
    match column.ty {
        Type::DateTime { .. } => format!("concat('',toString({greatest},'UTC'),'Z')"),
        _ => format!("concat('',toString({greatest}))"),
    }
}

/// A SELECT that sees only the last row of each key.
fn select_merged(list: &str, table: &Table, bounds: &Bounds) -> String {
    let mut sql = select::statement(list, table, bounds, &quote::WORDS);
    if !table.keys.is_empty() {
        sql += " SETTINGS final=1";
    }
    sql
}

fn statement(table: &Table, select: Select<'_>) -> String {
    match select {
        Select::Rows {
            columns, bounds, ..
        } => {
            let list: Vec<String> = columns
                .iter()
                .map(|column| printed(&table.columns[*column]))
                .collect();
            select_merged(&list.join(","), table, bounds)
        }
        Select::Count(bounds) => select_merged("count()", table, bounds),
        Select::Greatest(column) => {
            format!(
                "SELECT {} FROM {}",
                printed_greatest(&table.columns[column]),
                quote::table(&table.name)
            )
        }
    }
}

impl ClickHouse {
    /// Whether the table holds rows. `None` if the account may not look, or may not see every row.
    pub(super) fn look_for_rows(&self, name: &TableName) -> Result<Option<bool>> {
        let rows = match self
            .pool
            .query(&format!("SELECT 1 FROM {} LIMIT 1", quote::table(name)))
        {
            Ok(rows) => rows,
            Err(error) if error.is_denied() => return Ok(None),
            Err(error) => return Err(error.during(&format!("look for rows in {name}"))),
        };

        if rows.is_empty() && self.is_filtered(name)? {
            return Ok(None);
        }
        Ok(Some(!rows.is_empty()))
    }

    /// Whether a row policy stands between this account and the table's rows. Few accounts may list
    /// the policies, but the plan of a query shows one. That of a table without rows may not.
    fn is_filtered(&self, name: &TableName) -> Result<bool> {
        let sql = format!("EXPLAIN actions=1 SELECT 1 FROM {}", quote::table(name));
        let plan = match self.pool.query(&sql) {
            Ok(plan) => plan,
            Err(error) if error.is_denied() => return Ok(false),
            Err(error) => return Err(error.during(&format!("look for a row policy on {name}"))),
        };
        Ok(plan
            .iter()
            .any(|line| POLICY_MARKS.iter().any(|mark| line.at(0).contains(mark))))
    }
}

impl TableReader for ClickHouse {
    fn look(&self, table: &Table) -> Result<Look> {
        let holds_rows = self.look_for_rows(&table.name)?;
        let is_filtered = self.is_filtered(&table.name)?;

        let access = if holds_rows.is_none() && !is_filtered {
            Access::Denied
        } else if table.model == Model::Aggregate {
            Access::Summed
        } else if is_filtered {
            Access::Filtered
        } else {
            Access::Readable
        };
        Ok(Look {
            access,
            is_empty: holds_rows.map(|holds_rows| !holds_rows),
            partitions: None,
        })
    }

    fn read(
        &self,
        table: &Table,
        select: Select<'_>,
        sink: &mut Sink<'_>,
    ) -> Result<(), ReadError> {
        // Most versions apply a row policy before they merge a key's rows, so a row that is seen
        // may have been replaced by one that is hidden. Then not even a found row proves anything.
        let reads_merged_rows = matches!(select, Select::Rows { .. }) && !table.keys.is_empty();
        if reads_merged_rows && self.is_filtered(&table.name)? {
            return Ok(());
        }

        let verb = match select {
            Select::Rows { .. } => "read the rows of",
            Select::Count(_) => "count the rows of",
            Select::Greatest(_) => "find the newest row of",
        };
        let sql = statement(table, select);
        let scanned = self
            .pool
            .retrying(|session| scan::scan(session, &sql, sink));
        let scanned = scanned.map_err(|error| error.during(&format!("{verb} {}", table.name)))?;
        Ok(scanned.into_result()?)
    }
}
