//! Turns a step of any size into one statement, by putting each of its groups into a staging table.
//!
//! A staging table is like its target, and so it would obey a delete sign and hide the row. The
//! sign is therefore only added on the way out.

use super::carrier::{self, Packs};
use super::deletion;
use super::step::{Kind, Step};
use crate::model::dialect::Dialect;
use crate::model::error::Error;
use crate::server::batch::{Batch, Commit, CommitError, Destination};
use crate::server::form::Address;
use crate::server::journal::Journal;
use crate::server::journal::server::StagedRows;
use crate::server::journal::staging_table::{Made, StagingTable};
use crate::server::warehouse::Warehouse;
use crate::server::warehouse::insert::Head;
use crate::server::wire::{insert, quote};

/// A step whose rows are all in staging tables. The journal drops those when the command ends.
pub(super) struct StagedStep {
    kind: Kind,
    head: Head,
    /// The whole DELETE, or what follows the head of the INSERT.
    text: String,
}

impl StagedStep {
    pub(super) fn stage(
        server: &Warehouse,
        to: Destination<'_>,
        journal: &Journal,
        step: &Step<'_>,
    ) -> Result<Self, CommitError> {
        let mut tables = Vec::new();
        for group in &step.groups {
            tables.push(fill(
                server,
                to,
                journal,
                &step.for_staging(to.table, *group)?,
            )?);
        }

        let dialect = server.pool.dialect();
        let text = if step.kind == Kind::Delete {
            deletion::using(to.table, &step.columns, &quote::table(&tables[0].table))
        } else {
            columns_and_selects(dialect, step, &tables)?
        };
        Ok(Self {
            kind: step.kind,
            head: Head::new(dialect, to),
            text,
        })
    }

    pub(super) fn statement(&self, address: Address<'_>) -> String {
        if self.kind == Kind::Delete {
            return self.text.clone();
        }
        self.head.write(address) + &self.text
    }
}

/// Makes a staging table, and returns once it holds each row of the step.
fn fill(
    server: &Warehouse,
    to: Destination<'_>,
    journal: &Journal,
    step: &Step<'_>,
) -> Result<StagedRows, CommitError> {
    let mut table = match StagingTable::make(server, journal, to)? {
        Made::Table(table) => table,
        Made::Blocked(obstacle) => return Err(obstacle.into()),
    };

    let carrier = carrier::choose(server, to, step, Packs::Many)?;
    step.read::<CommitError>(carrier.caps, &mut |rows| {
        server.pool.hooks.proceed()?;
        let label = table.expect(to.table, &rows);
        let batch = Batch {
            commit: Commit::default(),
            rows,
            form: carrier.writer.clone(),
            lines: String::new(),
            is_only: false,
        };
        StagingTable::add(server, journal, to, &table.name, &label, &batch)
    })?;

    // No key comes twice, so none of the rows may have merged.
    let staged = table.checked_rows(server, to)?;
    if staged.count != step.row_count() {
        let (name, count, sent) = (&staged.table, staged.count, step.row_count());
        return Err(CommitError::Failed(format!(
            "{name} holds {count} of the {sent} rows sent"
        )));
    }
    Ok(staged)
}

/// An id that a staging table has drawn does not move, since the target must draw its own. Doris
/// does that for a NULL, and StarRocks only for a column that the statement leaves out.
fn columns_and_selects(
    dialect: Dialect,
    step: &Step<'_>,
    tables: &[StagedRows],
) -> Result<String, Error> {
    let mut columns = step.columns.clone();
    if dialect == Dialect::StarRocks {
        columns.retain(|column| tables.iter().any(|it| it.columns.contains(column)));
    }

    let mut selects = Vec::new();
    for (group, staged) in step.groups.iter().zip(tables) {
        let mut items = Vec::new();
        for &column in &columns {
            if let Some(sign) = step.sign(step.group(*group), column) {
                items.push(sign.to_owned());
            } else if staged.columns.contains(&column) {
                items.push(quote::name(&step.table.columns[column].name));
            } else if dialect == Dialect::Doris {
                items.push("NULL".to_owned());
            } else {
                return Err(StagingTable::mixed_ids());
            }
        }
        selects.push(format!(
            "SELECT {} FROM {}",
            items.join(","),
            quote::table(&staged.table)
        ));
    }

    let names = insert::column_names(&step.table, &columns);
    Ok(format!("({names}) {}", selects.join(" UNION ALL ")))
}
